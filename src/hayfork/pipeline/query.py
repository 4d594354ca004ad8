"""Checking a tool call's arguments and turning them into ripgrep's command line."""

import os
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Literal, get_args

from hayfork.errors import HayforkError
from hayfork.system.files import slashed
from hayfork.system.names import glob_with_slashes
from hayfork.workspace.globs import escaped
from hayfork.workspace.spelling import unicode_forms

Output = Literal["content", "files", "count"]
Case = Literal["sensitive", "insensitive", "smart"]

MAX_PATTERN_CHARACTERS = 10_000
MAX_PATHS = MAX_GLOBS = 100
MAX_CONTEXT = 100
MAX_LIMIT = 2000
# All the entries before a page are held in memory, so the offset is limited.
MAX_OFFSET = 100_000
# ripgrep prints a note instead of a longer line, which bounds what one line costs here.
MAX_LINE_BYTES = 100_000

_MAX_RESPELLED_CHARACTERS = 40
_CASE_FLAGS = {"sensitive": [], "insensitive": ["--ignore-case"], "smart": ["--smart-case"]}
_OUTPUT_FLAGS = {
    "content": ["--heading", "--line-number", "--column", f"--max-columns={MAX_LINE_BYTES}"],
    "files": ["--files-with-matches"],
    "count": ["--count"],
}
# To ripgrep these would also mean "and enter every ignored folder".
_EVERYTHING = ("*", "**", "**/*")
_DOUBTFUL_GLOB = re.compile(r"[\s,;|\"'`]|^file:|(^|/)[^.*?]*$|^(/|~|\.\./)|(^|/)\[")


@dataclass(frozen=True, slots=True)
class Query:
    pattern: str | None  # None lists files
    globs: Sequence[str] = ()
    type: str | None = None
    case: Case = "sensitive"
    literal: bool = False
    multiline: bool = False
    before: int = 0
    after: int = 0
    output: Output = "files"
    offset: int = 0
    limit: int = 1

    def __post_init__(self) -> None:
        for name, choices in (("case", get_args(Case)), ("output", get_args(Output))):
            if getattr(self, name) not in choices:
                raise HayforkError(f"{name} must be one of {', '.join(choices)}")
        check_range("context", self.before, 0, MAX_CONTEXT)
        check_range("context", self.after, 0, MAX_CONTEXT)
        check_range("offset", self.offset, 0, MAX_OFFSET)
        check_range("limit", self.limit, 1, MAX_LIMIT)
        check_range("the number of globs", len(self.globs), 0, MAX_GLOBS)
        for text in (self.pattern or "", self.type or "", *self.globs):
            check_range("a pattern's length", len(text), 0, MAX_PATTERN_CHARACTERS)
            if re.search("[\0\ud800-\udfff]", text):
                raise HayforkError(r"a pattern must be text with no NUL; write \x00 to match one")

    @property
    def has_doubtful_glob(self) -> bool:
        """Whether a glob looks like a mistake: a list, a folder, an outside path or `[id]`."""
        wanted = (re.sub(r"\{.*?\}", "", glob) for glob in self.globs if not glob.startswith("!"))
        return any(_DOUBTFUL_GLOB.search(glob) for glob in wanted if glob)

    @property
    def needs_bare_newline(self) -> bool:
        """Whether the pattern matches a line break as LF alone, and so may miss CRLF files."""
        pattern = self.pattern or ""
        return self.multiline and bool(re.search(r"\n|\\n", pattern)) and not _has_return(pattern)

    @property
    def other_unicode_form(self) -> str | None:
        """A short pattern in its other Unicode form, written as escapes since both look alike."""
        pattern = self.pattern or ""
        if len(pattern) > _MAX_RESPELLED_CHARACTERS or len(forms := unicode_forms(pattern)) == 1:
            return None
        other = re.sub(r"[\\.+*?()|\[\]{}^$]", r"\\\g<0>", forms[-1]) if self.literal else forms[-1]
        return re.sub(r"[^\0-\x7f]", lambda found: rf"\u{{{ord(found[0]):x}}}", other)

    def choosing_flags(self, cwd: str, folders: Sequence[str]) -> list[str]:
        """The flags that select files. `folders` are the searched paths that are folders."""
        forms = (form for glob in self.globs for form in _forms(glob))
        globs = [each for glob in forms for each in _anchored(glob, cwd, folders)]
        if all(glob in _EVERYTHING or glob.startswith("!") for glob in globs):
            globs = [glob for glob in globs if glob not in _EVERYTHING]
        # The last glob to match wins, so none can bring `.git` back.
        words = ["--no-config", "--null", "--hidden", *(f"--glob={g}" for g in (*globs, "!.git"))]
        if self.type:
            words.append(f"--type={self.type.strip('. ').lower()}")
        return words

    def arguments(self, cwd: str, paths: Sequence[str], folders: Sequence[str]) -> list[str]:
        words = self.choosing_flags(cwd, folders)
        if self.pattern is None:
            return [*words, "--files", "--", *paths]
        words += ["--with-filename", *_OUTPUT_FLAGS[self.output], *_CASE_FLAGS[self.case]]
        if self.output == "content" and (self.before or self.after):
            words += [f"--before-context={self.before}", f"--after-context={self.after}"]
        if self.literal:
            words.append("--fixed-strings")
        elif _ends_lines(self.pattern):
            words.append("--crlf")
        if self.multiline:
            words += ["--multiline", "--multiline-dotall"]
        return [*words, f"--regexp={self.pattern}", "--", *paths]


def check_range(name: str, value: int, low: int, high: int) -> None:
    if not low <= value <= high:
        raise HayforkError(f"{name} must be from {low} to {high}, not {value}")


def _ends_lines(pattern: str) -> bool:
    """Whether the pattern has a `$`, which should match before CRLF too, and no explicit CR."""
    return "$" in re.sub(r"\\.", "", pattern) and not _has_return(pattern)


def _has_return(pattern: str) -> bool:
    return re.search(r"\r|\\r|\\x\{?0*[dD]", pattern) is not None


def _forms(glob: str) -> list[str]:
    """With no slash, a backslash before a name or a star may be a separator, as on Windows."""
    glob = glob_with_slashes(glob)
    other = glob if "/" in glob else re.sub(r"\\(?=[\w*])", "/", glob)
    return [form for each in dict.fromkeys([glob, other]) for form in unicode_forms(each)]


def _anchored(glob: str, cwd: str, folders: Sequence[str]) -> Iterator[str]:
    """ripgrep anchors a glob with a slash at `cwd`. Anchor it at each searched folder too."""
    negation = "!" if glob.startswith("!") else ""
    body = glob.removeprefix(negation)
    for prefix in (slashed(cwd), os.curdir):
        body = body.removeprefix(prefix) if body.startswith(prefix + "/") else body
    if not body:
        return
    yield negation + "\\" * body.startswith("#") + body  # or it would be a comment
    if any(os.path.isabs(folder) and body.startswith(folder + "/") for folder in folders):
        yield f"{negation}**/{body.removeprefix('/')}"
    if "/" in body.rstrip("/") and not body.startswith("**/"):
        for folder in folders:
            if folder != os.curdir:
                lead = escaped(folder)
                lead = lead[1:] if lead.startswith("./") else "**/" + lead.lstrip("/")
                yield f"{negation}{lead}/{body.lstrip('/')}"
