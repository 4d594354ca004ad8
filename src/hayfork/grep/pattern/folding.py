"""Letter case: how the index folds it, and which letters ripgrep treats as the same."""

import string
import unicodedata
from functools import cache

_INDEX_FOLD = str.maketrans(
    string.ascii_uppercase + "\N{KELVIN SIGN}\N{LATIN SMALL LETTER LONG S}",
    string.ascii_lowercase + "ks",
)

# The planes above these hold ideographs, tags and private use.
_END_OF_CASED = 0x20000
_BLOCK = 128

# Python and ripgrep each bring their own version of Unicode, and either may be the newer. Each
# letter that has gained another case since Unicode 14 is in `_UNSETTLED`, or has a case at U+A700
# or above.
_END_OF_SETTLED = "\ua700"
_UNSETTLED = frozenset("\u0390\u1fd3\u03b0\u1fe3\u1c89\u1c8a")


def fold(text: str) -> str:
    """Fold text as the index folds files."""
    return text.lower() if text.isascii() else text.translate(_INDEX_FOLD)


def orbit(char: str) -> str | None:
    """Every character that may match `char` when case is ignored, or None if that is unknown."""
    if members := _orbits().get(char):
        return members
    # A later Unicode may add another case to a letter that has only one.
    if char.islower() or char.istitle() or is_unassigned(char):
        return None
    return char


def settled_orbit(char: str) -> str | None:
    """The orbit of `char`, if every supported ripgrep has exactly that one."""
    members = orbit(char)
    if members is None or len(members) == 1:
        return members
    return members if max(members) < _END_OF_SETTLED and _UNSETTLED.isdisjoint(members) else None


def has_upper_case(text: str) -> bool | None:
    """Whether smart case finds a capital in `text`; None if that depends on the Unicode version."""
    if text.isascii():
        return text != text.lower()
    chars = set(text)
    if any(char.isupper() and settled_orbit(char) for char in chars):
        return True
    return None if any(char.isupper() or is_unassigned(char) for char in chars) else False


def is_unassigned(char: str) -> bool:
    return unicodedata.category(char) == "Cn"


@cache
def _orbits() -> dict[str, str]:
    groups: dict[str, list[str]] = {}
    for start in range(0, _END_OF_CASED, _BLOCK):
        block = "".join(map(chr, range(start, start + _BLOCK)))
        if block.casefold() == block:
            continue
        for char in block:
            if (folded := char.casefold()) != char:
                groups.setdefault(folded, [folded] if len(folded) == 1 else []).append(char)
    return {char: "".join(group) for group in groups.values() if len(group) > 1 for char in group}
