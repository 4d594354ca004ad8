"""External services: the real llama-server, and a stand-in for the faults and other dialects."""

import contextlib
import itertools
import json
import re
import threading
import time
import zlib
from concurrent.futures import ThreadPoolExecutor
from types import SimpleNamespace

import numpy as np
import pytest
from asking import ask, write_project
from models.support import (
    AWKWARD,
    PASSWORD,
    RETRY,
    THUMBNAIL,
    all_rows,
    client,
    code_passages,
    external_llama,
    free_port,
    hayfork,
    http_server,
    long_passage,
)
from workspace import PATIENCE_SECONDS, wait_until

from hayfork.api.models import model_status, stop_model
from hayfork.models.catalog import MODELS
from hayfork.models.choice import Choice, models_folder
from hayfork.models.interface import (
    ModelChangedError,
    ModelNotReadyError,
    ModelUnavailableError,
    Passage,
)
from hayfork.models.runtimes.onnx import OnnxEmbedder
from hayfork.models.services.embedder import EndpointEmbedder
from hayfork.models.services.remote import Remote, public_url
from hayfork.models.services.reranker import EndpointReranker
from hayfork.system.settings import Settings

KEY = "sk-not-for-logs"


def bag_of_words(text, seed=0, dimensions=32):
    rows = [
        np.random.default_rng([seed, zlib.crc32(word.encode())]).normal(size=dimensions)
        for word in text.split()
    ]
    return np.sum(rows, axis=0)


@pytest.fixture(autouse=True)
def _no_pause_between_tries(monkeypatch):
    monkeypatch.setattr("hayfork.models.services.embedder._FIRST_PAUSE_SECONDS", 0)


@pytest.fixture
def service():
    """Like Ollama, it has no tokenizer and truncates in silence. It answers in reverse order."""
    state = SimpleNamespace(
        models=["stand-in"], seed=0, dimensions=32, words=2048, faults=[], requests=[], routes={},
        spoil=lambda data: None, refuse=lambda texts: None,
    )  # fmt: skip

    def respond(request):
        state.requests.append(request)
        if request.path in state.routes:
            return 200, state.routes[request.path](request.body), {}
        if request.path == "/v1/models":
            return 200, {"data": [{"id": name} for name in state.models]}, {}
        if request.path != "/v1/embeddings":
            return 404, b"no such route", {}
        if state.faults:
            return state.faults.pop(0)
        if refusal := state.refuse(request.body["input"]):
            return refusal
        texts = [" ".join(text.split()[: state.words]) for text in request.body["input"]]
        data = [
            {"index": index, "embedding": list(bag_of_words(text, state.seed, state.dimensions))}
            for index, text in enumerate(texts)
        ]
        state.spoil(data)
        return 200, {"data": data[::-1]}, {}

    with http_server(respond) as state.url:
        state.choice = lambda role="embedder", model="", key="", timeout=60: Choice(
            role, model, state.url, key, timeout
        )
        yield state


def inputs(service):
    return [text for each in service.requests for text in (each.body or {}).get("input", ())]


@pytest.mark.slow
def test_real_llama_server_with_a_key(model_store, monkeypatch):
    options = ("--embeddings", "--api-key", KEY, "-ub", 256)
    with external_llama(model_store, "minilm-gguf", *options) as (url, process):
        monkeypatch.setenv("SGREP_ENDPOINT", url)
        with pytest.raises(ModelUnavailableError, match="wants an API key"):
            client().prepare()
        monkeypatch.setenv("HAYFORK_API_KEY", KEY)
        identity = client().identity
        assert (identity.dimensions, identity.context_tokens) == (384, 256)

        passages = [*code_passages(), long_passage(THUMBNAIL)]
        embeddings = client().embed_documents(passages)
        reference = OnnxEmbedder(MODELS["minilm-float"], *model_store.files("minilm-float"))
        for ours, theirs in zip(embeddings, reference.embed(passages, ""), strict=True):
            assert ours.vector @ theirs.vector >= 0.99
        query = client().embed_query(Passage("shrink pictures", segments=[(7, 15)]))
        assert (
            query.segments[0] @ embeddings[-1].segments[0]
            > 0.1 + query.segments[0] @ embeddings[-1].vector
        )
        assert len(client().embed_documents([Passage(each) for each in AWKWARD])) == len(AWKWARD)

        assert model_status().embedder.state == "ready"
        assert stop_model()
        assert process.poll() is None
    assert client().identity == identity  # remembered, so the network is not needed
    assert not any(KEY.encode() in path.read_bytes() for path in models_folder().rglob("*.*"))


