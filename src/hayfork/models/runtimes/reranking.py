"""Scoring texts against a query with a cross-encoder, whoever runs it."""

import math
from collections.abc import Callable, Sequence
from typing import Any

from hayfork.models.interface import ModelUnavailableError
from hayfork.models.runtimes.splitting import CountTokens, safe_text, split_text

# Takes a query and texts that each fit beside it, and gives the service's results.
ScorePairs = Callable[[str, list[str]], Any]

_PAIR_FRAME_TOKENS = 4  # at most: one at each end, and two between
_TEXTS_PER_REQUEST = 32  # TEI's default limit


def rerank(
    query: str, texts: Sequence[str], context_tokens: int, count: CountTokens, score: ScorePairs
) -> list[float]:
    """A text that is too long gets the score of its best part."""
    budget = context_tokens - _PAIR_FRAME_TOKENS
    query = safe_text(query)
    query = query[slice(*split_text(query, "", budget // 2, count)[0])]
    budget -= count(query)
    parts = [
        (number, text[start:end] or " ")
        for number, text in enumerate(map(safe_text, texts))
        for start, end in split_text(text, "", budget, count)
    ]
    best = [-math.inf] * len(texts)
    for first in range(0, len(parts), _TEXTS_PER_REQUEST):
        batch = parts[first : first + _TEXTS_PER_REQUEST]
        scores = _scores(score(query, [text for _, text in batch]), len(batch))
        for (number, _), value in zip(batch, scores, strict=True):
            best[number] = max(best[number], value)
    return best


def _scores(reply: Any, expected: int) -> list[float]:
    """Most reply as Cohere does, Voyage with `data`, and TEI with a bare list, sorted by score."""
    try:
        results = reply.get("results") or reply["data"] if isinstance(reply, dict) else reply
        scored = sorted(
            (each["index"], float(each.get("relevance_score", each.get("score"))))
            for each in results
        )
    except (KeyError, TypeError, ValueError, AttributeError) as error:
        raise ModelUnavailableError("the reranker's reply holds no scores") from error
    if [index for index, _ in scored] != list(range(expected)):
        raise ModelUnavailableError(f"the reranker did not score each of {expected} texts once")
    if not all(math.isfinite(value) for _, value in scored):
        raise ModelUnavailableError("the reranker gave a score that is not a number")
    return [value for _, value in scored]
