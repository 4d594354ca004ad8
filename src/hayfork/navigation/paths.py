"""Ranking paths by a few words, which may be partial or misspelt.

NumPy picks the paths that share most of the words' trigrams, and RapidFuzz scores those.
"""

import functools
import heapq
import os
import re
import unicodedata
from collections import deque
from collections.abc import Iterator, Sequence
from itertools import accumulate

import numpy as np
from numpy.typing import NDArray
from rapidfuzz import process
from rapidfuzz.distance import OSA

from hayfork.system.errors import HayforkError
from hayfork.workspace.roles import is_side_code

MAX_QUERY_CHARS, MAX_WORDS = 500, 32
_BATCH_PATHS = 150
_MIN_NEAR_SCORE = 0.5
_CODES = 40  # that letters are reduced to, so that a trigram fits 16 bits
_PLAIN = b"\0abcdefghijklmnopqrstuvwxyz0123456789"
_SMALL_CODES = bytes(_PLAIN.index(n) if n in _PLAIN else n % (_CODES - 1) + 1 for n in range(256))
_SHORT_CHARS = 8
_SEPARATORS = bytes(byte for byte in range(1, 128) if not chr(byte).isalnum())
_WORD = re.compile(r"[^\W_]+")
_STEM = re.compile(rb"(?:[^\0/]*+/)*+\.*+([^.\0]*+)[^\0]*+\0")
_PART = re.compile(r"[A-Z]+(?![a-z])|[A-Z]?[^\W\dA-Z_]+|\d+")
# How well a word fits, by whether it starts where a part of the path does and ends where one does.
_FIT = {(True, True): 1.0, (True, False): 0.8, (False, True): 0.55, (False, False): 0.45}
_TYPO_FIT, _TYPO_COST = 0.95, 0.12
# Bonuses for covering the file's name and its whole path, and a penalty for `is_side_code`.
_NAME_WEIGHT, _PATH_WEIGHT, _SIDE_CODE_COST = 0.35, 0.15, 0.02

Words = tuple[str, ...]


def query_words(query: str) -> list[Words]:
    """The ways to split a query into words: at separators only, and also at capitals."""
    if len(query) > MAX_QUERY_CHARS:
        raise HayforkError(f"the words to find may have at most {MAX_QUERY_CHARS} characters")
    plain = _unaccented(re.sub(r":\d+(:\d+)?$", "", query.strip()))
    readings = [tuple(map(str.casefold, each.findall(plain))) for each in (_WORD, _PART)]
    if not 0 < len(readings[0]) <= MAX_WORDS:
        raise HayforkError(f"give from 1 to {MAX_WORDS} words of the file's path")
    is_camel = readings[1] and min(map(len, readings[1])) > 1 and re.search("[a-z][A-Z]", plain)
    return readings if is_camel else readings[:1]


def match_paths(readings: Sequence[Words], listing: bytes) -> Iterator[str]:
    """The paths that have every word, the best first. Each in `listing` is followed by a NUL.

    Candidates are judged a batch at a time, so the first results are the same however many are
    taken.
    """
    for batch in _table(listing).candidates(readings):
        scores = {
            path: score for path in batch if (score := _Path(path).score(readings, needs_all=True))
        }
        yield from _best_first(scores)
        if len(scores) < _BATCH_PATHS // 2:
            return


def near_paths(readings: Sequence[Words], listing: bytes) -> Iterator[str]:
    """The paths that have most of the words, the best first."""
    batch = next(_table(listing).candidates(readings))
    scores = {path: _Path(path).score(readings, needs_all=False) for path in batch}
    return _best_first({path: score for path, score in scores.items() if score > _MIN_NEAR_SCORE})


def _best_first(scores: dict[str, float]) -> Iterator[str]:
    """`is_side_code` takes as long as the scoring, so it is asked only as a path comes up."""
    pending = sorted((-score, len(path), path, False) for path, score in scores.items())
    while pending:
        cost, length, path, is_final = heapq.heappop(pending)
        if is_final or not is_side_code(path):
            yield path
        else:
            heapq.heappush(pending, (cost + _SIDE_CODE_COST, length, path, True))


