"""Which trees the paths of a question are in."""

import contextlib
import functools
import os
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

from hayfork.semantic.question import NoFilesError, Question
from hayfork.semantic.selection import (
    Rules,
    Selector,
    holds_dependencies,
    marked_vendored,
    may_be_left_out,
    vendor_folders,
)
from hayfork.system import make_private_folder, programs
from hayfork.system.errors import HayforkError
from hayfork.system.settings import Settings
from hayfork.system.storage import publish
from hayfork.workspace.globs import escaped
from hayfork.workspace.location import (
    StrPath,
    TreeLocation,
    chosen_folder,
    enclosing_tree,
    owner_of,
    within,
)
from hayfork.workspace.ripgrep import list_files
from hayfork.workspace.roots import REPOSITORY_NAMES, tree_root

_DIVIDED_FORMAT = b"1"


@dataclass(slots=True)
class Part:
    """One tree, and the paths in it that a question is about."""

    tree: TreeLocation
    targets: list[Path]
    outer: Path | None = None  # the plain folder that it was found in
    inner: list[Path] = field(default_factory=list)  # trees inside it that have their own stores

    def inner_globs(self) -> tuple[str, ...]:
        folders = sorted(each.relative_to(self.tree.root).as_posix() for each in self.inner)
        return tuple(f"/{escaped(folder)}/" for folder in folders)

    def prefix(self, root: Path) -> str:
        """What makes a path in this tree one from `root`."""
        return "".join(f"{name}/" for name in self.tree.root.relative_to(root).parts)

    def rules(self, settings: Settings, question: Question | None) -> Rules:
        """A rule that is anchored in the plain folder holds in its repositories too, and one that
        is anchored in a repository holds in a folder of it that is a tree itself."""
        root, rules = self.tree.root, Rules.of(settings, question)
        named = tuple(
            scope
            for scope in self.tree.scopes(self.targets) or ("",)
            if may_be_left_out(scope) or holds_dependencies(root / scope)
        )
        above = self.outer or Path(tree_root(str(root)) or root)
        folders = (*rules.folders, str(self.outer)) if self.outer else rules.folders
        return replace(
            rules, folders=folders, prefix=self.prefix(above), inner=self.inner_globs(), named=named
        )


class Division:
    """The parts of a question, which are the same in whatever order its paths come.

    `faults` has the reason for each path that is in no part.
    """

    def __init__(
        self, targets: Sequence[Path], rules: Rules, only: TreeLocation | None = None
    ) -> None:
        """`only` is the tree of an index that the user chose."""
        self.faults: list[HayforkError] = []
        self._parts: dict[Path, Part] = {}
        self._rules, self._is_fixed = rules, only is not None
        if only:
            self._add(only, targets)
            return
        drive = min((each.drive for each in targets), default="")
        for other in sorted(each for each in targets if each.drive != drive):
            self.faults.append(
                HayforkError(f"{other} is on another drive; ask about it separately")
            )
        for root, own in by_tree([each for each in targets if each.drive == drive]).items():
            if not self._add_divided(tree := TreeLocation.at(root), own):
                self._add(tree, own)

    @property
    def parts(self) -> list[Part]:
        """Raises the first fault if there is none."""
        if not self._parts:
            raise self.faults[0]
        return [self._parts[root] for root in sorted(self._parts)]

    @property
    def root(self) -> Path:
        """The deepest folder that holds them all."""
        return Path(os.path.commonpath([part.outer or part.tree.root for part in self.parts]))

    def leave_out(self, part: Part, error: HayforkError) -> None:
        """Go on without what has failed. A folder that its tree ignores is a tree itself."""
        root = part.tree.root
        if not isinstance(error, NoFilesError):
            if len(self._parts) == 1 and not self.faults:
                raise error
            part.targets.clear()
            self.faults.append(HayforkError(f"{root} was not searched: {error}"))
        else:
            part.targets.remove(path := error.path)
            if any(each.is_relative_to(path) and each in self._parts for each in part.inner):
                pass  # its files are in other trees
            elif error.is_ignored and path != root and path.is_dir() and not self._is_fixed:
                own = enclosing_tree(path)
                tree = TreeLocation.at(own if root in own.parents else path)
                self._add(tree, [path], part.outer)
            else:
                self.faults.append(error)
        if not part.targets:
            del self._parts[root]
        if not self._parts and not self.faults:
            self.faults.append(error)

    def _add(self, tree: TreeLocation, targets: Sequence[Path], outer: Path | None = None) -> None:
        if tree.is_off_limits():
            self.faults.append(_off_limits(tree.root))
            return
        if tree.root not in self._parts:
            new = Part(tree, [], outer, [each for each in self._parts if tree.root in each.parents])
            for root in self._parts.keys() & tree.root.parents:
                self._parts[root].inner.append(tree.root)
            self._parts[tree.root] = new
        part = self._parts[tree.root]
        part.targets = sorted({*part.targets, *targets})

    def _add_divided(self, folder: TreeLocation, targets: Sequence[Path]) -> bool:
        """False unless it is a plain folder that holds several repositories."""
        if folder.is_off_limits() or not may_be_divided(folder):
            return False
        try:
            repositories, loose = _repositories_in(folder.root, self._rules)
        except HayforkError:
            return False  # the error is raised again when the folder is read
        if len(repositories) < 2:
            with contextlib.suppress(OSError):
                folder.divided_mark.unlink()
            return False
        plain = [each for each in targets if not tree_root(str(each))]
        inside = [each for each in repositories if any(map(each.is_relative_to, plain))]
        for root, own in by_tree([*inside, *set(targets).difference(plain)]).items():
            self._add(TreeLocation.at(root), own, folder.root)
        wanted = [
            target
            for target in plain
            if any(map(within(*folder.scopes([target])), loose))
            or not any(each.is_relative_to(target) for each in inside)
        ]
        if wanted:
            self._add(folder, wanted)
            part = self._parts[folder.root]
            part.inner = sorted({*part.inner, *repositories})
            _mark_divided(folder)
        return True


