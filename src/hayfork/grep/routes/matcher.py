"""A search's patterns, laid out for the scan kernel: as literals, or as a regex's automaton."""

import functools
from array import array
from collections.abc import Callable, Sequence
from dataclasses import replace
from itertools import compress, product
from subprocess import CalledProcessError
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from hayfork.grep.arguments import Arguments, Engine
from hayfork.grep.index.arrays import address_of, from_integers
from hayfork.grep.index.probe import Probe
from hayfork.grep.kernels import records
from hayfork.grep.kernels import regex as layout
from hayfork.grep.kernels.matching import HALF_WORD_EDGE, LINE_EDGE, LITERAL, WORD_EDGE
from hayfork.grep.kernels.regex import LINE_SIDE, WORD_SIDE
from hayfork.grep.pattern import ANY, Bounds, Edge, Literal, Patterns, Plan, literals, plan
from hayfork.grep.pattern.automaton import build_automaton
from hayfork.grep.pattern.charsets import LINE_ENDS, CharSet
from hayfork.grep.pattern.query import rarest_texts
from hayfork.grep.pattern.quirks import spans_are_certain
from hayfork.grep.pattern.regex import Regex, lengths, resolve, short_texts
from hayfork.grep.pattern.syntax import Atom, Named, UnsupportedError
from hayfork.grep.routes.style import NotDirectError, Style
from hayfork.grep.routes.traits import needed_traits, plan_of_literals
from hayfork.workspace.ripgrep import output_of

_EDGES = {Edge.LINE: LINE_EDGE, Edge.WORD: WORD_EDGE, Edge.HALF_WORD: HALF_WORD_EDGE}
# Bytes of source code, roughly commonest first. The vector loop looks for a literal's rarest three.
_COMMON_BYTES = b" _et\tris0nacdoElATSu,IRC)(pf;xm*NDPLO/-M=1h.Fvg>bU2#G"
_RARITY = bytes(_COMMON_BYTES.find(byte) % 256 for byte in range(256))  # 255 if it is not listed
_BITS = [1 << number for number in range(64)]
_KS = frozenset(b"ks")
# Each literal costs a pass over the text. With more, the automaton alone is quicker.
_MAX_POINTERS = 24
_QUICK_SPAN_STATES = 100
_MAX_PLAIN_CHARACTERS = 1000
_PLAIN_CHARACTERS = frozenset(map(chr, range(32, 127))) - frozenset("\\.+*?()|[]{}^$")


def _sides_where(holds: Callable[[int, int], bool]) -> int:
    pairs = product(range(3), repeat=2)
    return sum(1 << (3 * before + after) for before, after in pairs if holds(before, after))


_LINE_ASSERTIONS = {
    Atom.LINE_START: _sides_where(lambda before, after: before == LINE_SIDE),
    Atom.LINE_END: _sides_where(lambda before, after: after == LINE_SIDE),
}
_AFTER_WORD = _sides_where(lambda before, after: before == WORD_SIDE)
_BEFORE_WORD = _sides_where(lambda before, after: after == WORD_SIDE)
_ASSERTIONS = _LINE_ASSERTIONS | {
    Atom.WORD_EDGE: _AFTER_WORD ^ _BEFORE_WORD,
    Atom.NO_WORD_EDGE: ~(_AFTER_WORD ^ _BEFORE_WORD),
    Atom.WORD_START: ~_AFTER_WORD & _BEFORE_WORD,
    Atom.WORD_END: _AFTER_WORD & ~_BEFORE_WORD,
    Atom.HALF_WORD_START: ~_AFTER_WORD,
    Atom.HALF_WORD_END: ~_BEFORE_WORD,
}


_CODE_POINTS = 0x110000


class NamedClasses(NamedTuple):
    """What `\\w`, `\\d` and `\\s` stand for, in ripgrep's syntax."""

    word: str = r"\w"
    digit: str = r"\d"
    space: str = r"\s"


_RIPGREPS = NamedClasses()


