"""Embedding through an OpenAI-compatible service."""

import time
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import PurePosixPath

import numpy as np

from hayfork.models.catalog import (
    MAX_CONTEXT_TOKENS,
    ModelFile,
    ModelSpec,
    short_hash,
    with_known_prefixes,
)
from hayfork.models.choice import Choice, Findings, recall, remember
from hayfork.models.interface import (
    Embedding,
    ModelChangedError,
    ModelUnavailableError,
    Passage,
    Vectors,
)
from hayfork.models.runtimes.engine import ModelEngine
from hayfork.models.runtimes.pooling import unit_embedding
from hayfork.models.runtimes.splitting import PassagePart, split_passage
from hayfork.models.services.remote import RefusedError, Remote, first_accepted

# Sent with every request. If its vector changes, the service has changed its model.
_CANARY = "open the file and read it"
# Cosines between the canary's saved and new vectors. Below the first, the model is different.
# Between the first two, it may be a fine-tuned variant, or the same int8 model run in a different
# batch (MiniLM then gives 0.991 to 0.994).
_OTHER_MODEL_COSINE, _SAME_MODEL_COSINE, _STEADY_COSINE = 0.97, 0.995, 0.9995
_TEXTS_PER_REQUEST = 31  # with the canary, TEI's default limit
_REQUESTS_BEFORE_GROWING = 100
# Tries before an unexplained error counts as a refusal. The costlier a mistake, the more tries.
_BATCH_TRIES, _TEXT_TRIES, _LIMIT_TRIES = 2, 3, 6
_FIRST_PAUSE_SECONDS = 0.1
_REQUESTS_IN_FLIGHT = 2
_FRAME_TOKENS = 4  # that a service may add to an input
_MIN_CONTEXT_TOKENS = 64
_MIN_DIMENSIONS = 8


class _InputRefusedError(RefusedError):
    """The service refused the same input again and again, but accepted the canary in between."""


