"""Writing a BERT model's published weights as GGUF, for models whose makers publish none.

A BERT reranker tells the text from the query by token type, but llama.cpp gives every token the
first type, which changes the scores and their order. So in a reranker each token is followed by
a copy, its "twin", whose embedding has the second type added, and the caller sends the twins
itself.

Only the embedding route takes tokens, and it gives a unit vector as wide as the model. So the
classifier is widened to give (score, 1, 0, 0, ...), and the score is the ratio of the first two.
"""

import json
from pathlib import Path
from typing import Any

import gguf
import numpy as np
from numpy.typing import NDArray
from safetensors.numpy import load_file

_WORDS = "embeddings.word_embeddings.weight"


def convert_bert(weights: Path, config: Path, tokenizer: Path, target: Path) -> None:
    """A model with a classifier becomes a reranker, and any other a mean-pooled embedder."""
    shape = json.loads(config.read_bytes())
    tensors = {name.removeprefix("bert."): value for name, value in load_file(weights).items()}
    reranks = "classifier.weight" in tensors
    writer = gguf.GGUFWriter(target, "bert")
    writer.add_context_length(shape["max_position_embeddings"])
    writer.add_embedding_length(shape["hidden_size"])
    writer.add_feed_forward_length(shape["intermediate_size"])
    writer.add_block_count(shape["num_hidden_layers"])
    writer.add_head_count(shape["num_attention_heads"])
    writer.add_layer_norm_eps(shape["layer_norm_eps"])
    writer.add_causal_attention(False)
    writer.add_token_type_count(shape["type_vocab_size"])
    writer.add_pooling_type(gguf.PoolingType.RANK if reranks else gguf.PoolingType.MEAN)
    add_vocabulary(writer, json.loads(tokenizer.read_bytes()), with_twins=reranks)
    if reranks:
        tensors |= _for_typed_pairs(tensors)
        writer.add_classifier_output_labels([str(place) for place in range(shape["hidden_size"])])
    # Only this table is stored as float16. If the other matrices are too, conda-forge's build
    # takes five times as long on a short query.
    tensors[_WORDS] = tensors[_WORDS].astype(np.float16)

    names = gguf.get_tensor_name_map(gguf.MODEL_ARCH.BERT, shape["num_hidden_layers"])
    head = {"pooler.dense": "cls", "classifier": "cls.output"} if reranks else {}
    for name, value in tensors.items():
        layer, _, kind = name.rpartition(".")
        if layer in head:
            writer.add_tensor(f"{head[layer]}.{kind}", value)
        elif layer.startswith(("embeddings.", "encoder.")):
            writer.add_tensor(f"{names.get_name(layer)}.{kind}", value)
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()


def _for_typed_pairs(tensors: dict[str, NDArray[Any]]) -> dict[str, NDArray[Any]]:
    words, (first, second) = tensors[_WORDS], tensors["embeddings.token_type_embeddings.weight"]
    width = words.shape[1]
    weight, bias = np.zeros((width, width), np.float32), np.zeros(width, np.float32)
    weight[:1], bias[:1], bias[1] = tensors["classifier.weight"], tensors["classifier.bias"], 1
    twinned = np.hstack([words, words + second - first]).reshape(-1, width)
    return {_WORDS: twinned, "classifier.weight": weight, "classifier.bias": bias}


def add_vocabulary(writer: gguf.GGUFWriter, tokenizer: dict[str, Any], *, with_twins: bool) -> None:
    vocabulary: dict[str, int] = tokenizer["model"]["vocab"]
    special = {token["content"] for token in tokenizer["added_tokens"]}
    kinds: dict[str, gguf.TokenType] = {}
    for token in sorted(vocabulary, key=vocabulary.__getitem__):
        if token in special:
            kinds[token] = gguf.TokenType.CONTROL
        else:
            # WordPiece marks the pieces that continue a word; llama.cpp, those that begin one.
            kinds[token[2:] if token.startswith("##") else "▁" + token] = gguf.TokenType.NORMAL
        if with_twins:
            kinds[f" {len(kinds)}"] = gguf.TokenType.UNUSED  # no word holds a space
    ids = {token: number for number, token in enumerate(kinds)}
    writer.add_tokenizer_model("bert")
    writer.add_token_list(list(kinds))
    writer.add_token_types(list(kinds.values()))
    writer.add_unk_token_id(ids["[UNK]"])
    writer.add_pad_token_id(ids["[PAD]"])
    writer.add_mask_token_id(ids["[MASK]"])
    writer.add_bos_token_id(ids["[CLS]"])
    writer.add_eos_token_id(ids["[SEP]"])
    writer.add_sep_token_id(ids["[SEP]"])
    # So that a pair is joined as "[CLS] query [SEP] text [SEP]", with one separator between.
    writer.add_add_bos_token(True)
    writer.add_add_eos_token(True)
    writer.add_add_sep_token(False)