@pytest.mark.slow
def test_real_reranker_reranks_but_cannot_pose_as_an_embedder(model_store):
    with external_llama(model_store, "ms-marco", "--reranking") as (url, _):
        texts = [RETRY, PASSWORD, THUMBNAIL, "the " * 520]  # the last is past the server's limit
        assert np.argmax(client(rerank_endpoint=url).rerank("check a password", texts)[:3]) == 1
        with pytest.raises(ModelUnavailableError, match="is it serving an embedder"):
            client(endpoint=url).prepare()


def test_replies_are_ordered_by_index_and_segments_embedded_separately(service):
    engine = EndpointEmbedder(service.choice())
    passages = [Passage(f"word{n} other{n}", "", [(0, 4 + len(str(n)))]) for n in range(40)]
    for number, embedding in enumerate(engine.embed(passages, "")):
        for ours, text in zip(
            all_rows([embedding]), [passages[number].text, f"word{number}"], strict=True
        ):
            theirs = bag_of_words(text)
            np.testing.assert_allclose(ours, theirs / np.linalg.norm(theirs), atol=1e-6)
    assert (
        max(
            len(each.body["input"])
            for each in service.requests
            if each.body and "input" in each.body
        )
        == 32
    )


def test_model_name_key_and_prefixes_are_sent(service):
    service.models = ["llama3", "nomic-embed-text:latest"]
    with pytest.raises(ModelUnavailableError, match="set endpoint_model to one of llama3, nomic"):
        client(endpoint=service.url).prepare()
    service.requests.clear()
    ours = client(endpoint=f"{service.url}/v1/", endpoint_model="nomic-embed-text", api_key=KEY)
    ours.embed_documents([Passage("body", "head")])
    ours.embed_query(Passage("question"))
    assert {"search_document: head\nbody", "search_query: question"} <= set(inputs(service))
    assert {each.body["model"] for each in service.requests} == {"nomic-embed-text"}
    assert {each.headers["Authorization"] for each in service.requests} == {f"Bearer {KEY}"}


def test_silent_truncation_is_found_out_and_avoided(service):
    service.words = 200
    engine = EndpointEmbedder(service.choice())
    assert engine.spec.context_tokens == 128
    service.requests.clear()
    words = [f"w{number}" for number in range(900)]
    engine.embed([Passage(" ".join(words))], "")
    assert max(len(text.encode()) for text in inputs(service)) <= 128
    assert set(words) <= set(" ".join(inputs(service)).split())


@pytest.mark.parametrize(
    "tokenize",
    [
        lambda body: {"tokens": body["prompt"].split(), "count": 0},
        lambda body: [[{"text": word} for word in body["inputs"].split()]],
    ],
    ids=["vLLM", "TEI"],
)
def test_services_tokenizer_is_used_to_split(service, tokenize):
    service.routes["/tokenize"] = tokenize
    engine = EndpointEmbedder(service.choice())
    service.requests.clear()
    engine.embed([Passage("lengthy " * 1500)], "")
    assert sorted(len(text.split()) for text in inputs(service))[-1] == 750


