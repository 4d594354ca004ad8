"""What a file is for. Most questions are about the implementation, so the rest ranks lower."""

import enum
import re
from collections.abc import Callable, Sequence

from hayfork.semantic.chunking.records import Chunk
from hayfork.syntax.languages import PROSE, is_code
from hayfork.workspace.roles import is_example, is_test


class Role(enum.IntEnum):
    """The values are stored."""

    SOURCE = 0
    TEST = 1
    EXAMPLE = 2
    DOCUMENT = 3
    DATA = 4
    FORWARDER = 5  # only re-exports or declares what is implemented elsewhere
    LEGACY = 6


CODE_ROLES = (Role.SOURCE, Role.FORWARDER, Role.LEGACY)
_LEGACY = re.compile(r"(?:^|/)_?(?:legacy|deprecated|compat)(?:/|\.\w+$)", re.IGNORECASE)
_DECLARING = re.compile(r"\.d\.[cm]?ts$|\.pyi$|(?:^|/)(?:package|module)-info\.java$")
_BY_PATH: dict[Role, Callable[[str], object]] = {
    Role.TEST: is_test,
    Role.EXAMPLE: is_example,
    Role.LEGACY: _LEGACY.search,
    Role.FORWARDER: _DECLARING.search,
}
INDEX_FILE = re.compile(r"(?:^|/)(?:__init__\.py|index\.[cm]?[jt]sx?|(?:mod|lib|main)\.rs)$")
_IMPORT = re.compile(
    r"^(?:from \S+ import |import |export (?:type )?[*{]|(?:pub\S* )?(?:use|mod) )", re.MULTILINE
)
_IMPORTS_PER_NAME = 5
_TEST_NAME = re.compile(r"[Tt]est[_A-Z]")
_TEST_SHARE, _FEW_TESTS = 0.6, 4


def role_of(path: str, language: str, text: str, chunks: Sequence[Chunk]) -> Role:
    for role, fits in _BY_PATH.items():
        if fits(path):
            return role
    if language in PROSE:
        return Role.DOCUMENT
    if not is_code(language, text):
        return Role.DATA
    names = [name for chunk in chunks for name in chunk.defines]
    if INDEX_FILE.search(path) and len(_IMPORT.findall(text)) > len(names) * _IMPORTS_PER_NAME:
        return Role.FORWARDER
    tests = [name for name in names if _TEST_NAME.match(name)]
    if len(tests) > max(len(names) * _TEST_SHARE, _FEW_TESTS):
        return Role.TEST
    return Role.SOURCE
