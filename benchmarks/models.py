"""How fast each runtime embeds a tree's chunks, answers a query and reranks.

    python -m benchmarks.models TREE --save benchmarks/results/models.json

Uses the models in the user's cache, and stops the model process between runtimes.
"""

import argparse
import contextlib
import functools
import json
import random
import socket
import statistics
import subprocess
import tempfile
import time
from collections.abc import Callable, Iterator
from pathlib import Path

import gguf
import numpy as np
import psutil

from benchmarks.ranking.corpus import corpus_at
from hayfork.api.models import model_status, stop_model
from hayfork.models.catalog import MODELS
from hayfork.models.client import ModelClient
from hayfork.models.cluster.embedder import ClusterEmbedder
from hayfork.models.download.convert import add_vocabulary
from hayfork.models.download.files import fetch
from hayfork.models.interface import Embedder, ModelUnavailableError, Passage
from hayfork.models.runtimes.onnx import OnnxEmbedder, OnnxModel
from hayfork.semantic.chunking.passages import make_passage
from hayfork.system.programs.llama import find_llama_server, install_llama_server
from hayfork.system.settings import load_settings
from hayfork.system.users import usable_cores

_QUERY = Passage("where are failed requests retried", segments=[(10, 16), (17, 25), (26, 33)])
_QUERIES = 15
_CHECKED = 16
_QUESTIONS = (
    "how is the configuration loaded", "where are errors handled", "parse command line arguments",
    "serialise to JSON", "set up logging",
)  # fmt: skip
_SETUPS = ("endpoint", "cluster", "nomic-shape", "rerank")
_PARTS = ("minilm", "minilm-float", "minilm-gguf", *_SETUPS)


def sample_passages(tree: Path, count: int) -> list[Passage]:
    with tempfile.TemporaryDirectory() as scratch:
        snapshot = corpus_at(tree.resolve(), "", Path(scratch), "tree").snapshot
        ids = snapshot.catalog.ids.tolist()
        chunks = snapshot.chunks(np.array(random.Random(0).sample(ids, min(count, len(ids)))))
    return [Passage(each.text, segments=each.segments) for each in map(make_passage, chunks)]


def seconds(action: Callable[..., object], *arguments: object) -> float:
    began = time.perf_counter()
    action(*arguments)
    return time.perf_counter() - began


def throughput(embedder: Embedder, passages: list[Passage]) -> dict[str, float]:
    """With their segments, and in batches, as an index for `quality` asks for them."""
    step = embedder.batch_size
    batches = [passages[start : start + step] for start in range(0, len(passages), step)]
    spent = sum(seconds(embedder.embed_documents, batch) for batch in batches)
    return {"chunks_per_second": round(len(passages) / spent, 1)}


def query_ms(client: ModelClient) -> float:
    times = [seconds(client.embed_query, _QUERY) for _ in range(_QUERIES)]
    return round(1000 * statistics.median(times), 1)


def measure_client(passages: list[Passage], **settings: str) -> dict[str, float]:
    client = ModelClient(load_settings(max_cpu=100, **settings))
    client.prepare()
    stop_model()
    figures = {"cold_start_seconds": round(seconds(client.embed_query, _QUERY), 2)}
    figures |= throughput(client, passages)
    figures["query_ms"] = query_ms(client)
    process = psutil.Process(model_status().pid)
    family = [process, *process.children()]
    figures["memory_mb"] = round(sum(each.memory_info().rss for each in family) / 1e6)
    if client.identity.dimensions == MODELS["minilm-float"].dimensions:
        figures["least_cosine_with_float"] = least_cosine(client, passages[:_CHECKED])
    stop_model()
    return figures


def least_cosine(client: ModelClient, passages: list[Passage]) -> float:
    reference = OnnxEmbedder(MODELS["minilm-float"], *fetch(MODELS["minilm-float"]))
    pairs = zip(client.embed_documents(passages), reference.embed(passages, ""), strict=True)
    return round(min(float(ours.vector @ theirs.vector) for ours, theirs in pairs), 4)