class EndpointEmbedder(ModelEngine):
    """Such a service gives no token vectors, so each segment is an input of its own."""

    passages_per_call = 8

    def __init__(self, choice: Choice) -> None:
        self._choice, self._remote = choice, Remote(choice)
        self._batch, self._requests, self._takes_lists = _TEXTS_PER_REQUEST, 0, True
        self._least_cosine = _SAME_MODEL_COSINE
        try:
            self._canary = self._lone_canary()
            try:
                self._attempt([_CANARY] * 2, _TEXT_TRIES)
            except _InputRefusedError:
                self._takes_lists = False
            findings = recall(choice)
            known = np.array(findings.canary if findings else (), np.float32)
            if findings and self._is_same_model(known, self._canary):
                self._canary = known  # the fingerprint comes from it, and must stay
            else:
                findings = self._examine(self._canary)
            self.spec = findings.spec
        except BaseException:
            self.close()
            raise

    def fit_to(self, threads: int) -> int:
        return _REQUESTS_IN_FLIGHT

    def close(self) -> None:
        self._remote.close()

    def embed(self, passages: Sequence[Passage], prefix: str) -> list[Embedding]:
        # For each passage, the inputs that add up to its own row and to each segment's.
        recipes = [list(self._recipe(passage, prefix)) for passage in passages]
        vectors = self._vectors(list(dict.fromkeys(text for r in recipes for _, text in r)))
        embeddings = []
        for passage, recipe in zip(passages, recipes, strict=True):
            sums = np.zeros((1 + len(passage.segments), self.spec.dimensions), np.float32)
            refusal = ""
            for row, text in recipe:
                if not isinstance(vector := vectors[text], str):
                    sums[row] += vector * len(text)
                elif row == 0:  # a refused segment just uses the passage's vector
                    refusal = vector
            if refusal:
                sums[:] = np.random.default_rng(0).standard_normal(self.spec.dimensions)
            embeddings.append(replace(unit_embedding(sums), refusal=refusal))
        return embeddings

    def _recipe(self, passage: Passage, prefix: str) -> Iterator[tuple[int, str]]:
        for part in self._split(passage, prefix):
            yield 0, part.text if part.text.strip() else "."  # some services refuse a blank
            for number, (start, end) in part.segments.items():
                if part.text[start:end].strip():
                    yield 1 + number, prefix + part.text[start:end]

    def _split(self, passage: Passage, prefix: str) -> list[PassagePart]:
        budget = self.spec.context_tokens - _FRAME_TOKENS
        size = len((prefix + passage.header + passage.text).encode(errors="replace"))
        # A text that fits by its bytes needs no call to the tokenizer.
        return split_passage(
            passage, prefix, budget, len if size < budget else self._remote.count_tokens
        )

    def _vectors(self, texts: list[str]) -> "dict[str, Vectors | str]":
        """Each text's vector, or why it was refused. A refused batch is halved to find out."""
        found: dict[str, Vectors | str] = {}
        size = self._batch
        while texts:
            batch = texts[:size]
            try:
                found.update(zip(batch, self._checked(batch), strict=True))
            except _InputRefusedError as error:
                if len(batch) > 1:
                    size = (len(batch) + 1) // 2
                    continue
                # The service may have been restarted with a lower limit.
                is_stricter = not error.may_pass and not self._reads(self.spec.context_tokens)
                if is_stricter and self._examine(self._canary).spec != self.spec:
                    raise ModelChangedError(f"{self._remote.url} lowered its input limit") from None
                found[batch[0]], size = str(error), self._batch
            texts = texts[len(batch) :]
        self._requests += 1
        if size < self._batch and not any(isinstance(each, str) for each in found.values()):
            self._batch, self._requests = size, 0
        elif self._requests % _REQUESTS_BEFORE_GROWING == 0:
            self._batch = min(2 * self._batch, _TEXTS_PER_REQUEST)
        return found

    def _checked(self, texts: list[str]) -> list[Vectors]:
        tries = _BATCH_TRIES if len(texts) > 1 else _TEXT_TRIES
        (canary, *rows), _ = self._attempt([_CANARY, *texts], tries)
        if not self._is_same_model(self._canary, canary):
            # This engine keeps its own canary, so that it goes on refusing the new vectors.
            self._examine(self._lone_canary())
            raise ModelChangedError(f"{self._remote.url} now serves another model")
        return rows

    def _is_same_model(self, known: Vectors, canary: Vectors) -> bool:
        if known.shape != canary.shape or (cosine := float(known @ canary)) < _OTHER_MODEL_COSINE:
            return False
        if cosine < self._least_cosine:
            # Send the canary alone, so that our other texts cannot affect its vector. The service
            # may still batch it with other clients' texts.
            one, other = self._lone_canary(), self._lone_canary()
            if known @ one < _SAME_MODEL_COSINE and one @ other > _STEADY_COSINE:
                return False
            self._least_cosine = cosine
        return True

    def _lone_canary(self) -> Vectors:
        (vector,), _ = self._request([_CANARY], retry_errors=True)
        return np.asarray(vector)

    def _examine(self, canary: Vectors) -> Findings:
        context = MAX_CONTEXT_TOKENS
        while not self._reads(context):
            context //= 2
            if context < _MIN_CONTEXT_TOKENS:
                raise ModelUnavailableError(
                    f"{self._remote.url} refuses or truncates even {_MIN_CONTEXT_TOKENS} tokens"
                )
        name = self._remote.quoted(PurePosixPath(self._remote.model).name) or self._remote.url
        source = ModelFile(self._remote.url, short_hash(canary.tobytes()))
        spec = ModelSpec(name, "endpoint", (source,), len(canary), context)
        findings = Findings(with_known_prefixes(spec), tuple(canary.tolist()))
        remember(self._choice, findings)
        return findings

    def _reads(self, tokens: int) -> bool:
        """Test whether it reads this many tokens. Some services state no limit and truncate
        silently."""
        words = tokens - _FRAME_TOKENS
        texts = [" ".join(["the"] * (words - 1) + [last]) for last in ("cat", "of")]
        try:
            (one, other), tokens_read = self._attempt(texts, _LIMIT_TRIES)
        except _InputRefusedError:
            return False
        return not np.array_equal(one, other) and not 0 < tokens_read < 2 * words

    def _attempt(self, texts: list[str], tries: int) -> tuple[Vectors, int]:
        """Retry, to tell a refusal of this input from a service that is refusing everything."""
        for number in range(tries):
            try:
                groups = [texts] if self._takes_lists else [[text] for text in texts]
                rows, counts = zip(*map(self._request, groups), strict=True)
                return np.concatenate(rows), sum(counts)
            except RefusedError as error:
                refusal = error
            self._lone_canary()
            if number + 1 == (tries if refusal.may_pass else _BATCH_TRIES):
                break
            if refusal.may_pass:
                time.sleep(_FIRST_PAUSE_SECONDS * 2**number)
        raise _InputRefusedError(str(refusal), refusal.status)

    def _request(self, texts: list[str], *, retry_errors: bool = False) -> tuple[Vectors, int]:
        """Unit vectors in the order of the texts, and the tokens read, or 0 if that is not said."""
        return first_accepted(
            self._remote.routes, lambda route: self._request_at(route, texts, retry_errors)
        )

    def _request_at(self, route: str, texts: list[str], retry_errors: bool) -> tuple[Vectors, int]:
        reply = self._remote.post(route, {"input": texts}, retry_errors=retry_errors)
        try:
            # Gemini leaves out an index of 0. With no index at all, the order given holds.
            data = sorted(reply["data"], key=lambda each: each.get("index", 0))
            has_indexes = any("index" in each for each in data)
            indexes = [each.get("index", 0 if has_indexes else at) for at, each in enumerate(data)]
            lengths = {len(each["embedding"]) for each in data}
            if indexes != list(range(len(texts))):
                raise self._bad(f"did not give one vector for each of {len(texts)} texts")
            if len(lengths) > 1:
                raise self._bad(f"gave vectors of different dimensions: {sorted(lengths)}")
            rows = np.array([each["embedding"] for each in data], np.float32)
            tokens_read = int((reply.get("usage") or {}).get("prompt_tokens") or 0)
        except (KeyError, TypeError, ValueError, AttributeError) as error:
            raise self._bad("gave a reply that holds no embeddings") from error
        if rows.ndim != 2 or not np.isfinite(rows).all():
            raise self._bad("gave a vector with NaN or other values that are not finite numbers")
        # A reranker puts its score first, and fills the rest with values near zero.
        spread = np.abs(rows) > np.abs(rows).max(axis=1, keepdims=True, initial=1e-6) * 1e-6
        if rows.shape[1] < _MIN_DIMENSIONS or (spread.mean(axis=1) < 0.5).any():
            raise self._bad("gave a vector that is nearly all zero, as a reranker does")
        return rows / np.linalg.norm(rows, axis=1, keepdims=True), tokens_read

    def _bad(self, fault: str) -> RefusedError:
        return RefusedError(f"{self._remote.url} {fault}; is it serving an embedder?", 200)
