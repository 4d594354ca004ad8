"""ripgrep's output formats. Each function writes at an address and returns the next one."""

import os

import numpy as np
from numpy.typing import NDArray

from hayfork.compiler import Record, part
from hayfork.grep.kernels.machine import load_byte, put_byte, put_bytes, put_text
from hayfork.grep.kernels.text import NEWLINE

LINES, JSON, COUNT_LINES, COUNT_MATCHES, FILE_NAMES, QUIET = range(6)

STYLE_FIELDS = (
    "mode", "with_path", "heading", "line_numbers", "column", "byte_offset", "color", "null",
    "per_match", "only_matching", "max_columns", "max_count", "before", "after", "crlf",
    "path_separator", "inverts",
    # The addresses and sizes of the separators: after a field of a matching line, after a field of
    # a context line, between lines that are not adjacent, and between files.
    "match_mark", "match_mark_size", "context_mark", "context_mark_size", "gap", "gap_size",
    "file_gap", "file_gap_size",
)  # fmt: skip
STYLE = np.dtype([(name, "i8") for name in STYLE_FIELDS])

# Where the search of one file has got to.
_CURSOR_FIELDS = (
    "path",  # the address of its path, formatted for output
    "path_size",
    "printed_line",  # the number of the last line printed
    "after_left",  # lines of context still to print
    "matched_lines",
    "matches",
    "bytes_printed",
    "began_ns",
)
CURSOR = np.dtype([(name, "i8") for name in _CURSOR_FIELDS])

_COLON, _SLASH, _RETURN, _QUOTE, _BACKSLASH = b':/\r"\\'
_ESCAPE_LETTERS = int.from_bytes(b"btn-fr", "little")  # for the bytes from 8 to 13
_RESET = "\x1b[0m"
_PATH_COLOR, _LINE_COLOR, _MATCH_COLOR = (
    _RESET + c for c in ("\x1b[35m", "\x1b[32m", "\x1b[1m\x1b[31m")
)
# Room for the numbers, colours, separators and JSON keys around the text of a line or a match.
_FRAME_BYTES = 512
MAX_SEPARATOR_BYTES = 32
_SEPARATOR = ord(os.sep)
AS_SPELLED = -1  # in place of a path separator


@part
def shows_every_match(style: Record) -> bool:
    """Otherwise it is enough to know which lines match."""
    if style.mode == LINES:
        return bool(style.color or style.column or style.per_match or style.only_matching)
    return style.mode in (JSON, COUNT_MATCHES)


@part
def put_number(at: int, number: int, min_digits: int) -> int:
    digits, rest = 1, number
    while rest >= 10 or digits < min_digits:
        digits, rest = digits + 1, rest // 10
    for place in range(digits):
        put_byte(at + digits - 1 - place, 48 + number % 10)
        number //= 10
    return at + digits


@part
def put_escaped(at: int, start: int, end: int) -> int:
    for address in range(start, end):
        byte = load_byte(address)
        if byte >= 0x20 and byte != _QUOTE and byte != _BACKSLASH:
            at = put_byte(at, byte)
            continue
        at = put_byte(at, _BACKSLASH)
        if byte >= 0x20:
            at = put_byte(at, byte)
        elif 8 <= byte <= 13 and byte != 11:
            at = put_byte(at, _ESCAPE_LETTERS >> 8 * (byte - 8))
        else:
            low = byte & 15
            at = put_byte(put_text(at, "u00"), 48 + (byte >> 4))
            at = put_byte(at, 48 + low if low < 10 else 87 + low)
    return at


@part
def put_native(at: int, path: int, size: int) -> int:
    """Copy a path, with the system's separator."""
    end = put_bytes(at, path, size)
    if _SEPARATOR != _SLASH:
        for address in range(at, end):
            if load_byte(address) == _SLASH:
                put_byte(address, _SEPARATOR)
    return end


