"""Reranking through a service that takes Cohere's requests, or TEI's."""

from collections.abc import Sequence
from itertools import product
from typing import Any

from hayfork.models.catalog import RERANK_CONTEXT_TOKENS, ModelSpec
from hayfork.models.choice import Choice
from hayfork.models.runtimes import reranking
from hayfork.models.runtimes.engine import ModelEngine
from hayfork.models.services.remote import Remote, first_accepted


class EndpointReranker(ModelEngine):
    def __init__(self, choice: Choice) -> None:
        self._remote = Remote(choice)
        name = choice.model or self._remote.url
        self.spec = ModelSpec(name, "endpoint", (), 1, RERANK_CONTEXT_TOKENS, "rank")
        self._ways = list(product(self._remote.routes, ("documents", "texts")))

    def close(self) -> None:
        self._remote.close()

    def rerank(self, query: str, texts: Sequence[str]) -> list[float]:
        count = self._remote.count_tokens
        return reranking.rerank(query, texts, self.spec.context_tokens, count, self._score)

    def _score(self, query: str, texts: list[str]) -> Any:
        return first_accepted(
            self._ways, lambda way: self._remote.post(way[0], {"query": query, way[1]: texts})
        )
