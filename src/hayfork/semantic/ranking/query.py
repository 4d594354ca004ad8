"""What a question asks for: its terms, the names in it, and the kinds of file it wants."""

import enum
import re
from collections import defaultdict
from dataclasses import dataclass
from itertools import islice, pairwise
from typing import NamedTuple

from hayfork.semantic.chunking.passages import plain_words
from hayfork.semantic.chunking.records import Span
from hayfork.semantic.question import check_query
from hayfork.semantic.ranking import tuning
from hayfork.semantic.ranking.report import Frame, Report, read_report
from hayfork.semantic.roles import Role
from hayfork.semantic.store.terms import WORD, fold, is_unspaced, parts_of, stem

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

# These bound the time that any question takes.
_MAX_TERMS, _MAX_DETAILS, _MAX_SPANS = 64, 100, 12
_MAX_NAMES, _MAX_FRAMES, _MAX_FILES, _MAX_QUOTES = 40, 60, 100, 30
_MAX_NAME_CHARS = _MAX_PATH_CHARS = _MAX_QUOTE_CHARS = 300

_STOP_WORDS = frozenset(
    """a about an and any are as at be been being between but by can could did do does each for
    from had has have how i if in into is it its me my of on onto or our s should show so some such
    than that the their them then there these they this those through to us use used uses using
    via was we were what when where whether which while who why will with would you your
    """.split()  # noqa: SIM905
)
# Words that are common in any bug report, and so say nothing about its subject.
_REPORT_WORDS = _STOP_WORDS.union(
    """above actual actually after again all also am anything before behavior behaviour believe
    below bug case cause causes code correct correctly currently doesn don even example expect
    expected fine fix following get gets getting give gives going good got happen happens he hello
    here hi however idea incorrect instead isn issue just know like ll look looks make makes maybe
    me might more much need no not now one only other out output please possible pr probably problem
    re really reproduce result results same see seem seems since something steps still sure thank
    thanks thing think too tried try trying up ve version very want way well work working works
    wrong""".split()  # noqa: SIM905
)
_ROLE_WORDS = {
    Role.TEST: "test spec unittest fixture mock",
    Role.EXAMPLE: "example sample demo benchmark tutorial",
    Role.DOCUMENT: "doc documentation readme guide changelog license licence install tutorial",
    Role.DATA: "yaml yml toml dockerfile makefile cmake workflow ci manifest",
    Role.LEGACY: "legacy deprecated compat compatibility",
    Role.FORWARDER: "export reexport stub",
}
_ROLE_STEMS = {role: set(map(stem, words.split())) for role, words in _ROLE_WORDS.items()}
_DECLARED = set(
    map(stem, ["type", "enum", "interface", "struct", "trait", "constant", "definition"])
)
_WHOLE_TREE = set(map(stem, ["repo", "repository", "project", "codebase", "overview"]))
_BROAD = _WHOLE_TREE.union(
    map(
        stem,
        """all app application architecture big code describe explain give goal high introduction
        level library main organised organized overall package picture program purpose structure
        summarise summarize summary tell tool whole work""".split(),  # noqa: SIM905
    )
)
_NAME = re.compile(r"[\w$]+(?:(?:\.|::|#|->|\\)[\w$]+)*")
_LOOKS_LIKE_CODE = re.compile(r"[a-z\d][A-Z]|[A-Z]{2}[a-z]{2}|[^\W\d][_.:#>\\]+[^\W_]|^_")
_ASKS = re.compile(r"\W*(?:where|which|what|how|find|show|list|give|is there|are there)\b", re.I)
_HASH = re.compile(r"\b(?:0x[\da-fA-F]+|(?=[a-f]*\d)[\da-f]{7,})\b")
_PATH = re.compile(r"(\w+(?:[./\\-]{1,2}\w+)*)(?::(\d{1,7}))?")
_QUOTED = re.compile(r"""`([^`]+)`|"([^"]+)"|“([^“”]+)”|(?<!\w)'([^']+)'(?!\w)""")
_FLAG = re.compile(r"(?<![\w-])--[a-z][\w-]+")


