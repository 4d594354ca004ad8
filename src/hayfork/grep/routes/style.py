"""The output that the direct route can print: ripgrep's flags and defaults, resolved."""

import functools
import os
import re
from array import array
from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import NDArray

from hayfork.grep.arguments import Arguments, Flag, as_utf8
from hayfork.grep.index.arrays import address_of, from_integers
from hayfork.grep.kernels import printing
from hayfork.grep.kernels.printing import COUNT_LINES, COUNT_MATCHES, FILE_NAMES, JSON, LINES, QUIET
from hayfork.grep.routes.request import Request
from hayfork.system import IS_WINDOWS
from hayfork.system.users import usable_cores

_UNLIMITED = 1 << 62
# Context is read again for each piece of a file, so a vast amount is left to ripgrep.
_MAX_CONTEXT_LINES = 1000

_NO_SEPARATOR = -1
# Flags that change what is searched, and not how it is printed.
_MATCHERS = ("multiline", "multiline-dotall", "search-zip")
_Given = dict[str, int | str | bytes]

_SETTINGS: dict[str, _Given] = {
    "count": {"mode": COUNT_LINES},
    "count-matches": {"mode": COUNT_MATCHES},
    "files-with-matches": {"mode": FILE_NAMES},
    "files-without-match": {"mode": FILE_NAMES, "inverts": True},
    "json": {"mode": JSON},
    "quiet": {"quiet": True},
    "with-filename": {"with_path": True},
    "no-filename": {"with_path": False},
    "null": {"null": True},
    "only-matching": {"only_matching": True},
    "vimgrep": {"vimgrep": True},
    "pretty": {"color": "always", "heading": True, "line-number": True},
    "no-context-separator": {"context-separator": _NO_SEPARATOR},
    "sort-files": {"sort": "path"},
    "no-sort-files": {"sort": "none"},
}
for _name in ("byte-offset", "column", "crlf", "heading", "line-number", "max-columns-preview"):
    _SETTINGS |= {_name: {_name: True}, f"no-{_name}": {_name: False}}
for _name in ("block-buffered", "ignore-messages", "line-buffered", "messages", *_MATCHERS):
    _SETTINGS |= {_name: {}, f"no-{_name}": {}}
_NUMBERS = {"after-context", "before-context", "context", "max-columns", "max-count", "threads"}
# Flags that only restate the defaults.
_DEFAULTS = {Flag("no-mmap"), Flag("no-trim")}
_NOT_INVERTED = {
    "count", "count-matches", "crlf", "files-with-matches", "json", "max-filesize", "quiet",
}  # fmt: skip
_WITHIN_A_FILE = {
    "binary", "colors", "dfa-size-limit", "max-columns", "max-columns-preview", "max-count",
    "only-matching", "regex-size-limit", "replace", "stop-on-nonmatch", "text", "trim",
}  # fmt: skip
_SEPARATORS = {
    "context-separator", "field-context-separator", "field-match-separator", "path-separator",
}  # fmt: skip
_ESCAPED = re.compile(r"(?:[^\\\ud800-\udfff]|\\[\\tnr]|\\x[0-9a-fA-F]{2})*")
_FILE_SIZE = re.compile(r"([0-9]{1,12})|([0-9]{1,6})([KMG])")
_UNITS = {"K": 1 << 10, "M": 1 << 20, "G": 1 << 30}
_USUAL_COLORS = re.compile(
    r"(path|line|column|match):(none|style:(no)?(bold|intense|underline)"
    r"|[fb]g:(black|blue|green|red|cyan|magenta|yellow|white))"
)


class NotDirectError(Exception):
    """The message says why ripgrep must do the searching."""


@dataclass(frozen=True)
class Style:
    mode: int
    with_path: bool
    heading: bool
    line_numbers: bool
    column: bool
    byte_offset: bool
    color: bool
    null: bool
    per_match: bool
    only_matching: bool
    max_columns: int
    max_count: int
    before: int
    after: int
    crlf: bool
    path_separator: int
    inverts: bool  # print the names of the files with no match
    match_mark: bytes  # after each field of a line that matches
    context_mark: bytes
    gap: bytes  # between lines of one file that do not adjoin
    file_gap: bytes
    max_file_bytes: int | None
    is_sorted: bool  # by path
    keeps_order: bool  # of the paths that were given

    @functools.cached_property
    def shows_every_match(self) -> bool:
        return printing.shows_every_match(self)

    @functools.cached_property
    def record(self) -> NDArray[np.void]:
        fields = [getattr(self, name) for name in printing.STYLE_FIELDS[: -2 * len(self._texts)]]
        for text in self._texts:
            fields += address_of(text), len(text)
        return from_integers(fields, printing.STYLE)

    @functools.cached_property
    def _texts(self) -> "list[array[int]]":
        texts = self.match_mark, self.context_mark, self.gap, self.file_gap
        return [array("B", text) for text in texts]

    def terminal_flags(self) -> list[str]:
        """Flags that make a piped ripgrep format its output as it would on the client's stdout."""
        return [
            "--heading" if self.heading else "--no-heading",
            "--line-number" if self.line_numbers else "--no-line-number",
            "--color=always" if self.color else "--color=never",
            "--with-filename" if self.with_path else "--no-filename",
        ]


def resolve_style(arguments: Arguments, request: Request, *, is_one_file: bool) -> Style:
    wants_color = "NO_COLOR" not in request.env and request.env.get("TERM", "dumb") != "dumb"
    return _style(tuple(arguments.others), request.stdout == "terminal", wants_color, is_one_file)