def test_busy_service_is_retried_as_it_asks_but_not_for_ever(service, monkeypatch):
    engine, pauses = EndpointEmbedder(service.choice()), []
    monkeypatch.setattr(
        "hayfork.models.services.remote.time",
        SimpleNamespace(monotonic=time.monotonic, sleep=pauses.append),
    )
    soon = time.strftime("%a, %d %b %Y %H:%M:%S GMT", time.gmtime(time.time() + 30))
    service.faults = [(429, b"", {"Retry-After": 7}), (503, b"", {"Retry-After": soon}), None]
    assert engine.embed([Passage("x")], "")
    assert (pauses[0], pauses[2]) == (7, 1)
    assert 1 < pauses[1] <= 30

    for fault, attempts in (((503, b"loading", {}), 5), ((429, b"", {"Retry-After": 3600}), 1)):
        service.faults = [fault] * 10
        with pytest.raises(ModelUnavailableError, match=f"is busy \\(HTTP {fault[0]}"):
            engine.embed([Passage("x")], "")
        assert len(service.faults) == 10 - attempts


def test_slow_or_absent_service_is_named(service):
    service.spoil = lambda _: time.sleep(2)
    with pytest.raises(ModelUnavailableError, match=r"no answer within 1 s.*endpoint_timeout"):
        EndpointEmbedder(service.choice(timeout=1))
    url = f"http://me:{KEY}@127.0.0.1:{free_port()}/v1?key={KEY}"
    done = hayfork("model", "start", HAYFORK_ENDPOINT=url)
    assert done.returncode == 2
    assert re.match(r"hayfork: cannot reach http://127.0.0.1:\d+: .*refused", done.stderr)
    assert KEY not in done.stderr + (models_folder() / "model.log").read_text()


@pytest.mark.parametrize(
    ("spoil", "cause"),
    [
        (lambda data: data.append({"index": len(data), "embedding": [1]}), "one vector for each"),
        (lambda data: data[-1].update(embedding=[float("nan")] * 32), "NaN"),
        (lambda data: data[-1].update(embedding=[None] * 32), "NaN"),
        (lambda data: data[-1].update(embedding=[0] * 32), "nearly all zero"),
        (lambda data: data[-1].update(embedding=[-4.2] + [1e-30] * 31), "as a reranker does"),
        (lambda data: data[-1].update(index=99), "one vector for each"),
        (lambda data: data.pop(), "one vector for each"),
        (lambda data: data[-1].clear(), "holds no embeddings"),
    ],
)
def test_bad_vectors_are_rejected(service, spoil, cause):
    engine = EndpointEmbedder(service.choice())
    service.spoil = spoil
    with pytest.raises(ModelUnavailableError, match=cause):
        engine.embed([Passage("x")], "")


@pytest.mark.parametrize(
    ("fault", "cause"),
    [
        ((200, b"<html>", {}), "did not answer in JSON"),
        ((401, KEY.encode(), {}), "rejected the API key"),
        ((400, f"bad \x1b[31m{KEY}".encode(), {}), r"HTTP 400: bad \\x1b\[31m\*\*\*$"),
    ],
)
def test_refusal_is_quoted_without_the_key(service, fault, cause):
    service.faults = [fault]
    with pytest.raises(ModelUnavailableError, match=cause) as error:
        EndpointEmbedder(service.choice(key=KEY))
    assert KEY not in str(error.value) + repr(service.choice(key=KEY))


def test_another_model_behind_the_same_name_is_never_mixed_in(service):
    seen = []
    for change in ({"seed": 1}, {"dimensions": 48}):
        old = client(endpoint=service.url)
        old.embed_query(Passage("x"))
        vars(service).update(change)
        for _ in range(2):
            with pytest.raises(ModelChangedError):
                old.embed_documents([Passage("x")])
        seen.append(old.identity.fingerprint)
    new = client(endpoint=service.url)
    assert new.embed_query(Passage("x")).vector.shape == (48,)
    assert len({*seen, new.identity.fingerprint}) == 3


def test_swap_is_still_noticed_after_the_new_model_could_not_be_examined(service):
    engine = EndpointEmbedder(service.choice())
    service.seed, service.spoil = 1, lambda _: service.faults.extend([(200, {}, {})] * 2)
    with pytest.raises(ModelUnavailableError, match="holds no embeddings"):
        engine.embed([Passage("x")], "")
    service.spoil, service.faults = lambda _: None, []
    with pytest.raises(ModelChangedError):
        engine.embed([Passage("x")], "")