def _members(ripgrep: str, pattern: str) -> NDArray[np.uint32]:
    """The code points of a class. ripgrep is asked, as its Unicode is not Python's."""
    points = np.r_[1:0xD800, 0xE000:_CODE_POINTS].astype("<u4")
    text = points.tobytes().decode("utf-32-le").encode()
    members = output_of(ripgrep, "--only-matching", f"{pattern}+", "-", stdin=text)
    return np.frombuffer(members.replace(b"\n", b"").decode().encode("utf-32-le"), "<u4")


@functools.lru_cache(maxsize=64)
def _property_ranges(ripgrep: str, escape: str) -> tuple[tuple[int, int], ...]:
    """With NUL and the newline, which ripgrep cannot be asked about, and which no line holds."""
    try:
        points = np.union1d(_members(ripgrep, escape), (0, ord("\n")))
    except CalledProcessError as error:
        raise UnsupportedError(f"ripgrep finds nothing for {escape}") from error
    runs = np.split(points, np.flatnonzero(np.diff(points) != 1) + 1)
    return tuple((int(run[0]), int(run[-1])) for run in runs)


@functools.cache
def _named_classes(ripgrep: str, named: NamedClasses) -> NDArray[np.uint8]:
    """The `Named` bits of each code point."""
    classes = np.full(_CODE_POINTS, Named.NOT_WORD | Named.NOT_DIGIT | Named.NOT_SPACE, np.uint8)
    for name, pattern in zip((Named.WORD, Named.DIGIT, Named.SPACE), named, strict=True):
        classes[_members(ripgrep, pattern)] ^= name.value | name.value << 3
    return classes


