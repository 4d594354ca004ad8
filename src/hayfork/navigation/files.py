"""The files that a search covers. ripgrep's rules choose them, and grep finds those with a name."""

import os
import re
import stat
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field, replace
from itertools import pairwise

from hayfork.system.errors import HayforkError
from hayfork.system.files import slashed
from hayfork.workspace.ripgrep import read_messages
from hayfork.workspace.roots import REPOSITORY_NAMES, is_too_wide, repository_root, tree_root
from hayfork.workspace.text import LEGACY_ENCODINGS

# Runs ripgrep's arguments from the working folder. Gives the exit code, stdout and stderr.
Grep = Callable[[list[str]], tuple[int, bytes, bytes]]
# These undo what a user's config file may say about matching and printing.
_PLAIN = (
    "--null", "--color=never", "--no-stats", "--no-heading", "--case-sensitive",
    "--no-invert-match", "--path-separator=/", "--no-crlf",
)  # fmt: skip
_LINES = ("--with-filename", "--no-line-number", "--no-column", "--word-regexp")
_NARROWING = ("--glob", "--iglob", "--type", "--max-depth")
_NO_GIT = "--glob=!.git"
_ROW = re.compile(rb"([^\0]++)\0(.*\n)")


@dataclass(slots=True)
class Files:
    cwd: str
    paths: Sequence[str]
    flags: Sequence[str]  # ripgrep's, that choose files
    grep: Grep
    excludes: Callable[[str], bool] | None = None
    check: Callable[[], None] = lambda: None  # raises if the answer is no longer wanted
    hides: Callable[[str, str], bool] = lambda _path, _word: False  # whether a word is a secret
    may_read: Callable[[str], bool] = lambda _path: True  # of a file that an import leads to
    errors: dict[str, None] = field(default_factory=dict)  # about single files, each once
    _is_in_repository: bool | None = None
    _is_top: dict[str, bool] = field(default_factory=dict)

    def require_paths(self, advice: str = "") -> None:
        """Leave out, as errors, the paths that cannot be searched. Raises if none can."""
        if "-" in self.paths:
            raise HayforkError("standard input cannot be searched this way; name a file")
        faults = {}
        for path in self.paths:
            try:
                mode = os.stat(os.path.join(self.cwd, path) if path else path).st_mode
            except OSError as error:
                faults[path] = f"{path}: {error.strerror}{advice}"
            else:
                if not stat.S_ISREG(mode) and not stat.S_ISDIR(mode):
                    faults[path] = f"{path}: not a regular file"
        if faults and faults.keys() == set(self.paths):
            raise HayforkError(next(iter(faults.values())))
        self.errors |= dict.fromkeys(faults.values())
        self.paths = [path for path in self.paths if path not in faults]

    def whole(self, path: str) -> str:
        return slashed(os.path.normpath(os.path.join(self.cwd, path)))

    def around(self) -> "Files":
        """The whole repositories of these files. A name in one may be defined anywhere there."""

        def top(path: str) -> str:
            whole = os.path.normpath(os.path.join(self.cwd, path))
            is_below = whole.startswith(os.path.join(self.cwd, "")) and not is_too_wide(self.cwd)
            root = tree_root(whole) or (self.cwd if is_below else whole)
            return slashed(root if self.may_read(root) else whole)

        tops = sorted({top(path) for path in self.paths or ["."]})
        flags = [each for each in self.flags if not each.startswith(_NARROWING) or each == _NO_GIT]
        is_same = tops == sorted(map(self.whole, self.paths or ["."]))
        if is_same and flags == self.flags and not self.excludes:
            return self
        return replace(self, paths=tops, flags=flags, excludes=None, errors={})

    def in_repository(self, path: str) -> str:
        """A file's path from the top of its repository, if the search comes from outside that.

        A repository's name and the folders above it must not affect how its files rank.
        """
        if self._is_in_repository is None:
            self._is_in_repository = repository_root(self.cwd) is not None
        if self._is_in_repository and not path.startswith(("/", "../")):
            return path
        end = 0
        while end := path.find("/", end) + 1:
            if (top := path[:end]) not in self._is_top:
                names = (os.path.join(self.cwd, top, name) for name in REPOSITORY_NAMES)
                self._is_top[top] = any(map(os.path.lexists, names))
            if self._is_top[top]:
                return path[end:]
        return path

    def named(self) -> list[str]:
        """The paths that are not folders."""
        return [path for path in self.paths if not os.path.isdir(os.path.join(self.cwd, path))]

    def listing(self) -> bytes:
        """Every path, each followed by a NUL."""
        names = self._run(["--files"])
        if self.excludes or self._overlap():
            return b"".join(os.fsencode(path) + b"\0" for path in self._kept(names))
        return names

    def all(self) -> list[str]:
        return self._sorted(self._run(["--files"]))

    def with_word(self, word: str) -> list[str]:
        flags = ["--files-with-matches", "--word-regexp", "--fixed-strings"]
        # A notebook may have the word after `\\n`, which makes it part of a longer one.
        names = self._run([*flags, f"--regexp={word}", f"--regexp=n{word}"])
        if not word.isascii():
            encoded = ((word.encode(each, "ignore"), each) for each in LEGACY_ENCODINGS)
            spellings = sorted({data for data, each in encoded if data.decode(each) == word})
            if regex := "|".join("\\x" + each.hex(" ").replace(" ", "\\x") for each in spellings):
                others = self.with_match(regex, as_bytes=True)
                names += b"".join(os.fsencode(path) + b"\0" for path in others)
        return self._sorted(names)

    def with_match(self, regex: str, *, as_bytes: bool = False) -> list[str]:
        """`as_bytes` also matches what is not UTF-8, but the server leaves that to ripgrep."""
        flags = ["--files-with-matches", "--no-fixed-strings", f"--regexp={regex}"]
        return self._sorted(self._run([*flags, "--no-unicode"] if as_bytes else flags))

    def lines_with(self, word: str, most: int) -> dict[str, list[bytes]]:
        """The first lines of each file that hold the word. A long one is replaced by a notice."""
        flags = [f"--max-count={most}", "--max-columns=300", "--no-max-columns-preview"]
        output = self._run([*_LINES, *flags, "--fixed-strings", f"--regexp={word}"])
        lines: dict[bytes, list[bytes]] = {}
        for path, line in _ROW.findall(output):
            lines.setdefault(path, []).append(line)
        return {os.fsdecode(path): each for path, each in lines.items()}

    def some_words(self, regex: str) -> list[str]:
        """The whole words that match in any case, from the first few such lines of each file."""
        flags = [
            *_LINES, "--only-matching", "--max-count=3", "--ignore-case", "--no-fixed-strings",
            "--no-unicode" if regex.isascii() else "--unicode",
        ]  # fmt: skip
        lines = os.fsdecode(self._run([*flags, f"--regexp={regex}"])).split("\n")
        rows = (line.partition("\0") for line in lines)
        found = ((path, word) for path, _, word in rows if word and self._admits(path))
        return [word for path, word in found if not self.hides(path, word)]

    def _sorted(self, names: bytes) -> list[str]:
        return sorted(self._kept(names), key=lambda path: path.replace("/", "\0"))

    def _kept(self, names: bytes) -> Iterable[str]:
        """Each file once. One that several paths lead to keeps its shortest name."""
        paths: Iterable[str] = set(os.fsdecode(names).split("\0")[:-1])
        if reals := self._overlap():
            longest_first = sorted(paths, key=lambda path: (len(path), path), reverse=True)
            paths = {_real_name(path, reals): path for path in longest_first}.values()
        return filter(self._admits, paths)

    def _overlap(self) -> dict[str, str]:
        """Each path's real path, the longest first. Empty unless two of them overlap."""
        if len(self.paths) < 2:
            return {}
        paths = sorted({path.rstrip("/") or "/" for path in self.paths}, key=len, reverse=True)
        reals = {path: os.path.realpath(os.path.join(self.cwd, path)) for path in paths}
        ordered = sorted(os.path.join(real, "") for real in reals.values())
        return reals if any(b.startswith(a) for a, b in pairwise(ordered)) else {}

    def _admits(self, path: str) -> bool:
        return not (self.excludes and self.excludes(path))

    def _run(self, args: list[str]) -> bytes:
        self.check()
        code, out, err = self.grep([*self.flags, *_PLAIN, *args, "--", *self.paths])
        if code == 0 and not out:  # no flag can override --quiet
            raise HayforkError("ripgrep's config file has --quiet; add --no-config")
        for error in (each for each in read_messages(err) if code == 2 and each.is_error):
            if not (out or error.is_about_one_file):
                raise HayforkError(" ".join(error.cause.splitlines()))  # such as a bad glob
            path = os.fsdecode(error.path)  # which may be a folder
            if not path or (self._admits(path) and self._admits(path + os.sep)):
                self.errors[error.cause] = None
        return out


def _real_name(name: str, reals: dict[str, str]) -> str:
    for path, real in reals.items():
        if name == path or name.startswith(os.path.join(path, "")):
            return os.path.normpath(f"{real}/{name[len(path) :]}".replace("//", "/"))
    return name
