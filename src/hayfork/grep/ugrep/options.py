"""Reading `grep`'s command line into ripgrep's arguments."""

import os
import re
from collections.abc import Sequence
from dataclasses import dataclass

from hayfork.grep.arguments import Arguments, Flag, NeedsScan, as_utf8
from hayfork.grep.pattern import Bounds, Case, Patterns, literals
from hayfork.grep.pattern.regex import lengths, resolve
from hayfork.grep.ugrep import patterns

_NAMES = {
    "recursive": "-r", "line-number": "-n", "ignore-case": "-i", "files-with-matches": "-l",
    "extended-regexp": "-E", "fixed-strings": "-F", "word-regexp": "-w",
    "color=never": "-I", "color=auto": "-I",  # like -I, they change nothing
}  # fmt: skip
_GLOB_OPTIONS = ("--include", "--exclude", "--exclude-dir")
_OUTPUTS = {"-l": "files-with-matches", "-n": "line-number", "-o": "only-matching", "-q": "quiet"}
# The function gives a command with such a word to the system's grep, or misreads it.
_DIVERTED = re.compile(
    r"-.*-(decompress|fuzzy|hexdump|filter|pager|view|format-open|config|save-config)"
    r"|---|-@|-[Zz]|-[^-].*[Zz]|--null|-[^-]*e.",
    re.S,
)
_CONTROLS = re.compile(r"[\0-\x08\n-\x1f\x7f\ud800-\udfff]")


@dataclass(frozen=True, slots=True)
class Options:
    arguments: Arguments  # with no flag that selects files
    globs: dict[str, list[bytes]]  # by option
    follows_links: bool


def read_options(words: Sequence[str], cwd: str) -> Options:
    pairs, operands = _lex(words, cwd)
    given = [name for name, _ in pairs]
    recursions = [name for name in given if name in ("-r", "-R")]
    texts = [value for name, value in pairs if name == "-e"]
    if "-" in operands:
        raise NeedsScan("- means standard input, even in the pattern's place")
    if not texts and operands:
        texts.append(operands.pop(0))
    if not recursions:
        raise NeedsScan("the search is not recursive")
    flags = [Flag(_OUTPUTS[name]) for name in _OUTPUTS if name in given]
    flags.append(Flag("no-filename" if "-h" in given and "-H" not in given else "with-filename"))
    flags += _context(pairs)
    if "-o" in given and any(name in given for name in ("-A", "-B", "-C")):
        raise NeedsScan("with -o, ugrep counts context in columns")
    arguments = Arguments(
        _patterns([*map(as_utf8, texts)], set(given)), operands, others=flags,
        names={flag.name for flag in flags},
    )  # fmt: skip
    if arguments.patterns.bounds is Bounds.WORD:
        arguments.matching.append(Flag("word-regexp"))
    if arguments.patterns.case is Case.INSENSITIVE:
        arguments.matching.append(Flag("ignore-case"))
    globs = {
        option: [os.fsencode(value) for name, value in pairs if name == option]
        for option in _GLOB_OPTIONS
    }
    return Options(arguments, globs, follows_links=recursions[-1] == "-R")


def _lex(words: Sequence[str], cwd: str) -> tuple[list[tuple[str, str]], list[str]]:
    pairs: list[tuple[str, str]] = []
    operands: list[str] = []
    rest = iter(words)
    for word in words:
        # The function refuses an option that is also the name of a file.
        is_named = word.startswith("-") and os.path.lexists(f"{cwd}/{word.partition('/')[0]}")
        if is_named or _DIVERTED.match(word):
            raise NeedsScan(f"the agent's function treats {word} in a way of its own")
    for word in rest:
        name, _, value = word.partition("=")
        if word == "--":
            operands += rest
        elif not word.startswith("-"):
            operands.append(word)
        elif name in _GLOB_OPTIONS and value:
            pairs.append((name, value))
        elif word.startswith("--") and word[2:] in _NAMES:
            pairs.append((_NAMES[word[2:]], ""))
        elif letters := re.fullmatch(r"-(?=.)([EFGHIRhilnoqrsw]*)(?:([ABCe])(.*))?", word):
            pairs += [(f"-{letter}", "") for letter in letters[1]]
            if letters[2]:
                pairs.append((f"-{letters[2]}", letters[3] or next(rest, "")))
        else:
            raise NeedsScan(f"{word} needs the agent's own grep")
    return pairs, operands


def _context(pairs: Sequence[tuple[str, str]]) -> list[Flag]:
    lines = {}
    for name, value in pairs:
        if name in ("-A", "-C"):
            lines["after-context"] = value
        if name in ("-B", "-C"):
            lines["before-context"] = value
        if name in ("-A", "-B", "-C") and not re.fullmatch(r"[0-9]{1,3}", value):
            raise NeedsScan(f"{name} needs a small number")
    return [Flag(name, value) for name, value in lines.items()]


def _patterns(texts: Sequence[str], given: set[str]) -> Patterns:
    if not texts or not all(texts) or any(map(_CONTROLS.search, texts)):
        raise NeedsScan("a pattern is empty, or holds a control character")
    if len(given & {"-E", "-F", "-G"}) > 1 or ("-i" in given and not "".join(texts).isascii()):
        raise NeedsScan("two syntaxes are named, or -i is given with letters beyond ASCII")
    if "-F" in given:
        regexes = [[*map(patterns.of_text, text)] for text in texts]
    else:
        regexes = [patterns.of_regex(text, is_basic="-E" not in given) for text in texts]
    pieces = [piece for regex in regexes for piece in regex]
    # ugrep takes the longest match at a place, and ripgrep the first.
    choices = len(texts) - 1 + sum(piece == "|" or patterns.is_repeat(piece) for piece in pieces)
    has_branches = len(texts) > 1 or "|" in pieces or "(" in pieces
    looks_ahead = "$" in pieces or patterns.WORD_END in pieces
    if "-o" in given and (has_branches or choices > 1 or looks_ahead):
        raise NeedsScan("with -o, ugrep may show another of several matches")
    if "-w" in given and (patterns.WORD_START in pieces or patterns.WORD_END in pieces):
        raise NeedsScan("-w is given, and the pattern has word edges of its own")
    if "-w" in given and any(piece.startswith((".", r"\S", "[^")) for piece in pieces):
        raise NeedsScan("with -w, ugrep may match part of a character")
    found = Patterns(
        tuple(map("".join, regexes)),
        case=Case.INSENSITIVE if "-i" in given else Case.SENSITIVE,
        bounds=Bounds.WORD if "-w" in given else Bounds.NONE,
    )
    if not (literals(found) or lengths(resolve(found))[0]):
        raise NeedsScan("the pattern can match the empty string")
    if patterns.may_be_missed([piece for regex in regexes for piece in ("|", *regex)][1:]):
        raise NeedsScan("a class comes early in a branch of the pattern")
    return found