def test_swap_that_status_sees_first_reaches_the_model_process(service, monkeypatch):
    monkeypatch.setenv("HAYFORK_ENDPOINT", service.url)
    client().embed_query(Passage("x"))
    service.dimensions = 48
    assert model_status().embedder.dimensions == 48
    assert client().embed_query(Passage("x")).vector.shape == (48,)


def test_silent_service_holds_up_only_those_who_wait_for_it(service):
    release = threading.Event()
    service.spoil = lambda _: release.wait(2 * PATIENCE_SECONDS)
    with ThreadPoolExecutor() as threads:
        try:
            patient = threads.submit(lambda: client(endpoint=service.url).identity)
            wait_until(lambda: inputs(service), "the service has been asked")
            other = threads.submit(lambda: client().identity)
            assert other.result(PATIENCE_SECONDS) == MODELS["minilm"].identity
            with pytest.raises(ModelNotReadyError, match="probing the endpoint"):
                client(endpoint=service.url).identify(0.1)
        finally:
            release.set()
        assert patient.result().dimensions == 32


@pytest.mark.parametrize(
    ("before", "after", "key"),
    [("", "", 'a/SECRET"b'), ("me:SECRET%2F1@", "", ""), ("", "?key=SECRET%2F1", "")],
)
def test_no_credential_is_quoted_from_a_service_that_echoes_requests(
    before, after, key, monkeypatch
):
    monkeypatch.setattr("hayfork.models.services.remote._FIRST_PAUSE_SECONDS", 0)
    sent = []

    def echo(request):
        sent.append(request.headers.get("Authorization", request.path).split()[-1])
        return 500, {"sent": sent[-1], "plain": "SECRET/1" * (not key)}, {}

    with http_server(echo) as url, pytest.raises(ModelUnavailableError, match="sent") as error:
        EndpointEmbedder(Choice("embedder", "m", url.replace("//", f"//{before}") + after, key, 60))
    assert "SECRET" not in str(error.value)
    assert sent[-1] not in str(error.value)


def test_name_of_a_served_model_cannot_steer_the_terminal(service):
    service.models = ["odd\x1b[2J"]
    assert EndpointEmbedder(service.choice()).spec.name == r"odd\x1b[2J"


def test_service_restarted_with_a_lower_limit_is_measured_again(service):
    engine = EndpointEmbedder(service.choice())
    too_large = 500, b"input is too large to process", {}
    service.refuse = lambda texts: too_large if max(map(len, texts)) > 1100 else None
    service.routes["/tokenize"] = lambda body: {"tokens": body["content"].split()}
    with pytest.raises(ModelChangedError):
        engine.embed([Passage("the " * 500)], "")
    assert EndpointEmbedder(service.choice()).spec.context_tokens == 256


NAN = 500, {"error": "failed to encode response: json: unsupported value: NaN"}, {}


@pytest.mark.parametrize("refusal", [NAN, (400, b"not that", {}), (200, {"data": []}, {})])
def test_one_refused_text_is_named_and_skipped_until_it_is_taken(service, space, refusal):
    write_project(space).fill(40)
    space.env["HAYFORK_ENDPOINT"] = service.url
    service.refuse = lambda texts: refusal if "drive" in "".join(texts) else None
    done = space.index("--semantic")
    assert b"45 chunks (44 embedded now" in done.stdout
    assert b"shop/garage.py:1-3" in done.stderr
    answer = ask(space, "park car")
    assert (answer["profile"], answer["embedded"]) == ("balanced", 44)
    assert "shop/garage.py" in answer["paths"]
    assert re.fullmatch(r"the model refuses 1 chunk.*garage.py:1-3.*", *answer["notes"])
    assert "the question was refused" in ask(space, "drive")["said"]
    service.refuse = lambda texts: None
    assert b"(1 embedded now" in space.index("--semantic").stdout


