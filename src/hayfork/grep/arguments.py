"""Reading ripgrep's command line, as far as is needed to choose a route.

A flag that is unknown here, or that the index cannot serve, raises `NeedsScan`. ripgrep
then gets the command line untouched, and reports whatever is wrong with it.
"""

import os
import stat
from collections.abc import Container, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from enum import Enum

from hayfork.grep.pattern import Bounds, Case, Patterns
from hayfork.system.programs.dialect import RipgrepDialect
from hayfork.workspace.switches import VALUED_LETTERS, VALUED_NAMES

_MAX_FILE_BYTES = 1 << 20


class NeedsScan(Exception):  # noqa: N818 - a decision, not a fault
    """Only plain ripgrep is sure to be right. The message is the reason."""


class Engine(Enum):
    DEFAULT = "default"
    AUTO = "auto"  # PCRE2, if the default engine refuses the patterns
    PCRE2 = "pcre2"


@dataclass(frozen=True, slots=True)
class Flag:
    name: str  # the long one
    value: str | None = None

    def __str__(self) -> str:
        return f"--{self.name}" if self.value is None else f"--{self.name}={self.value}"


_LETTERS = {
    ".": "hidden", "0": "null", "A": "after-context", "B": "before-context", "C": "context",
    "E": "encoding", "F": "fixed-strings", "G": "glob-not", "H": "with-filename",
    "I": "no-filename", "L": "follow", "M": "max-columns", "N": "no-line-number", "P": "pcre2",
    "S": "smart-case", "T": "type-not", "U": "multiline", "a": "text", "b": "byte-offset",
    "c": "count", "d": "max-depth", "e": "regexp", "f": "file", "g": "glob", "i": "ignore-case",
    "j": "threads", "l": "files-with-matches", "m": "max-count", "n": "line-number",
    "o": "only-matching", "p": "pretty", "q": "quiet", "r": "replace", "s": "case-sensitive",
    "t": "type", "u": "unrestricted", "v": "invert-match", "w": "word-regexp", "x": "line-regexp",
    "z": "search-zip",
}  # fmt: skip


def _with_opposites(*names: str) -> set[str]:
    return {*names, *(f"no-{name}" for name in names)}


# Flags that decide which files are searched, by name alone.
_SELECTING = {
    "glob", "iglob", "ignore-file", "max-depth", "maxdepth", "type", "type-add", "type-clear",
    "type-not",
} | _with_opposites(
    "follow", "glob-case-insensitive", "hidden", "ignore", "ignore-dot", "ignore-exclude",
    "ignore-file-case-insensitive", "ignore-files", "ignore-global", "ignore-parent",
    "ignore-vcs", "one-file-system", "require-git",
)  # fmt: skip

# Flags that allow the index: with them a file that does not match still prints nothing, and every
# match is still in the text that was indexed.
_NARROWABLE = {
    "after-context", "before-context", "color", "colors", "context", "context-separator", "count",
    "count-matches", "dfa-size-limit", "field-context-separator", "field-match-separator",
    "files", "files-with-matches", "hostname-bin", "hyperlink-format", "max-columns",
    "max-count", "max-filesize", "no-context-separator", "no-filename", "null", "null-data",
    "only-matching", "path-separator", "pretty", "quiet", "regex-size-limit", "replace", "sort",
    "sortr", "stop-on-nonmatch", "threads", "vimgrep", "with-filename",
} | _with_opposites(
    "binary", "block-buffered", "byte-offset", "column", "crlf", "heading", "ignore-messages",
    "json", "line-buffered", "line-number", "max-columns-preview", "messages", "mmap",
    "multiline", "multiline-dotall", "search-zip", "sort-files", "text", "trim",
)  # fmt: skip

