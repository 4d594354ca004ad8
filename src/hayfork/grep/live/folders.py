"""Which folders of a tree are watched, and which lie just beyond the watched ones."""

import os
from collections.abc import Iterator

import numpy as np
from numpy.typing import NDArray

from hayfork.grep.index.arrays import mask_of, padded
from hayfork.grep.index.paths import Ids, PathTable
from hayfork.grep.kernels.selection import FRONTIER, LINK, UNSEEN, WATCHED
from hayfork.grep.live.changes import has_hidden_name, kind_from, kind_of
from hayfork.grep.live.rules import (
    IGNORE_NAMES,
    REPOSITORY_NAMES,
    RuleFile,
    relative_git_folder,
    repository_rules,
)
from hayfork.grep.live.watcher import Watcher
from hayfork.system import files
from hayfork.system.filesystems import unreliable_filesystem
from hayfork.system.watchers.events import join, parent

_DOT = ord(".")


class Folders:
    """Every folder whose parent is watched is either watched itself or on the `frontier`."""

    def __init__(self, root: bytes, paths: PathTable, watcher: Watcher | None) -> None:
        self._root, self._paths = root, paths
        self._lacks = watcher.lacks if watcher else None
        self._device = files.stat(root).st_dev
        self.children: dict[bytes, set[bytes]] = {}  # of each watched folder
        self.frontier: set[bytes] = {b""}
        self.kinds = np.zeros(0, np.uint8)  # by path id, of the entries of watched folders
        # By watched folder: rules that can change with no event there, and those that cannot.
        self.silent_rules: dict[bytes, list[RuleFile]] = {}
        self.watched_rules: dict[bytes, list[RuleFile]] = {}
        self.relative_git_folders: dict[bytes, bytes] = {}

    def covers(self, ids: Ids) -> NDArray[np.bool_]:
        """Which of the paths lie directly in a watched folder."""
        parents, kinds = self._paths.described()[0][ids], self.kinds
        watched = parents < len(kinds)
        watched[watched] = kinds[parents[watched]] == WATCHED
        return watched

    def ignore_files(self) -> Ids:
        """Those that are not checked by stamp."""
        rules = (rule for rules in self.watched_rules.values() for rule in rules)
        names = (rule.path for rule in rules if os.path.basename(rule.path) not in REPOSITORY_NAMES)
        ids = self._paths.find([name[len(os.path.join(self._root, b"")) :] for name in names])
        return ids.compress(ids >= 0)

    def kind_of(self, path: bytes) -> int:
        """The kind of the entry spelled exactly so, even if the file system ignores case."""
        return 0 if self._lacks and self._lacks(path) else kind_of(self._root, path)

    def note_names(self, paths: set[bytes]) -> bool:
        """Look at names of files that came or went. Returns whether any is there."""
        kinds = {path: self.kind_of(path) for path in paths if parent(path) in self.children}
        there = {path: kind for path, kind in kinds.items() if kind and kind != FRONTIER}
        # A folder that has taken a file's place has an event of its own.
        gone = self._paths.find([path for path in kinds if path not in there])
        gone = gone[(gone >= 0) & (gone < len(self.kinds))]
        self.kinds[gone] &= WATCHED | FRONTIER
        self._set_kinds(there)
        return bool(there)

    def watch(self, folder: bytes, watcher: Watcher) -> None:
        """Watch a frontier folder, and put its subfolders on the frontier.

        OSError leaves the folder there.
        """
        path = os.path.join(self._root, folder)
        if (info := files.lstat(path)).st_dev != self._device and unreliable_filesystem(path):
            raise OSError("a mount that cannot be watched")
        if folder and files.is_marked_hidden(info) and not has_hidden_name(folder):
            raise OSError("a folder that only ripgrep knows to be hidden")
        watcher.watch(folder)
        kinds, lead = {}, join(folder, b"")
        silent: list[RuleFile] = []
        watched: list[RuleFile] = []
        try:
            with os.scandir(files.long_form(path)) as entries:
                for entry in entries:
                    inner = lead + (name := entry.name)
                    if kind := kind_from(inner, *files.entry_type(entry)):
                        kinds[inner] = kind
                    if name[0] != _DOT:  # as nearly all are, and no file of rules is
                        continue
                    if name.lower() in IGNORE_NAMES or name in REPOSITORY_NAMES:
                        linked = kind == LINK or inner in watcher.mount_points
                        linked |= entry.is_file() and files.stat(entry.path).st_nlink > 1
                        rule = RuleFile(entry.path)
                        is_silent = linked or rule.is_open or not watcher.is_exact
                        (silent if is_silent else watched).append(rule)
                    if name == b".git":
                        silent += repository_rules(path, self._root)
                        if target := relative_git_folder(path):
                            self.relative_git_folders[folder] = target
        except OSError:
            watcher.unwatch(folder)
            raise
        children = {inner for inner, kind in kinds.items() if kind == FRONTIER}
        self.children[folder] = children
        self.frontier.remove(folder)
        self.frontier |= children
        self._set_kinds({folder: WATCHED} | kinds)
        if silent:
            self.silent_rules[folder] = silent
        if watched:
            self.watched_rules[folder] = watched

    def reset(self, folders: set[bytes], watcher: Watcher | None) -> None:
        """Drop the watches in and below the folders, and put those that exist on the frontier."""
        dropped = []
        for inner in [inner for folder in folders for inner in self.descend(folder)]:
            self.frontier.discard(inner)
            if self.children.pop(inner, None) is not None:
                dropped.append(inner)
                for table in (self.silent_rules, self.watched_rules, self.relative_git_folders):
                    table.pop(inner, None)
                if watcher:
                    watcher.unwatch(inner)
        if dropped:
            parents = self._paths.described()[0]
            inside = mask_of(self._paths.find(dropped), len(parents)).take(parents)
            self.kinds[padded(inside, len(self.kinds), False)] = 0
        kinds = {}
        for folder in folders:
            if not folder:
                self.frontier.add(folder)
            elif (siblings := self.children.get(parent(folder))) is not None:
                kinds[folder] = self.kind_of(folder)
                if kinds[folder] in (FRONTIER, UNSEEN):
                    siblings.add(folder)
                    self.frontier.add(folder)
                else:
                    siblings.discard(folder)
        self._set_kinds(kinds)

    def descend(self, folder: bytes) -> Iterator[bytes]:
        """The folder, and the known folders below it."""
        stack = [folder]
        while stack:
            yield (folder := stack.pop())
            stack += self.children.get(folder, ())

    def _set_kinds(self, kinds: dict[bytes, int]) -> None:
        if not kinds:
            return
        ids = self._paths.add_all(kinds)
        if len(self.kinds) < (count := len(self._paths)):
            self.kinds = padded(self.kinds, count * 5 // 4, 0)
        self.kinds[ids] = list(kinds.values())
