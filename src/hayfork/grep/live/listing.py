"""A cached answer of `rg --files`, kept current by asking again about only what has changed."""

import contextlib
import os
import threading
import time
from dataclasses import dataclass, field, replace
from enum import Enum, auto

import numpy as np
from numpy.typing import NDArray

from hayfork.grep.arguments import NeedsScan
from hayfork.grep.index.arrays import padded
from hayfork.grep.index.paths import PathTable
from hayfork.grep.kernels.names import ABSENT
from hayfork.grep.kernels.selection import FILE, UNSEEN
from hayfork.grep.live.changes import is_dotted, lineage, topmost
from hayfork.grep.live.lister import Selection, walk
from hayfork.grep.live.monitor import Monitor
from hayfork.grep.live.rules import RuleFile, folders_in_global_rules, has_global_rules
from hayfork.grep.live.scope import Scope
from hayfork.system.watchers.events import parent

# Past these, one whole walk is quicker than a pruned one.
_MAX_FOLDERS = 32
_MAX_PRUNED = 2000
_LOCK_SECONDS = 0.5
_RETRY_SECONDS = 5.0


class Purpose(Enum):
    FILES = auto()
    # For a catalog, which needs to know how the ignore rules treat the entries of watched folders.
    # Files elsewhere are not kept current, and `skipped` is every known folder that ripgrep skips.
    RULES = auto()
    HIDDEN_NAMES = auto()  # the same, but kept current only for paths with a hidden part


@dataclass(frozen=True, slots=True, eq=False)
class Listed:
    files: NDArray[np.bool_] = field(default_factory=lambda: np.zeros(0, np.bool_))  # by path id
    # Folders that ripgrep enters and no watcher covers. They are walked again every time.
    unwatched: frozenset[bytes] = frozenset()
    skipped: frozenset[bytes] = frozenset()  # by the latest walk, in the folders it covered whole
    denied: frozenset[bytes] = frozenset()
    warnings: tuple[bytes, ...] = ()
    bad_links: tuple[bytes, ...] = ()
    error: str | None = None
    provisional: bool = False  # made without --debug, so every folder counts as entered


@dataclass(slots=True)
class _Question:
    """What to ask ripgrep about: whole folders, and single names."""

    folders: set[bytes]
    names: set[bytes]
    frontier: set[bytes] = field(default_factory=set)
    pruned: list[str] = field(default_factory=list)


