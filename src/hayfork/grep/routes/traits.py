"""What a block must be like to hold a match, beyond the folded texts that the planner finds."""

from collections.abc import Iterable, Sequence
from itertools import pairwise

from hayfork.grep.kernels import grams
from hayfork.grep.pattern import Edge, Literal
from hayfork.grep.pattern.charsets import CharSet, set_of_characters
from hayfork.grep.pattern.folding import fold
from hayfork.grep.pattern.query import (
    ANY,
    MIN_TEXT_BYTES,
    Or,
    Plan,
    Text,
    Trait,
    all_of,
    any_of,
    one_of,
)
from hayfork.grep.pattern.regex import (
    Either,
    Loop,
    Regex,
    Step,
    first_characters,
    last_characters,
    lengths,
    short_texts,
)
from hayfork.grep.pattern.syntax import Atom

# Nearly every block has one of so many bytes, or a line of so few.
_MAX_BYTES, _MIN_LENGTH = 40, 60
_MAX_PAIRS = 8  # that two neighbouring steps can make
_NEWLINE = ord("\n")
# In some modes a line also ends before these.
_OTHER_LINE_ENDS = [Trait(grams.HOLDS + byte) for byte in b"\0\r"]


def plan_of_literals(found: Sequence[Literal]) -> Plan:
    """Unlike the planner's, it heeds case, and a short literal does not spoil the others."""
    parts = tuple(map(_needs_of_literal, found))
    return ANY if not parts or ANY in parts else Or(parts) if parts[1:] else parts[0]


def _needs_of_literal(literal: Literal) -> Plan:
    text = literal.text.decode()
    if len(folded := fold(text).encode()) >= MIN_TEXT_BYTES:
        return Text(folded, literal.exact)
    steps: Regex = [set_of_characters(char, not literal.exact and char.isascii()) for char in text]
    return needed_traits([*steps, Atom.LINE_END] if Edge.LINE in literal.after else steps)


def needed_traits(regex: Regex) -> Plan:
    needs = [one_of(map(bytes.decode, texts))] if (texts := short_texts(regex)) else []
    if (least := lengths(regex)[0]) >= _MIN_LENGTH:
        needs.append(Trait(grams.LONG_AS + min(least // grams.LENGTH_STEP, grams.LENGTH_STEPS - 1)))
    endings: list[Plan] = []
    if Atom.LINE_END in regex and lengths(before := regex[: regex.index(Atom.LINE_END)])[0]:
        each = (_one_of(grams.ENDS_LINE, members) for members in last_characters(before))
        endings.append(any_of([*each, *_OTHER_LINE_ENDS]))
    return all_of([*needs, *endings, *map(_pair_between, pairwise(regex)), *_needs_of_steps(regex)])


def _pair_between(steps: tuple[Step, Step]) -> Plan:
    if not all(lengths([step])[0] for step in steps):
        return ANY
    firsts, seconds = _codes(last_characters([steps[0]])), _codes(first_characters([steps[1]]))
    if not 0 < len(firsts) * len(seconds) <= _MAX_PAIRS:
        return ANY
    return any_of(Trait(grams.pair_bit(first, second)) for first in firsts for second in seconds)


def _codes(sets: Iterable[CharSet]) -> list[int]:
    """Empty unless the members are few, and all ASCII."""
    bits = 0
    for each in sets:
        bits |= each.ascii
        if each.is_wide or each.ranges or bits.bit_count() > _MAX_PAIRS:
            return []
    return [code for code in range(bits.bit_length()) if bits >> code & 1]


def _needs_of_steps(regex: Regex) -> Iterable[Plan]:
    for step in regex:
        if isinstance(step, CharSet):
            yield _one_of(grams.HOLDS, step)
        elif isinstance(step, Either):
            yield any_of(map(needed_traits, step.branches))
        elif isinstance(step, Loop) and step.least:
            yield needed_traits(step.body)


def _one_of(first_bit: int, members: CharSet) -> Plan:
    """`first_bit` is for an ASCII member. Of any other, it is known only whether it occurs."""
    if members.ascii.bit_count() > _MAX_BYTES:
        return ANY
    codes = [code for code in range(128) if members.ascii >> code & 1 and code != _NEWLINE]
    choices: list[Plan] = [Trait(first_bit + code) for code in codes]
    leads = {lead for ends in members.ranges for lead in range(_lead(ends[0]), _lead(ends[1]) + 1)}
    if members.is_wide or len(leads) > _MAX_BYTES:
        choices.append(Trait(grams.BEYOND_ASCII))
    else:
        choices += (Trait(grams.HOLDS + lead) for lead in sorted(leads))
    return any_of(choices) if choices else ANY


def _lead(point: int) -> int:
    return chr(point).encode(errors="surrogatepass")[0]
