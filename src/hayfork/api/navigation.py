"""Definitions, uses, callers, the effects of a change, outlines and files by approximate name."""

from collections.abc import Callable, Iterable, Sequence
from typing import TypeVar

from hayfork.client.searcher import Searcher, listed, real_folder
from hayfork.client.searcher import grep_by as grep_by
from hayfork.navigation import runners
from hayfork.navigation.files import Files
from hayfork.navigation.records import DEFAULT_PATHS, Found, Link, Reference, Symbol
from hayfork.navigation.search import Search
from hayfork.system.errors import HayforkError
from hayfork.workspace.location import StrPath

__all__ = [
    "Found", "Link", "Reference", "Symbol", "find_callers", "find_definitions", "find_files",
    "find_impact", "find_implementations", "find_references", "outline",
]  # fmt: skip

_Result = TypeVar("_Result")
_Paths = StrPath | Sequence[StrPath]
_Texts = str | Sequence[str]


def find_definitions(
    name: str,
    paths: _Paths = (),
    *,
    cwd: StrPath = ".",
    glob: _Texts = (),
    type: _Texts = (),
    full: bool = False,
    exhaustive: bool = False,
) -> Found[Symbol]:
    """Where `name` or `Owner.name` is defined, the likeliest first. `full` fills in each `body`.

    It always reads to the end, so `exhaustive` changes nothing.
    """
    return _found(lambda s: s.definitions(name, full=full), paths, cwd, glob, type, exhaustive=True)


def find_references(
    name: str,
    paths: _Paths = (),
    *,
    cwd: StrPath = ".",
    glob: _Texts = (),
    type: _Texts = (),
    others: bool = False,
    exhaustive: bool = False,
) -> Found[Reference]:
    """The uses of `name` or `Owner.name`, the sure ones first.

    Those that are proved to be another symbol's are left out, unless `others` is true.
    """
    return _found(
        lambda s: s.references(name, with_others=others), paths, cwd, glob, type, exhaustive
    )


def find_callers(
    name: str,
    paths: _Paths = (),
    *,
    cwd: StrPath = ".",
    glob: _Texts = (),
    type: _Texts = (),
    levels: int = 1,
    exhaustive: bool = False,
) -> Found[Link]:
    """The functions that call it or pass it on, each followed by its own, up to `levels` deep."""
    return _found(lambda s: s.callers(name, levels), paths, cwd, glob, type, exhaustive)


def find_implementations(
    name: str,
    paths: _Paths = (),
    *,
    cwd: StrPath = ".",
    glob: _Texts = (),
    type: _Texts = (),
    exhaustive: bool = False,
) -> Found[Link]:
    """The types that extend or implement a type, or the overrides of a method."""
    return _found(lambda s: s.implementations(name), paths, cwd, glob, type, exhaustive)


def find_impact(revision: str = "", *, cwd: StrPath = ".", exhaustive: bool = False) -> Found[Link]:
    """The symbols changed since the last commit or `revision`, their callers, and their tests."""
    return _found(lambda s: s.impact(revision), (), cwd, (), (), exhaustive)


def outline(
    paths: _Paths,
    *,
    cwd: StrPath = ".",
    glob: _Texts = (),
    type: _Texts = (),
    full: bool = False,
    exhaustive: bool = False,
) -> Found[Symbol]:
    """The types and functions of files or folders, in order. `full` adds fields and variables.

    A path such as `a.py:12` gives what holds that line.
    """
    return _found(lambda s: s.outline(full=full), paths, cwd, glob, type, exhaustive)


def find_files(
    words: str,
    paths: _Paths = (),
    *,
    cwd: StrPath = ".",
    glob: _Texts = (),
    type: _Texts = (),
    limit: int = DEFAULT_PATHS,
) -> Found[str]:
    """The paths that are most like the words, the best first."""
    if limit < 1:
        raise HayforkError(f"limit must be at least 1, not {limit}")
    return _found(lambda s: s.paths(words, limit), paths, cwd, glob, type, exhaustive=True)


def _found(
    find: Callable[[Search], Iterable[_Result]],
    paths: _Paths,
    cwd: StrPath,
    globs: _Texts,
    types: _Texts,
    exhaustive: bool,
) -> Found[_Result]:
    flags = [f"--glob={glob}" for glob in listed(globs)] + [f"--type={t}" for t in listed(types)]
    with Searcher(cwd) as searcher:
        files = Files(real_folder(cwd), listed(paths), flags, grep_by(searcher))
        search = Search(files, is_bounded=not exhaustive)
        results = tuple(find(search))
    search.release()
    if files.errors and not results:
        raise HayforkError(next(iter(files.errors)))
    return Found(
        results, tuple(search.suggestions), tuple(files.errors),
        complete=not (search.has_more_paths or files.errors or search.files_left),
        mentions=tuple(search.mentions), commands=tuple(runners.commands(search.tests, files.cwd)),
        notes=tuple(search.remarks("Give paths, or exhaustive=True", "others=True gives them")),
    )  # fmt: skip
