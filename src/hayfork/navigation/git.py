"""The files that differ from a commit.

A repository's settings can name commands, which Git runs when it compares or converts the working
files, or fetches an object. So Git is asked only for stored objects and for its index, and the
working files are compared here.
"""

import hashlib
import os
import re
import shutil
import stat
from collections.abc import Iterable
from subprocess import SubprocessError

from hayfork.navigation.source import MAX_FILE_BYTES
from hayfork.system import spawn
from hayfork.system.errors import HayforkError
from hayfork.workspace.roots import repository_root

_SECONDS = 60
_FLAGS = ("--no-pager", "-c", "core.fsmonitor=", "-c", f"core.hooksPath={os.devnull}")
# With no protocol allowed, an older Git cannot fetch either.
_VARIABLES = {"GIT_NO_LAZY_FETCH": "1", "GIT_ALLOW_PROTOCOL": "", "GIT_OPTIONAL_LOCKS": "0"}
# The user's own settings, the only place where Git honours `safe.directory`.
_DROPPED = re.compile(r"GIT_(?!CONFIG_)")
_STORED = re.compile(rb"(\d+) \w+ (\w+)\t([^\0]*)\0")
_INDEXED = re.compile(
    rb"(?s)(\S) (\d+) (\w+) \d\t([^\0]*)\0"
    rb"\s*ctime: (\d+):(\d+)\s*mtime: (\d+):(\d+).*?size: (\d+)[^\n]*\n"
)
_SUBMODULE = b"160000"


class Repository:
    def __init__(self, folder: str) -> None:
        root, self._program = repository_root(folder, (".git",)), shutil.which("git")
        if root is None:
            raise HayforkError(
                f"{folder} is not in a Git repository, so it has no changes to follow"
            )
        self.root = root
        self.submodules: list[str] = []  # whose own files are not compared

    def base(self, revision: str) -> str:
        """Where the present branch left that revision. Empty before the first commit."""
        name = f"{revision or 'HEAD'}^{{commit}}"
        verify = "rev-parse", "-q", "--verify", "--end-of-options", name
        commit = b"" if "\0" in name else self._git(*verify)
        if not revision:
            return commit.decode().strip()
        if not re.fullmatch(rb"\w+\n", commit):
            raise HayforkError(f"{revision!r} is not a commit or a branch of {self.root}")
        found = commit.decode().strip()
        return self._git("merge-base", found, "HEAD").decode().strip() or found

    def changed(self, base: str, listed: Iterable[str]) -> dict[str, str]:
        """Each path that may differ, with its object in `base`, or else an empty text.

        `listed` are the files that are not ignored. All paths start at the root.
        """
        tree = self._git("ls-tree", "-r", "-z", "--full-tree", base) if base else b""
        stored = {path: (mode, blob) for mode, blob, path in _STORED.findall(tree)}
        index = _INDEXED.findall(self._git("ls-files", "-t", "-s", "-z", "--debug"))
        same = set()
        for tag, mode, blob, path, *numbers in index:
            if mode == _SUBMODULE:
                self.submodules.append(os.fsdecode(path))
            is_stored = stored.get(path) == (mode, blob)
            if is_stored and (tag == b"S" or self._is_as_indexed(path, numbers)):
                same.add(path)
        every = {*stored, *(each[3] for each in index), *map(os.fsencode, listed)}
        inside = tuple(f"{each}/" for each in self.submodules)
        found = {}
        for name in sorted(every - same):
            path, (mode, blob) = os.fsdecode(name), stored.get(name, (b"100", b""))
            is_file = mode.startswith(b"100") and not f"{path}/".startswith(inside)
            if is_file and not self._holds(path, blob):
                found[path] = blob.decode()
        return found

    def read(self, blob: str) -> bytes:
        return self._git("cat-file", "blob", blob) if blob else b""

    def _is_as_indexed(self, path: bytes, numbers: list[bytes]) -> bool:
        changed, changed_ns, written, written_ns, size = map(int, numbers)
        try:
            info = os.lstat(os.path.join(os.fsencode(self.root), path))
        except OSError:
            return False
        # Where times are in whole seconds, a second write could leave them the same.
        indexed = changed * 10**9 + changed_ns, written * 10**9 + written_ns, size
        return bool(written_ns) and indexed == (info.st_ctime_ns, info.st_mtime_ns, info.st_size)

    def _holds(self, path: str, blob: bytes) -> bool:
        """Whether the file is that object. One that is no plain file has nothing to compare."""
        try:
            info = os.lstat(whole := os.path.join(self.root, path))
            if not (blob and stat.S_ISREG(info.st_mode)) or info.st_size > MAX_FILE_BYTES:
                return not blob and not stat.S_ISREG(info.st_mode)
            with open(whole, "rb") as file:
                data = file.read()
        except OSError:
            return not blob
        digest = hashlib.sha1 if len(blob) == 40 else hashlib.sha256
        return digest(b"blob %d\0" % len(data) + data).hexdigest().encode() == blob

    def _git(self, *arguments: str) -> bytes:
        if self._program is None:
            raise HayforkError("Git is needed to find what has changed, and is not on PATH")
        own = {name: value for name, value in os.environ.items() if not _DROPPED.match(name)}
        command = [self._program, *_FLAGS, "-C", self.root, *arguments]
        try:
            done = spawn.run(command, seconds=_SECONDS, env=own | _VARIABLES)
        except (OSError, SubprocessError) as error:
            raise HayforkError(f"cannot run git {arguments[0]}: {error}") from error
        if done.returncode not in (0, 1):  # 1: there is no such commit
            said = os.fsdecode(done.stderr).strip().rpartition("fatal: ")[2].partition("\n")[0]
            raise HayforkError(f"git {arguments[0]} failed: {said}")
        return done.stdout