class Matcher:
    """Raises NotDirectError unless it is sure to find what ripgrep finds."""

    def __init__(
        self, ripgrep: str, arguments: Arguments, style: Style, named: NamedClasses = _RIPGREPS
    ) -> None:
        self.awkward = 0  # files with any of these flags go to ripgrep
        self.max_line_bytes: int | None = None
        self.has_slow_spans = False
        # Whatever is understood here, ripgrep's own engine accepts, so "auto" chooses that.
        patterns = replace(arguments.patterns, pcre2=False)
        if arguments.engine is not Engine.DEFAULT:
            self._check_engine(arguments)
        found = literals(patterns)
        is_multiline = arguments.has("multiline")
        has_other_lines = style.crlf or is_multiline
        if found and has_other_lines and any(Edge.LINE in one.before | one.after for one in found):
            found = None
        is_bare = found and not any(one.before or one.after for one in found)
        self._classes = 0 if is_bare else _named_classes(ripgrep, named).ctypes.data
        self._regex = array("Q", [0, 0, self._classes, 0, 0, 0, 0])
        regex = None
        if found is None:
            try:
                regex = resolve(patterns, functools.partial(_property_ranges, ripgrep))
                self._lay_out_regex(regex, style, is_multiline)
            except UnsupportedError as error:
                raise NotDirectError(f"the server does not handle the pattern ({error})") from error
        self.plan: Plan
        if found and len(found) <= _MAX_POINTERS:
            self.plan, self.has_texts = plan_of_literals(found), True
        else:
            self.plan = plan(patterns)
            found = found or tuple(self._pointers(regex or []))
            self.has_texts = self.plan != ANY
            if not self.has_texts:
                self.plan = needed_traits(regex) if regex else plan_of_literals(found)
        self.probe = Probe(self.plan, (style.before, style.after))
        self._lay_out_literals(found)

    @property
    def is_regex(self) -> bool:
        return bool(self._regex[0])

    def literal_records(self) -> NDArray[np.void]:
        """A thread needs its own, as the kernel writes to them."""
        return from_integers(self._fields, LITERAL)

    def load_regex(self, room: NDArray[np.void]) -> None:
        room.view(np.uint64)[: len(self._regex)] = self._regex

    def _check_engine(self, arguments: Arguments) -> None:
        if arguments.engine is Engine.AUTO:
            return
        # ripgrep cannot tell that a PCRE2 pattern stays within a line, and counts differently.
        if arguments.has("multiline") or not _is_plain(arguments.patterns):
            raise NotDirectError("the pattern needs PCRE2")
        self.awkward |= records.NOT_UTF8

    def _pointers(self, regex: Regex) -> list[Literal]:
        """Literals such that every line that the regex matches holds at least one."""
        texts = short_texts(regex) if self.plan == ANY else rarest_texts(self.plan)
        return [Literal.caseless_of(text) for text in texts] if len(texts) <= _MAX_POINTERS else []

    def _lay_out_literals(self, found: Sequence[Literal]) -> None:
        self.literal_count = len(found)
        self._bytes = array("B", b"".join([each.text + each.caseless for each in found]))
        self._fields: list[int] = []
        address = address_of(self._bytes)
        for literal in found:
            text, size = literal.text, len(literal.text)
            rarest = (sorted(range(size), key=text.translate(_RARITY).__getitem__) * 3)[-3:]
            before, after = _edge_bits(literal.before), _edge_bits(literal.after)
            folded, exact = text.lower(), literal.exact
            held = [each.value in folded and each.exact in exact for each in self.probe.texts]
            texts = sum(compress(_BITS, held))
            self._fields += address, address + size, size, *rarest, before, after, texts, 0
            address += 2 * size
            if (before | after) & ~LINE_EDGE:
                self.awkward |= records.NOT_UTF8
            if not (exact or _KS.isdisjoint(compress(text, literal.caseless))):
                self.awkward |= records.FOLDED

    def _lay_out_regex(self, regex: Regex, style: Style, is_multiline: bool) -> None:
        states, start = build_automaton(regex)
        assertions = {state.detail for state in states if isinstance(state.detail, Atom)}
        has_word_edges = not assertions <= _LINE_ASSERTIONS.keys()
        least, most = lengths(regex)
        if not least and (style.shows_every_match or style.crlf or is_multiline or has_word_edges):
            raise UnsupportedError("it can match the empty string")
        if style.shows_every_match:
            if not spans_are_certain(regex):
                raise UnsupportedError("ripgrep may report either of two overlapping matches")
            self.max_line_bytes = min(layout.MAX_LINE_BYTES, layout.MAX_VISITS // len(states))
            self.has_slow_spans = len(states) > _QUICK_SPAN_STATES
        if has_word_edges:
            self.awkward |= records.NOT_UTF8
        sets = {state.detail for state in states if isinstance(state.detail, CharSet)}
        return_bit = 1 << ord("\r") if style.crlf else 0  # with --crlf no class matches it
        if style.crlf and any(each.holds_only(LINE_ENDS) for each in sets):
            raise UnsupportedError("a class contains only line endings")
        may_span = any(each.ascii & (1 << ord("\n") | return_bit) for each in sets)
        if is_multiline and (may_span or assertions & _LINE_ASSERTIONS.keys()):
            raise UnsupportedError("it may span lines")
        self._ranges = array("q", [end for each in sets for pair in each.ranges for end in pair])
        rows, address = {}, address_of(self._ranges)
        for each in sets:
            named = each.named | layout.NEGATED if each.negated else each.named
            high, low = divmod(each.ascii & ~return_bit, 1 << 64)
            end = address + 16 * len(each.ranges)
            rows[each] = named, low, high, address, end
            address = end
        longest = layout.MAX_LINE_BYTES if most is None else most
        fields = [len(states), start, self._classes, style.crlf, bool(assertions), longest, 0]
        for kind, following, detail in states:
            if isinstance(detail, CharSet):
                fields += kind, following, *rows[detail]
            else:
                number = _ASSERTIONS[detail] & 0x1FF if isinstance(detail, Atom) else detail
                fields += kind, following, number, 0, 0, 0, 0
        self._regex = array("Q", fields)


def _is_plain(patterns: Patterns) -> bool:
    """Whether it is one text that PCRE2 reads as ripgrep's own engine does."""
    return (
        len(patterns.texts) == 1
        and patterns.bounds is Bounds.NONE
        and len(patterns.texts[0]) <= _MAX_PLAIN_CHARACTERS
        and _PLAIN_CHARACTERS.issuperset(patterns.texts[0])
    )


@functools.cache
def _edge_bits(edges: Edge) -> int:
    return sum(bit for edge, bit in _EDGES.items() if edge in edges)