class Writing(enum.Enum):
    """Some models know only English."""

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


class Identifier(NamedTuple):
    """What looks like an identifier."""

    parts: tuple[str, ...]  # its qualifiers, then itself
    weight: float  # up to 1, by where it stands


@dataclass(frozen=True, slots=True)
class ParsedQuery:
    """A parsed question. A short one has only a title, and no details."""

    typed: str  # the start of the question, for a reranker
    text: str  # the same for an embedder, worded like the passages
    spans: tuple[Span, ...]  # the key words in `text`, for late interaction
    terms: tuple[str, ...]  # of the title
    compounds: tuple[str, ...]  # its neighbouring words, joined as in an identifier
    details: tuple[tuple[str, float], ...]  # a longer text's terms, with their weights
    key_words: tuple[str, ...]  # of the title, as typed
    names: tuple[Identifier, ...]
    frames: tuple[Frame, ...]  # innermost first
    files: tuple[Frame, ...]  # paths and modules that it mentions
    quotes: tuple[str, ...]  # messages, flags and lines of code that the tree may hold
    writing: Writing
    is_name: bool  # nothing but one name
    is_broad: bool  # about the tree as a whole
    is_about_behaviour: bool  # not about a name, a declaration or the tree
    roles: frozenset[Role]  # the kinds of file that it asks for

    @property
    def title_weights(self) -> dict[str, float]:
        return dict.fromkeys(self.terms, 1.0) | dict.fromkeys(self.compounds, tuning.COMPOUNDS)


def parse_query(typed: str) -> ParsedQuery:
    check_query(typed)
    typed = typed.strip().lstrip("\ufeff").encode(errors="replace").decode()
    report = read_report(typed)
    start = " ".join([report.title, *report.prose])[: tuning.MODEL_CHARS].strip() or typed[:200]
    text = " ".join(plain_words(start).split()) or start or "?"
    words = WORD.findall(report.title)
    parts = [part for word in words for part in parts_of(word)]
    is_short = not report.has_details
    idle = _STOP_WORDS if is_short else _REPORT_WORDS
    key_parts = [part for part in parts if part not in idle]
    terms = tuple(dict.fromkeys(map(stem, key_parts or parts)))[:_MAX_TERMS]

    key_words = [word for word in words if fold(word) not in idle and not word.isdigit()]
    is_name = is_short and len(_NAME.findall(typed)) == 1 and bool(words)
    is_name = is_name and not is_unspaced(words[0])
    is_about_tree = bool(_WHOLE_TREE.intersection(terms)) or "this" in parts
    is_broad = is_about_tree and not is_name and _BROAD.issuperset(map(stem, key_parts))
    roles = {role for role, stems in _ROLE_STEMS.items() if stems.intersection(terms)}
    # A report speaks of tests, examples and documents in passing.
    if not is_short and not _ASKS.match(report.title):
        roles, is_broad = set(), False
    return ParsedQuery(
        typed=start,
        text=text,
        spans=_key_spans(text),
        terms=terms,
        compounds=tuple(term for term in _compounds(words) if term not in terms)[:_MAX_TERMS],
        details=() if is_short else _details(report),
        key_words=tuple(dict.fromkeys(key_words))[:_MAX_TERMS],
        names=_names(report, is_name=is_name),
        frames=tuple(report.frames[:_MAX_FRAMES]),
        files=_files(report),
        quotes=_quotes(report),
        writing=writing_of(start),
        is_name=is_name,
        is_broad=is_broad,
        is_about_behaviour=not (is_name or is_broad or (is_short and _DECLARED & set(terms))),
        roles=frozenset(roles | {Role.DOCUMENT} if is_broad else roles),
    )


