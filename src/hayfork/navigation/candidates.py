"""Which of the files that hold a name to examine first for its definition."""

import re

from hayfork.navigation import ranking
from hayfork.navigation.files import Files
from hayfork.navigation.names import Name
from hayfork.syntax.languages import CODE, extension_of, language_of

# Above the first count, grep drops files that cannot hold the definition. Above the second, it
# also moves the likely files to the front.
_FEW_FILES, _MANY_FILES = 24, 240
_LIKELY_DEFINITION = (
    r"\b(?:class|struct|union|enum|interface|trait|type|module|object|protocol|def|fn|func?|function"
    r"|define|const)[ \t]+{0}[ \t]*(?:$|[^\w \t*&]|extends|implements)|^(?:\w[^=(]*\W)?{0}[ \t]*\("
)
# Any line of a `.c` file that can define a name, as people indent C.
_POSSIBLE_IN_C = (
    r"^(?:[^\s/*].*\W)?{0}\b|#[ \t]*define[ \t]+{0}\b|\([ \t]*\*[ \t\w]*{0}\)"
    r"|^[ \t]+(?:static|typedef|extern|enum|inline|void|int)\b[^=]*\b{0}\b"
    r"|^[ \t]+(?:[^=(]*[ \t*,{{}}])?{0}[ \t\r]*(?:[;,=\[:{{}}/]|__|$)"
)
_PLAIN_WORD = re.compile(r"\w+", re.ASCII)


def likely_first(name: Name, holders: list[str], files: Files) -> tuple[list[str], list[str]]:
    """The files to examine, and those to examine only if the first have no definition."""
    # A script may have no extension.
    every = [path for path in holders if language_of(path) in CODE or not extension_of(path)]
    owner = name.owners[-1] if name.owners else ""
    if len(every) <= _FEW_FILES or not _PLAIN_WORD.fullmatch(name.word + owner):
        return every, []
    paths = every
    if owner:
        named = set(files.with_word(owner))
        paths = [path for path in paths if path in named or ranking.is_in_path(owner, path)]
    if sum(path.endswith(".c") for path in paths) > _FEW_FILES:
        possible = set(files.with_match(_POSSIBLE_IN_C.format(name.word)))
        paths = [path for path in paths if path in possible or not path.endswith(".c")]
    if len(paths) > _MANY_FILES:
        inner = {path: files.in_repository(path) for path in paths}
        paths = sorted(paths, key=lambda p: (ranking.is_side_code(inner[p]), inner[p].count("/")))
        for word in filter(None, (name.word, owner)):  # the last counts most
            likely = set(files.with_match(_LIKELY_DEFINITION.format(word)))
            paths.sort(key=likely.__contains__, reverse=True)
    chosen = set(paths)
    return paths, [path for path in every if path not in chosen]
