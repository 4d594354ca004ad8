"""From features to scores, which are logarithms of the odds that a place is the answer.

`python -m benchmarks.ranking fit` writes the weights.
"""

import functools
from collections import defaultdict
from importlib import resources

import msgspec
import numpy as np

from hayfork.semantic.ranking import tuning
from hayfork.semantic.ranking.fusion import Mask, Places, Pool, Scores, ranks_among, ranks_within
from hayfork.semantic.ranking.query import ParsedQuery
from hayfork.semantic.ranking.shortlist import Shortlist

BEST_PLACE = "best place"
_MIN_POOL = 100
_SLIGHT = 0.001


class Weights(msgspec.Struct, frozen=True):
    files: dict[str, float]
    places: dict[str, float]  # they compare the places of one file


@functools.cache
def fitted_weights() -> dict[str, Weights]:
    """For a "question" and for a "report"."""
    text = resources.files(__package__).joinpath("weights.json").read_bytes()
    return msgspec.json.decode(text, type=dict[str, Weights])


def kind_of(query: ParsedQuery) -> str:
    return "report" if query.details else "question"


def place_scores(shortlist: Shortlist, weights: dict[str, float]) -> Scores:
    """Also gives each file the score of its best place, as a feature."""
    scores = np.zeros(len(shortlist.places))
    for name, values in shortlist.of_places.items():
        scores += weights.get(name, 0) * values
    best = shortlist.best(scores)
    shortlist.of_files[BEST_PLACE] = (best - best.max()) / 4
    return scores


class Scorer:
    """`pool` holds the places that may be results, with all their signals but `repeat`."""

    def __init__(
        self, shortlist: Shortlist, query: ParsedQuery, weights: Weights, limit: int
    ) -> None:
        self._is_report, survey, owners = bool(query.details), shortlist.survey, shortlist.owners
        behind = place_scores(shortlist, weights.places)
        behind -= shortlist.best(behind)[owners]
        self._sureness = -np.log(shortlist.total(np.exp(behind)))[owners]  # of a file's best place
        self._functions = shortlist.functions
        # A frame is as good a result as its file, less what the file's best frame has over it.
        self._is_framed = np.isin(shortlist.places, survey.references.framed)
        self._innermost = survey.references.framed[: tuning.INNERMOST_FRAMES]
        traceback = shortlist.of_places["traceback"]
        outer = (traceback - shortlist.best(traceback)[owners]) * weights.files.get("traceback", 0)
        behind = np.where(self._is_framed, outer, behind)

        parts: defaultdict[str, dict[str, Scores]] = defaultdict(dict)
        for name, values in shortlist.of_files.items():
            signal, _, detail = name.partition(": ")
            parts[signal][detail] = weights.files.get(name, 0) * values
        scores = np.sum([each for own in parts.values() for each in own.values()], axis=0)
        is_first = ranks_within(owners, behind) == 0
        is_shown = survey.allowed[shortlist.files][owners] & (shortlist.is_match | is_first)
        spread = scores[owners] + behind + np.where(is_first | self._is_framed, 0, self._sureness)
        least = np.sort(spread[is_shown])[-max(limit, _MIN_POOL) :].min(initial=np.inf)
        kept = self._kept = np.flatnonzero(is_shown & (is_first | (spread >= least)))

        self.pool, files = Pool(shortlist.places[kept], shortlist.files[owners[kept]]), owners[kept]
        for signal, own in parts.items():
            amounts = np.sum(list(own.values()), axis=0)[files]
            self.pool.add(signal, amounts, functools.partial(_largest, own, files))
        self.pool.add("place", behind[kept], lambda _: "behind its file's best")

    def better_in_file(self) -> Places:
        return ranks_within(self.pool.files, self.pool.scores)

    def repeats(self) -> Scores:
        """What a file's further places lose, so that one file does not take every place."""
        scores, kept, is_first = self.pool.scores, self._kept, self.better_in_file() == 0
        first_files = tuning.REPORT_FIRST_FILES if self._is_report else tuning.FIRST_FILES
        is_seen: Mask = ranks_within(self._functions[kept], scores) > 0
        worth = tuning.FURTHER_PLACE * np.where(is_seen, tuning.SAME_FUNCTION, 1)
        odds = np.log(worth) + self._sureness[kept]
        firsts = np.sort(scores[is_first])[::-1]
        highest = firsts[first_files] if len(firsts) > first_files else firsts[-1] - _SLIGHT
        over = np.maximum(scores + odds - highest, 0)
        held = odds - over + _SLIGHT * over / (1 + over)  # those that are held keep their order
        return np.where(is_first | self._is_framed[kept], 0, held)

    def lifts(self) -> Scores:
        """Whatever the words say, someone who pastes a traceback wants its innermost frames."""
        scores, is_inner = self.pool.scores, np.isin(self.pool.places, self._innermost)
        rest = np.sort(scores[~is_inner])[::-1][tuning.BEFORE_FRAMES :]
        if not (len(rest) and is_inner.any()):
            return np.zeros(len(scores))
        lowest = rest[0] + _SLIGHT * (1 + ranks_among(-scores, -scores[is_inner]))
        return np.where(is_inner, np.maximum(lowest - scores, 0), 0)


def _largest(parts: dict[str, Scores], files: Places, at: int) -> str:
    return max(parts, key=lambda detail: abs(parts[detail][files[at]]))
