"""Searching a tree by meaning."""

import os
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial

from hayfork.client import asking
from hayfork.client.searcher import listed
from hayfork.semantic.question import Answer, Hit, Profile, Question, SemanticReport, Signal
from hayfork.system.errors import HayforkError
from hayfork.system.settings import load_settings
from hayfork.workspace.location import StrPath, TreeLocation, owner_of, resolve, those_found

__all__ = ["Answer", "Hit", "SemanticReport", "Signal", "ask", "index_semantic", "left_out"]

# For the front ends, which resolve paths themselves.
answer_in = asking.ask


def ask(
    query: str,
    path: StrPath | Sequence[StrPath] = ".",
    *,
    profile: Profile = "balanced",
    limit: int = 10,
    globs: Sequence[str] = (),
    types: Sequence[str] = (),
    languages: Sequence[str] = (),
    include_tests: bool = False,
    rerank: bool = False,
    content_exclude: Sequence[str] = (),
    semantic_weight: float | None = None,
    lexical_weight: float | None = None,
    index_path: StrPath | None = None,
) -> Answer:
    """The chunks under `path`, a folder or a file or a list of them, that best answer `query`.

    Globs start from the answer's `root`: that of the tree, or the folder that holds all the trees.
    No file that matches one of `content_exclude`, or one of the setting's, is read, sent to a
    model or shown for this question. Show the answer's `notes` to whoever asked.
    """
    if any(isinstance(each, str) for each in (globs, types, languages, content_exclude)):
        raise TypeError("globs, types, languages and content_exclude must be lists of strings")
    question = Question(
        query, (), profile, limit, tuple(globs), tuple(languages), include_tests, rerank,
        tuple(content_exclude), semantic_weight, lexical_weight, types=tuple(types),
    )  # fmt: skip
    targets, missing = those_found(listed(path), partial(resolve, "."))
    answer = answer_in(question, targets, (), index_path)
    return replace(answer, notes=(*missing, *answer.notes))


def left_out(path: StrPath = ".", *, index_path: StrPath | None = None) -> dict[str, str]:
    """The files under `path` that ignore rules admit but `ask` does not search, and why."""
    from hayfork.semantic import alone

    return alone.left_out([resolve(".", path)], index_path, None)[1]


def index_semantic(
    path: StrPath = ".",
    *,
    index_path: StrPath | None = None,
    cluster: str | None = None,
    max_cpu: int = 100,
    on_progress: Callable[[str, int, int], object] | None = None,
) -> SemanticReport:
    """Make `path` a tree of its own, read it, and wait for all its vectors.

    `cluster` is a Dask scheduler's address, and `max_cpu` is in percent. `on_progress` is given
    "reading" and a count of files, then "embedding" and a count of chunks: done, and in all.
    """
    from hayfork.semantic.build import build
    from hayfork.server.cache import prune

    tree = TreeLocation.at(root := resolve(".", path), index_path)
    if not root.is_dir():
        raise HayforkError(f"{os.fspath(path)} is not a folder")
    if (owner := owner_of(folder := tree.index_folder)) not in (None, root):
        raise HayforkError(f"the index in {folder} is of {owner}; choose another --index-path")
    settings = load_settings(max_cpu=max_cpu)
    report = build(tree, settings, cluster, on_progress or (lambda *_: 0))
    prune(settings)
    return report
