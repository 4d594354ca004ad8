"""Turn a chunk into input for a model that was trained on prose."""

import functools
import posixpath
import re

import xxhash

from hayfork.models.interface import Passage
from hayfork.semantic.chunking.records import Chunk, Span

# Part of every key, so raise it when the wording or the segments change.
# 1: a header, then the body's words.
PASSAGE_VERSION = 1
_SEGMENT_CHARS = 200
_MAX_SEGMENTS = 8
_HEADER_FOLDERS = 2

_HUMP = re.compile(r"(?<=[a-z0-9])(?=[A-Z])|(?<=[A-Z])(?=[A-Z][a-z]{2})")
_PUNCTUATION = re.compile(r"[\x00-\x09\x0b-/:-@\[-`{-\x7f\ud800-\udfff]+")


def plain_words(text: str) -> str:
    """Split identifiers and drop punctuation, which is half of the tokens of code."""
    lines = _PUNCTUATION.sub(" ", _HUMP.sub(" ", text)).split("\n")
    return "\n".join(filter(None, map(str.strip, lines)))


def passage_key(chunk: Chunk) -> int:
    """A hash of all that the passage is made from. Line numbers are no part of it."""
    parts = f"{PASSAGE_VERSION}\0{_place(chunk.path)}\0{chunk.kind}\0{chunk.symbol}\0{chunk.text}"
    return xxhash.xxh3_64_intdigest(parts.encode(errors="surrogatepass")) - (1 << 63)


def make_passage(chunk: Chunk) -> Passage:
    """A header that names the path and symbol, then the body."""
    title = plain_words(f"{chunk.kind} {chunk.symbol}")
    header = f"{plain_words(_place(chunk.path))}: {title}".strip()
    text = f"{header}\n{plain_words(chunk.text)}".strip()
    return Passage(text, segments=_segments(text, len(header)))


@functools.lru_cache(maxsize=1)  # a file's chunks come together
def _place(path: str) -> str:
    return "/".join(posixpath.splitext(path)[0].split("/")[-_HEADER_FOLDERS - 1 :])


def _segments(text: str, header_chars: int) -> tuple[Span, ...]:
    """The header, then runs of whole lines."""
    spans = [(0, header_chars)]
    width = max(_SEGMENT_CHARS, len(text) // (_MAX_SEGMENTS - 1))
    start = header_chars + 1
    while start < len(text):
        stop = text.find("\n", start + width)
        if stop < 0 or len(text) - stop < width // 2:
            stop = len(text)
        spans.append((start, stop))
        start = stop + 1
    return tuple(spans)
