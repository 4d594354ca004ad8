"""The files that get a closer look, with all their chunks, and the features found for them."""

import numpy as np

from hayfork.semantic.ranking.fusion import Mask, Places, Scores, relative
from hayfork.semantic.ranking.survey import Survey
from hayfork.semantic.store.snapshot import Searchable
from hayfork.semantic.store.structure import Kind, unpack_structure


class Shortlist:
    """Its chunks are called places. Files and places are in the catalog's order.

    A feature's name is its signal, a colon, and what it measures. More of it is always better.
    """

    def __init__(self, snapshot: Searchable, survey: Survey, files: Places) -> None:
        catalog = snapshot.catalog
        self.snapshot, self.survey, self.files = snapshot, survey, files
        self.paths: list[str] = [catalog.paths[file] for file in files.tolist()]
        self.roles, self.leading = catalog.roles[files], survey.leading[files]
        sizes = np.diff(catalog.starts)[files]
        self._starts = sizes.cumsum() - sizes
        self.owners = np.arange(len(files)).repeat(sizes)  # for each place, which of the files
        self.places = np.arange(sizes.sum()) + (catalog.starts[files] - self._starts)[self.owners]
        self.structure = unpack_structure(snapshot.structures("record", files), sizes)
        is_start = self.structure.kinds != Kind.SAME_FUNCTION
        self._function_starts = np.flatnonzero(is_start)
        self.functions: Places = is_start.cumsum() - 1  # a number that one function's places share
        self.is_match: Mask = np.zeros(len(self.places), np.bool_)  # something speaks for it
        self.of_files: dict[str, Scores] = {}
        self.of_places: dict[str, Scores] = {}

    def best(self, of_places: Scores) -> Scores:
        """Each file's."""
        return np.maximum.reduceat(of_places, self._starts)

    def total(self, of_places: Scores) -> Scores:
        """Each file's."""
        return np.add.reduceat(of_places, self._starts)

    def best_in_function(self, of_places: Scores) -> Scores:
        """For each place."""
        return np.maximum.reduceat(of_places, self._function_starts)[self.functions]

    def total_in_function(self, of_places: Scores) -> Scores:
        """For each place."""
        return np.add.reduceat(of_places, self._function_starts)[self.functions]

    def relative(self, of_places: Scores) -> Scores:
        return relative(of_places, self.leading[self.owners])
