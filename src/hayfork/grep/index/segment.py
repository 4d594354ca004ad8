"""A segment: the index of up to 32,767 files, never changed once written.

On disk it is a 64-byte header and the arrays of `Segment`, in order, each padded to 64 bytes.
The header is the magic, the format version and each array's length as little-endian 32-bit
numbers, and the 64-bit seed. The manifest holds the file's checksum.
"""

import mmap
import struct
from collections.abc import Iterator
from dataclasses import dataclass, fields
from typing import Any

import numpy as np
import xxhash
from numpy.typing import NDArray

from hayfork.grep.kernels.grams import SIGNATURE_BITS
from hayfork.grep.kernels.records import BLOCK, FILE

# 1: first layout. 2: a hash of each file. 3 and 4: more flags. 5: traits, and files in order.
# 6: pairs of bytes.
FORMAT_VERSION = 6
MAX_FILES = 0x7FFF  # so that a gap between file numbers fits two bytes
HASH = np.dtype("V16")

_MAGIC = b"HFSEGMNT"
_HEADER = struct.Struct("<8s11I4xQ")
_ALIGNMENT = 64
_DTYPES: tuple[Any, ...] = ("u1", "<i4", FILE, HASH, BLOCK, "<u2", "<i4", "<i4", "u1", "<i8")


def file_hasher(seed: int) -> xxhash.xxh3_128:
    """The seed is random, so that nobody can craft a file whose hash collides with another's."""
    return xxhash.xxh3_128(seed=seed)


@dataclass(frozen=True, slots=True, eq=False)
class Segment:
    seed: int
    paths: NDArray[np.uint8]  # relative to the root, each ended by a NUL; ascending if stored
    path_starts: NDArray[np.int32]
    files: NDArray[np.void]
    hashes: NDArray[np.void]  # of each file's bytes
    blocks: NDArray[np.void]
    file_of_block: NDArray[np.uint16]
    keys: NDArray[np.int32]  # the hashes of the trigrams that occur, ascending
    offsets: NDArray[np.int32]  # where each key's list starts in `postings`, and the last ends
    # Each key's list of files. If it has the size of a bitmap of the files, it is that bitmap. A
    # shorter one holds the gaps between file numbers: one byte, or two big-endian bytes with the
    # top bit set.
    postings: NDArray[np.uint8]
    # A row for each bit in `grams`, and a bit for each block. Stored this way round, a probe
    # reads a few short rows and not every block's signature.
    signatures: NDArray[np.int64]

    def __post_init__(self) -> None:
        # Kernels are compiled for read-only arrays, which is what a mapped segment has.
        for array in self._arrays():
            array.flags.writeable = False

    @classmethod
    def map(cls, descriptor: int) -> "Segment":
        """Raises ValueError if the file is not a segment of this version."""
        data = mmap.mmap(descriptor, 0, access=mmap.ACCESS_READ)
        magic, version, *lengths, seed = _HEADER.unpack(data[: _HEADER.size].ljust(_HEADER.size))
        if (magic, version) != (_MAGIC, FORMAT_VERSION):
            raise ValueError("not a segment of this version")
        arrays, offset = [], _HEADER.size
        for dtype, length in zip(_DTYPES, lengths, strict=True):
            arrays.append(np.frombuffer(data, dtype, length, offset))
            offset += arrays[-1].nbytes + -arrays[-1].nbytes % _ALIGNMENT
        arrays[-1] = arrays[-1].reshape(SIGNATURE_BITS, -1)
        return cls(seed, *arrays)

    def map_in(self) -> None:
        """Take the page faults now, which a first search would otherwise wait for."""
        for array in self._arrays():
            array.reshape(-1).view(np.uint8)[:: mmap.PAGESIZE].sum()

    def serialized(self) -> Iterator[bytes | memoryview]:
        arrays = self._arrays()
        yield _HEADER.pack(_MAGIC, FORMAT_VERSION, *(array.size for array in arrays), self.seed)
        for array in arrays:
            yield array.reshape(-1).view(np.uint8).data
            yield bytes(-array.nbytes % _ALIGNMENT)

    def places(self) -> dict[str, tuple[int, int]]:
        """Each array's offset in the file, and its size."""
        places, offset = {}, _HEADER.size
        for field, array in zip(fields(self)[1:], self._arrays(), strict=True):
            places[field.name] = offset, array.nbytes
            offset += array.nbytes + -array.nbytes % _ALIGNMENT
        return places

    def _arrays(self) -> list[NDArray[Any]]:
        return [getattr(self, field.name) for field in fields(self)[1:]]
