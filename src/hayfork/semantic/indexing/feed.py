"""Learning which files a tree has, and which of them may have changed."""

import os
import stat
from collections.abc import Collection
from dataclasses import dataclass
from itertools import accumulate, islice
from pathlib import Path
from typing import Protocol

from hayfork.system.errors import HayforkError
from hayfork.system.files import lstat
from hayfork.workspace.ripgrep import list_files


@dataclass(frozen=True, slots=True)
class News:
    listed: frozenset[str]  # what the ignore rules admit, hidden files included
    # Every file that has changed since the last news, and perhaps others. None: any may have.
    suspects: Collection[str] | None = None
    trouble: str = ""  # why the list may be incomplete


class Feed(Protocol):
    def news(self) -> News:
        """As of this call, or later."""

    def is_watching(self) -> bool:
        """Whether `news` is nearly free while nothing changes."""

    def links(self, listed: frozenset[str], seconds: float) -> list[str]:
        """The links that lead to files outside the tree, unless finding them takes too long."""


@dataclass(frozen=True, slots=True)
class WalkingFeed:
    root: Path
    ripgrep: str
    exclude: tuple[str, ...] = ()  # globs
    flags: tuple[str, ...] = ()  # ripgrep's. With any, the text index has other files

    def news(self) -> News:
        paths, trouble = list_files(self.ripgrep, self.root, self.exclude, *self.flags)
        return News(frozenset(os.fsdecode(paths).split("\0")[:-1]), trouble=trouble)

    def is_watching(self) -> bool:
        return False

    def links(self, listed: frozenset[str], seconds: float) -> list[str]:
        try:
            paths, _ = list_files(
                self.ripgrep, self.root, self.exclude, *self.flags, "--follow", seconds=seconds
            )
        except HayforkError:
            return []
        links: list[str] = []
        for path in sorted(set(os.fsdecode(paths).split("\0")[:-1]) - listed):
            if not (links and path.startswith(f"{links[-1]}/")):
                steps = accumulate(path.split("/"), "{}/{}".format)
                links += islice((each for each in steps if _is_link(self.root / each)), 1)
        targets = {link: (self.root / link).resolve() for link in links}
        return [link for link in links if not targets[link].is_relative_to(self.root)]


def _is_link(path: Path) -> bool:
    try:
        return stat.S_ISLNK(lstat(path).st_mode)
    except OSError:
        return False
