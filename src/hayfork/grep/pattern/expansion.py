"""Spells out a pattern as a few literals, when that is exactly what it means to ripgrep."""

import functools
from dataclasses import dataclass
from enum import IntFlag
from typing import NamedTuple

from hayfork.grep.pattern.folding import settled_orbit
from hayfork.grep.pattern.options import Bounds, Patterns
from hayfork.grep.pattern.parser import parse
from hayfork.grep.pattern.quirks import preference_matters, start_may_be_missed
from hayfork.grep.pattern.syntax import (
    Alternation,
    Atom,
    Characters,
    Class,
    Concatenation,
    Node,
    OneOf,
    Repeat,
    UnsupportedError,
)

_MAX_LITERALS = 64
_MAX_COPIES = 64
# These two bound the work, and stay far below the size at which ripgrep refuses a pattern.
_MAX_LITERAL_BYTES = 4096
_MAX_WORK = 20_000

_CASE_BITS = bytes(0x20 if bytes([byte]).isalpha() else 0 for byte in range(256))


class Edge(IntFlag):
    """What must hold at one end of a literal."""

    NONE = 0
    LINE = 1  # `^`, `$` or -x, where lines end in \n
    WORD = 2  # Unicode `\b`
    HALF_WORD = 4  # -w: no word character on the outer side


@dataclass(frozen=True, slots=True)
class Literal:
    """Matches the bytes `b` for which `b[i] | caseless[i] == text[i]` throughout.

    ripgrep also lets a caseless k match KELVIN SIGN and a caseless s LONG S. That is left out
    here, so text that holds either must go to ripgrep.
    """

    text: bytes
    caseless: bytes  # 0x20 at each ASCII letter that matches in either case, else 0
    before: Edge
    after: Edge

    @property
    def exact(self) -> bytes:
        """The text, or nothing if any of its letters may be in either case."""
        return b"" if 0x20 in self.caseless else self.text

    @classmethod
    def caseless_of(cls, folded: bytes) -> "Literal":
        return cls(folded, folded.translate(_CASE_BITS), Edge.NONE, Edge.NONE)


class _Spelling(NamedTuple):
    """One text that part of a pattern can match. While it is empty, all assertions are `before`."""

    text: bytes = b""
    caseless: bytes = b""
    before: tuple[Atom, ...] = ()
    after: tuple[Atom, ...] = ()


_EMPTY = _Spelling()

_OUTER_EDGES = {Bounds.NONE: Edge.NONE, Bounds.WORD: Edge.HALF_WORD, Bounds.LINE: Edge.LINE}
_EDGES_BEFORE = {
    Atom.LINE_START: Edge.LINE,
    Atom.WORD_EDGE: Edge.WORD,
    Atom.HALF_WORD_START: Edge.HALF_WORD,
}
_EDGES_AFTER = {
    Atom.LINE_END: Edge.LINE,
    Atom.WORD_EDGE: Edge.WORD,
    Atom.HALF_WORD_END: Edge.HALF_WORD,
}


@functools.lru_cache(maxsize=1)
def literals(patterns: Patterns) -> tuple[Literal, ...] | None:
    """The literals that the patterns amount to, or None if there is any doubt.

    The leftmost match wins and, of those that start there, the earliest in this tuple.
    """
    if name := patterns.bare_name():
        return (Literal(name, bytes(len(name)), Edge.NONE, Edge.NONE),)
    try:
        parsed = parse(patterns)
        if not parsed.exact:
            return None
        speller = _Speller(parsed.caseless)
        spellings = speller.spell(parsed.root)
        outer = _OUTER_EDGES[patterns.bounds]
        found = tuple([_literal(spelling, outer) for spelling in spellings])
    except UnsupportedError:
        return None
    if start_may_be_missed(_lowered(spellings), uneven_start=speller.uneven_start):
        return None
    return found