@functools.lru_cache(maxsize=32)  # patterns vary from search to search, but output flags seldom do
def _style(flags: tuple[Flag, ...], terminal: bool, wants_color: bool, is_one_file: bool) -> Style:
    given: _Given = {}
    for flag in flags:
        given |= _settings_of(flag)

    def number(name: str, default: int = 0) -> int:
        return int(given.get(name, default))

    def text(name: str, default: bytes) -> bytes:
        return value if isinstance(value := given.get(name), bytes) else default

    mode, vimgrep = number("mode", LINES), "vimgrep" in given
    only_matching = "only_matching" in given
    before = number("before-context", number("context"))
    after = number("after-context", number("context"))
    max_count, max_columns = number("max-count", _UNLIMITED), number("max-columns")
    if "quiet" in given and mode == JSON:
        raise NotDirectError("the server does not handle --quiet with --json")
    if only_matching and (before or after or max_columns or vimgrep):
        raise NotDirectError("the server does not handle -o with context, -M or --vimgrep")
    if not max_count or (after and max_count != _UNLIMITED):
        raise NotDirectError("the server does not handle -m 0, or -m with context after a match")
    if max(before, after) > _MAX_CONTEXT_LINES:
        raise NotDirectError(f"the context is over {_MAX_CONTEXT_LINES} lines")
    if "inverts" in given and (terminal or any(flag.name in _NOT_INVERTED for flag in flags)):
        raise NotDirectError("the server prints files with no match only as a plain list")
    if "quiet" in given:
        mode = QUIET
    elif mode == COUNT_LINES and only_matching:
        mode = COUNT_MATCHES
    prints_lines = mode in (LINES, JSON)
    column = bool(number("column", vimgrep))
    color = given.get("color", "auto")
    colored = terminal and wants_color if color == "auto" else color != "never"
    if (colored and "colors" in given) or (max_columns and number("max-columns-preview")):
        raise NotDirectError("the server does not handle --colors or --max-columns-preview")
    if IS_WINDOWS and (colored or terminal):
        raise NotDirectError("the server does not handle colours or a console on Windows")
    heading = bool(number("heading", terminal)) and not vimgrep
    is_sorted = given.get("sort") == "path"
    keeps_order = is_sorted or (number("threads") or usable_cores()) == 1
    line_end = b"\r\n" if number("crlf") else b"\n"
    has_gaps = (before or after) and given.get("context-separator") != _NO_SEPARATOR
    separator = text("context-separator", b"--")
    # With several threads, ripgrep ignores --crlf in the separator between files.
    file_gap = (b"" if heading else separator) + (line_end if keeps_order else b"\n")
    return Style(
        mode=mode,
        with_path=bool(number("with_path", vimgrep or not is_one_file)),
        heading=heading,
        line_numbers=bool(number("line-number", mode == JSON or terminal or column or vimgrep)),
        column=column,
        byte_offset=bool(number("byte-offset")),
        color=colored,
        null="null" in given,
        per_match=vimgrep,
        only_matching=only_matching,
        max_columns=max_columns,
        max_count=max_count,
        before=before if prints_lines else 0,
        after=after if prints_lines else 0,
        crlf=bool(number("crlf")),
        path_separator=next(iter(text("path-separator", b"")), printing.AS_SPELLED),
        inverts="inverts" in given,
        match_mark=text("field-match-separator", b":"),
        context_mark=text("field-context-separator", b"-"),
        gap=separator + line_end if has_gaps else b"",
        file_gap=file_gap if mode == LINES and (heading or has_gaps) else b"",
        max_file_bytes=number("max-filesize") if "max-filesize" in given else None,
        is_sorted=is_sorted,
        keeps_order=keeps_order,
    )


def listing_style(arguments: Arguments, request: Request) -> Style:
    """The style for `--files`. It ignores some flags from a config file, but they must be valid."""
    ignored = "files", "max-columns-preview"
    flags = tuple(flag for flag in arguments.others if flag.name not in ignored)
    style = _style(flags, False, False, False)
    if style.color or style.mode != LINES or style.max_file_bytes is not None:
        raise NotDirectError("colour, an output mode or --max-filesize is given")
    if request.stdout == "terminal":
        raise NotDirectError("the file list goes to a terminal")
    return style


def joining_style(arguments: Arguments, request: Request) -> Style:
    """The style for joining whole outputs. Flags that act only within a file are dropped."""
    if arguments.has("files"):
        return replace(listing_style(arguments, request), file_gap=b"")
    others = [flag for flag in arguments.others if flag.name not in _WITHIN_A_FILE]
    return resolve_style(replace(arguments, others=others), request, is_one_file=False)


def _settings_of(flag: Flag) -> _Given:
    value = flag.value or ""
    if flag in _DEFAULTS:
        return {}
    if flag.name in _SETTINGS:
        return _SETTINGS[flag.name]
    if flag.name in _NUMBERS and value.isascii() and value.isdigit() and len(value) < 10:
        return {flag.name: int(value)}
    if flag.name == "color" and value in ("never", "auto", "always", "ansi"):
        return {"color": value}
    if flag.name == "colors" and _USUAL_COLORS.fullmatch(value):
        return {"colors": True}
    if flag.name == "sort" and value in ("none", "path"):
        return {"sort": value}
    if flag.name == "max-filesize" and (size := _FILE_SIZE.fullmatch(value)):
        return {flag.name: int(size[1] or size[2]) * _UNITS.get(size[3], 1)}
    if flag.name in _SEPARATORS and _ESCAPED.fullmatch(as_utf8(value)):
        separator = os.fsencode(value).decode("unicode_escape").encode("latin-1")
        limit = 1 if flag.name == "path-separator" else printing.MAX_SEPARATOR_BYTES
        if len(separator) <= limit:
            return {flag.name: separator}
    raise NotDirectError(f"the server does not handle this use of --{flag.name}")