# Flags that say how patterns are read, as fields of `Patterns`.
_MATCHING: dict[str, dict[str, object]] = {
    "case-sensitive": {"case": Case.SENSITIVE},
    "ignore-case": {"case": Case.INSENSITIVE},
    "smart-case": {"case": Case.SMART},
    "word-regexp": {"bounds": Bounds.WORD},
    "line-regexp": {"bounds": Bounds.LINE},
    "fixed-strings": {"fixed": True},
    "no-fixed-strings": {"fixed": False},
    "unicode": {"unicode": True},
    "pcre2-unicode": {"unicode": True},
    "no-unicode": {"unicode": False},
    "no-pcre2-unicode": {"unicode": False},
}
_ENGINES = {
    Flag("pcre2"): Engine.PCRE2,
    Flag("no-pcre2"): Engine.DEFAULT,
    Flag("auto-hybrid-regex"): Engine.AUTO,
    Flag("no-auto-hybrid-regex"): Engine.DEFAULT,
    **{Flag("engine", engine.value): engine for engine in Engine},
}

_WHY_SCANNED = {
    "encoding": "changes the text that is searched",
    "files-without-match": "prints files that do not match",
    "include-zero": "prints files that do not match",
    "invert-match": "prints lines that do not match",
    "max-bytes": "changes the text that is searched",
    "passthru": "prints lines that do not match",
    "pre": "changes the text that is searched",
    "stats": "counts files that do not match",
}
# These can be ignored: each only undoes a flag that would have forced a scan already.
_IDLE = {"no-config", "no-encoding", "no-include-zero", "no-invert-match", "no-pre", "no-stats"}
KNOWN_FLAGS = frozenset({
    *_LETTERS.values(), *_SELECTING, *_NARROWABLE, *_MATCHING, *_WHY_SCANNED,
    *(flag.name for flag in _ENGINES),
})  # fmt: skip


@dataclass(slots=True)
class Arguments:
    """A command line with the config file and pattern files read in."""

    patterns: Patterns
    paths: list[str]
    selecting: list[Flag] = field(default_factory=list)
    matching: list[Flag] = field(default_factory=list)
    others: list[Flag] = field(default_factory=list)
    engine: Engine = Engine.DEFAULT
    names: set[str] = field(default_factory=set)  # of the flags in `others`

    def has(self, *names: str) -> bool:
        """Whether any of the flags was given, even if a later one undoes it."""
        return not self.names.isdisjoint(names)

    def is_on(self, name: str, *, default: bool = False) -> bool:
        """Whether a switch, and not its opposite, was given last."""
        for flag in reversed((*self.selecting, *self.others)):
            if flag.name.removeprefix("no-") == name:
                return flag.name == name
        return default

    @property
    def shows_messages(self) -> bool:
        return self.is_on("messages", default=True)


