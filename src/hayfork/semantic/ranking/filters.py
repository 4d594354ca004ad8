"""Which files a search may return."""

from collections.abc import Callable

import numpy as np
from numpy.typing import NDArray

from hayfork.semantic.question import Question
from hayfork.semantic.store.catalog import ChunkCatalog
from hayfork.syntax.languages import is_written_in, language_named, language_of
from hayfork.workspace.globs import FileFilter
from hayfork.workspace.location import within


def allowed_files(catalog: ChunkCatalog, question: Question) -> NDArray[np.bool_]:
    """Applied before the best are chosen, so a narrow search still fills its results."""
    if not (question.paths or question.languages or question.globs or question.types):
        return np.ones(len(catalog.paths), np.bool_)
    return np.array(list(map(path_filter(question), catalog.paths, catalog.languages)), np.bool_)


def path_filter(question: Question) -> Callable[..., bool]:
    """Takes a path, and its language if more than its name is known."""
    is_in_scope = within(*question.paths)
    prefix = question.glob_prefix
    named = [(prefix + path).removesuffix("/") for path in question.paths or ("",)]
    chosen = FileFilter(question.globs, question.types, named)
    wanted = frozenset(map(language_named, question.languages))

    def admits(path: str, language: str = "") -> bool:
        return (
            is_in_scope(path)
            and (not wanted or is_written_in(path, language or language_of(path), wanted))
            and (not (question.globs or question.types) or chosen.admits(prefix + path))
        )

    return admits
