"""The characters that one step of a pattern accepts, with letter case spelled out."""

import functools
import string
from typing import NamedTuple

from hayfork.grep.pattern.folding import settled_orbit
from hayfork.grep.pattern.syntax import Class, Named, UnsupportedError

_ASCII = (1 << 128) - 1
# Finding each member's other cases takes too long in a range that is wider than this.
_MAX_FOLDED = 512
_MAX_LISTED = 3
_PARTNERS = {"k": ord("\N{KELVIN SIGN}"), "s": ord("\N{LATIN SMALL LETTER LONG S}")}


def _bits(characters: str) -> int:
    return sum(1 << ord(char) for char in characters)


_UPPER, _LOWER = _bits(string.ascii_uppercase), _bits(string.ascii_lowercase)
LINE_ENDS = _bits("\0\n\r")
_NAMED = {
    Named.WORD: _bits(string.ascii_letters + string.digits + "_"),
    Named.DIGIT: _bits(string.digits),
    Named.SPACE: _bits(string.whitespace),
}
_NAMED |= {Named(name << 3): bits ^ _ASCII for name, bits in _NAMED.items()}


class CharSet(NamedTuple):
    ascii: int  # a bit for each member below 128
    # The rest describe the members from 128 up, as in `Class`.
    ranges: tuple[tuple[int, int], ...] = ()
    named: int = 0
    negated: bool = False

    @property
    def is_wide(self) -> bool:
        return bool(self.named or self.negated)

    def holds_only(self, bits: int) -> bool:
        """Also True if it is in doubt whether there is a member beyond ASCII."""
        spares_some = not self.named and _size(self.ranges) < 0x100000
        return not (self.ascii & ~bits or (spares_some if self.negated else self.ranges))

    def folded_members(self) -> bytes:
        """The members as the index folds them. Empty unless they are few and all fold to ASCII."""
        bits = self.ascii & ~_UPPER | (self.ascii & _UPPER) << 32
        if self.is_wide or bits.bit_count() > _MAX_LISTED or bits & LINE_ENDS:
            return b""
        members = bytes(code for code in range(bits.bit_length()) if bits >> code & 1)
        partners = {(code, code) for char, code in _PARTNERS.items() if ord(char) in members}
        return members if partners.issuperset(self.ranges) else b""

    def may_meet(self, other: "CharSet") -> bool:
        """False only if the two have no member in common."""
        beyond = (self.ranges or self.is_wide) and (other.ranges or other.is_wide)
        return bool(self.ascii & other.ascii or beyond)


@functools.lru_cache(maxsize=1024)
def set_of_characters(members: str, caseless: bool) -> CharSet:
    return set_of_class(Class(tuple((ord(char), ord(char)) for char in members)), caseless)


@functools.lru_cache(maxsize=256)
def set_of_class(node: Class, caseless: bool) -> CharSet:
    ranges = list(node.ranges)
    if caseless:
        ranges += ((code, code) for code in _other_cases_beyond_ascii(node))
    bits = 0
    for first, last in ranges:
        if first < 128:
            bits |= (2 << min(last, 127)) - (1 << first)
    if caseless:
        bits |= (bits & _UPPER) << 32 | (bits & _LOWER) >> 32
        ranges += ((code, code) for char, code in _PARTNERS.items() if bits >> ord(char) & 1)
    for name in node.named:
        bits |= _NAMED[name]
    beyond = _merged([(max(first, 128), last) for first, last in ranges if last >= 128])
    if node.negated:
        bits ^= _ASCII
    members = CharSet(bits, beyond, int(node.named), node.negated)
    # ripgrep refuses some classes that hold nothing but a line's end.
    if members.holds_only(_bits("\0\n")):
        raise UnsupportedError("a class may contain only line endings")
    return members


def _other_cases_beyond_ascii(node: Class) -> list[int]:
    codes = [range(max(first, 128), last + 1) for first, last in node.ranges]
    if sum(map(len, codes)) > _MAX_FOLDED:
        raise UnsupportedError("a case-insensitive class has too many letters")
    orbits = [settled_orbit(chr(code)) for each in codes for code in each]
    if None in orbits:
        raise UnsupportedError("a letter's other case depends on the Unicode version")
    return [ord(char) for char in "".join(filter(None, orbits))]


def _merged(ranges: list[tuple[int, int]]) -> tuple[tuple[int, int], ...]:
    merged: list[tuple[int, int]] = []
    for first, last in sorted(ranges):
        if merged and first <= merged[-1][1] + 1:
            merged[-1] = merged[-1][0], max(last, merged[-1][1])
        else:
            merged.append((first, last))
    return tuple(merged)


def _size(ranges: tuple[tuple[int, int], ...]) -> int:
    return sum(last + 1 - first for first, last in ranges)