def _details(report: Report) -> tuple[tuple[str, float], ...]:
    """A term's weight grows ever more slowly with the lines that have it. The highest are kept."""
    counts: defaultdict[str, float] = defaultdict(float)
    functions = [frame.function[-1] for frame in report.frames if frame.function]
    parts = [
        ([report.title], tuning.IN_TITLE), (report.prose, 1.0), (report.code, tuning.IN_CODE),
        (functions, tuning.IN_CODE),
    ]  # fmt: skip
    for lines, weight in parts:
        read = 0
        for line in dict.fromkeys(lines):
            for term in _line_terms(line):
                counts[term] += weight / (1 + read / tuning.FADING_CHARS)
            read += len(line)
    heaviest = sorted(counts.items(), key=lambda item: -item[1])[:_MAX_DETAILS]
    return tuple((term, count / (count + tuning.QUERY_K1)) for term, count in heaviest)


def _line_terms(line: str) -> dict[str, None]:
    terms = []
    for word in dict.fromkeys(WORD.findall(_HASH.sub(" ", line))):
        parts = parts_of(word)
        terms += [p for p in parts if len(p) > 1 and not p.isdigit() and p not in _REPORT_WORDS]
        if len(parts) > 1 and not is_unspaced(word):
            terms.append("".join(parts))
    return dict.fromkeys(map(stem, terms))


def _names(report: Report, *, is_name: bool) -> tuple[Identifier, ...]:
    weights: dict[str, float] = {}

    def add(text: str, weight: float, *, is_code: bool) -> None:
        for found in _NAME.finditer(text):
            name, is_called = found[0], text.startswith("(", found.end())
            if len(name) > _MAX_NAME_CHARS:
                continue
            is_marked = text.endswith("`", 0, found.start()) and not is_code
            is_type = name[0].isupper() and (is_code or (found.start() and report.has_details))
            is_type = is_type and (is_code or name.lower() not in _REPORT_WORDS)
            if is_name or is_called or is_marked or is_type or _LOOKS_LIKE_CODE.search(name):
                weights.setdefault(name, weight)

    add(report.title, 1.0, is_code=False)
    add("\n".join(report.prose), tuning.NAME_IN_PROSE, is_code=False)
    add("\n".join(report.code), tuning.NAME_IN_CODE, is_code=True)
    names = [
        Identifier(tuple(re.findall(r"[\w$]+", name)), weight) for name, weight in weights.items()
    ]
    return tuple(name for name in names if not name.parts[-1].isdigit())[:_MAX_NAMES]


def _files(report: Report) -> tuple[Frame, ...]:
    found = list(report.links)
    for line in [report.title, *report.prose, *report.code]:
        found += [
            Frame(path.replace("\\", "/"), int(number or 0), ())
            for path, number in _PATH.findall(line)
            if len(path) <= _MAX_PATH_CHARS and re.search(r"\w[./\\][^\W\d]", path)
        ]
    return tuple(dict.fromkeys(found))[:_MAX_FILES]


def _quotes(report: Report) -> tuple[str, ...]:
    lines = [report.title, *report.prose]
    quoted = ["".join(found) for line in lines for found in _QUOTED.findall(line)]
    flags = [flag for line in lines + report.code for flag in _FLAG.findall(line)]
    every = report.messages + quoted + flags + report.code
    found = dict.fromkeys(each[:_MAX_QUOTE_CHARS] for each in every)
    telling = (each for each in found if len(WORD.findall(each)) > 1 or _FLAG.fullmatch(each))
    return tuple(islice(telling, _MAX_QUOTES))


def _compounds(words: list[str]) -> dict[str, None]:
    identifiers = [parts_of(word) for word in words if not is_unspaced(word)]
    joined = ["".join(parts) for parts in identifiers if len(parts) > 1]
    joined += [
        first + second
        for first, second in pairwise(part for parts in identifiers for part in parts)
        if first not in _STOP_WORDS and second not in _STOP_WORDS
    ]
    return dict.fromkeys(map(stem, joined))


def _key_spans(text: str) -> tuple[Span, ...]:
    spans = [word.span() for word in WORD.finditer(text) if word[0].lower() not in _STOP_WORDS]
    return tuple(spans[:_MAX_SPANS]) or ((0, len(text)),)