def test_a_server_finishes_around_a_refused_text_and_names_it(service, space):
    write_project(space).fill(40)
    space.env["HAYFORK_ENDPOINT"] = service.url
    service.refuse = lambda texts: NAN if "drive" in "".join(texts) else None
    space.serve()
    ask(space, "basket")
    wait_until(lambda: "garage.py" in "".join(space.status().notes), "the chunk is named")
    wait_until(lambda: space.status().semantic_embedded == 44, "the others have vectors")


@pytest.mark.parametrize("before", range(5))
def test_passing_errors_change_nothing(service, before, monkeypatch):
    """Wherever they fall: in the examination, or in the work."""
    monkeypatch.setattr("hayfork.models.services.remote._FIRST_PAUSE_SECONDS", 0)
    replies = iter([None] * before + [(500, b"try again", {})] * 3)
    service.refuse = lambda _: next(replies, None)
    engine = EndpointEmbedder(service.choice())
    for _ in range(4):
        (embedding,) = engine.embed([Passage("x")], "")
        assert embedding.vector @ bag_of_words("x") > 0.99 * np.linalg.norm(bag_of_words("x"))
    assert EndpointEmbedder(service.choice()).spec.context_tokens == 1024


def test_an_outage_is_no_refusal(service, monkeypatch):
    engine = EndpointEmbedder(service.choice())
    monkeypatch.setattr("hayfork.models.services.remote._FIRST_PAUSE_SECONDS", 0)
    service.refuse = lambda _: NAN
    with pytest.raises(ModelUnavailableError, match="HTTP 500"):
        engine.embed([Passage("x")], "")
    service.refuse = lambda _: None
    assert EndpointEmbedder(service.choice()).spec == engine.spec


def test_an_index_of_0_may_be_left_out(service):
    service.spoil = lambda data: data[0].pop("index")
    embeddings = EndpointEmbedder(service.choice()).embed([Passage("a"), Passage("b")], "")
    scores = all_rows(embeddings) @ np.transpose([bag_of_words("a"), bag_of_words("b")])
    assert scores.argmax(axis=1).tolist() == [0, 1]


@pytest.mark.parametrize("limit", [1, 2, 10])
def test_batches_shrink_to_what_the_service_takes(service, limit):
    service.refuse = lambda texts: (413, b"too many", {}) if len(texts) > limit else None
    engine, passages = EndpointEmbedder(service.choice()), [Passage(f"w{n}") for n in range(40)]
    assert engine.spec.context_tokens == 1024
    for _ in range(2):
        service.requests.clear()
        wanted = np.array([bag_of_words(each.text) for each in passages])
        wanted /= np.linalg.norm(wanted, axis=1, keepdims=True)
        np.testing.assert_allclose(all_rows(engine.embed(passages, "")), wanted, atol=1e-6)
    assert limit / 2 <= max(len(each.body["input"]) for each in service.requests) <= limit


def moved(data, seed):
    """To a cosine of about 0.992 with itself."""
    for each in data:
        noise = np.random.default_rng(seed).normal(size=32)
        noise *= 0.127 * np.linalg.norm(each["embedding"]) / np.linalg.norm(noise)
        each["embedding"] = list(each["embedding"] + noise)


@pytest.mark.parametrize("alone_too", [False, True])
def test_the_noise_of_a_batch_is_not_another_model(service, alone_too):
    engine, seeds = EndpointEmbedder(service.choice()), itertools.count()
    service.spoil = lambda data: (alone_too or len(data) > 1) and moved(data, next(seeds))
    for _ in range(5):
        assert engine.embed([Passage("x")], "")
    assert EndpointEmbedder(service.choice()).spec == engine.spec


def test_a_close_relative_is_another_model(service):
    engine = EndpointEmbedder(service.choice())
    service.spoil = lambda data: moved(data, 0)
    with pytest.raises(ModelChangedError):
        engine.embed([Passage("x")], "")