def write_nomic_shape(path: Path) -> None:
    """Nomic's architecture, size and quantisation with random weights. It shows only speed."""
    width, wide, layers = 768, 3072, 12
    tokenizer = json.loads(fetch(MODELS["minilm"])[1].read_bytes())
    writer, rng = gguf.GGUFWriter(path, "nomic-bert"), np.random.default_rng(0)
    writer.add_context_length(2048)
    writer.add_embedding_length(width)
    writer.add_feed_forward_length(wide)
    writer.add_block_count(layers)
    writer.add_head_count(12)
    writer.add_layer_norm_eps(1e-12)
    writer.add_causal_attention(False)
    writer.add_token_type_count(2)
    writer.add_pooling_type(gguf.PoolingType.MEAN)
    add_vocabulary(writer, tokenizer, with_twins=False)

    def add_matrix(name: str, *shape: int) -> None:
        kind = gguf.GGMLQuantizationType.Q8_0
        values = gguf.quants.quantize(rng.standard_normal(shape, np.float32) / 50, kind)
        writer.add_tensor(f"{name}.weight", values, raw_dtype=kind)

    def add_norm(name: str) -> None:
        writer.add_tensor(f"{name}.weight", np.ones(width, np.float32))
        writer.add_tensor(f"{name}.bias", np.zeros(width, np.float32))

    add_matrix("token_embd", len(tokenizer["model"]["vocab"]), width)
    writer.add_tensor("token_types.weight", np.zeros((2, width), np.float32))
    add_norm("token_embd_norm")
    for block in (f"blk.{number}" for number in range(layers)):
        add_matrix(f"{block}.attn_qkv", 3 * width, width)
        add_matrix(f"{block}.attn_output", width, width)
        add_matrix(f"{block}.ffn_up", wide, width)
        add_matrix(f"{block}.ffn_gate", wide, width)
        add_matrix(f"{block}.ffn_down", width, wide)
        add_norm(f"{block}.attn_output_norm")
        add_norm(f"{block}.layer_output_norm")
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()


@contextlib.contextmanager
def external_llama() -> Iterator[str]:
    with socket.create_server(("127.0.0.1", 0)) as listener:
        port = listener.getsockname()[1]
    command = [
        find_llama_server() or install_llama_server(), "--model", *fetch(MODELS["minilm-gguf"]),
        "--embeddings", "--port", port, "--threads", usable_cores(), "--ubatch-size", 256,
    ]  # fmt: skip
    quiet = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
    with subprocess.Popen(list(map(str, command)), **quiet) as server:
        try:
            url = f"http://127.0.0.1:{port}"
            while server.poll() is None:
                with contextlib.suppress(ModelUnavailableError):
                    ModelClient(load_settings(endpoint=url)).prepare()
                    break
                time.sleep(0.5)
            yield url
        finally:
            server.kill()


def measure_cluster(passages: list[Passage]) -> dict[str, float]:
    import distributed

    shape = {"n_workers": usable_cores(), "threads_per_worker": 1, "dashboard_address": None}
    with (
        distributed.LocalCluster(host="127.0.0.1", **shape) as cluster,
        ClusterEmbedder(cluster.scheduler_address, load_settings(model="minilm")) as embedder,
    ):
        embedder.embed_documents(passages[:64])  # until every worker has loaded the model
        return throughput(embedder, passages)


def measure_reranker(tree: Path) -> dict[str, float]:
    """On the candidates of real searches, which are longer than the average chunk."""
    client, times = ModelClient(load_settings()), []
    client.prepare(role="reranker")
    stop_model()
    cold = seconds(client.prepare, None, "reranker")
    with tempfile.TemporaryDirectory() as scratch:
        corpus = corpus_at(tree.resolve(), "", Path(scratch), "tree")
        for question in _QUESTIONS:
            ask = functools.partial(corpus.ask, question, "lexical")
            ask()
            times.append(seconds(functools.partial(ask, reranker=client.rerank)) - seconds(ask))
    stop_model()
    return {
        "cold_start_seconds": round(cold, 2),
        "added_ms": round(1000 * statistics.median(times)),
    }


def measure(part: str, tree: Path, passages: list[Passage]) -> dict[str, float]:
    if part == "endpoint":
        with external_llama() as url:
            return measure_client(passages, endpoint=url)
    if part == "cluster":
        return measure_cluster(passages)
    if part == "nomic-shape":
        with tempfile.TemporaryDirectory() as scratch:
            write_nomic_shape(path := Path(scratch, "nomic-embed-text.gguf"))
            return measure_client(passages[:_CHECKED], model=str(path))
    if part == "rerank":
        return measure_reranker(tree)
    return measure_client(passages, model=part)


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("tree", type=Path)
    parser.add_argument("--chunks", type=int, default=96, help="how many to sample")
    parser.add_argument("--only", action="append", choices=[*MODELS, *_SETUPS], help="repeatable")
    parser.add_argument("--save", type=Path, help="a JSON file to add the figures to")
    options = parser.parse_args()

    passages = sample_passages(options.tree.resolve(), options.chunks)
    model = OnnxModel(*fetch(MODELS["minilm"]))
    results = (
        json.loads(options.save.read_bytes()) if options.save and options.save.exists() else {}
    )
    results["sample"] = {
        "tree": options.tree.resolve().name,
        "chunks": len(passages),
        "mean_tokens": round(np.mean([len(model.tokenize(each.text)) for each in passages])),
        "mean_segments": round(statistics.fmean(len(each.segments) for each in passages), 1),
        "cores": usable_cores(),
    }
    print("sample", results["sample"])
    for part in options.only or _PARTS:
        results[part] = measure(part, options.tree.resolve(), passages)
        print(part, results[part], flush=True)
    if options.save:
        options.save.parent.mkdir(exist_ok=True)
        options.save.write_text(json.dumps(results, indent=1) + "\n")


if __name__ == "__main__":
    main()
