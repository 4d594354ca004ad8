"""Scores on a common scale, and the pool of results whose scores are added up."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from hayfork.semantic.question import Signal
from hayfork.semantic.ranking import tuning

Scores = NDArray[np.floating[Any]]
Places = NDArray[np.intp]
Mask = NDArray[np.bool_]
Detail = Callable[[int], str]  # describes the evidence for the result at an index
_GRID = 2.0**-30


def relative(scores: Scores, among: Mask) -> Scores:
    """Each row divided by its best in `among`. The others are held to a little more than that."""
    best = scores.max(axis=-1, where=among, initial=0, keepdims=True)
    return np.minimum(scores / np.where(best > 0, best, 1), tuning.MOST_RELATIVE)


def above_lowest(scores: Scores, among: Mask) -> Scores:
    """Shift the scores in `among` so that the lowest is just above 0. The others become 0."""
    lowest = scores[among].min(initial=np.inf)
    return np.where(among, scores - lowest + np.finfo(np.float32).eps, 0)


def ranks_among(scores: Scores, rivals: Scores) -> Places:
    """From 0: how many of the rivals are better."""
    return len(rivals) - np.sort(rivals).searchsorted(scores, "right")


def best_of(scores: Scores, count: int, ties: Sequence[str]) -> Places:
    """Those above 0. Ties do not go by storage order, which depends on what was edited last."""
    listed = np.flatnonzero(scores > 0)
    if len(listed) > count:
        listed = listed[scores[listed] >= np.partition(scores[listed], -count)[-count]]
    order = sorted(listed.tolist(), key=lambda at: (-scores[at], ties[at]))
    return np.array(order[:count], np.intp)


def ranks_within(groups: Places, scores: Scores) -> Places:
    """For each, how many of its group come before it. `groups` is rising."""
    order = np.lexsort((-scores, groups))
    counts = np.empty_like(order)
    counts[order] = np.arange(len(order)) - groups.searchsorted(groups)
    return counts


class Pool:
    """Chunks in the catalog's order, and what each signal has added to their scores."""

    def __init__(self, places: Places, files: Places) -> None:
        self.places, self.files = places, files
        self.scores = np.zeros(len(places))
        self._parts: list[tuple[str, Scores, Detail]] = []

    def add(self, signal: str, amounts: Scores, detail: Detail = lambda _: "") -> None:
        # On this grid sums are exact, so that equals tie whatever the order of their terms.
        amounts = np.round(amounts.astype(np.float64) / _GRID) * _GRID
        self._parts.append((signal, amounts, detail))
        self.scores = self.scores + amounts

    def signals(self, index: int) -> tuple[Signal, ...]:
        return tuple(
            Signal(signal, float(amounts[index]), detail(index))
            for signal, amounts, detail in self._parts
            if amounts[index]
        )
