"""Reading JSON lines, from where the last reading stopped."""

import sys
import zlib
from collections.abc import Callable, Iterator
from typing import IO, TYPE_CHECKING, cast

from hayfork.history.formats.content import (
    MALFORMED,
    Record,
    SourceError,
    may_be_prompt,
    parse_json,
)
from hayfork.system.files import open_to_read, read_at, stat

if TYPE_CHECKING:
    from hayfork.history.store.reading import Reading
    from hayfork.history.store.transcript import Transcript

# Parsing takes several times a line's size in memory. Longer ones are skipped and reported.
MAX_LINE_BYTES = 32 << 20
# A file that has grown counts as appended to if its start and its old end are as they were.
_HEAD_BYTES, _TAIL_BYTES = 8192, 1024

Parser = Callable[[Record, "Transcript"], None]


class _Position:
    """How far a file has been read, and enough of it to notice a rewrite."""

    def __init__(self, file: IO[bytes], mark: str) -> None:
        info = stat(file.fileno())
        self._stamp = [info.st_ino, info.st_size, info.st_ctime_ns]
        self.offset, self._head, self._tail = 0, b"", b""
        if not mark:
            return
        *stamp, offset, tail_bytes, checksum = map(int, mark.split())
        if stamp == self._stamp or (stamp[0] == info.st_ino and stamp[1] < info.st_size):
            head = read_at(file.fileno(), min(offset, _HEAD_BYTES), 0)
            tail = read_at(file.fileno(), tail_bytes, offset - tail_bytes)
            if zlib.crc32(head + tail) == checksum:
                self.offset, self._head, self._tail = offset, head, tail

    def advance(self, data: bytes) -> None:
        self.offset += len(data)
        if len(self._head) < _HEAD_BYTES:
            self._head += data[: _HEAD_BYTES - len(self._head)]
        self._tail = (self._tail + data[-_TAIL_BYTES:])[-_TAIL_BYTES:]

    def mark(self) -> str:
        checksum = zlib.crc32(self._head + self._tail)
        return " ".join(map(str, [*self._stamp, self.offset, len(self._tail), checksum]))


def read_log(
    reading: "Reading", parse: Parser, describe: "Callable[[Transcript], None]", rank: int = 0
) -> None:
    """`describe` says what is known of the session without reading the log."""
    packed = reading.path.endswith(".zst")
    with open(open_to_read(reading.path, follow=True), "rb") as file:
        transcript = reading.transcript(rank=rank)
        position = _Position(file, "" if packed or transcript.is_unwanted else transcript.mark)
        if not position.offset:
            transcript.restart()
        file.seek(position.offset)
        describe(transcript)
        try:
            for record in _unpacked(file, position) if packed else records(file, position):
                if transcript.is_unwanted:
                    break
                if isinstance(record, bytes):
                    transcript.skip(may_be_prompt(record))
                else:
                    transcript.take(parse, record)
                if reading.is_due():
                    transcript.save(position.mark())
                    reading.commit(file.tell())
        except (OSError, SourceError):
            transcript.save(position.mark())
            raise
        transcript.finish(position.mark())


def records(file: IO[bytes], position: _Position | None = None) -> Iterator[Record | bytes]:
    """Each line's record, or the raw line if it is not a record. Stops at an unfinished line."""
    is_skipping = False
    while line := file.readline(MAX_LINE_BYTES):
        is_unfinished = not line.endswith(b"\n")
        is_overlong = is_unfinished and len(line) == MAX_LINE_BYTES
        record = None if is_skipping or is_overlong else _record(line)
        if record is None and is_unfinished and not is_overlong:
            return
        if position:
            position.advance(line)
        if not (is_skipping or line.isspace()):
            yield line if record is None else record
        is_skipping = is_overlong


def _record(line: bytes) -> Record | None:
    try:
        record = parse_json(line)
    except MALFORMED:
        return None
    return record if isinstance(record, dict) else None


def _unpacked(file: IO[bytes], position: _Position) -> Iterator[Record | bytes]:
    if sys.version_info >= (3, 14):
        from compression import zstd
    else:
        from backports import zstd

    with zstd.ZstdFile(file) as lines:
        try:
            yield from records(cast(IO[bytes], lines), position)
            is_cut = lines.tell() > position.offset
        except EOFError:
            is_cut = True
        except zstd.ZstdError as error:
            raise SourceError(str(error)) from error
    if is_cut:
        yield b""