@part
def format_path(at: int, style: Record, start: int, end: int) -> int:
    if style.mode == JSON:
        at = put_escaped(put_text(at, '"data":{"path":{"text":"'), start, end)
        return put_text(at, '"}')
    if style.color:
        at = put_text(at, _PATH_COLOR)
    if style.path_separator == AS_SPELLED:
        at = put_bytes(at, start, end - start)
    else:
        for address in range(start, end):
            byte = load_byte(address)
            at = put_byte(at, style.path_separator if byte in (_SLASH, _SEPARATOR) else byte)
    return put_text(at, _RESET) if style.color else at


@part
def _end_line(at: int, style: Record) -> int:
    return put_byte(put_byte(at, _RETURN) if style.crlf else at, NEWLINE)


@part
def _put_path_line(at: int, style: Record, cursor: Record) -> int:
    at = put_bytes(at, cursor.path, cursor.path_size)
    return put_byte(at, 0) if style.null else _end_line(at, style)


@part
def _end_field(at: int, style: Record, is_match: bool) -> int:
    mark = style.match_mark if is_match else style.context_mark
    size = style.match_mark_size if is_match else style.context_mark_size
    return put_byte(at, load_byte(mark)) if size == 1 else put_bytes(at, mark, size)


@part
def _put_field(at: int, style: Record, number: int, is_line: bool, is_match: bool) -> int:
    if style.color:
        at = put_text(at, _LINE_COLOR) if is_line else put_text(at, _RESET)
    at = put_number(at, number, 1)
    if style.color:
        at = put_text(at, _RESET)
    return _end_field(at, style, is_match)


@part
def _put_text_line(
    at: int, style: Record, start: int, end: int, spans: NDArray[np.int64], first: int, last: int
) -> int:
    """The line, with `spans[first:last]` coloured."""
    is_ended = load_byte(end - 1) == NEWLINE
    if is_ended and style.color and first < last:
        is_ended = False
        end -= 2 if style.crlf and load_byte(end - 2) == _RETURN else 1
    while style.color and first < last:
        at = put_bytes(at, start, spans[first, 0] - start)
        start = spans[first, 0]
        # Matches that touch share one pair of escapes.
        while first + 1 < last and spans[first + 1, 0] == spans[first, 1]:
            first += 1
        at = put_bytes(put_text(at, _MATCH_COLOR), start, spans[first, 1] - start)
        at = put_text(at, _RESET)
        start = spans[first, 1]
        first += 1
    at = put_bytes(at, start, end - start)
    return at if is_ended else _end_line(at, style)


@part
def _put_json_line(
    at: int,
    cursor: Record,
    start: int,
    end: int,
    line: int,
    offset: int,
    spans: NDArray[np.int64],
    first: int,
    last: int,
) -> int:
    at = put_text(at, '{"type":"match",') if first < last else put_text(at, '{"type":"context",')
    at = put_bytes(at, cursor.path, cursor.path_size)
    at = put_escaped(put_text(at, ',"lines":{"text":"'), start, end)
    at = put_text(at, '"},"line_number":')
    at = put_number(at, line, 1) if line else put_text(at, "null")
    at = put_number(put_text(at, ',"absolute_offset":'), offset, 1)
    at = put_text(at, ',"submatches":[')
    for i in range(first, last):
        if i > first:
            at = put_text(at, ",")
        at = put_escaped(put_text(at, '{"match":{"text":"'), spans[i, 0], spans[i, 1])
        at = put_number(put_text(at, '"},"start":'), spans[i, 0] - start, 1)
        at = put_text(put_number(put_text(at, ',"end":'), spans[i, 1] - start, 1), "}")
    return put_text(at, "]}}\n")


@part
def room_for_line(style: Record, cursor: Record, size: int, matches: int) -> int:
    """The most that `put_line` can write."""
    frames = (matches + 2) * (cursor.path_size + _FRAME_BYTES)
    if style.mode == JSON:
        return frames + 2 * 6 * size  # the line and its matches, with every byte escaped
    if 0 < style.max_columns < size:
        return frames
    return frames + (matches + 1 if style.per_match else 1) * size