class _Table:
    """A listing's paths in lower case, with no accents or separators."""

    def __init__(self, listing: bytes) -> None:
        # ripgrep's order varies, and would decide between equals.
        self.listing = listing
        self.paths = sorted(listing.split(b"\0")[:-1])
        folded = (path if path.isascii() else _folded_bytes(path) for path in self.paths)
        listing = b"\0".join([*folded, b""]).lower()
        letters = listing.translate(None, _SEPARATORS)
        self._lengths = np.diff(np.flatnonzero(np.frombuffer(letters, np.uint8) == 0), prepend=-1)
        # An inverted index: the paths with trigram `t` are `_holders[_starts[t] : _starts[t + 1]]`.
        trigrams = _trigrams(letters + b"\0\0")
        owners = np.repeat(np.arange(len(self.paths), dtype=np.int32), self._lengths)
        self._holders = owners[trigrams.argsort(kind="stable")]
        self._starts = np.append(0, np.bincount(trigrams, minlength=1 << 16).cumsum())
        self._alphabet = [b"", *(bytes([each]) for each in range(256) if each in letters)]
        self._stems: dict[bytes, list[int]] = {}  # the paths by the short names of their files
        names = listing.translate(None, _SEPARATORS.translate(None, b"./"))
        for index, stem in enumerate(_STEM.findall(names)):
            if len(stem) <= _SHORT_CHARS + 1:
                self._stems.setdefault(stem, []).append(index)

    def _named_nearly(self, word: bytes) -> list[int]:
        """The paths whose file's name is the word, with at most one typo."""
        spellings = []
        for at in range(len(word) + 1):
            head, tail = word[:at], word[at:]
            spellings.append(head + tail[:2][::-1] + tail[2:])
            spellings += [head + new + rest for rest in (tail, tail[1:]) for new in self._alphabet]
        return [index for stem in self._stems.keys() & spellings for index in self._stems[stem]]

    def candidates(self, readings: Sequence[Words]) -> Iterator[list[str]]:
        """Batches of paths, the likeliest batch first."""
        if len(self.paths) <= _BATCH_PATHS:
            yield list(map(os.fsdecode, self.paths))
            return
        demerits = -self._merits(readings)
        order = np.argpartition(demerits, _BATCH_PATHS)
        for at in range(0, len(order), _BATCH_PATHS):
            if at == _BATCH_PATHS:  # few searches get this far
                order[at:] = order[at:][demerits[order[at:]].argsort(kind="stable")]
            yield [os.fsdecode(self.paths[each]) for each in order[at : at + _BATCH_PATHS].tolist()]

    def _merits(self, readings: Sequence[Words]) -> NDArray[np.float32]:
        words = list(dict.fromkeys(word.encode() for words in readings for word in words))
        merits = self._lengths * np.float32(-0.001)
        for word in words:
            ranges = _codes(word)
            for first, end in ranges:
                holders = self._holders[self._starts[first] : self._starts[end]]
                merits[holders] += min(len(word), 6) / len(ranges)
        joined = "".join(readings[0]).encode()
        # A typo can spoil every trigram of a short name.
        for word in dict.fromkeys([*words[:4], joined, joined[:-1]]):
            if 3 <= len(word) <= _SHORT_CHARS:
                merits[self._named_nearly(word)] += len(word) / 2
        return merits


_latest: deque[_Table] = deque(maxlen=2)


def _table(listing: bytes) -> _Table:
    """Listings are compared, since to hash one takes far longer."""
    for table in list(_latest):
        if table.listing == listing:
            return table
    _latest.append(table := _Table(listing))
    return table


def _trigrams(letters: bytes) -> NDArray[np.uint16]:
    """A number for the three bytes at each place. In ASCII, it tells nearly all of them apart."""
    small = np.frombuffer(letters.translate(_SMALL_CODES), np.uint8).astype(np.uint16)
    return small[:-2] * np.uint16(_CODES**2) + small[1:-1] * np.uint16(_CODES) + small[2:]


def _codes(word: bytes) -> list[tuple[int, int]]:
    """For each trigram of a word, its range of codes. A shorter word matches many trigrams."""
    starts = _trigrams(word.ljust(3, b"\0")).tolist()
    return [(start, start + _CODES ** max(3 - len(word), 0)) for start in starts]