@pytest.mark.parametrize(
    ("name", "start"),
    [
        ("embeddinggemma:300m", "task: search result | query: "),
        ("Qwen/Qwen3-Embedding-0.6B", "Instruct: "),
        ("intfloat/multilingual-e5-large", "query: "),
        ("intfloat/multilingual-e5-large-instruct", "Instruct: "),
        ("e5_mistral_7b_instruct.Q8_0.gguf", "Instruct: "),
        ("snowflake-arctic-embed:s", "Represent this sentence"),
        ("snowflake-arctic-embed2", "query: "),
        ("Snowflake/snowflake-arctic-embed-l-v2.0", "query: "),
    ],
)
def test_a_familys_query_prefix_is_known(service, name, start):
    assert EndpointEmbedder(service.choice(model=name)).spec.query_prefix.startswith(start)


def test_prefixes_can_be_set_and_only_the_documents_changes_the_vectors(service):
    options = {"endpoint": service.url, "endpoint_model": "nomic-embed-text"}
    usual, asking = client(**options), client(**options, query_prefix="find: ")
    storing = client(**options, document_prefix="", query_prefix="")
    for each in (asking, storing):
        each.embed_query(Passage("question"))
        each.embed_documents([Passage("body")])
    assert {"find: question", "search_document: body", "question", "body"} <= set(inputs(service))
    assert usual.identity == asking.identity != storing.identity


@pytest.mark.parametrize("change", [{"format": 1}, {"canary": "damaged"}])
def test_findings_that_cannot_be_read_are_made_again(service, change):
    spec = EndpointEmbedder(service.choice()).spec
    (file,) = models_folder().glob("known/*.json")
    record = json.loads(file.read_text())
    record["spec"]["context_tokens"] = 512
    file.write_text(json.dumps(record | change))
    assert EndpointEmbedder(service.choice()).spec == spec


@contextlib.contextmanager
def one_route(route, answer, elsewhere=404):
    """A service that answers at one address alone. Yields its root, and the requests."""
    requests = []

    def respond(request):
        requests.append(request)
        if request.path == route:
            return answer(request)
        if request.path == route.replace("/embeddings", "/models"):
            return 200, {"data": [{"id": "only"}]}, {}
        # llama-server has these too, with a reply of its own form.
        is_native = request.path in ("/embeddings", "/embedding", "/llama/embeddings")
        return (200, [{"embedding": [[1.0]]}], {}) if is_native else (elsewhere, b"no", {})

    with http_server(respond) as url:
        yield url, requests


def embedded(request):
    return 200, {"data": [{"embedding": list(bag_of_words(t))} for t in request.body["input"]]}, {}


DEPLOYMENT = "/openai/deployments/small/embeddings?api-version=2024-10-21"


@pytest.mark.parametrize("elsewhere", [404, 403])
@pytest.mark.parametrize(
    ("written", "route"),
    [
        *((base, f"{base}/embeddings") for base in ("", "/v3", "/api/paas/v4", "/v1/openai")),
        *((whole, whole) for whole in ("/v3/embeddings", "/serving/small/invocations", DEPLOYMENT)),
        *((each, "/v1/embeddings") for each in ("", "/v1/", "/embeddings", "/embedding")),
        *((each, "/llama/v1/embeddings") for each in ("/llama", "/llama/v1", "/llama/embeddings")),
        (DEPLOYMENT.replace("/embeddings", ""), DEPLOYMENT),
    ],
)
def test_an_address_may_be_a_root_a_base_or_a_whole_route(written, route, elsewhere):
    with one_route(route, embedded, elsewhere) as (url, requests):
        engine = EndpointEmbedder(Choice("embedder", "small", url + written, "", 60))
        assert requests[0].path == route or written != route or "/embeddings" not in route
        requests.clear()
        engine.embed([Passage("hay")], "")
    assert [each.path for each in requests] == [route]


def test_the_only_model_is_asked_for_beside_the_route():
    with one_route("/v3/embeddings", embedded) as (url, _):
        assert EndpointEmbedder(Choice("embedder", "", f"{url}/v3", "", 60)).spec.name == "only"


@pytest.mark.parametrize(("route", "header"), [(DEPLOYMENT, KEY), ("/v3/embeddings", None)])
def test_azure_alone_gets_the_key_in_its_own_header(route, header):
    with one_route(route, embedded) as (url, requests):
        EndpointEmbedder(Choice("embedder", "small", url + route, KEY, 60))
    assert {each.headers.get("api-key") for each in requests} == {header}


