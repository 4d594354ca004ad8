"""Which of the files that ignore rules admit are worth searching by meaning, and why not."""

import os
import re
from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace
from itertools import accumulate
from pathlib import Path

from hayfork.semantic.question import Question
from hayfork.syntax.languages import CODE, PROSE, language_of
from hayfork.syntax.notebooks import is_notebook, read_notebook
from hayfork.system.files import slashed
from hayfork.system.settings import Settings
from hayfork.workspace.exclusion import Exclusion
from hayfork.workspace.globs import Globs
from hayfork.workspace.location import within
from hayfork.workspace.roles import (
    COMPOSER_MARK,
    folder_marked_vendored,
    generated_by_name,
    is_dependency,
    may_be_vendored,
    origin_by_text,
    vendored_by_name,
)
from hayfork.workspace.roots import tree_root
from hayfork.workspace.secrets import has_secret_name, is_source, is_template

MAX_CODE_BYTES = 2 << 20
# Data files this large are fixtures and dumps, and would take most of the time to embed.
MAX_DATA_BYTES = 256 << 10
# Even when `ask_include` asks for it, a file is held whole in memory.
MAX_INCLUDED_BYTES = 32 << 20

_HIDDEN = re.compile(r"(?:^|/)(\.[^/]*)")
# These hold code, whether or not Git says so: a project's own, or all of pnpm's packages.
_PROJECT_FOLDERS = frozenset(
    """.buildkite .ci .circleci .devcontainer .forgejo .gitea .githooks .github .gitlab .husky
    .pnpm .storybook .vitepress .vuepress .woodpecker""".split()  # noqa: SIM905
)
_ENVIRONMENT_NAMES = frozenset(
    """bin/ cachedir.tag etc/ include/ lib/ lib64/ man/ pyvenv.cfg scripts/
    share/""".split()  # noqa: SIM905
)
NOT_SOURCE = "hidden: it is neither code nor a document, and may be a tool's credentials or state"
_TOO_LARGE = "too large: over {:,} KB"


@dataclass(frozen=True, slots=True)
class Rules:
    """One asker's choice of files. Each list is read by itself, so none can undo another."""

    include: tuple[str, ...] = ()
    exclude: tuple[tuple[str, ...], ...] = ()
    withhold: tuple[tuple[str, ...], ...] = ((),)  # `content_exclude`; the setting's list is first
    folders: tuple[str, ...] = ()  # see `Question.rule_folders`
    prefix: str = ""  # the tree's path from a folder above it; globs match from there too
    inner: tuple[str, ...] = ()  # globs for the trees inside this one that have their own stores
    named: tuple[str, ...] = ()  # paths that were asked about, whose names keep nothing out

    @staticmethod
    def of(settings: Settings, question: Question | None = None) -> "Rules":
        own, folders = (question.content_exclude, question.rule_folders) if question else ((), ())
        asked = Rules(settings.ask_include, (), (own,) if own else (), folders if own else ())
        return asked.tightened(settings)

    def tightened(self, settings: Settings) -> "Rules":
        """Rules that admit nothing which either these or the settings keep out."""
        return replace(
            self,
            include=self.include if self.include == settings.ask_include else (),
            exclude=tuple(dict.fromkeys([settings.ask_exclude, *self.exclude])),
            withhold=tuple(dict.fromkeys([settings.content_exclude, *self.withhold])),
        )


class Selector:
    """What an asker's rules say of a path."""

    def __init__(
        self, root: Path, rules: Rules, tracked: frozenset[str] = frozenset(),
        vendored: frozenset[str] = frozenset(),
    ) -> None:  # fmt: skip
        """`tracked` has the hidden files that Git tracks, and `vendored` the marked folders."""
        self.tracked, self.vendored = tracked, vendored
        self._named = [(each, within(each)) for each in sorted(rules.named, reverse=True)]
        self._dependencies = {each for each in rules.named if holds_dependencies(root / each)}
        self._exclude = [_matcher(globs, rules.prefix) for globs in rules.exclude if globs]
        self._exclude += [_matcher(rules.inner)] if rules.inner else []
        self._root = str(root).removesuffix("/")
        self._slashed_root = slashed(self._root)
        # A hidden folder may be the root or above it, as for `~/.config/gh`.
        top = tree_root(str(root)) or root.anchor
        self._from_top = "".join(f"{name}/" for name in root.relative_to(top).parts)
        self._withheld = [Exclusion(each, (str(root), *rules.folders)) for each in rules.withhold]
        self.includes = _matcher(rules.include, rules.prefix)

    def admits(self, path: str) -> bool:
        return not (self.judge_path(path) or self.withholds(path))

    def withholds(self, path: str) -> bool:
        return any(each.covers(f"{self._root}/{path}") for each in self._withheld)

    def withheld_by_setting(self, path: str) -> bool:
        return self._withheld[0].covers(f"{self._root}/{path}")

    def judge_path(self, path: str) -> str:
        if any(matches(path) for matches in self._exclude):
            return "excluded: it matches the setting ask_exclude"
        if has_secret_name(f"{self._slashed_root}/{path}"):
            return "secret: its name suggests a key or password"
        named = next((each for each, has in self._named if has(path)), None)
        rest = path.removeprefix(named or "").removeprefix("/")
        reason = _judge_dotfile(path) or _judge_hidden(rest, path in self.tracked)
        reason = reason or _judge_state(self._from_top + path, path in self.tracked)
        if named not in self._dependencies:
            reason = reason or vendored_by_name(rest) or self._judge_marked(path, named or "")
        reason = reason or generated_by_name(rest)
        return "" if reason and self.includes(path) else reason

    def _judge_marked(self, path: str, named: str) -> str:
        if self.vendored:
            for folder in _above(path):
                if folder in self.vendored and not f"{named}/".startswith(folder):
                    return f"vendored: {folder} has its own licence, or a package manager's files"
        return ""


