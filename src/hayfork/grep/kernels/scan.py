"""The direct route's kernel: read pieces of files, find the matches, print the result."""

import numpy as np
from numpy.typing import NDArray

from hayfork.compiler import Record, kernel, part
from hayfork.grep.kernels import files, machine
from hayfork.grep.kernels.files import NOT_OPEN, STAT_BYTES
from hayfork.grep.kernels.machine import address_of, put_bytes
from hayfork.grep.kernels.matching import find_spans
from hayfork.grep.kernels.printing import (
    FILE_NAMES,
    JSON,
    QUIET,
    format_path,
    put_file_end,
    put_line,
    put_native,
    room_for_line,
    shows_every_match,
)
from hayfork.grep.kernels.records import HAS_BOM
from hayfork.grep.kernels.stamps import stamp_of_descriptor
from hayfork.grep.kernels.text import count_newlines, line_end, line_start
from hayfork.system.files import KEEP_ACCESS_TIME

# Set on a file's first piece when the file is no longer what was indexed.
CHANGED = 1 << 30
# Room for a `stat`, and for a formatted path: a prefix and a path, which the system holds to
# 4,096 bytes each, with every byte escaped as up to six.
SCRATCH_BYTES = 64 << 10

TASK_FIELDS = (
    "root",  # the descriptor of the tree's folder
    "prefix",  # the address and size of what is printed in place of a path's first `skip` bytes
    "prefix_size",
    "skip",
    "open_flags",
    "in_order",  # stop after each changed file, so that ripgrep can search it in order
    "claimed",  # the address of the count of pieces that all the threads have taken
    "share",  # how many to take at a time
    "next",  # the piece to go on from
    "stop",
    "is_done",
    "descriptor",  # of the file that is half done, if one is
    "failed",  # set if a file could not be read after it was opened
    "files_searched",
    "files_changed",
    "files_matched",
    "bytes_searched",
    "bytes_printed",
    "matched_lines",
    "matches",
    "elapsed_ns",
)
TASK = np.dtype([(name, "i8") for name in TASK_FIELDS])

_FILE_END_BYTES = 512
_STAT_ROOM = 2 * STAT_BYTES
# A call ends after about this much, so that the client can hang up. It ends sooner if it has
# something to print, since the reader may want only the first lines.
_BYTES_READ_PER_CALL, _BYTES_READ_BEFORE_PRINTING = 8 << 20, 1 << 20
_BYTES_PRINTED_PER_CALL = 256 << 10
_BYTES_PER_OPEN = 8 << 10  # take as long to read as a file does to open


@part
def _next_file(pieces: NDArray[np.void], place: int) -> int:
    """The first piece from `place` on that begins a file."""
    while 0 < place < len(pieces) and pieces[place].path == pieces[place - 1].path:
        place += 1
    return min(place, len(pieces))


@part
def _take_share(task: Record, pieces: NDArray[np.void]) -> bool:
    """Take whole files that no other thread has. False if none is left."""
    while not task.is_done:
        first = machine.add_atomically(task.claimed, task.share)
        task.next, task.stop = _next_file(pieces, first), _next_file(pieces, first + task.share)
        if task.next < task.stop:
            return True
        task.is_done = task.next == len(pieces)
    return False


@part
def _print_piece(
    at: int,
    limit: int,
    style: Record,
    cursor: Record,
    piece: Record,
    lead: int,
    end: int,
    spans: NDArray[np.int64],
    count: int,
) -> tuple[int, bool]:
    """Print the matching lines and their context. Returns where to write next, and whether
    all of them fitted. If not, the piece is cut down to the lines that are left."""
    done, line = lead + piece.start - piece.lead, piece.line  # `line` is the number at `done`
    first = 0
    while done < end:
        more = first < count and cursor.matched_lines < style.max_count
        if not more and not cursor.after_left:
            break
        if not cursor.after_left:
            # Skip to the context before the next match, which may begin in the lead.
            target = line_start(done, spans[first, 0])
            line += count_newlines(done, target)
            done = target
            for _ in range(style.before):
                if done <= lead or line <= cursor.printed_line + 1:
                    break
                done, line = line_start(lead, done - 1), line - 1
                cursor.after_left += 1
        stop, last = line_end(done, end), first
        while more and last < count and spans[last, 0] < stop:
            last += 1
        offset = piece.lead + done - lead
        if (
            style.mode <= JSON
            and at + room_for_line(style, cursor, stop - done, last - first) > limit
        ):
            piece.lead, piece.start, piece.line = offset, offset, line
            return at, False
        if last > first:
            cursor.matched_lines += 1
            cursor.matches += last - first
            cursor.after_left = style.after
        elif cursor.after_left:
            cursor.after_left -= 1
        if style.mode <= JSON:
            at = put_line(at, style, cursor, done, stop, line, offset, spans, first, last)
        done, line, first = stop, line + 1, last
    return at, True