class Listing:
    def __init__(
        self,
        ripgrep: str,
        root: bytes,
        paths: PathTable,
        monitor: Monitor,
        selection: Selection,
        purpose: Purpose = Purpose.FILES,
    ) -> None:
        self._ripgrep, self._root, self._selection = ripgrep, root, selection
        self._paths, self._monitor = paths, monitor
        self._scope, self._purpose = selection.scope, purpose
        # Set by searches. Until this time they scan, since most of the listed files are not
        # indexed.
        self.futile_until = 0.0
        self._listed: Listed | None = None
        self._position = 0
        self._walked_at, self._is_walking_whole = 0.0, False
        self.rules: list[RuleFile] = []  # the files that no watcher sees, as they were
        self._global_folders: tuple[list[RuleFile], frozenset[bytes] | None] | None = None
        self._lock = threading.Lock()

    def current(self, *, for_writer: bool = False) -> Listed:
        """The listing as of the monitor's latest barrier, or later."""
        if not self._lock.acquire(timeout=_LOCK_SECONDS):
            raise NeedsScan("the server is still listing the tree's files")
        try:
            listed, self._listed = self._listed, None  # stays None if the refresh fails
            if listed and listed.error and time.monotonic() > self._walked_at + _RETRY_SECONDS:
                listed = None
            if listed is None or any(rule.changed() for rule in self.rules):
                listed, self.rules = None, self._selection.global_rules()
            listed = self._refreshed(listed, for_writer)
            self._listed = replace(listed, skipped=frozenset()) if for_writer else listed
            if listed.provisional:
                threading.Thread(target=self._confirm, daemon=True).start()
            return listed
        finally:
            self._is_walking_whole = False
            self._lock.release()

    def needs_whole_walk(self) -> bool:
        """Whether `current` would make one, or wait for one."""
        if self._lock.locked():
            return self._is_walking_whole
        if self._listed and self._position == self._monitor.position:
            return False
        with self._monitor.locked():
            old, entries = self._listed, self._monitor.journal_since(self._position)
            if old is None or entries is None:
                return True
            return bool(entries) and self._question(old, entries) is None

    def left_out(self, as_of: int) -> NDArray[np.bool_]:
        """By path id, the files and frontier folders that ripgrep is known to skip. Never walks.

        None are, once the journal is past `as_of`: a folder may then have left the frontier.
        """
        if self._lock.acquire(timeout=_LOCK_SECONDS):
            listed, position = self._listed, self._position
            self._lock.release()
            with self._monitor.locked():
                is_current = self._monitor.position == as_of
                entries = self._monitor.journal_since(position) if is_current else None
            if listed and not listed.error and entries is not None:
                changed = {path for path, is_folder in entries if is_folder}
                folders = topmost(changed | listed.unwatched)
                kept = listed.files | self._paths.under(folders, len(listed.files))
                ids = self._paths.find(folders | {path for path, _ in entries})
                kept[ids[(ids != ABSENT) & (ids < len(kept))]] = True
                return ~kept
        return np.zeros(0, np.bool_)

    def ask(self, places: set[bytes]) -> Listed:
        """What ripgrep finds in these folders and files now. It may find some other files too."""
        question = _Question(places, set())
        with self._monitor.locked():
            self._bound(question, set())
        found = walk(
            self._ripgrep, self._selection, self._paths, pruned=question.pruned, debug=False
        )
        files = np.zeros(len(self._paths), np.bool_)
        for ids in found.files:
            files[ids] = True
        return Listed(
            files,
            denied=frozenset(found.denied),
            warnings=tuple(found.warnings),
            bad_links=tuple(found.bad_links),
            error=found.error,
        )

    def rules_depend_on(self, scope: Scope) -> bool:
        """Whether a search of `scope` could see other rules than this listing from the root."""
        if scope.cwd != self._root:
            for target in self._monitor.relative_git_folders():
                places = (
                    os.path.join(cwd, target, b"commondir") for cwd in (scope.cwd, self._root)
                )
                if any(map(os.path.lexists, places)):
                    return True
        elif scope.glob_prefix == scope.lead:
            return False
        # ripgrep takes the cwd off a path's front, so no global rule sees the cwd's own name.
        if scope.glob_prefix is None and has_global_rules(dict(self._selection.env), scope.cwd):
            return True
        known = self._global_folders
        if known is None or any(rule.changed() for rule in known[0]):
            rules = self._selection.global_rules()
            known = rules, folders_in_global_rules(dict(self._selection.env), self._root)
            self._global_folders = known
        spelled = b"/".join((scope.operand, scope.base)).lower().split(b"/")
        return known[1] is None or not known[1].isdisjoint(spelled)

    def _confirm(self) -> None:
        with contextlib.suppress(NeedsScan, OSError):
            self.current()

    def _refreshed(self, old: Listed | None, for_writer: bool) -> Listed:
        monitor, base = self._monitor, self._scope.base
        for_rules = self._purpose is not Purpose.FILES
        with monitor.locked():
            entries = monitor.journal_since(self._position)
            if entries and self._purpose is Purpose.HIDDEN_NAMES:
                entries = [entry for entry in entries if entry[1] or is_dotted(entry[0])]
            self._position = monitor.position
            if old is not None and entries == [] and not old.unwatched:
                return old
            question = None if old is None or entries is None else self._question(old, entries)
            # If a search is waiting for a whole walk, skip the slow --debug this once.
            is_quick = question is None and not (for_writer or for_rules or (old and old.unwatched))
            if old is None or question is None:
                old, question, self._is_walking_whole = Listed(), _Question({base}, set()), True
            asked = self._names_to_ask(old, question.names)
            self._bound(question, asked)
        files = padded(old.files, len(self._paths), False)
        ids = self._paths.find(question.names)
        files[ids[(ids != ABSENT) & (ids < len(files))]] = False
        if not question.folders and not asked:
            return replace(old, files=files)
        if len(old.files):
            files &= ~self._paths.under(question.folders, len(files))
        has_frontier = bool(question.frontier - {base})
        debug = (has_frontier and not is_quick) or (for_writer and monitor.watcher is not None)
        debug |= for_rules and bool(question.folders)
        self._walked_at = time.monotonic()
        found = walk(
            self._ripgrep, self._selection, self._paths, pruned=question.pruned, debug=debug
        )
        files = padded(files, len(self._paths), False)
        for ids in found.files:
            files[ids] = True
        entered = {path for path in question.frontier if found.skipped.isdisjoint(lineage(path))}
        skipped = (path for path in found.skipped if not question.folders.isdisjoint(lineage(path)))
        error = found.error
        if base in monitor.folders.children and not found.denied <= entered:
            error = "a folder has just become unreadable"
        warnings = tuple(dict.fromkeys((*old.warnings, *found.warnings)))
        if for_rules:
            folders = monitor.folders
            known = {
                path for path in skipped if path in folders.children or path in folders.frontier
            }
            known.update(path for path in old.skipped if question.folders.isdisjoint(lineage(path)))
            return Listed(files, skipped=frozenset(known), warnings=warnings, error=error)
        return Listed(
            files,
            frozenset(entered),
            frozenset(skipped if for_writer else ()),
            frozenset(found.denied),
            warnings,
            error=error,
            provisional=is_quick and has_frontier and not error,
        )

    def _question(self, old: Listed, entries: list[tuple[bytes, bool]]) -> _Question | None:
        """None if everything must be listed again."""
        above = lineage(self._scope.base)
        changed = {path for path, is_folder in entries if is_folder}
        names = {path for path, is_folder in entries if not is_folder}
        if old.error or not changed.isdisjoint(above):
            return None
        changed = {path for path in changed if self._scope.contains(path)}
        folders = topmost(changed | old.unwatched)
        if (changed and old.warnings) or len(folders) > _MAX_FOLDERS or above[0] in folders:
            return None
        return _Question(folders, {path for path in names if self._scope.contains(path)})

    def _names_to_ask(self, old: Listed, names: set[bytes]) -> set[bytes]:
        """Reduce `names` to those to remove from the listing, and return those to ask about.

        A listed name that is still a file needs neither, so an atomic save costs no walk.
        """
        asked = set()
        for path, path_id in zip(list(names), self._paths.find(names), strict=True):
            kind = self._monitor.folders.kind_of(path)
            if kind == FILE and 0 <= path_id < len(old.files) and old.files[path_id]:
                names.remove(path)
            elif kind in (FILE, UNSEEN):
                asked.add(path)
        return asked

    def _bound(self, question: _Question, asked: set[bytes]) -> None:
        """Note the frontier within the question, and the folders that a walk can leave out.

        The walk keeps the same cwd, path and flags, and only skips folders, so what it does list is
        exactly what a whole walk would.
        """
        known, scope = self._monitor.folders, self._scope
        if scope.base not in known.children:
            question.frontier = {scope.base}
            return
        for folder in question.folders:
            question.frontier |= known.frontier.intersection(known.descend(folder))
        targets = question.folders | {parent(path) for path in asked}
        kept = {folder for target in targets for folder in lineage(target)}
        kept_folded = {folder.lower() for folder in kept}  # globs may be told to ignore case
        for folder in kept:
            if scope.contains(folder) and question.folders.isdisjoint(lineage(folder)):
                for child in known.children.get(folder, ()):
                    if child.lower() not in kept_folded and (glob := scope.glob(child)):
                        question.pruned.append(glob)
        del question.pruned[_MAX_PRUNED:]
