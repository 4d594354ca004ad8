"""Reading files into one segment, within a fixed amount of memory."""

import codecs
import os
from collections.abc import Callable, Iterator

import numpy as np

from hayfork.grep.index.arrays import as_array, mapped_zeros
from hayfork.grep.index.paths import nul_terminated
from hayfork.grep.index.reading import CHUNK_BYTES, chunks, open_file
from hayfork.grep.index.segment import HASH, MAX_FILES, Segment, file_hasher
from hayfork.grep.kernels import extract, records
from hayfork.grep.kernels.grams import SIGNATURE_BITS, TRIGRAM_BITS
from hayfork.grep.kernels.machine import PADDING_BYTES
from hayfork.system.programs.dialect import ARCHIVE_MAGIC

BLOCK_BYTES = 4096
# Past about 64 MB a file gets larger blocks instead of more, so that it fits one segment.
_MAX_FILE_BLOCKS = 16384
# ripgrep looks for a NUL in its first full read, of 64 KB, so it always sees one this early.
_EARLY_NUL_BYTES = 32 << 10
# A line too long for a chunk is cut with this overlap, which has room for four characters and part
# of a fifth.
_OVERLAP_BYTES = 16
_KEYS = 1 << TRIGRAM_BITS
_BLOCKS, _POSTINGS, _OFFSET, _LINE, _FLAGS = range(5)  # the fields of extract.PROGRESS

# Building a segment of size 1 takes about this much. The three limits scale with the size.
MEMORY_PER_SIZE_MB = 100
BLOCKS_PER_SIZE = 32768
_POSTINGS_PER_SIZE = 9 << 20


class SegmentFullError(Exception):
    """The file must go into another segment."""