def _matcher(globs: tuple[str, ...], prefix: str = "") -> Callable[[str], bool]:
    matches = Globs(globs).matches
    return (lambda path: matches(path) or matches(prefix + path)) if prefix else matches


# A reason is a word such as "vendored", a colon, and the evidence. An empty one admits the file.
# Those below are the same for every asker, so the store keeps them.


def judge_size(path: str, size_bytes: int) -> str:
    if size_bytes <= MAX_DATA_BYTES:
        return ""
    language = language_of(path)
    usual = MAX_CODE_BYTES if language in CODE or language in PROSE else MAX_DATA_BYTES
    usual = MAX_INCLUDED_BYTES if is_notebook(path) else usual  # most of it is outputs
    passed = [limit for limit in (MAX_INCLUDED_BYTES, usual) if size_bytes > limit]
    return _TOO_LARGE.format(passed[0] >> 10) if passed else ""


def judge_text(path: str, text: str) -> str:
    if "\0" in text:
        return "binary: it holds a NUL byte"
    if is_notebook(path):
        return "" if not text or read_notebook(text) else "malformed: it is not a notebook's JSON"
    if language_of(path) in PROSE:
        return ""  # a paragraph is often one line, and prose may speak of generated code
    return origin_by_text(text)


def is_final(reason: str) -> bool:
    """Whether it holds even for a file that `ask_include` names."""
    too_large = _TOO_LARGE.format(MAX_INCLUDED_BYTES >> 10)
    return reason.startswith(("binary", "unreadable", "secret", too_large))


def may_be_left_out(path: str) -> bool:
    """Whether the name of a file or folder may keep it out, or the ordinary code in it."""
    by_name = (
        may_be_vendored(f"{path}/") or generated_by_name(f"{path}/") or generated_by_name(path)
    )
    return bool(by_name or _judge_hidden(f"{path}/main.c", is_tracked=False))


def holds_dependencies(folder: Path) -> bool:
    """Whether it is for other projects' code, or lies among installed packages.

    The names above it count only up to the top of its repository, and not at all without one.
    """
    repository = tree_root(str(folder))
    path = folder.relative_to(repository).as_posix() if repository else folder.name
    if is_dependency(path) or may_be_vendored(f"{path.rpartition('/')[2]}/"):
        return True
    top = Path(repository or folder.anchor)
    return any(_is_environment(each) for each in (folder, *folder.parents) if top in each.parents)


def _is_environment(folder: Path) -> bool:
    """Not a project in which `python -m venv .` was run."""
    names = _names_in(folder) if os.path.exists(folder / "pyvenv.cfg") else []
    shown = {name.lower() for name in names if not name.startswith(".")}
    return bool(shown) and shown <= _ENVIRONMENT_NAMES


def vendor_folders(paths: Iterable[str]) -> list[str]:
    """The folders of these files that may be vendored, in order, each with a final slash."""
    holders = filter(may_be_vendored, {path[: path.rfind("/") + 1] for path in paths})
    return sorted(filter(may_be_vendored, {each for path in holders for each in _above(path)}))


def marked_vendored(root: Path, folders: Iterable[str]) -> frozenset[str]:
    """The outermost of `vendor_folders` that are other projects'. A mark may be an ignored file."""
    marked: list[str] = []
    for folder in folders:
        if not (marked and folder.startswith(marked[-1])):
            names = _names_in(root / folder)
            if os.path.exists(root / folder / COMPOSER_MARK):
                names.append(COMPOSER_MARK)
            if any(folder_marked_vendored(folder + name) == folder for name in names):
                marked.append(folder)
    return frozenset(marked)


def _above(path: str) -> Iterable[str]:
    return accumulate(f"{name}/" for name in path.split("/")[:-1])


def _names_in(folder: Path) -> list[str]:
    """Of its files, and of its folders with a final slash."""
    try:
        with os.scandir(folder) as entries:
            return [f"{each.name}/" if each.is_dir() else each.name for each in entries]
    except OSError:
        return []


def _judge_dotfile(path: str) -> str:
    name = path.rpartition("/")[2]
    is_state = name.startswith(".") and not (language_of(name) or _is_env_template(name))
    return f"hidden: {name} starts with a dot" if is_state else ""


def _judge_hidden(path: str, is_tracked: bool) -> str:
    if is_tracked or not (hidden := _hidden_parts(path)):
        return ""
    return f"hidden: {hidden[0][1]} starts with a dot, and Git does not track it"


def _judge_state(path: str, is_tracked: bool) -> str:
    """Tools keep tokens and histories in hidden folders, under more names than can be listed."""
    if is_tracked or not (hidden := _hidden_parts(path)):
        return ""
    is_readable = is_source(path) or language_of(path) == "bash" or is_notebook(path)
    return "" if is_readable or is_dependency(path[hidden[-1].start(1) :]) else NOT_SOURCE


def _hidden_parts(path: str) -> list[re.Match[str]]:
    parts = [each for each in _HIDDEN.finditer(path) if each[1] not in _PROJECT_FOLDERS]
    return parts[:-1] if _is_env_template(path.rpartition("/")[2]) else parts


def _is_env_template(name: str) -> bool:
    return name.startswith(".env") and is_template(name)