def test_the_refusal_of_the_route_that_exists_is_the_one_shown():
    with (
        one_route("/api/v1/embeddings", lambda _: (400, b"unknown model", {})) as (url, _),
        pytest.raises(ModelUnavailableError, match="/api/v1/embeddings answered HTTP 400: unknown"),
    ):
        EndpointEmbedder(Choice("embedder", "small", f"{url}/api", "", 60))


@pytest.mark.parametrize(
    ("written", "route", "sent", "given"),
    [
        ("/v3", "/v3/rerank", "documents", "results"),
        ("/v2/rerank", "/v2/rerank", "documents", "results"),
        ("/api/v1/reranks", "/api/v1/reranks", "documents", "results"),
        ("", "/rerank", "documents", "results"),
        ("/v1/embeddings", "/v1/rerank", "documents", "data"),
        ("/tei/v1/rerank", "/tei/rerank", "texts", "results"),
    ],
)
def test_a_reranking_address_may_be_written_in_the_same_ways(written, route, sent, given):
    def scored(request):
        texts = request.body.get(sent, ())
        results = [{"index": at, "relevance_score": len(text)} for at, text in enumerate(texts)]
        return 200 if texts else 422, {given: results}, {}

    with one_route(route, scored) as (url, _):
        engine = EndpointReranker(Choice("reranker", "small", url + written, "", 60))
        assert engine.rerank("q", ["a", "ccc", "bb"]) == [1, 3, 2]


def test_teis_rerank_route_is_found():
    def scored(request):
        texts = request.body.get("texts", ())
        results = [{"index": index, "score": len(text)} for index, text in enumerate(texts)]
        return 200 if texts else 422, sorted(results, key=lambda each: -each["score"]), {}

    with one_route("/rerank", scored) as (url, _):
        engine = EndpointReranker(Choice("reranker", "", url, "", 60))
        assert engine.rerank("q", ["a", "ccc", "bb"]) == [1, 3, 2]


@pytest.mark.parametrize(
    ("results", "cause"),
    [
        ([{"index": 0, "relevance_score": 1}], "did not score each"),
        ([{"index": n, "relevance_score": float("nan")} for n in (0, 1)], "not a number"),
        ("nonsense", "holds no scores"),
    ],
)
def test_bad_scores_are_rejected(service, results, cause):
    service.routes["/v1/rerank"] = lambda _: {"results": results}
    with pytest.raises(ModelUnavailableError, match=cause):
        EndpointReranker(service.choice("reranker")).rerank("q", ["a", "b"])


@pytest.mark.parametrize(
    "written", ["localhost:81", "HTTP://LOCALHOST:81/", "http://localhost:81/v1/embeddings/"]
)
def test_address_may_be_written_in_the_usual_ways(written):
    assert public_url(written) == "http://localhost:81"


@pytest.mark.parametrize("written", ["ftp://localhost", "http://", "http://localhost:port"])
def test_address_that_is_no_url_is_refused(written):
    with pytest.raises(ModelUnavailableError, match="must be a URL"):
        public_url(written)


@pytest.mark.parametrize(
    ("endpoint", "key"), [("", "k"), ("https://A.test:8/v1", "k"), ("https://a.test@b.test", "")]
)
def test_the_key_goes_to_no_other_host_than_its_own(endpoint, key):
    settings = Settings(512, endpoint=endpoint, rerank_endpoint="https://a.test:9", api_key="k")
    assert Choice.of("reranker", settings).api_key == key


@pytest.mark.parametrize("part", ["a%2Fb", "a%3Fb", "a%23b", "a%2541"])
def test_escapes_in_an_endpoints_path_are_sent_as_written(service, part):
    service.routes[f"/{part}/v1/embeddings"] = lambda body: {}
    remote = Remote(Choice("embedder", "stand-in", f"{service.url}/{part}/v1", "", 60))
    assert remote.url == f"{service.url}/{part}"
    assert remote.post(remote.routes[0], {}) == {}