class _Speller:
    def __init__(self, caseless: bool) -> None:
        self._caseless = caseless
        self._work = 0
        self.uneven_start = False  # some text follows a part whose length varies

    def spell(self, node: Node) -> list[_Spelling]:
        """Every text that `node` can match, in the order that backtracking would try them."""
        match node:
            case Characters():
                return self._run(node.text, self._is_caseless(node))
            case OneOf():
                return _one_character(node.members, self._is_caseless(node))
            case Class() | Atom.UNKNOWN | Atom.OTHER_ASSERTION:
                raise UnsupportedError("not a literal")
            case Atom():
                return [_Spelling(before=(node,))]
            case Concatenation():
                spellings = [_EMPTY]
                for part in node.parts:
                    spellings = self._join(spellings, self.spell(part))
                return spellings
            case Alternation():
                return self._choice(node)
            case Repeat():
                return self._repeat(node)

    def _is_caseless(self, node: Characters | OneOf) -> bool:
        return self._caseless if node.caseless is None else node.caseless

    def _run(self, text: str, caseless: bool) -> list[_Spelling]:
        if not caseless or text.isascii():
            return [_plain(text, caseless)]
        spellings = [_EMPTY]
        for char in text:
            spellings = self._join(spellings, _one_character(char, caseless))
        return spellings

    def _choice(self, choice: Alternation) -> list[_Spelling]:
        spellings: list[_Spelling] = []
        all_vary = True
        for branch in choice.branches:
            ways = self.spell(branch)
            all_vary = all_vary and _lengths_vary(ways)
            spellings += ways
            self._spend(len(spellings))
        spellings = _few(spellings)
        if all_vary:
            # The branches may share a start of uneven length.
            self.uneven_start = True
            if preference_matters(_lowered(spellings)):
                raise UnsupportedError("the order of preference is in doubt")
        return spellings

    def _repeat(self, repeat: Repeat) -> list[_Spelling]:
        if repeat.most is None or repeat.most > _MAX_COPIES:
            raise UnsupportedError("too many copies")
        body = self.spell(repeat.body)
        if not all(way.text for way in body):
            raise UnsupportedError("matchers disagree on how to repeat nothing")
        spellings = [_EMPTY]
        for _ in range(repeat.most - repeat.least):
            more = self._join(body, spellings)
            spellings = _few([*more, _EMPTY] if repeat.greedy else [_EMPTY, *more])
        for _ in range(repeat.least):
            spellings = self._join(body, spellings)
        return spellings

    def _join(self, lefts: list[_Spelling], rights: list[_Spelling]) -> list[_Spelling]:
        self._spend(len(lefts) * len(rights))
        if _lengths_vary(lefts) and any(right.text for right in rights):
            self.uneven_start = True
        return _few([_joined(left, right) for left in lefts for right in rights])

    def _spend(self, spellings: int) -> None:
        self._work += spellings
        if self._work > _MAX_WORK:
            raise UnsupportedError("too much to spell out")


def _plain(text: str, caseless: bool) -> _Spelling:
    if "\n" in text or "\r" in text or "\0" in text:
        raise UnsupportedError("whether this is allowed depends on the line mode")
    data = text.encode()
    if len(data) > _MAX_LITERAL_BYTES:
        raise UnsupportedError("too long")
    if caseless:
        return _Spelling(data.lower(), data.translate(_CASE_BITS))
    return _Spelling(data, bytes(len(data)))


def _one_character(members: str, caseless: bool) -> list[_Spelling]:
    if caseless and not members.isascii():
        orbits = [char if char.isascii() else settled_orbit(char) for char in members]
        if None in orbits:
            raise UnsupportedError("the other case depends on the Unicode version")
        members = "".join(filter(None, orbits))
    return _few([_plain(char, caseless) for char in members])


def _joined(left: _Spelling, right: _Spelling) -> _Spelling:
    if not left.text:
        return _Spelling(
            right.text, right.caseless, _merged(left.before, right.before), right.after
        )
    if not right.text:
        return _Spelling(left.text, left.caseless, left.before, _merged(left.after, right.before))
    if left.after or right.before:
        raise UnsupportedError("an assertion inside a literal")
    if len(left.text) + len(right.text) > _MAX_LITERAL_BYTES:
        raise UnsupportedError("too long")
    caseless = left.caseless + right.caseless
    return _Spelling(left.text + right.text, caseless, left.before, right.after)


def _merged(first: tuple[Atom, ...], second: tuple[Atom, ...]) -> tuple[Atom, ...]:
    return first + tuple(atom for atom in second if atom not in first)


def _few(spellings: list[_Spelling]) -> list[_Spelling]:
    distinct = list(dict.fromkeys(spellings))
    if len(distinct) > _MAX_LITERALS:
        raise UnsupportedError("too many literals")
    return distinct


def _lengths_vary(spellings: list[_Spelling]) -> bool:
    return len({len(spelling.text) for spelling in spellings}) > 1


def _lowered(spellings: list[_Spelling]) -> set[bytes]:
    return {spelling.text.lower() for spelling in spellings}


def _literal(spelling: _Spelling, outer: Edge) -> Literal:
    if not spelling.text:
        raise UnsupportedError("matches the empty string")
    before = _edge(spelling.before, _EDGES_BEFORE, outer)
    after = _edge(spelling.after, _EDGES_AFTER, outer)
    return Literal(spelling.text, spelling.caseless, before, after)


def _edge(assertions: tuple[Atom, ...], meanings: dict[Atom, Edge], edge: Edge) -> Edge:
    for assertion in assertions:
        if assertion not in meanings:
            raise UnsupportedError("an assertion at the wrong end")
        edge |= meanings[assertion]
    return edge
