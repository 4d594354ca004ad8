"""Patterns for which ripgrep may not report the leftmost, most preferred match.

Its optimisations can change which of two overlapping matches wins. Whether one applies depends on
the version and the processor, so these checks look for the overlap and leave the rest to ripgrep.
Texts are given in lower case, which can only add overlaps. Which lines match is never in doubt.
"""

from collections.abc import Iterator
from itertools import permutations

from hayfork.grep.pattern.charsets import LINE_ENDS, CharSet
from hayfork.grep.pattern.regex import (
    Either,
    Loop,
    Regex,
    Step,
    first_characters,
    last_characters,
    lengths,
)
from hayfork.grep.pattern.syntax import Atom

_MAX_COMPARED_BYTES = 4096
# ripgrep turns a class into literals only up to ten members, and searches forwards from a
# start of this many exact characters.
_MAX_LITERAL_CLASS = 10
_TELLING_START = 3


def preference_matters(texts: set[bytes]) -> bool:
    """Whether two texts of different lengths can match at one place.

    ripgrep factors out a start that all branches share. If the length of that start varies, the
    order of preference changes: `a?ab|a?bc` finds all of "abc".
    """
    return any(longer.startswith(shorter) for longer, shorter in permutations(texts, 2))


def start_may_be_missed(texts: set[bytes], *, uneven_start: bool) -> bool:
    """Whether ripgrep might report a match that begins inside the leftmost one.

    It may look first for an ending that all matches share, or for text that follows a start of
    uneven length, and read backwards from there. A shorter match is then reached sooner:
    `b{1,2}?|abab` finds "b" twice in "aabab".
    """
    sizes = [len(text) for text in texts]
    # The shorter one must start later and also get there first.
    if max(sizes) - min(sizes) < 2:
        return False
    if not uneven_start and len({text[-1] for text in texts}) > 1:
        return False
    if sum(sizes) > _MAX_COMPARED_BYTES:
        return True
    whole = tuple(texts)
    heads = {text[:end] for text in texts for end in range(2, len(text))}
    tails = (text[start:] for text in texts for start in range(1, len(text) - 1))
    return any(tail in heads or tail.startswith(whole) for tail in tails)


def spans_are_certain(regex: Regex) -> bool:
    """Whether ripgrep is sure to report the leftmost, most preferred matches of a regex."""
    for step in _all_steps(regex):
        if isinstance(step, Loop) and not lengths(step.body)[0]:
            return False  # matchers disagree on how to repeat nothing
        if isinstance(step, Either) and _may_share_uneven_start(step):
            return False
    steps: Regex = [step for step in regex if not isinstance(step, Atom)]
    start = steps[:_TELLING_START]
    if len(start) == _TELLING_START and all(map(_is_one_character, start)):
        return True
    return _ending_is_safe(steps) and _inner_texts_are_safe(steps)


def _may_share_uneven_start(either: Either) -> bool:
    if any(map(_is_even, either.branches)):
        return False
    # Branches that differ before their lengths begin to vary share nothing uneven.
    for place in zip(*either.branches, strict=False):
        sets = [step for step in place if isinstance(step, CharSet)]
        if not sets:
            return True
        if len(sets) < len(place):
            others = (step for step in place if not isinstance(step, CharSet))
            return all(isinstance(step, Either) or _is_even([step]) for step in others)
        if len({members.ascii & ~LINE_ENDS for members in sets}) > 1:
            return False
    return True


def _ending_is_safe(steps: Regex) -> bool:
    """Whether ripgrep's search for a shared ending cannot change which match it reports.

    An ending of plain characters passes here, since `_inner_texts_are_safe` checks where it begins.
    """
    if isinstance(steps[-1], CharSet) or (len(steps) == 1 and _is_run(steps[0])):
        return True
    ascii_bits = 0
    for each in last_characters(steps):
        ascii_bits |= each.ascii & ~LINE_ENDS
    return ascii_bits.bit_count() > 1  # then no ending is shared


def _inner_texts_are_safe(steps: Regex) -> bool:
    """Whether reading backwards from an inner text's first occurrence finds the leftmost start."""
    uneven = [place for place, step in enumerate(steps) if not _is_even([step])]
    if not uneven:
        return True
    safe = uneven[0]
    if _is_run(steps[safe]):
        # A run of one class that reaches a later occurrence could also have ended at the first.
        safe = (*uneven, len(steps))[1]
    for place in range(safe + 1, len(steps)):
        if _is_one_character(steps[place - 1]) and _is_one_character(steps[place]):
            continue  # the middle of a literal
        firsts = list(first_characters(steps[place:]))
        if any(map(_is_too_wide, firsts)):
            continue
        before = [step for step in _all_steps(steps[:place]) if isinstance(step, CharSet)]
        if any(one.may_meet(other) for one in firsts for other in before):
            return False
    return True


def _all_steps(regex: Regex) -> Iterator[Step]:
    for step in regex:
        yield step
        if isinstance(step, Loop):
            yield from _all_steps(step.body)
        elif isinstance(step, Either):
            for branch in step.branches:
                yield from _all_steps(branch)


def _is_even(regex: Regex) -> bool:
    least, most = lengths(regex)
    return least == most


def _is_run(step: Step) -> bool:
    return isinstance(step, Loop) and len(step.body) == 1 and isinstance(step.body[0], CharSet)


def _is_one_character(step: Step) -> bool:
    if not isinstance(step, CharSet) or step.is_wide:
        return False
    return step.ascii.bit_count() + sum(last + 1 - first for first, last in step.ranges) == 1


def _is_too_wide(members: CharSet) -> bool:
    return bool(members.named and not members.negated) or (
        members.ascii.bit_count() > _MAX_LITERAL_CLASS + 2  # line ends are taken out
    )
