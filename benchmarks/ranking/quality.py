"""NDCG@10 against labelled files. A file counts once, and a repeat of it still uses up a rank.

Place@10 is the share of the queries with labelled places for which a result overlaps one.
"""

import dataclasses
import json
from collections.abc import Iterator, Sequence
from pathlib import Path
from unittest import mock

import numpy as np
from numpy.typing import NDArray

from benchmarks.ranking.corpus import Corpus, corpus_at, rerank
from benchmarks.timing import BenchmarkError
from hayfork.semantic.question import Hit
from hayfork.semantic.ranking.scoring import Weights, fitted_weights

_RANKS, _PLACE_RANKS = 10, (6, 10)
_DISCOUNTS = 1 / np.log2(np.arange(_RANKS) + 2)
_RESAMPLES = 5000
Rows = Iterator[tuple[str, dict[str, str]]]


@dataclasses.dataclass(frozen=True, slots=True)
class Case:
    corpus: Corpus
    repository: str
    half: str
    category: str
    query: str
    relevant: list[str]
    places: Sequence[str] = ()  # each `path:start-end`

    @property
    def is_commit(self) -> bool:
        return self.category.startswith("commit")


def labelled_packages(queries: Path, corpora: Path) -> Iterator[tuple[str, Path, list[dict]]]:
    """Each one's name, root and queries, in alphabetical order."""
    if not (files := sorted(queries.glob("*.json"))):
        raise BenchmarkError(f"no queries in {queries}")
    for file in files:
        labelled = json.loads(file.read_bytes())
        place = "{}-{version}/{root}".format(file.stem, **labelled["corpus"])
        roots = list(corpora.glob(place.removesuffix("/.")))
        if len(roots) != 1:
            raise BenchmarkError(f"expected one {place} in {corpora}")
        yield file.stem, roots[0], labelled["queries"]


def load_cases(queries: Path, corpora: Path) -> list[Case]:
    """Repositories go by turns to the half for tuning and for checking."""
    cases = []
    for number, (name, root, labelled) in enumerate(labelled_packages(queries, corpora)):
        half = ("tuning", "checking")[number % 2]
        for each in labelled:
            corpus = corpus_at(root.resolve(), each.pop("commit", ""), corpora / "indexes", name)
            cases.append(Case(corpus, name, half, **each))
    return cases


def ndcg(paths: list[str], relevant: list[str]) -> float:
    ranks = [paths.index(path) for path in relevant if path in paths[:_RANKS]]
    return float(_DISCOUNTS[ranks].sum() / _DISCOUNTS[: len(relevant)].sum())


def spans_of(places: Sequence[str]) -> list[tuple]:
    labels = (place.rsplit(":", 1) for place in places)
    return [(path, *map(int, lines.split("-"))) for path, lines in labels]


def finds_place(hits: list[Hit], places: Sequence[str]) -> float:
    return float(
        any(
            hit.path == path and hit.start_line <= last and first <= hit.end_line
            for hit in hits
            for path, first, last in spans_of(places)
        )
    )


def score(cases: list[Case], profile: str, **options) -> tuple[NDArray, NDArray]:
    """Each query's NDCG@10, and its Place@6 and Place@10 if it has places."""
    answers = [(case, case.corpus.ask(case.query, profile, **options)) for case in cases]
    return (
        np.array([ndcg([hit.path for hit in hits], case.relevant) for case, hits in answers]),
        np.array([
            [finds_place(hits[:ranks], case.places) for case, hits in answers if case.places]
            for ranks in _PLACE_RANKS
        ]),
    )  # fmt: skip


def summary(values: NDArray[np.float64], sign: str = "") -> str:
    """The mean, and its 95% interval from resampling the queries."""
    means = np.random.default_rng(0).choice(values, (_RESAMPLES, len(values))).mean(axis=1)
    low, high = np.quantile(means, [0.025, 0.975])
    return f"{values.mean():{sign}.3f} [{low:{sign}.3f}, {high:{sign}.3f}]"


def by_group(cases: list[Case], values: NDArray, field: str, sign: str = "") -> dict[str, str]:
    groups = np.array([getattr(case, field) for case in cases])
    return {name: summary(values[groups == name], sign) for name in dict.fromkeys(groups.tolist())}


def measure_profiles(cases: list[Case], profiles: list[str], with_reranker: bool) -> Rows:
    runs = {profile: score(cases, profile) for profile in profiles}
    if with_reranker:
        runs["balanced, reranked"] = score(cases, "balanced", reranker=rerank)
    placed = [case for case in cases if case.places]
    for name, (values, places) in runs.items():
        yield name, _figures(cases, values, ["half", "category", "repository"])
        for ranks, found in zip(_PLACE_RANKS, places, strict=True) if placed else ():
            yield f"{name}, Place@{ranks}", _figures(placed, found, ["half", "repository"])
        if "balanced" in runs and name != "balanced":
            yield (
                f"{name}, over balanced",
                _figures(cases, values - runs["balanced"][0], ["half"], "+"),
            )


def measure_signals(cases: list[Case], profiles: list[str]) -> Rows:
    """Gains are paired by query."""
    fitted = fitted_weights()
    names = {name for each in fitted.values() for name in each.files | each.places}
    for profile in profiles:
        full, _ = score(cases, profile)
        for signal in sorted({name.partition(":")[0] for name in names}):
            others = {
                kind: Weights(_without(each.files, signal), _without(each.places, signal))
                for kind, each in fitted.items()
            }
            with mock.patch.dict(fitted, others):
                gains = full - score(cases, profile)[0]
            yield f"{profile}: {signal}", _figures(cases, gains, ["half"], "+")


def _without(weights: dict[str, float], signal: str) -> dict[str, float]:
    return {name: weight for name, weight in weights.items() if not name.startswith(signal)}


def _figures(cases: list[Case], values: NDArray, fields: list[str], sign: str = "") -> dict:
    figures = {"all": summary(values, sign)}
    for field in fields:
        figures |= by_group(cases, values, field, sign)
    return figures
