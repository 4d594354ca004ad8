"""Works out which text every match of a pattern must hold.

The method is Russ Cox's, from "Regular Expression Matching with a Trigram Index", except that
strings are kept whole. Each node is summed up either by the few strings it can match, or by how its
matches start and end and what they contain.

The invariant: if ripgrep matches a span, the plan is true of the span once folded. Assertions
only ever remove matches, so they count as empty, and the plan holds in every line mode.
"""

from collections.abc import Iterable
from typing import NamedTuple, TypeAlias

from hayfork.grep.pattern.folding import fold, orbit
from hayfork.grep.pattern.options import Patterns
from hayfork.grep.pattern.parser import parse
from hayfork.grep.pattern.query import ANY, Plan, Text, all_of, any_of, fit, one_of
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

_MAX_STRINGS = 16  # in one set; the index looks up each of them
_MAX_CLASS = 10  # enough for [0-9]; a wider class rules out too little to pay for its strings
_MAX_LENGTH = 256  # characters; a longer string prunes no better
_MAX_COPIES = 8  # of a repeat's body
MAX_TEXTS = 4096  # in a whole plan
_MAX_WORK = 100_000  # strings built for one plan

# When a string must be broken, the next piece repeats this much of it, so no 4-gram is lost...
_OVERLAP = 3
# ...unless that many variants would leave the next piece no room to grow.
_MAX_OVERLAP_STRINGS = 4

# The index holds no n-gram with one of these in it.
_BREAKS = frozenset("\n\0")

# Folded and distinct strings; there is always at least one.
_Strings: TypeAlias = tuple[str, ...]


class _Open(NamedTuple):
    """The summary of a node that can match too many strings to list."""

    starts: _Strings
    ends: _Strings
    needs: Plan  # already implies what `starts` and `ends` say when taken alone


_Summary: TypeAlias = _Strings | _Open

_EMPTY: _Strings = ("",)
_UNKNOWN = _Open(_EMPTY, _EMPTY, ANY)


def plan(patterns: Patterns) -> Plan:
    """What a file must hold to match. A plan other than ANY does not prove the patterns valid."""
    if name := patterns.bare_name():
        return Text(name.lower())
    try:
        parsed = parse(patterns)
        return fit(_Planner(parsed.caseless).needs(parsed.root), MAX_TEXTS)
    except UnsupportedError:
        return ANY


class _Planner:
    def __init__(self, caseless: bool) -> None:
        self._caseless = caseless
        self._work = 0

    def needs(self, node: Node) -> Plan:
        if isinstance(node, Alternation):
            # Nothing adjoins these branches, so how they start and end is of no use.
            return any_of(map(self.needs, node.branches))
        return _needs(self._summary(node))

    def _summary(self, node: Node) -> _Summary:
        match node:
            case Characters():
                return self._run(node)
            case Class():
                return _UNKNOWN
            case Atom():
                return _UNKNOWN if node is Atom.UNKNOWN else _EMPTY
            case Concatenation():
                return self._join(map(self._summary, node.parts))
            case Repeat():
                return self._repeat(node)
            case Alternation():
                return _either([self._summary(branch) for branch in node.branches])
            case OneOf():
                return _one_character(node.members, self._is_caseless(node))

    def _is_caseless(self, node: Characters | OneOf) -> bool:
        return self._caseless if node.caseless is None else node.caseless

    def _run(self, run: Characters) -> _Summary:
        text = fold(run.text[:_MAX_LENGTH])
        expand = self._is_caseless(run) and not text.isascii()
        if expand or "\n" in text or "\0" in text:
            summary = self._join(_one_character(char, expand) for char in text)
        else:
            summary = (text,)
        return summary if len(text) == len(run.text) else self._join((summary, _UNKNOWN))

    def _repeat(self, repeat: Repeat) -> _Summary:
        if repeat.most == 0:
            return _EMPTY
        if repeat.least == 0:
            return _either([self._summary(repeat.body), _EMPTY]) if repeat.most == 1 else _UNKNOWN
        body = self._summary(repeat.body)
        copies = min(repeat.least, _MAX_COPIES)
        required = body if copies == 1 else self._join([body] * copies)
        # However many copies a match has, it both starts and ends with the required ones.
        return required if copies == repeat.most else _opened(required)

    def _join(self, parts: Iterable[_Summary]) -> _Summary:
        """Sum up a concatenation, growing one set of strings for as long as it stays small."""
        starts: _Strings | None = None
        needs: list[Plan] = []
        current = _EMPTY
        for part in parts:
            following = part.starts if isinstance(part, _Open) else part
            self._spend(len(current) * len(following))
            if len(current) * len(following) > _MAX_STRINGS or len(current[0]) > _MAX_LENGTH:
                starts = starts or current
                needs.append(one_of(current))
                current = _tails(current, min(_MAX_OVERLAP_STRINGS, _MAX_STRINGS // len(following)))
            current = _distinct(left + right for left in current for right in following)
            if isinstance(part, _Open):
                starts = starts or current
                needs += (one_of(current), part.needs)
                current = part.ends
        if starts is None:
            return current
        return _Open(starts, current, all_of([*needs, one_of(current)]))

    def _spend(self, strings: int) -> None:
        self._work += strings
        if self._work > _MAX_WORK:
            raise UnsupportedError("too much to plan")


def _one_character(members: str, caseless: bool) -> _Summary:
    if caseless and not members.isascii():
        orbits = [orbit(char) for char in members]
        if None in orbits:
            return _UNKNOWN
        members = "".join(filter(None, orbits))
    strings = _distinct(fold(members))
    return strings if len(strings) <= _MAX_CLASS and _BREAKS.isdisjoint(strings) else _UNKNOWN


def _either(branches: list[_Summary]) -> _Summary:
    if not any(isinstance(branch, _Open) for branch in branches):
        strings = _distinct(string for branch in branches for string in _listed(branch))
        if len(strings) <= _MAX_STRINGS:
            return strings
    opened = [_opened(branch) for branch in branches]
    starts = _distinct(string for branch in opened for string in branch.starts)
    ends = _distinct(string for branch in opened for string in branch.ends)
    return _Open(
        starts if len(starts) <= _MAX_STRINGS else _heads(starts, _MAX_STRINGS),
        ends if len(ends) <= _MAX_STRINGS else _tails(ends, _MAX_STRINGS),
        any_of(branch.needs for branch in opened),
    )


def _listed(summary: _Summary) -> _Strings:
    return () if isinstance(summary, _Open) else summary


def _opened(summary: _Summary) -> _Open:
    return summary if isinstance(summary, _Open) else _Open(summary, summary, one_of(summary))


def _needs(summary: _Summary) -> Plan:
    return summary.needs if isinstance(summary, _Open) else one_of(summary)


def _heads(strings: _Strings, limit: int) -> _Strings:
    for length in range(_OVERLAP, 0, -1):
        if len(heads := _distinct(string[:length] for string in strings)) <= limit:
            return heads
    return _EMPTY


def _tails(strings: _Strings, limit: int) -> _Strings:
    for length in range(_OVERLAP, 0, -1):
        if len(tails := _distinct(string[-length:] for string in strings)) <= limit:
            return tails
    return _EMPTY


def _distinct(strings: Iterable[str]) -> _Strings:
    # Not a set: a plan should read the same in every process.
    return tuple(dict.fromkeys(strings))