class _Path:
    """Its letters, and where its parts start. A set of letters is a bitmap."""

    def __init__(self, text: str) -> None:
        folder, _, name = _unaccented(text).rpartition("/")
        stem, dot, extension = name.lstrip(".").rpartition(".")
        above, own = _parts(folder), _parts(stem if dot else extension)
        self._parts = above + own + _parts(extension if dot else "")
        self._letters = "".join(self._parts)
        self._cuts = [0, *accumulate(map(len, self._parts))]
        self._stem = _span(self._cuts[len(above)], self._cuts[len(above) + len(own)])

    def score(self, readings: Sequence[Words], *, needs_all: bool) -> float:
        """How well the words fit. With `needs_all`, it is 0 if one does not."""
        return max(self._score(words, needs_all) for words in readings)

    def _score(self, words: Words, needs_all: bool) -> float:
        covered, total = 0, 0.0
        for word in sorted(words, key=len, reverse=True):
            fit, span = self._fit(word, covered)
            if needs_all and not fit:
                return 0
            covered, total = covered | span, total + fit * len(word)
        in_name = (covered & self._stem).bit_count() / (self._stem.bit_count() or 1)
        in_path = covered.bit_count() / (len(self._letters) or 1)
        return total / sum(map(len, words)) + _NAME_WEIGHT * in_name + _PATH_WEIGHT * in_path

    def _fit(self, word: str, covered: int) -> tuple[float, int]:
        """How well it fits, and the letters that it stands for. Covered ones count for half."""
        choices, at, is_exact = [], -1, False
        while (at := self._letters.find(word, at + 1)) >= 0:
            end = at + len(word)
            fit, span = _FIT[at in self._cuts, end in self._cuts], _span(at, end)
            choices.append((fit, span))
            is_exact = is_exact or (fit == 1 and not span & covered)
        if len(word) >= 3 and not is_exact:
            choices += self._with_typos(word)
        best = 0.0, False, 0
        for fit, span in choices:
            is_in_name = bool(self._stem >> span.bit_length() - 1 & 1)
            merit = fit / 2 if span & covered else fit, is_in_name
            if merit > best[:2]:
                best = *merit, span
        return (best[0], best[2]) if choices else self._in_any_order(word)

    def _with_typos(self, word: str) -> list[tuple[float, int]]:
        allowed = 2 if len(word) >= 9 else 1
        if not any(map(self._letters.__contains__, _pieces(word, allowed))):
            return []
        cuts = set(self._cuts)
        lengths = range(len(word) - allowed, len(word) + allowed + 1)
        spans = [(at, at + n) for at in self._cuts for n in lengths if at + n in cuts]
        texts = [self._letters[start:end] for start, end in spans]
        found = process.extract(word, texts, scorer=OSA.distance, score_cutoff=allowed)
        return [
            (_TYPO_FIT - edits * max(_TYPO_COST, 1 / len(word)), _span(*spans[at]))
            for _, edits, at in found
            if edits
        ]

    def _in_any_order(self, word: str) -> tuple[float, int]:
        """How well and from which parts a word is made, as `modeluser` is from `user/model`.

        Parts are taken off both ends, and what is left may be one with a typo.
        """
        if not (word.startswith(self._parts) or word.endswith(self._parts)):
            return 0, 0
        taken, unused = 0, dict(enumerate(self._parts))
        for has, without in (str.startswith, str.removeprefix), (str.endswith, str.removesuffix):
            while fitting := [(len(part), at) for at, part in unused.items() if has(word, part)]:
                _, at = max(fitting)
                taken |= _span(self._cuts[at], self._cuts[at + 1])
                word = without(word, unused.pop(at))
        if not word:
            return _TYPO_FIT, taken
        for fit, span in self._with_typos(word) if len(word) > 3 else ():
            if not span & taken:
                return fit, span | taken
        return 0, 0


@functools.lru_cache(1024)  # candidates share folders and extensions
def _parts(text: str) -> Words:
    return tuple(map(str.casefold, _PART.findall(text)))


@functools.lru_cache(1024)
def _pieces(word: str, typos: int) -> Words:
    """One of these outlasts that many typos. The gaps between them allow for swapped letters."""
    step = (len(word) + 1) // (typos + 1)
    return tuple(word[at * step : (at + 1) * step - 1] for at in range(typos + 1))


def _span(start: int, end: int) -> int:
    return (1 << end) - (1 << start)


def _unaccented(text: str) -> str:
    if text.isascii():
        return text
    letters = unicodedata.normalize("NFKD", text)
    return "".join(each for each in letters if not unicodedata.category(each).startswith("M"))


def _folded_bytes(path: bytes) -> bytes:
    return "".join(_unaccented(os.fsdecode(path)).casefold().split()).encode(errors="replace")
