"""Globs in the style of `.gitignore`, and ripgrep's, matched against paths from a folder."""

import functools
import re
from collections.abc import Callable, Iterable, Sequence
from itertools import chain
from typing import Any

from hayfork.system import programs
from hayfork.system.errors import HayforkError
from hayfork.system.names import glob_with_slashes
from hayfork.workspace.ripgrep import builtin_types, configured_types

_ALTERNATIVES = re.compile(r"(?<!\\)\{([^{}]*)\}")
_MAX_EXPANSIONS = 256
# With this after each glob and each path, only a path's last part can end a match.
_END = "\0"


class Globs:
    """The last glob that matches decides. A glob that matches a folder matches all inside it.

    `as_ignore_file` reads them exactly as Git does: with comments, without braces, and with a
    glob that names a file winning over a later one that names its folder.
    """

    def __init__(self, globs: Iterable[str], *, as_ignore_file: bool = False) -> None:
        from pathspec import GitIgnoreSpec, PathSpec  # slow to import

        patterns: list[Any] = []
        for glob in map(glob_with_slashes, globs):
            try:
                if as_ignore_file:
                    patterns += GitIgnoreSpec.from_lines([glob]).patterns
                    continue
                parsed = PathSpec.from_lines("gitignore", alternatives(glob)).patterns
                if glob.strip() and all(pattern.include is None for pattern in parsed):
                    raise ValueError(r"it matches nothing; write a leading # as \#")
                patterns += parsed
            except (ValueError, re.error) as error:
                raise HayforkError(f"{glob.rstrip(_END)!r} is not a valid glob: {error}") from error
        self._spec = (GitIgnoreSpec if as_ignore_file else PathSpec)(patterns)

    def matches(self, path: str) -> bool:
        return bool(self.verdict(path))

    def verdict(self, path: str) -> bool | None:
        """False if the glob that decides starts with `!`, and None if none matches."""
        # The library's wildcards do not match a newline.
        return self._spec.check_file(path.replace("\n", " ")).include


class FileFilter:
    """What ripgrep's `--glob`, `--type` and `--type-not` make of a path from the root.

    A type with `!` before it is a `--type-not`, and one of the form `NAME:GLOB` defines itself.
    `named` are the files and folders that were asked about, which no glob or type can rule out.
    """

    def __init__(self, globs: Sequence[str], types: Sequence[str], named: Iterable[str]) -> None:
        self._named = {"", *named}
        self._files = _exact(glob for glob in globs if not glob.endswith("/"))
        self._folders = functools.cache(_exact(glob.removesuffix("/") for glob in globs))
        self._names = functools.cache(_exact(glob for name in types for glob in _type_globs(name)))
        self._needs_glob = any(not glob.startswith("!") for glob in globs)
        self._needs_type = any(not name.startswith("!") for name in types)

    def admits(self, path: str) -> bool:
        if path in self._named:
            return True
        folder, _, name = path.rpartition("/")
        while folder not in self._named:
            if self._folders(folder) is False:
                return False
            folder = folder.rpartition("/")[0]
        # The types have a say only where the globs have none.
        if (verdict := self._files(path)) is None and not self._needs_glob:
            verdict = self._names(name)
            return not self._needs_type if verdict is None else verdict
        return bool(verdict)


def file_matcher(globs: Iterable[str]) -> Callable[[str], bool]:
    """As `Globs.matches`, but one that matches a folder says nothing of the files in it."""
    verdict = _exact(globs)
    return lambda path: bool(verdict(path))


def _exact(globs: Iterable[str]) -> Callable[[str], bool | None]:
    """`Globs.verdict` on the path itself, and not on the folders above it."""
    marked = (re.sub(r"(?<=/)\*\*$|^(!?)\*\*$", r"\g<0>/*", glob) + _END for glob in globs)
    verdict = Globs(marked).verdict
    return lambda path: verdict(path + _END)


def types_as_configured(types: Sequence[str], config: str) -> tuple[str, ...]:
    """The types for a `FileFilter`, as a ripgrep config file defines them."""
    known = configured_types(programs.ripgrep_for_scan(), config)
    return tuple(
        f"{typed}:{glob}" for typed in types for glob in _type_globs(typed.removeprefix("!"), known)
    )


def _type_globs(typed: str, known: dict[str, list[str]] | None = None) -> list[str]:
    known, name = known or builtin_types(programs.ripgrep_for_scan()), typed.removeprefix("!")
    if ":" in name:
        return [typed.removesuffix(name) + name.partition(":")[2]]
    if name != "all" and name not in known:
        raise HayforkError(
            f"unrecognized file type: {name}. `rg --type-list` lists the types, "
            "and --lang takes a language or an extension"
        )
    globs = chain(*known.values()) if name == "all" else known[name]
    return [typed.removesuffix(name) + glob for glob in globs]


def escaped(path: str) -> str:
    """A glob for just this path, here and in ripgrep."""
    return re.sub(r"[\\*?\[\]{}]", r"\\\g<0>", path)


def alternatives(glob: str) -> list[str]:
    """Spell out `{a,b}`, which ripgrep understands and `.gitignore` does not."""
    done, pending = [], [re.sub(r"^(!?)\./", r"\1/", glob)]
    while pending:
        text = pending.pop()
        if braces := _ALTERNATIVES.search(text):
            before, after = text[: braces.start()], text[braces.end() :]
            pending += [before + choice + after for choice in braces[1].split(",")]
        else:
            done.append(text)
        if len(done) + len(pending) > _MAX_EXPANSIONS:
            raise ValueError(f"it has more than {_MAX_EXPANSIONS} alternatives")
    return done