def parse_arguments(
    words: Sequence[str], cwd: str, env: Mapping[str, str], dialect: RipgrepDialect,
    also: Container[str] = (),
) -> Arguments:  # fmt: skip
    """`also` names flags that the caller can serve, though they cannot be narrowed."""
    items = list(_lex(words))
    if (config := env.get("RIPGREP_CONFIG_PATH")) and Flag("no-config") not in items:
        lines = (os.fsdecode(as_utf8(line).strip().encode()) for line in _read_lines(config, cwd))
        items = list(_lex([*(line for line in lines if line and line[0] != "#"), *words]))
    if dialect.reads_threads_variable and (threads := env.get("RIPGREP_THREADS")) is not None:
        if not (threads.isascii() and threads.isdigit() and len(threads) < 10):
            raise NeedsScan("RIPGREP_THREADS is not a plain number")
        items.insert(0, Flag("threads", threads))
    operands = [item for item in items if isinstance(item, str)]
    arguments = Arguments(Patterns(()), operands)
    texts: list[str] = []
    options: dict[str, object] = {}
    unrestricted = [Flag("no-ignore"), Flag("hidden"), Flag("binary")]
    pattern_is_operand = True
    for flag in (item for item in items if isinstance(item, Flag)):
        if flag.name == "unrestricted" and unrestricted:
            flag = unrestricted.pop(0)
        # `-G '!x'` is not `-g '!!x'`, so that is left to ripgrep.
        if flag.name == "glob-not" and dialect.has_glob_not and (flag.value or "")[:1] != "!":
            flag = Flag("glob", f"!{flag.value}")
        if flag.name in ("regexp", "file") and flag.value is not None:
            texts += [flag.value] if flag.name == "regexp" else _read_lines(flag.value, cwd)
            pattern_is_operand = False
        elif flag.name in _MATCHING:
            options |= _MATCHING[flag.name]
            arguments.matching.append(flag)
        elif flag in _ENGINES:
            arguments.engine = _ENGINES[flag]
            options["pcre2"] = arguments.engine is not Engine.DEFAULT
            arguments.matching.append(flag)
        elif flag.name in _SELECTING:
            if flag.name == "ignore-file" and flag.value is not None:
                _shared_path(flag.value, cwd)
            arguments.selecting.append(flag)
        elif flag.name in _NARROWABLE or flag.name in also:
            arguments.others.append(flag)
            arguments.names.add(flag.name)
        elif flag.name not in _IDLE:
            raise NeedsScan(f"--{flag.name} {_WHY_SCANNED.get(flag.name, 'needs plain ripgrep')}")
    if pattern_is_operand and operands and not arguments.has("files"):
        texts.append(operands.pop(0))
    arguments.patterns = Patterns(tuple(map(as_utf8, texts)), **options)  # type: ignore[arg-type]
    return arguments


def as_utf8(word: str) -> str:
    """ripgrep reads an argument's bytes as UTF-8, whatever the locale."""
    return os.fsencode(word).decode(errors="surrogateescape")


def _lex(words: Sequence[str]) -> Iterator[Flag | str]:
    rest = iter(words)

    def following(name: str) -> str:
        if (value := next(rest, None)) is None:
            raise NeedsScan(f"--{name} has no value")
        return value

    for word in rest:
        if word == "--":
            yield from rest
        elif word.startswith("--"):
            name, equals, value = word[2:].partition("=")
            if name in VALUED_NAMES:
                yield Flag(name, value if equals else following(name))
            elif equals:
                raise NeedsScan(f"--{name} needs plain ripgrep")
            else:
                yield Flag(name)
        elif word.startswith("-") and word != "-":
            for position, letter in enumerate(word[1:], 2):
                if letter not in _LETTERS:
                    raise NeedsScan(f"-{letter} needs plain ripgrep")
                name = _LETTERS[letter]
                if letter in VALUED_LETTERS:
                    value = word[position:]
                    yield Flag(name, value.removeprefix("=") if value else following(name))
                    break
                yield Flag(name)
        else:
            yield word


def _shared_path(name: str, cwd: str) -> str:
    """The absolute path of a regular file that is the same file to the client and the server."""
    path = os.path.join(cwd, name)
    try:
        private = name == "-" or os.path.abspath(path).startswith(("/dev/", "/proc/"))
        if private or not stat.S_ISREG(os.stat(path).st_mode):
            raise NeedsScan(f"{name} is not a regular file")
    except OSError as error:
        raise NeedsScan(f"{name}: {error.strerror}") from error
    return path


def _read_lines(name: str, cwd: str) -> list[str]:
    try:
        with open(_shared_path(name, cwd), "rb") as file:
            data = file.read(_MAX_FILE_BYTES + 1)
        text = data.decode()
    except (OSError, UnicodeDecodeError) as error:
        raise NeedsScan(f"{name} cannot be read as UTF-8") from error
    # A NUL cannot go in an argument, and Python strips \x1c to \x1f where ripgrep does not.
    if len(data) > _MAX_FILE_BYTES or any(odd in text for odd in "\0\x1c\x1d\x1e\x1f"):
        raise NeedsScan(f"{name} is too large, or holds control characters")
    *lines, last = os.fsdecode(data).split("\n")
    return [line.removesuffix("\r") for line in lines] + ([last] if last else [])
