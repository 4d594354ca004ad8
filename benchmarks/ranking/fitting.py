"""Fit the ranking's weights to labelled questions.

One softmax chooses among a question's files, and another among the places of a right file. Both
are linear in their features, and no weight is negative, so each part of a score can be explained.
"""

from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass
from importlib import resources

import msgspec
import numpy as np
from numpy.typing import NDArray

from benchmarks.ranking.quality import Case, spans_of
from hayfork.semantic.question import Question
from hayfork.semantic.ranking.query import parse_query
from hayfork.semantic.ranking.scoring import Weights, kind_of, place_scores
from hayfork.semantic.ranking.search import shortlist_of
from hayfork.semantic.ranking.shortlist import Shortlist

_PENALTY = 1e-3  # on the squares of the weights
_MAX_STEPS, _SETTLED = 30, 1e-5
# A commit's message is a poorer question than one that was written to be asked.
_WORTH = {"report": 1 / 3, "question": 1 / 6}
# What a user relies on, but the examples have too seldom to give it its weight.
_LEAST = {"overview": 12.0, "definition: of the question": 6.0, "path": 1.0, "quote": 1.5}


@dataclass(frozen=True, slots=True)
class Choice:
    features: dict[str, NDArray]
    target: NDArray  # adds up to 1 over the right ones
    worth: float


def fit(cases: list[Case]) -> dict[str, Weights]:
    """A project that has questions of its own is asked both by words and with its vectors."""
    embedded = {case.corpus for case in cases if not case.is_commit and "\n" not in case.query}
    runs = [(case, "lexical") for case in cases]
    runs += [(case, "balanced") for case in cases if case.corpus in embedded]
    places = _fit_each_kind(
        (kind, choice)
        for case, kind, worth, shortlist in _shortlists(run for run in runs if run[0].places)
        for choice in _choices_of_place(case, shortlist, worth)
    )
    files = []
    for case, kind, worth, shortlist in _shortlists(runs):
        place_scores(shortlist, places[kind])
        if (is_right := np.isin(shortlist.paths, case.relevant)).any():
            files.append((kind, Choice(shortlist.of_files, is_right / is_right.sum(), worth)))
    return {kind: Weights(own, places[kind]) for kind, own in _fit_each_kind(files).items()}


def write_weights(weights: dict[str, Weights]) -> None:
    text = msgspec.json.format(msgspec.json.encode(weights, order="sorted"))
    file = resources.files("hayfork.semantic.ranking").joinpath("weights.json")
    with open(str(file), "wb") as written:
        written.write(text + b"\n")


def _shortlists(runs: Iterable[tuple[Case, str]]) -> Iterable[tuple[Case, str, float, Shortlist]]:
    for case, profile in runs:
        query, corpus = parse_query(case.query), case.corpus
        meaning = None if profile == "lexical" else corpus.meaning(query, only_source=True)
        # With a report's own share, the weights would only grow to make up for it.
        question, kind = Question(case.query, profile=profile, semantic_weight=0.5), kind_of(query)
        if shortlist := shortlist_of(corpus.snapshot, question, query, meaning):
            yield case, kind, _WORTH[kind] if case.is_commit else 1, shortlist


def _choices_of_place(case: Case, shortlist: Shortlist, worth: float) -> list[Choice]:
    """One for each right file. Each of its right functions gets the same share of the target."""
    snapshot, spans, found = shortlist.snapshot, spans_of(case.places), []
    for at, path in enumerate(shortlist.paths):
        if own := [(first, last) for labelled, first, last in spans if labelled == path]:
            rows = np.flatnonzero(shortlist.owners == at)
            chunks = snapshot.chunks(snapshot.catalog.ids[shortlist.places[rows]])
            starts, ends = np.array([(each.start_line, each.end_line) for each in chunks]).T
            overlaps = [(starts <= last) & (first <= ends) for first, last in own]
            target = sum(each / (each.sum() or 1) for each in overlaps)
            if target.any():
                features = {name: values[rows] for name, values in shortlist.of_places.items()}
                found.append((features, target / target.sum()))
    return [Choice(features, target, worth / len(found)) for features, target in found]


def _fit_each_kind(choices: Iterable[tuple[str, Choice]]) -> dict[str, dict[str, float]]:
    by_kind = defaultdict(list)
    for kind, choice in choices:
        by_kind[kind].append(choice)
    return {kind: fit_weights(own) for kind, own in by_kind.items()}


def fit_weights(choices: list[Choice]) -> dict[str, float]:
    """A feature whose weight comes out negative is dropped, and the rest are fitted again."""
    names = sorted({name for choice in choices for name in choice.features})
    values = np.concatenate([
        np.stack([each.features.get(name, 0 * each.target) for name in names], axis=1)
        for each in choices
    ])  # fmt: skip
    kept = np.arange(len(names))
    while (weights := _newton(values[:, kept], choices)).min() < 0:
        kept = kept[weights > weights.min() / 3]
    fitted = dict.fromkeys(names, 0.0)
    fitted |= {names[at]: round(float(weight), 2) for at, weight in zip(kept, weights, strict=True)}
    raised = {name: max(weight, _LEAST.get(name, 0)) for name, weight in fitted.items()}
    return {name: weight for name, weight in raised.items() if weight}


def _newton(values: NDArray, choices: list[Choice]) -> NDArray:
    """Minimise the cross-entropy, which is convex."""
    sizes = np.array([len(each.target) for each in choices])
    starts, groups = sizes.cumsum() - sizes, np.arange(len(sizes)).repeat(sizes)
    worth = np.array([each.worth for each in choices]) / sum(each.worth for each in choices)
    wanted = (np.concatenate([each.target for each in choices]) * worth[groups]) @ values

    def evaluate(weights: NDArray) -> tuple[float, NDArray]:
        scores = values @ weights
        totals = np.logaddexp.reduceat(scores, starts)
        loss = worth @ totals - wanted @ weights + _PENALTY * weights @ weights / 2
        return loss, np.exp(scores - totals[groups])

    weights = np.zeros(values.shape[1])
    loss, chances = evaluate(weights)
    for _ in range(_MAX_STEPS):
        weighted = values * chances[:, None]
        means = np.add.reduceat(weighted, starts)
        slope = worth @ means - wanted + _PENALTY * weights
        curve = (weighted.T * worth[groups]) @ values - (means.T * worth) @ means
        step = np.linalg.solve(curve + _PENALTY * np.eye(len(weights)), slope)
        while (after := evaluate(weights - step))[0] > loss + _SETTLED:
            step /= 2
        weights, gain, (loss, chances) = weights - step, loss - after[0], after
        if gain < _SETTLED:
            break
    return weights
