"""What a watcher reports. Paths are bytes, relative to the root, which is `b""`."""

import unicodedata
from dataclasses import dataclass, field
from typing import Protocol


class WatchError(Exception):
    """The tree cannot be watched. The message says why, and how to fix it."""


@dataclass(slots=True)
class Changes:
    written: set[bytes] = field(default_factory=set)  # files whose content or metadata changed
    renamed: set[bytes] = field(default_factory=set)  # file names that came or went
    folders: set[bytes] = field(default_factory=set)  # folders that came, went or were locked
    touched: set[bytes] = field(default_factory=set)  # folders whose attributes may have changed
    # Any file may have been written, as through a hard link, so only stamps can tell which.
    unnamed: bool = False
    overflowed: bool = False

    def __bool__(self) -> bool:
        return bool(self.written or self.renamed or self.folders or self.unnamed or self.overflowed)


class Watcher(Protocol):
    name: str
    mount_points: set[bytes]  # a file that is mounted into the tree raises no events there

    def watch(self, folder: bytes) -> None:
        """Report on a folder's entries from now on. OSError if this one cannot be watched."""

    def unwatch(self, folder: bytes) -> None: ...

    def wait(self) -> None:
        """Block until there may be something to drain, or until a while after `close`."""

    def drain(self, *, complete: bool = True) -> Changes:
        """The barrier: every change that finished before this call, and was not yet reported.

        Unless `complete`, those that would take time to find may be left for the next call.
        """

    def close(self) -> None: ...


def join(folder: bytes, name: bytes) -> bytes:
    return folder + b"/" + name if folder else name


def folded(path: bytes) -> str:
    """The same for all the spellings that macOS or Windows may take for one name."""
    return unicodedata.normalize("NFD", path.decode(errors="replace")).casefold()


def parent(path: bytes) -> bytes:
    return path.rpartition(b"/")[0]
