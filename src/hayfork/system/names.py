"""How paths are spelled on Windows. Elsewhere, these functions leave a path as it is."""

import os
import re
from collections.abc import Iterable

from hayfork.system import IS_WINDOWS
from hayfork.system.files import slashed

_EXTENDED = re.compile(r"^//[?.]/(?:UNC(/)|(?=[a-z]:))", re.IGNORECASE)
# As a URI, Git Bash, Cygwin and WSL write a drive.
_DRIVE = re.compile(r"^/(?:(?:mnt|cygdrive)/)?([a-z]):?(?:/|$)", re.IGNORECASE)
_SEPARATOR_IN_GLOB = re.compile(r"\\(?![\[\]{}!# ])")


def plain(path: str) -> str:
    r"""With slashes, and without the `\\?\` that some programs put first."""
    if not IS_WINDOWS:
        return path
    return _EXTENDED.sub(lambda found: "//" if found[1] else "", slashed(path))


def comparable(path: str) -> str:
    """The same for every spelling of a path that has no links."""
    return plain(path).lower() if IS_WINDOWS else path


def with_drive(path: str) -> str:
    """`C:/app` for `/c:/app`, `/c/app` or `/mnt/c/app`."""
    return _DRIVE.sub(lambda found: f"{found[1].upper()}:/", plain(path)) if IS_WINDOWS else path


def is_rooted(path: str) -> bool:
    """Whether the path is absolute, or lacks only a drive letter."""
    return os.path.isabs(path) or plain(path).startswith("/")


def glob_with_slashes(glob: str) -> str:
    """A backslash is a separator, unless it escapes a character that a name can hold."""
    return _SEPARATOR_IN_GLOB.sub("/", glob) if IS_WINDOWS else glob


def is_remote(path: str, trusted: Iterable[str] = ()) -> bool:
    """Whether it names a device, or a share that no `trusted` path is on.

    Even a `stat` of such a path makes Windows log on to the machine that it names.
    """
    if not IS_WINDOWS or not (drive := _drive(os.path.abspath(path))).startswith("//"):
        return False
    return drive not in map(_drive, trusted)


def local_real(path: str, trusted: Iterable[str] = ()) -> str:
    """`realpath` for an untrusted path: one on a remote share is not touched."""
    return os.path.abspath(path) if is_remote(path, trusted) else os.path.realpath(plain(path))


def names_stream(path: str) -> bool:
    """Whether it names an NTFS stream, as `notes.txt:hidden`, which the file's rules would miss."""
    return IS_WINDOWS and ":" in os.path.splitdrive(path)[1]


def _drive(path: str) -> str:
    return os.path.splitdrive(comparable(path))[0]
