"""Whether a question is in English, which is all that some models know."""

import enum
import re

# Common in questions in German, Dutch, French, Spanish, Portuguese, Italian, Polish, Czech, Turkish
# or Vietnamese, and no words of English or of code.
_FOREIGN_WORDS = frozenset(
    """wo wie wird werden welche warum und nicht das eine einen für beim waar wordt worden hoe het
    een où sont est les une dans quand pourquoi avec dónde donde cómo como los las una para cuando
    por onde são não uma quando dove viene vengono della gli che gdzie jest jak się kde jsou nerede
    nasıl için đâu được của không""".split()  # noqa: SIM905
)
_ENGLISH_WORDS = frozenset({"the", "is", "are", "where", "how", "what", "which", "when", "of"})
_LETTERS = re.compile(r"[^\W\d_]+")
_LATIN = re.compile("[A-Za-z\u00c0-\u024f\u1e00-\u1eff]+")
_LETTERS_PER_WORD = 3  # a rough average of alphabetic and syllabic scripts


class Writing(enum.Enum):
    ENGLISH = enum.auto()  # or only names
    MIXED = enum.auto()  # another language, with some words that a model may know
    OTHER_SCRIPT = enum.auto()


def writing_of(text: str) -> Writing:
    latin = _LATIN.findall(text.lower())
    others = sum(map(len, _LETTERS.findall(_LATIN.sub(" ", text)))) / _LETTERS_PER_WORD
    if others and not latin:
        return Writing.OTHER_SCRIPT
    is_foreign = len(_FOREIGN_WORDS.intersection(latin)) > len(_ENGLISH_WORDS.intersection(latin))
    return Writing.MIXED if is_foreign or others > len(latin) / 2 else Writing.ENGLISH
