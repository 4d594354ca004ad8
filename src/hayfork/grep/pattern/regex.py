"""A pattern with its flags applied: each step is a set of characters or an assertion."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from typing import TypeAlias

from hayfork.grep.pattern.charsets import CharSet, set_of_characters, set_of_class
from hayfork.grep.pattern.options import Bounds, Patterns
from hayfork.grep.pattern.parser import parse
from hayfork.grep.pattern.query import rarest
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

# This many steps of `\w` stay below the size at which ripgrep refuses a pattern.
MAX_STEPS = 1000

_BOUNDS = {
    Bounds.WORD: (Atom.HALF_WORD_START, Atom.HALF_WORD_END),
    Bounds.LINE: (Atom.LINE_START, Atom.LINE_END),
}


@dataclass(slots=True)
class Either:
    branches: list["Regex"]  # in order of preference


@dataclass(slots=True)
class Loop:
    body: "Regex"
    least: int
    most: int | None
    greedy: bool


Step: TypeAlias = CharSet | Atom | Either | Loop
Regex: TypeAlias = list[Step]
RangesOf: TypeAlias = Callable[[str], tuple[tuple[int, int], ...]]  # of a Unicode property


def resolve(patterns: Patterns, ranges_of: RangesOf | None = None) -> Regex:
    """Raises UnsupportedError unless ripgrep accepts the patterns and reads them the same way."""
    parsed = parse(patterns)
    if not parsed.exact:
        raise UnsupportedError("it has a flag that changes how text is read")
    if sum(map(len, patterns.texts)) > 8 * MAX_STEPS:
        raise UnsupportedError("too long")
    steps = _steps(parsed.root, parsed.caseless, ranges_of)
    if bounds := _BOUNDS.get(patterns.bounds):
        return [bounds[0], *steps, bounds[1]]
    return steps


def lengths(regex: Regex) -> tuple[int, int | None]:
    """The fewest and the most characters in a match. None is no limit."""
    least, most, is_bounded = 0, 0, True
    for step in regex:
        if isinstance(step, CharSet):
            least, most = least + 1, most + 1
        elif isinstance(step, Either):
            lows, highs = zip(*map(lengths, step.branches), strict=True)
            least, most = least + min(lows), most + max(high or 0 for high in highs)
            is_bounded &= None not in highs
        elif isinstance(step, Loop):
            low, high = lengths(step.body)
            least, most = least + low * step.least, most + (high or 0) * (step.most or 0)
            is_bounded &= high is not None and step.most is not None
    return least, most if is_bounded else None


def first_characters(regex: Regex) -> Iterator[CharSet]:
    """The sets that a match's first character may come from."""
    return _edge_sets(regex, iter)


def last_characters(regex: Regex) -> Iterator[CharSet]:
    return _edge_sets(regex, reversed)


def _edge_sets(regex: Regex, order: Callable[[Regex], Iterator[Step]]) -> Iterator[CharSet]:
    for step in order(regex):
        if isinstance(step, CharSet):
            yield step
        elif isinstance(step, Either):
            for branch in step.branches:
                yield from _edge_sets(branch, order)
        elif isinstance(step, Loop) and step.most != 0:
            yield from _edge_sets(step.body, order)
        if lengths([step])[0]:
            return


def short_texts(regex: Regex) -> list[bytes]:
    """Like a plan's rarest texts, for a regex whose texts are too short for the index."""
    choices: list[list[bytes]] = []
    run = b""
    for step in regex:
        members = step.folded_members() if isinstance(step, CharSet) else b""
        if members:
            choices.append([run + bytes([member]) for member in members])
        elif isinstance(step, Either) and all(each := list(map(short_texts, step.branches))):
            choices.append(list(dict.fromkeys(text for texts in each for text in texts)))
        elif isinstance(step, Loop) and step.least:
            choices.append(short_texts(step.body))
            only = step.body[0] if len(step.body) == 1 else None
            if isinstance(only, CharSet) and len(members := only.folded_members()) == 1:
                choices.append([run + members])
                run = b""  # its last copy begins the next text
        run = run + members if len(members) == 1 else b""
    return rarest(filter(None, choices))


def _steps(node: Node, caseless: bool, ranges_of: RangesOf | None) -> Regex:
    if isinstance(node, Characters | OneOf | Class) and node.caseless is not None:
        caseless = node.caseless
    match node:
        case Characters():
            return [set_of_characters(char, caseless) for char in node.text]
        case Concatenation():
            return [step for part in node.parts for step in _steps(part, caseless, ranges_of)]
        case OneOf():
            return [set_of_characters(node.members, caseless)]
        case Class() if node.properties:
            if caseless or node.negated or not ranges_of:
                raise UnsupportedError("it has a Unicode property that is negated or ignores case")
            more = tuple(pair for escape in node.properties for pair in ranges_of(escape))
            return [set_of_class(replace(node, ranges=node.ranges + more), caseless)]
        case Class():
            return [set_of_class(node, caseless)]
        case Alternation():
            return [Either([_steps(branch, caseless, ranges_of) for branch in node.branches])]
        case Repeat():
            body = _steps(node.body, caseless, ranges_of)
            if node.least == node.most == 1:
                return body
            return [Loop(body, node.least, node.most, node.greedy)]
        case Atom.UNKNOWN | Atom.OTHER_ASSERTION:
            raise UnsupportedError("it has a set operation, \\A or \\z")
        case Atom():
            return [node]
