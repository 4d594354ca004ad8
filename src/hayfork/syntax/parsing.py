"""Dividing a file into regions of one language, and parsing one."""

import functools
import importlib
import re
import time
from collections.abc import Callable, Iterator
from typing import NamedTuple

from tree_sitter import Language, Node, Parser, Range

from hayfork.syntax import preprocessor
from hayfork.syntax.dialects import DIALECTS
from hayfork.syntax.languages import MARKUP, extension_of

# A tree takes some 30 bytes for each byte parsed.
MAX_PARSED_BYTES = 4 << 20
_READ_BYTES = 8 << 10
# Parsing takes 0.3 s a megabyte, but some grammars take quadratic time on odd text.
_PARSE_SECONDS, _PARSE_SECONDS_PER_MEGABYTE = 1, 2
_SCRIPT = re.compile(
    rb"""\A\s*---\n(.*?)\n---|<!--.*?(?:-->|\Z)"""
    rb"""|<script\b((?:[^<>"']|"[^"]{0,999}"|'[^']{0,999}')*+)>(.*?)(?:</script|\Z)""",
    re.DOTALL | re.IGNORECASE,
)
_SCRIPT_LANGUAGE = re.compile(rb"""\b(?:lang|type)=["']?(?:\w+/)?([\w+-]+)""")
_SCRIPTS = {
    **dict.fromkeys([b"", b"js", b"jsx", b"javascript", b"module", b"babel"], "javascript"),
    b"ts": "typescript", b"typescript": "typescript", b"tsx": "tsx",
}  # fmt: skip

# The text up to the next top-level function or class, with no cut in a string or a comment.
_QUOTED = rb"'(?:[^'\\\n]++|\\(?s:.))*+'"
_LONG_QUOTED = rb"'{3}(?:[^'\\]++|\\(?s:.)|'(?!''))*+'{0,3}"
_ITEMS = {
    language: re.compile(
        rb"(?:[^\n\"'`/#]++|%s|%s|.|\n(?!\n%s))*+\n*+"
        % (skipped, b"|".join(each + b"|" + each.replace(b"'", b'"') for each in quoted), start)
    )
    for language, skipped, quoted, start in [
        (
            "go",
            rb"//.*+|/\*(?s:.*?)(?:\*/|\Z)|`[^`]*+`?",
            [_QUOTED],
            rb"(?://.*+\n){0,99}(?:func|type|var|const) ",
        ),
        ("python", rb"#.*+", [_LONG_QUOTED, _QUOTED], rb"(?:def |class |async def |@)"),
    ]
}
_MIN_CUT_BYTES = 500

# Called with the amount of work ahead, in bytes parsed. It may raise, to end the search.
Meter = Callable[[int], None]
Parse = Callable[[str, bytes, Meter, Range | None], Node | None]


class Region(NamedTuple):
    start: int
    end: int
    language: str


def regions_of(path: str, language: str, data: bytes) -> Iterator[Region]:
    """They cover the file. C and C++ are cut between items, so that few need be parsed."""
    if language in ("c", "cpp"):
        for start, end in preprocessor.item_spans(data):
            if end - start <= MAX_PARSED_BYTES:
                yield Region(start, end, language)
            else:
                spans = preprocessor.item_spans(data[start:end], preprocessor.BEFORE_DEFINE)
                yield from (Region(start + first, start + last, language) for first, last in spans)
        return
    done = 0
    for found in _SCRIPT.finditer(data) if language in MARKUP else ():
        named = _SCRIPT_LANGUAGE.search(found[2] or b"")
        usual = b"ts" if language == "astro" else b""
        if found.lastindex and (script := _SCRIPTS.get(named[1].lower() if named else usual)):
            start, end = found.span(found.lastindex)
            yield from (Region(done, start, language), Region(start, end, script))
            done = end
    is_tsx = language == "typescript" and extension_of(path) == "tsx"
    yield Region(done, len(data), "tsx" if is_tsx else language)


def cut_between_items(region: Region, data: bytes) -> Iterator[Region]:
    """In Go and Python, so that a search parses only the items that have its word."""
    start, end, language = region
    for item in _ITEMS[language].finditer(data, start, end) if language in _ITEMS else ():
        if start + _MIN_CUT_BYTES <= item.end() < end:
            yield Region(start, item.end(), language)
            start = item.end()
    yield Region(start, end, language)


@functools.cache
def _grammar(language: str) -> Language:
    dialect = DIALECTS[language]
    package = importlib.import_module(f"tree_sitter_{dialect.package}")
    return Language(getattr(package, dialect.function)())


def parse(language: str, text: bytes, meter: Meter, only: Range | None = None) -> Node | None:
    """None if it takes too long."""
    parser = Parser(_grammar(language), included_ranges=[only] if only else [])
    size = only.end_byte - only.start_byte if only else len(text)
    meter(size)
    for pattern, *fills in DIALECTS[language].patches:
        text = _patched(text, pattern, fills)
    if size <= _READ_BYTES:
        return parser.parse(text).root_node
    deadline = time.thread_time() + _PARSE_SECONDS + _PARSE_SECONDS_PER_MEGABYTE * size / 1e6
    failures: list[Exception] = []
    is_late = False

    # Between reads other threads get their turn, and the search can be stopped.
    def read(offset: int, _: object) -> bytes:
        nonlocal is_late
        is_late = time.thread_time() > deadline
        try:
            meter(0)
        except Exception as error:
            failures.append(error)
        return b"" if failures or is_late else text[offset : offset + _READ_BYTES]

    try:
        root = parser.parse(read).root_node
        if failures:
            raise failures[0]
        return None if is_late else root
    finally:
        # The tree keeps `read`, and hides it from the garbage collector. A cycle would never go.
        failures.clear()
        meter = _no_meter


def _no_meter(_: int) -> None:
    pass


def _patched(text: bytes, pattern: bytes, fills: list[bytes]) -> bytes:
    """Every offset stays as it is."""
    patched = bytearray(text)
    for found in re.finditer(pattern, text):
        for group, fill in enumerate(fills, 1):
            if found[group]:
                patched[found.start(group) : found.end(group)] = fill.ljust(len(found[group]))
    return bytes(patched)
