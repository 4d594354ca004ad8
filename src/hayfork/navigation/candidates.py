"""Which of the files that hold a name to examine first for its definition."""

import functools
import re
from collections.abc import Iterator

from hayfork.navigation import ranking
from hayfork.navigation.files import Files
from hayfork.navigation.names import Name
from hayfork.navigation.uses import is_plain_use
from hayfork.syntax.languages import language_of, may_be_parsed
from hayfork.workspace.roles import is_side_code

# Above the first count, grep drops files that cannot hold the definition. Above the second, it
# also moves the likely files to the front.
_FEW_FILES, _MANY_FILES = 24, 240
_MANY_LINES = 16  # a file with this many is read instead
_LIKELY_DEFINITION = (
    r"\b(?:class|struct|union|enum|interface|trait|type|module|object|protocol|def|fn|func?|function"
    r"|define|const)[ \t]+{0}[ \t]*(?:$|[^\w \t*&]|extends|implements)|^(?:\w[^=(]*\W)?{0}[ \t]*\("
)
_PLAIN_WORD = re.compile(r"\w+", re.ASCII)


def likely_first(name: Name, holders: list[str], files: Files) -> tuple[list[str], list[str]]:
    """The files that may have the definition, and those that cannot have it inside its owner."""
    every = list(filter(may_be_parsed, holders))
    owner = name.owners[-1] if name.owners else ""
    if len(every) <= _FEW_FILES or not _PLAIN_WORD.fullmatch(name.word + owner):
        return every, []
    only_using = set(_only_using(name.word, files))
    every = [path for path in every if path not in only_using]
    paths = every
    if owner:
        named = set(files.with_word(owner))
        # Terraform's `var.name` is declared as a `variable`.
        paths = [
            path
            for path in paths
            if path in named or ranking.is_in_path(owner, path) or language_of(path) == "terraform"
        ]
    if len(paths) > _MANY_FILES:
        inner = {path: files.in_repository(path) for path in paths}
        paths = sorted(paths, key=lambda p: (is_side_code(inner[p]), inner[p].count("/")))
        for word in filter(None, (name.word, owner)):  # the last counts most
            likely = set(files.with_match(_LIKELY_DEFINITION.format(word)))
            paths.sort(key=likely.__contains__, reverse=True)
    chosen = set(paths)
    return paths, [path for path in every if path not in chosen]


def _only_using(word: str, files: Files) -> Iterator[str]:
    """The files in which every line with the word shows by itself that it is a use."""
    whole = re.compile(rb"\b%s\b" % word.encode())

    @functools.cache
    def only_uses(line: bytes, language: str) -> bool:
        spans = [found.span() for found in whole.finditer(line)]
        return bool(spans) and all(is_plain_use(language, line, *span) for span in spans)

    for path, lines in files.lines_with(word, _MANY_LINES).items():
        language = language_of(path)
        if len(lines) < _MANY_LINES and all(only_uses(line, language) for line in lines):
            yield path