def divided(
    targets: Sequence[Path], question: Question | None, index_path: StrPath | None,
    settings: Settings,
) -> Division:  # fmt: skip
    rules = Rules.of(settings, question)
    if index_path is None:
        return Division(targets, rules)
    root = owner_of(Path(chosen_folder(index_path))) or min(by_tree(targets))
    return Division(targets, rules, TreeLocation.at(root, index_path))


def by_tree(targets: Sequence[Path]) -> dict[Path, list[Path]]:
    """Group paths by tree root. A nested tree, such as a submodule, joins a listed outer one."""
    roots = {target: enclosing_tree(target) for target in sorted(targets)}
    outermost_first = sorted(set(roots.values()))
    groups: dict[Path, list[Path]] = {}
    for target, root in roots.items():
        above = (each for each in outermost_first if each in root.parents)
        outer = next((each for each in above if _takes_in(each, root)), root)
        groups.setdefault(outer, []).append(target)
    return groups


def may_be_divided(tree: TreeLocation) -> bool:
    """A repository is one tree, and so is a folder that was indexed as a whole."""
    is_whole = tree.is_indexed() and not tree.divided_mark.exists()
    return not is_whole and tree_root(str(tree.root)) is None


def question_in(
    tree: TreeLocation, question: Question, targets: Sequence[Path], starts: Sequence[str | Path]
) -> Question:
    """With its paths from the root. A glob may start from any of `starts`.

    One that starts outside the root's repository, or outside a plain root, starts at the root too.
    """
    root, folders = tree.root, list[Path]()
    repository = Path(tree_root(str(root)) or root)
    for start in (Path(os.path.realpath(each)) for each in starts or [root]):
        is_inside = start.is_relative_to(repository)
        folders += [start] if is_inside or start in root.parents else []
        folders += [] if is_inside else [root]
    top = replace(tree, root=Path(os.path.commonpath([root, *folders])))
    globs = tuple(top.glob_from(each, glob) for glob in question.globs for each in folders)
    prefix = "".join(f"{name}/" for name in root.relative_to(top.root).parts)
    return replace(question, paths=tree.scopes(targets), globs=globs, glob_prefix=prefix)


def _takes_in(outer: Path, inner: Path) -> bool:
    """A repository such as `vendor/lib` is searched only as a tree of its own."""
    if TreeLocation.at(outer).is_off_limits():
        return False
    return not may_be_left_out(inner.relative_to(outer).as_posix())


def _repositories_in(root: Path, rules: Rules) -> tuple[list[Path], list[str]]:
    """The outermost repositories with a file that the rules admit, and the files outside them."""

    @functools.cache
    def around(folder: str) -> str:
        if folder and not (outer := around(folder.rpartition("/")[0])):
            marks = (f"{root}/{folder}/{name}" for name in REPOSITORY_NAMES)
            return folder if any(map(os.path.lexists, marks)) else ""
        return folder and outer

    paths = os.fsdecode(list_files(programs.ripgrep_for_scan(), root)[0]).split("\0")[:-1]
    vendored = marked_vendored(root, vendor_folders(paths))
    selector, found = Selector(root, rules, vendored=vendored), set[str]()
    holders = {path: around(path.rpartition("/")[0]) for path in paths}
    for path, holder in holders.items():
        if holder and holder not in found and selector.admits(path):
            found.add(holder)
    loose = [path for path, holder in holders.items() if holder not in found]
    return [root / each for each in sorted(found)], loose


def _mark_divided(folder: TreeLocation) -> None:
    """Without the mark, the next question takes the folder for one tree, which is only slower."""
    if not folder.divided_mark.exists():
        with contextlib.suppress(OSError):
            make_private_folder(folder.semantic_folder)
            publish(folder.divided_mark, [_DIVIDED_FORMAT])


def _off_limits(root: Path) -> HayforkError:
    return HayforkError(
        f"{root} is or holds a home directory, so it is not indexed automatically. Go "
        f"into a project or name one, or run `hayfork index --semantic {root}`"
    )
