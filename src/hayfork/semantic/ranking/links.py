"""Which of the candidates call, name or import which, by the names that they define."""

from typing import NamedTuple

import numpy as np

from hayfork.semantic.ranking.fusion import Mask, Places, Scores
from hayfork.semantic.store.structure import Structure

_MAX_NAMESAKES = 8  # a name with more definitions says nothing of which is meant


class Links(NamedTuple):
    """Between chunks, or between files."""

    users: Places
    used: Places
    sureness: Scores  # 1 divided by the number of definitions that may be meant

    def between(self, owners: Places) -> "Links":
        """One link for each pair of different owners, as sure as the surest of them."""
        count = int(owners[-1]) + 1
        users, used = owners[self.users], owners[self.used]
        pairs, at = np.unique((users * count + used)[users != used], return_inverse=True)
        sureness = np.zeros(len(pairs))
        np.maximum.at(sureness, at, self.sureness[users != used])
        return Links(pairs // count, pairs % count, sureness)

    def _rarities(self, count: int) -> Scores:
        """From 0 to 1. Little follows from using what everything uses."""
        users = np.bincount(self.used, self.sureness, count)
        rarities: Scores = np.log1p(count / (1 + users)) / np.log1p(count)
        return rarities

    def used_by(self, worth: Scores) -> Scores:
        """How much each is used by those that have worth."""
        sums = np.bincount(self.used, self.sureness * worth[self.users], len(worth))
        return np.log1p(sums) * self._rarities(len(worth))

    def using(self, worth: Scores) -> Scores:
        """How much each uses those that have worth."""
        amounts = self.sureness * (worth * self._rarities(len(worth)))[self.used]
        return np.log1p(np.bincount(self.users, amounts, len(worth)))


def name_links(structure: Structure, may_define: Mask) -> Links:
    """Between chunks."""
    used, defined = structure.used, structure.defined
    order = np.flatnonzero(may_define[defined.chunks])
    order = order[defined.hashes[order].argsort(kind="stable")]
    hashes = defined.hashes[order]
    firsts = hashes.searchsorted(used.hashes)
    counts = hashes.searchsorted(used.hashes, "right") - firsts
    counts[counts > _MAX_NAMESAKES] = 0
    uses = np.arange(len(counts)).repeat(counts)
    among = np.arange(len(uses)) - (counts.cumsum() - counts)[uses]
    return Links(used.chunks[uses], defined.chunks[order[firsts[uses] + among]], 1 / counts[uses])


def import_links(files: Places, imports: list[set[int]]) -> Links:
    """Between files, which are numbered by their places in `files`."""
    numbers = {file: at for at, file in enumerate(files.tolist())}
    pairs = [(at, numbers[one]) for at, own in enumerate(imports) for one in own if one in numbers]
    users, used = np.array(pairs, np.intp).reshape(-1, 2).T
    return Links(users, used, np.ones(len(pairs)))
