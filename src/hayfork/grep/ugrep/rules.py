"""ugrep's globs, in its options and in `.gitignore` files.

They differ from git's. No file above the searched folder is read, and a glob with a slash inside
is matched against the whole path as it is printed.
"""

import functools
import re
from collections.abc import Iterable, Sequence

from hayfork.grep.arguments import NeedsScan

_PIECE = re.compile(rb"(?:\A|(?<=/))\*\*/|(?<=/)\*\*\Z|\\.|\[[^\]]*\]|\*+|.", re.S)
_PLAIN_CLASS = re.compile(rb"\[[!^]?(?:[0-9]-[0-9]|[a-z]-[a-z]|[A-Z]-[A-Z]|[\w.,~#+])+\]")
# Paths are matched backwards, so that a glob such as `*.o` fails at its first byte.
_CHARACTER = rb"(?:[\x80-\xbf]*+[^/])"
_WILDCARDS = {b"**/": rb"(?:/.*)?", b"**": rb".*", b"*": rb"[^/]*", b"?": _CHARACTER}
_WILD = re.compile(rb"[*?\[\\]")
_MAX_STARS = 4  # each can multiply the time that a match takes


class Globs:
    """The last one to match a path decides. One that begins with `!` lets it in again."""

    def __init__(self, globs: Sequence[bytes]) -> None:
        self._excludes = [not glob.startswith(b"!") for glob in globs]
        # Most lines are plain names or paths, and compiling those would take longer than a search.
        self._plain: dict[bytes, int] = {}
        self._numbers, branches = [], []
        for number, glob in reversed([*enumerate(each.removeprefix(b"!") for each in globs)]):
            if _WILD.search(glob):
                self._numbers.append(number)
                branches.append(_backwards(glob) + b"()")
            else:
                whole = b"/" + glob.removeprefix(b"/") if b"/" in glob else glob
                self._plain.setdefault(whole[::-1], number)
        self._match = re.compile(b"|".join(branches) or b"(?!)", re.S).match

    def __len__(self) -> int:
        return len(self._excludes)

    def verdict(self, backwards: bytes) -> bool | None:
        """Whether the path, given backwards, is matched. None if no glob says."""
        found, plain = self._match(backwards), self._plain
        last = self._numbers[found.lastindex - 1] if found and found.lastindex else -1
        if plain:
            name = backwards.partition(b"/")[0]
            last = max(last, plain.get(name, -1), plain.get(backwards + b"/", -1))
        return self._excludes[last] if last >= 0 else None


@functools.lru_cache(maxsize=256)
def of_option(*globs: bytes) -> Globs:
    if any(re.search(rb"\A[!^]|/|\A\s|\s\Z", glob) for glob in globs):
        raise NeedsScan("a glob is negated, or has a slash")
    return Globs(globs)


@functools.lru_cache(maxsize=2048)
def of_ignore_file(text: bytes, folder: bytes) -> tuple[Globs, Globs]:
    """Those for files, and those for folders. `folder` is as printed, with its slash."""
    globs = [*_lines(text, folder)]
    for_files = [glob for glob in globs if not glob.endswith(b"/")]
    return Globs(for_files), Globs([glob.removesuffix(b"/") for glob in globs])


def _lines(text: bytes, folder: bytes) -> Iterable[bytes]:
    for line in map(bytes.strip, text.split(b"\n")):
        if not line or line.startswith(b"#"):
            continue
        glob = line.removeprefix(b"!")
        is_anchored = glob.startswith(b"/")
        is_odd = re.search(rb"[\0\r]|//|\A(!|\./|/?\Z)|\A\xef\xbb\xbf", glob)
        if is_odd or (is_anchored and re.search(rb"[*?\[\\]", folder)):
            raise NeedsScan("an ignore file has an odd line")
        yield line[: -len(glob)] + (b"/" + folder + glob[1:] if is_anchored else glob)


def _backwards(glob: bytes) -> bytes:
    pieces = _PIECE.findall(glob.removeprefix(b"/"))
    if sum(piece.startswith(b"*") for piece in pieces) > _MAX_STARS:
        raise NeedsScan("a glob has many stars")
    if b"**" in pieces and (b"**" in pieces[:-1] or not glob.endswith(b"/**")):
        raise NeedsScan("a glob has two stars inside a name")
    return b"".join(map(_regex_of, reversed(pieces))) + (rb"\Z" if b"/" in glob else rb"(?![^/])")


def _regex_of(piece: bytes) -> bytes:
    if piece in _WILDCARDS:
        return _WILDCARDS[piece]
    if _PLAIN_CLASS.fullmatch(piece):
        is_negated = piece[1] in b"!^"
        return rb"[\x80-\xbf]*+[^/" + piece[2:] if is_negated else piece
    if piece[:1] in b"*[" or piece in (b"\\", b"\\/"):
        raise NeedsScan("a glob has an odd class or wildcard")
    return re.escape(piece[-1:])
