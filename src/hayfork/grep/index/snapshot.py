"""The index at one moment. The writer makes new snapshots; a search keeps the one it began with."""

import functools
from dataclasses import dataclass, field, replace

import numpy as np
from numpy.typing import NDArray

from hayfork.grep.index.arrays import padded
from hayfork.grep.index.paths import Ids, PathTable
from hayfork.grep.index.segment import Segment
from hayfork.grep.kernels.records import LINKED, RECENT
from hayfork.grep.kernels.stamps import NO_STAMP

TOMBSTONE = -1


@dataclass(frozen=True, eq=False)
class Layer:
    segment: Segment
    path_ids: Ids  # of each of the segment's files, or TOMBSTONE if it is replaced or gone

    @functools.cached_property
    def odd_files(self) -> tuple[Ids, NDArray[np.int32]]:
        """The ids of the live files that have any flag, and their flags."""
        flags = self.segment.files["flags"]
        is_odd = (flags != 0) & (self.path_ids != TOMBSTONE)
        return self.path_ids[is_odd], flags[is_odd]

    def live_ids(self) -> Ids:
        return np.extract(self.path_ids != TOMBSTONE, self.path_ids)

    def weights(self) -> tuple[int, int]:
        """The number of files plus blocks: without the tombstones, and with them."""
        files, blocks = self.segment.files, len(self.segment.blocks)
        each = np.diff(files["first_block"], append=blocks) + 1
        return int(each[self.path_ids != TOMBSTONE].sum()), len(files) + blocks

    def is_mostly_dead(self) -> bool:
        live, whole = self.weights()
        return 2 * live < whole


@dataclass(frozen=True, slots=True, eq=False)
class Snapshot:
    layers: tuple[Layer, ...] = ()
    # By path id. Paths met later lie beyond the ends of these arrays.
    indexed: NDArray[np.bool_] = field(default_factory=lambda: np.zeros(0, np.bool_))
    linked: NDArray[np.bool_] = field(default_factory=lambda: np.zeros(0, np.bool_))
    stamps: NDArray[np.int64] = field(default_factory=lambda: np.zeros(0, np.int64))

    def holds(self, ids: Ids) -> NDArray[np.bool_]:
        held = ids < len(self.indexed)
        held[held] = self.indexed[ids[held]]
        return held

    def unchanged(self, ids: Ids, paths: PathTable, root_descriptor: int) -> NDArray[np.bool_]:
        """Which files are unchanged since they were indexed, judging by their stamps."""
        same = self.holds(ids)
        expected = self.stamps[ids[same]]
        same[same] = (paths.stamps(root_descriptor, ids[same]) == expected) & (expected != NO_STAMP)
        return same

    def without(self, ids: Ids) -> "Snapshot":
        ids = ids[self.holds(ids)]
        if not len(ids):
            return self
        indexed = np.append(self.indexed, False)  # the extra element is what TOMBSTONE selects
        indexed[ids] = False
        layers = (
            Layer(layer.segment, np.where(indexed[layer.path_ids], layer.path_ids, TOMBSTONE))
            for layer in self.layers
        )
        alive = tuple(layer for layer in layers if layer.path_ids.max() != TOMBSTONE)
        return replace(self, layers=alive, indexed=indexed[:-1])

    def plus(self, segment: Segment, ids: Ids, path_count: int) -> "Snapshot":
        """With a new segment, whose files have these ids and replace any older entries."""
        layer, files = Layer(segment, ids), segment.files
        if not (is_own := files["stamp"] != NO_STAMP).all():  # the rest are another worktree's
            layer = Layer(segment, np.where(is_own, ids, TOMBSTONE))
            ids, files = ids[is_own], files[is_own]
        older = self.without(ids)
        indexed, linked = padded(older.indexed, path_count, 0), padded(older.linked, path_count, 0)
        stamps = padded(older.stamps, path_count, NO_STAMP)
        flags = files["flags"]
        indexed[ids], linked[ids] = True, flags & LINKED != 0
        stamps[ids] = np.where(flags & RECENT, NO_STAMP, files["stamp"])
        return Snapshot((*older.layers, layer), indexed, linked, stamps)
