"""One path that a search names, and how ripgrep spells the paths below it."""

import os
import re
from dataclasses import dataclass
from itertools import accumulate
from typing import TYPE_CHECKING

from hayfork.grep.arguments import NeedsScan
from hayfork.system import IS_WINDOWS
from hayfork.system.files import native, slashed

if TYPE_CHECKING:
    from hayfork.grep.index.paths import Ids, PathTable

_GLOB_SPECIAL = re.compile(rb"[\\*?\[\]{}]")
_PLAIN_PATH = re.compile(rb"(?:\./)?([^./][^/]*(?:/[^./][^/]*)*)/?")


@dataclass(frozen=True, slots=True)
class Scope:
    cwd: bytes
    operand: bytes  # as typed; empty when the search names no path
    base: bytes  # where it leads, relative to the root; empty for a file outside the tree
    is_file: bool = False

    @classmethod
    def of_folder(cls, root: bytes, cwd: bytes, operand: bytes) -> "Scope":
        if cwd == root and operand in (b"", b"."):  # the usual case needs no walk of the path
            return cls(cwd, operand, b"")
        if b"//" in slashed(operand) or b"/./" in slashed(operand) + b"/":
            raise NeedsScan("a path has a doubled slash or a `.` part")
        if (base := _inside(root, cwd, operand)) is None:
            raise NeedsScan("a path is outside the indexed tree")
        return cls(cwd, operand, base)

    @classmethod
    def of_file(cls, root: bytes, cwd: bytes, operand: bytes) -> "Scope":
        """Also for a path that is missing, or is no regular file."""
        path = _joined(cwd, operand)
        if os.path.abspath(path).startswith((b"/dev/", b"/proc/")):
            raise NeedsScan("a path in /dev or /proc may be a different file for the server")
        base = _inside(root, cwd, operand) if os.path.isfile(path) else None
        return cls(cwd, operand, base or b"", is_file=True)

    @property
    def prefix(self) -> bytes:
        """What ripgrep has in place of the base, with slashes."""
        return slashed(self.printed_prefix)

    @property
    def printed_prefix(self) -> bytes:
        return self.operand if self.is_file else os.path.join(self.operand, b"")

    def printed(self, paths: "PathTable", ids: "Ids") -> bytes:
        """The paths as ripgrep prints them, each with a NUL after it."""
        if not IS_WINDOWS:
            return paths.joined(ids, self.skip, self.printed_prefix)
        # The operand keeps the separators that it was typed with. No name there holds a "*".
        return native(paths.joined(ids, self.skip, b"*")).replace(b"*", self.printed_prefix)

    @property
    def lead(self) -> bytes:
        """How a path relative to the root begins, if it is in this folder."""
        return self.base + b"/" if self.base else b""

    @property
    def skip(self) -> int:
        """How many bytes of a path relative to the root the prefix replaces."""
        return len(self.base) + (not self.is_file) if self.base else 0

    @property
    def glob_prefix(self) -> bytes | None:
        """What globs match in place of the base, unless that differs from one path to the next."""
        # ripgrep matches globs against the path as printed, less "./" and then the cwd.
        shown = self._less_cwd(self.prefix)
        return None if shown and slashed(self.cwd).lower().startswith(shown.lower()) else shown

    def contains(self, path: bytes) -> bool:
        return not self.base or path == self.base or path.startswith(self.base + b"/")

    def glob(self, path: bytes) -> str | None:
        """A glob for `--glob` that matches just this path below the base, if there is one."""
        if (shown := self._less_cwd(self.prefix + path[self.skip :])) is None:
            return None
        try:
            glob = "/" + _GLOB_SPECIAL.sub(rb"\\\g<0>", shown).decode()
        except UnicodeDecodeError:
            return None
        # Trailing white space would be trimmed, and a trailing backslash misread.
        return None if glob[-1].isspace() or glob[-1] == "\\" else os.fsdecode(glob.encode())

    def _less_cwd(self, path: bytes) -> bytes | None:
        """None if it is in doubt how much of the path ripgrep takes off."""
        shown, cwd = path.removeprefix(b"./"), slashed(self.cwd)
        if shown.startswith(folder := cwd.rstrip(b"/") + b"/"):
            return shown[len(folder) :]
        return None if shown.lower().startswith(cwd.lower()) else shown


def _joined(cwd: bytes, operand: bytes) -> bytes:
    if os.path.splitdrive(operand)[0] and not os.path.isabs(operand):
        raise NeedsScan("a path such as C:src depends on the client's folder on that drive")
    return os.path.join(cwd, operand)


def _inside(root: bytes, cwd: bytes, operand: bytes) -> bytes | None:
    if cwd == root and not IS_WINDOWS and (plain := _PLAIN_PATH.fullmatch(operand)):
        # The root is known to be real, and looking at its folders would slow a search measurably.
        steps = accumulate(plain[1].split(b"/"), lambda outer, name: outer + b"/" + name)
        if not any(os.path.islink(root + b"/" + step) for step in steps):
            return plain[1]
    real, root = slashed(os.path.realpath(_joined(cwd, operand))), slashed(root)
    is_inside = (real + b"/").startswith(root.rstrip(b"/") + b"/")
    return real[len(root) :].lstrip(b"/") if is_inside else None