@kernel
def scan_pieces(
    tasks: NDArray[np.void],
    styles: NDArray[np.void],
    cursors: NDArray[np.void],
    literals: NDArray[np.void],
    regexes: NDArray[np.void],
    pieces: NDArray[np.void],
    names: NDArray[np.uint8],
    starts: NDArray[np.int64],
    scratch: NDArray[np.uint8],
    text: NDArray[np.uint8],
    spans: NDArray[np.int64],
    out: NDArray[np.uint8],
) -> int:
    """Search pieces until none is left or it is time to print. Returns the bytes written.

    A line is printed whole or not at all, so a later call can resume with it. A call that resumes a
    file stops at that file's end, since no other thread can print until then.
    """
    task, style, cursor = tasks[0], styles[0], cursors[0]
    at = address_of(out)
    max_lines = 1 if style.mode in (FILE_NAMES, QUIET) else style.max_count
    every_match = shows_every_match(style)
    read = 0 if task.descriptor == NOT_OPEN else _BYTES_READ_PER_CALL
    while task.next < task.stop or _take_share(task, pieces):
        piece = pieces[task.next]
        file_end = task.next + 1
        if task.descriptor == NOT_OPEN:
            printed = at - address_of(out)
            most = _BYTES_READ_BEFORE_PRINTING if printed else _BYTES_READ_PER_CALL
            if read >= most or printed > _BYTES_PRINTED_PER_CALL:
                break
            read += _BYTES_PER_OPEN
            path, path_size = address_of(names) + starts[piece.path], starts[piece.path + 1]
            task.descriptor = files.open_in(task.root, path, task.open_flags, address_of(scratch))
            if task.descriptor == NOT_OPEN and task.open_flags & KEEP_ACCESS_TIME:
                task.open_flags ^= KEEP_ACCESS_TIME  # only the file's owner may ask for it
                continue
            if stamp_of_descriptor(task.descriptor, address_of(scratch)) != piece.stamp:
                piece.flags |= CHANGED
                task.files_changed += 1
            cursor.began_ns = files.now_ns(address_of(scratch)) if style.mode == JSON else 0
            cursor.printed_line = cursor.after_left = cursor.bytes_printed = 0
            cursor.matched_lines = cursor.matches = 0
            path_size -= starts[piece.path] + task.skip + 1
            shown = put_bytes(address_of(text), task.prefix, task.prefix_size)
            shown = put_native(shown, path + task.skip, path_size)
            cursor.path = address_of(scratch) + _STAT_ROOM
            cursor.path_size = (
                format_path(cursor.path, style, address_of(text), shown) - cursor.path
            )
        finished = piece.flags & CHANGED != 0
        if not finished:
            limit = address_of(out) + len(out) - cursor.path_size - _FILE_END_BYTES
            if at > limit:
                break
            if piece.line <= cursor.printed_line + 1:
                piece.lead = piece.start  # the context before it is printed already
            lead, offset = address_of(text), piece.lead + (3 if piece.flags & HAS_BOM else 0)
            end = lead
            while end < lead + piece.end - piece.lead:
                left, done = lead + piece.end - piece.lead - end, end - lead
                size = files.read_at(task.descriptor, end, left, offset + done, address_of(scratch))
                if size <= 0:
                    # At 0 the file has just been cut short, and what was read is searched.
                    task.failed |= size < 0
                    break
                end += size
            read += end - lead
            start = lead + piece.start - piece.lead
            lines_left = max_lines - cursor.matched_lines
            count = find_spans(
                literals, regexes[0], piece.texts, start, end, lines_left, every_match, spans
            )
            after, fitted = _print_piece(at, limit, style, cursor, piece, lead, end, spans, count)
            cursor.bytes_printed += after - at
            at = after
            if not fitted:
                break
            finished = cursor.matched_lines >= max_lines
        while finished and file_end < task.stop and pieces[file_end].path == piece.path:
            file_end += 1
        task.next = file_end
        if file_end < task.stop and pieces[file_end].path == piece.path:
            continue
        files.close(task.descriptor)
        task.descriptor = NOT_OPEN
        if piece.flags & CHANGED and task.in_order:
            break
        elapsed_ns = (
            files.now_ns(address_of(scratch)) - cursor.began_ns if style.mode == JSON else 0
        )
        task.files_searched += 1
        task.bytes_searched += piece.size
        task.elapsed_ns += elapsed_ns
        if (cursor.matched_lines > 0) != style.inverts and not piece.flags & CHANGED:
            at = put_file_end(at, style, cursor, piece.size, elapsed_ns)
            task.files_matched += 1
            task.bytes_printed += cursor.bytes_printed
            task.matched_lines += cursor.matched_lines
            task.matches += cursor.matches
            if style.mode == QUIET:
                machine.add_atomically(task.claimed, len(pieces))
                task.next = task.stop
    return at - address_of(out)
