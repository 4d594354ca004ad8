"""A search's patterns, with the flags that change what they mean."""

from dataclasses import dataclass
from enum import Enum, auto


class Case(Enum):
    SENSITIVE = auto()
    INSENSITIVE = auto()  # -i
    SMART = auto()  # -S


class Bounds(Enum):
    NONE = auto()
    WORD = auto()  # -w
    LINE = auto()  # -x


@dataclass(frozen=True, slots=True)
class Patterns:
    texts: tuple[str, ...]  # every -e and -f pattern, in order
    fixed: bool = False
    case: Case = Case.SENSITIVE
    bounds: Bounds = Bounds.NONE
    unicode: bool = True  # False for --no-unicode
    pcre2: bool = False  # -P or --engine auto: PCRE2 may be the one to read the patterns

    def bare_name(self) -> bytes | None:
        """The one identifier that is searched for, if no flag changes its meaning.

        That is the commonest search, and parsing it would slow it measurably.
        """
        if self.case is not Case.SENSITIVE or self.bounds is not Bounds.NONE:
            return None
        name = self.texts[0] if len(self.texts) == 1 and self.unicode and not self.pcre2 else ""
        is_name = 3 <= len(name) <= 64 and name.isascii() and name.isidentifier()
        return name.encode() if is_name else None
