"""Numbers for paths, so that a set of files is a bitmap."""

import threading
from collections.abc import Collection, Iterable
from concurrent.futures import ThreadPoolExecutor

import numpy as np
from numpy.typing import NDArray

from hayfork.grep.index.arrays import as_array, padded
from hayfork.grep.kernels import names as kernels
from hayfork.grep.kernels.names import ABSENT
from hayfork.grep.kernels.stamps import read_stamps, stat_buffer
from hayfork.system.users import usable_cores

Ids = NDArray[np.int32]
ROOT = 0  # the id of the empty path
_STAMPS_PER_THREAD = 1000
_MAX_THREADS = 8


def nul_terminated(paths: Iterable[bytes]) -> bytes:
    return b"\0".join([*paths, b""])


class PathTable:
    """Every path met so far, relative to the root. An id never changes, and none is reused.

    The arrays are only appended to or replaced by longer copies, so reading needs no lock.
    Only `slots` does.
    """

    def __init__(self) -> None:
        self.names = np.zeros(1 << 12, np.uint8)
        self.starts = np.zeros(1 << 8, np.int64)
        self.slots = np.full(1 << 9, ABSENT, np.int32)
        self._count = 0
        self.lock = threading.Lock()
        self._described = np.zeros(0, np.int32), np.zeros(0, np.uint8)
        self.longest = 0  # of the paths described so far, in bytes
        self.add(b"\0")

    def __len__(self) -> int:
        return self._count

    def __getitem__(self, path_id: int) -> bytes:
        return self.names[self.starts[path_id] : self.starts[path_id + 1] - 1].tobytes()

    def find(self, paths: Collection[bytes]) -> Ids:
        """The ids of `paths`, or ABSENT."""
        with self.lock:
            return self._look_up(as_array(nul_terminated(paths)), len(paths), add=False)

    def add(self, paths: bytes) -> Ids:
        """The ids of NUL-terminated paths."""
        count = paths.count(0)
        with self.lock:
            ids = self._look_up(as_array(paths), count, add=False)
            if new := int(np.count_nonzero(ids == ABSENT)):
                self._reserve(new, len(paths))
                ids = self._look_up(as_array(paths), count, add=True)
            return ids

    def add_all(self, paths: Iterable[bytes]) -> Ids:
        return self.add(nul_terminated(paths))

    def described(self) -> tuple[Ids, NDArray[np.uint8]]:
        """By path id, the id of its folder and its traits.

        Adds any missing folders to the table.
        """
        parents, traits = self._described
        if len(parents) == self._count:
            return parents, traits
        while len(parents) < (count := self._count):
            starts = self.starts[len(parents) : count + 1]
            folders = np.empty(starts[-1] - starts[0], np.uint8)
            new = np.empty(len(starts) - 1, np.uint8)
            size = kernels.describe(self.names, starts, new, folders)
            parents = np.concatenate((parents, self.add(folders[:size].tobytes())))
            traits = np.concatenate((traits, new))
            self.longest = max(self.longest, int(np.diff(starts).max()) - 1)
        self._described = parents, traits
        return parents, traits

    def split(self, ids: Ids) -> list[bytes]:
        return self.joined(ids).split(b"\0")[:-1]

    def order(self, ids: Ids) -> list[int]:
        """The positions in `ids`, in the order of `rg --sort path`: by name within each folder."""
        keys = [path.replace(b"/", b"\0") for path in self.split(ids)]
        return sorted(range(len(keys)), key=keys.__getitem__)

    def under(self, folders: Iterable[bytes], size: int) -> NDArray[np.bool_]:
        """Which of the first `size` paths lie in any of the folders."""
        marks = np.zeros(size, np.bool_)
        for folder in folders:
            prefix = folder + b"/" if folder else b""
            kernels.mark_prefixed(self.names, self.starts, as_array(prefix), marks)
        return marks

    def joined(self, ids: Ids, skip: int = 0, prefix: bytes = b"") -> bytes:
        """The paths, NUL-terminated, each with `prefix` in place of its first `skip` bytes."""
        size = int((self.starts[ids + 1] - self.starts[ids]).sum())
        out = np.empty(size + len(ids) * (len(prefix) - skip), np.uint8)
        kernels.gather(self.names, self.starts, ids, skip, as_array(prefix), out)
        return out.tobytes()

    def stamps(
        self, root_descriptor: int, ids: Ids, *, mtime_only: bool = False
    ) -> NDArray[np.int64]:
        def read(some: Ids) -> NDArray[np.int64]:
            stamps = np.empty(len(some), np.int64)
            starts = self.starts[some]
            read_stamps(root_descriptor, self.names, starts, stat_buffer(), stamps, mtime_only)
            return stamps

        threads = min(len(ids) // _STAMPS_PER_THREAD, usable_cores(), _MAX_THREADS)
        if threads < 2:
            return read(ids)
        with ThreadPoolExecutor(threads) as pool:
            return np.concatenate(list(pool.map(read, np.array_split(ids, threads))))

    def _look_up(self, paths: NDArray[np.uint8], count: int, *, add: bool) -> Ids:
        ids = np.empty(count, np.int32)
        self._count = kernels.look_up(
            self.names, self.starts, self.slots, self._count, paths, ids, add
        )
        return ids

    def _reserve(self, count: int, size: int) -> None:
        used = int(self.starts[self._count])
        if used + size > len(self.names):
            self.names = padded(self.names, (used + size) * 5 // 4, 0)
        if self._count + count >= len(self.starts):
            self.starts = padded(self.starts, (self._count + count) * 5 // 4 + 1, 0)
        if 2 * (self._count + count) > len(self.slots):
            self.slots = np.full(2 << (self._count + count).bit_length(), ABSENT, np.int32)
            # Adding the old paths again, in order, rewrites each with the bytes it has.
            old, ids = as_array(self.names[:used].tobytes()), np.empty(self._count, np.int32)
            kernels.look_up(self.names, self.starts, self.slots, 0, old, ids, True)