class SegmentBuilder:
    def __init__(self, root_descriptor: int, size: int = 1) -> None:
        self.bytes_read = 0
        self._root = root_descriptor
        self._paths: list[bytes] = []
        self._files: list[tuple[int, int, int, int]] = []
        self._seed, self._hashes = int.from_bytes(os.urandom(8)), bytearray()
        self._posting_ends: list[int] = []
        self._attempts = 0
        self._state = np.zeros(1, extract.PROGRESS)
        self._progress = self._state.view(np.int64).data  # far quicker to index than a record
        self._blocks = mapped_zeros(size * BLOCKS_PER_SIZE, records.BLOCK)
        self._signatures = mapped_zeros(len(self._blocks) // 64 * SIGNATURE_BITS, np.int64)
        self._trigrams = mapped_zeros(size * _POSTINGS_PER_SIZE, np.int32)
        self._last_file = np.zeros(_KEYS, np.uint16)
        self._pairs = np.zeros(extract.PAIR_COUNT, np.uint8)
        self._text = mapped_zeros(2 * CHUNK_BYTES + PADDING_BYTES, np.uint8)
        self._text_view = self._text.data

    def __len__(self) -> int:
        return len(self._paths)

    def add(self, path: bytes, max_bytes: int | None = None) -> None:
        """Raises OSError or UnicodeError, and adds nothing, if the file cannot be read."""
        if self._attempts == MAX_FILES:
            raise SegmentFullError
        descriptor, size, stamp, flags = open_file(self._root, path)
        first_block, first_posting = self._progress[_BLOCKS], self._progress[_POSTINGS]
        hasher = file_hasher(self._seed)
        try:
            if max_bytes is not None and size > max_bytes:
                raise OSError("too large to index now")
            flags |= self._add_text(self._decoded_chunks(descriptor, size, hasher.update), size)
        except (OSError, UnicodeError):
            # Signature bits that are left behind cause only false positives in later blocks.
            self._progress[_BLOCKS], self._progress[_POSTINGS] = first_block, first_posting
            raise
        finally:
            os.close(descriptor)
        if flags & records.LONG_LINE:
            rows = self._signatures.view(np.uint64).reshape(-1, SIGNATURE_BITS)
            for block in range(first_block, self._progress[_BLOCKS]):
                rows[block >> 6] |= np.uint64(1 << (block & 63))
        if not path.isascii() and path.decode(errors="ignore").encode() != path:
            flags |= records.NOT_UTF8
        self._hashes += hasher.digest()
        self._paths.append(path)
        self._files.append((stamp, self._progress[_OFFSET], first_block, flags))
        self._posting_ends.append(self._progress[_POSTINGS])
        self.bytes_read += size

    def finish(self, *, has_postings: bool = True) -> Segment:
        """Postings take longer to make than one search gains by them."""
        files = np.array(self._files, records.FILE)
        block_count = self._progress[_BLOCKS]
        blocks_per_file = np.diff(files["first_block"], append=block_count)
        ends = np.array(self._posting_ends if has_postings else [], np.int64)
        table = np.zeros((_KEYS if has_postings else 0, 2), np.int32)
        extract.measure_postings(self._trigrams, ends, table)
        keys = np.flatnonzero(table[:, 0] != 0)
        bitmap_bytes = (len(files) + 7) // 8
        sizes = np.minimum(table[keys, 0], bitmap_bytes)
        offsets = np.concatenate(([0], np.cumsum(sizes))).astype(np.int32)
        table[keys, 0], table[keys, 1] = offsets[:-1], np.where(sizes == bitmap_bytes, -1, 0)
        postings = mapped_zeros(int(offsets[-1]), np.uint8)
        extract.write_postings(self._trigrams, ends, table, postings)
        del self._trigrams
        words = max((block_count + 63) // 64, 1)
        signatures = mapped_zeros(SIGNATURE_BITS * words, np.int64).reshape(SIGNATURE_BITS, words)
        rows = self._signatures.reshape(-1, SIGNATURE_BITS)
        for start in range(0, words, 8):  # a cache line of each row at a time
            signatures[:, start : start + 8] = rows[start : min(start + 8, words)].T
        del self._signatures
        return Segment(
            seed=self._seed,
            paths=as_array(nul_terminated(self._paths)),
            path_starts=np.cumsum([0, *(len(path) + 1 for path in self._paths)], dtype=np.int32),
            files=files,
            hashes=np.frombuffer(self._hashes, HASH),
            blocks=self._blocks[:block_count],
            file_of_block=np.repeat(np.arange(len(files), dtype=np.uint16), blocks_per_file),
            keys=keys.astype(np.int32),
            offsets=offsets,
            postings=postings,
            signatures=signatures,
        )

    def _add_text(self, parts: Iterator[tuple[bytes, bool]], size: int) -> int:
        progress = self._progress
        most_bytes = size * 3 // 2 + _OVERLAP_BYTES  # UTF-16 can grow when decoded
        block_bytes = max(BLOCK_BYTES, size // _MAX_FILE_BLOCKS)
        most_blocks = most_bytes // block_bytes + size // CHUNK_BYTES + 2
        most_postings = progress[_POSTINGS] + min(most_bytes, _KEYS)
        lacks_blocks = progress[_BLOCKS] + most_blocks > len(self._blocks)
        if lacks_blocks or most_postings >= len(self._trigrams):
            if not self._paths:
                raise OSError("too large to index")  # tens of gigabytes; it is searched instead
            raise SegmentFullError
        self._attempts += 1
        progress[_OFFSET], progress[_LINE], progress[_FLAGS] = 0, 1, 0
        rest = b""
        for chunk, is_last in parts:
            text = rest + chunk
            cut = len(text) if is_last else text.rfind(b"\n") + 1
            rest = text[cut:]
            if len(rest) >= CHUNK_BYTES // 4:
                progress[_FLAGS] |= records.LONG_LINE
                cut, rest = len(text), text[-_OVERLAP_BYTES:]
            if b"\0" in chunk:
                progress[_FLAGS] |= records.HAS_NUL
            if b"\r" in chunk:
                progress[_FLAGS] |= records.HAS_RETURN
            self._text_view[:cut] = memoryview(text)[:cut]
            extract.add_text(
                self._text, cut, block_bytes, self._state, self._blocks, self._signatures,
                self._trigrams, self._last_file, self._attempts, self._pairs,
            )  # fmt: skip
        return progress[_FLAGS]

    def _decoded_chunks(
        self, descriptor: int, size: int, on_bytes: Callable[[bytes], None]
    ) -> Iterator[tuple[bytes, bool]]:
        """The text that ripgrep would search, and whether each part is the last."""
        decoder = None
        for number, (chunk, is_last) in enumerate(chunks(descriptor, size)):
            on_bytes(chunk)
            if number == 0:
                if chunk.startswith(ARCHIVE_MAGIC):
                    self._progress[_FLAGS] |= records.PACKED
                if chunk.startswith((codecs.BOM_UTF32_LE, codecs.BOM_UTF32_BE)):
                    self._progress[_FLAGS] |= records.UTF32
                if chunk.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):
                    self._progress[_FLAGS] |= records.UTF16
                    decoder = codecs.getincrementaldecoder("utf-16")()
                elif chunk.startswith(codecs.BOM_UTF8):
                    self._progress[_FLAGS] |= records.HAS_BOM
                    chunk = chunk[len(codecs.BOM_UTF8) :]
                # ripgrep's first read is three bytes. A line that ends there is still searched.
                elif chunk.find(b"\0", 0, _EARLY_NUL_BYTES) >= 0 and b"\n" not in chunk[:3]:
                    self._progress[_FLAGS] |= records.EARLY_NUL
            yield (decoder.decode(chunk, is_last).encode() if decoder else chunk), is_last