@part
def put_line(
    at: int,
    style: Record,
    cursor: Record,
    start: int,
    end: int,
    line: int,
    offset: int,
    spans: NDArray[np.int64],
    first: int,
    last: int,
) -> int:
    """A line with the matches `spans[first:last]`, or a line of context if there are none.

    A file's output opens with the separator between files. The reader drops the first one.
    """
    opens_file, follows_gap = cursor.printed_line == 0, line > cursor.printed_line + 1
    cursor.printed_line = line
    if style.mode == JSON:
        if opens_file:
            at = put_bytes(put_text(at, '{"type":"begin",'), cursor.path, cursor.path_size)
            at = put_text(at, "}}\n")
        line = line if style.line_numbers else 0
        return _put_json_line(at, cursor, start, end, line, offset, spans, first, last)
    if opens_file:
        at = put_bytes(at, style.file_gap, style.file_gap_size)
        if style.heading and style.with_path:
            at = _put_path_line(at, style, cursor)
    elif follows_gap and style.gap_size:
        at = put_bytes(at, style.gap, style.gap_size)
    matches = last - first
    each = matches > 0 and (style.per_match or style.only_matching)
    for i in range(first, last if each else first + 1):
        if style.with_path and not style.heading:
            at = put_bytes(at, cursor.path, cursor.path_size)
            at = put_byte(at, 0) if style.null else _end_field(at, style, matches > 0)
        if style.line_numbers:
            at = _put_field(at, style, line, True, matches > 0)
        if style.column and matches:
            at = _put_field(at, style, spans[i, 0] - start + 1, False, True)
        if style.byte_offset:
            shift = spans[i, 0] - start if each else 0
            at = _put_field(at, style, offset + shift, False, matches > 0)
        if 0 < style.max_columns < end - start:
            if not matches:
                at = put_text(at, "[Omitted long context line]")
            elif style.color or style.column or style.per_match:
                at = put_number(put_text(at, "[Omitted long line with "), matches, 1)
                at = put_text(at, " matches]")
            else:
                at = put_text(at, "[Omitted long matching line]")
            at = _end_line(at, style)
        else:
            part_only = each and style.only_matching
            shown, shown_end = (spans[i, 0], spans[i, 1]) if part_only else (start, end)
            at = _put_text_line(at, style, shown, shown_end, spans, i, i + 1 if each else last)
    return at


@part
def put_file_end(at: int, style: Record, cursor: Record, size: int, elapsed_ns: int) -> int:
    """What follows the last line of a file that matched, or with `inverts` of one that did not."""
    if style.mode == FILE_NAMES:
        return _put_path_line(at, style, cursor)
    if style.mode in (COUNT_LINES, COUNT_MATCHES):
        if style.with_path:
            at = put_byte(put_bytes(at, cursor.path, cursor.path_size), 0 if style.null else _COLON)
        count = cursor.matched_lines if style.mode == COUNT_LINES else cursor.matches
        return _end_line(put_number(at, count, 1), style)
    if style.mode == JSON:
        seconds, nanoseconds = elapsed_ns // 1_000_000_000, elapsed_ns % 1_000_000_000
        at = put_bytes(put_text(at, '{"type":"end",'), cursor.path, cursor.path_size)
        at = put_text(at, ',"binary_offset":null,"stats":{"elapsed":{"secs":')
        at = put_number(put_text(put_number(at, seconds, 1), ',"nanos":'), nanoseconds, 1)
        at = put_number(put_text(at, ',"human":"'), seconds, 1)
        at = put_number(put_text(at, "."), nanoseconds // 1000, 6)
        at = put_text(at, 's"},"searches":1,"searches_with_match":1,"bytes_searched":')
        at = put_text(put_number(at, size, 1), ',"bytes_printed":')
        at = put_text(put_number(at, cursor.bytes_printed, 1), ',"matched_lines":')
        at = put_text(put_number(at, cursor.matched_lines, 1), ',"matches":')
        at = put_text(put_number(at, cursor.matches, 1), "}}}\n")
    return at
