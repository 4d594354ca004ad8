"""The files that ugrep would search under one path."""

import os
import re
import stat
from collections.abc import Iterable
from dataclasses import dataclass
from weakref import WeakKeyDictionary

import numpy as np

from hayfork.grep.arguments import NeedsScan
from hayfork.grep.index.arrays import ids_of, mask_of, padded
from hayfork.grep.index.paths import Ids
from hayfork.grep.kernels.selection import FILE, FRONTIER, IN, LINK, OUT, UNSEEN
from hayfork.grep.live.changes import lineage
from hayfork.grep.live.scope import Scope
from hayfork.grep.live.tree import Tree
from hayfork.grep.selection.chosen import Chosen
from hayfork.grep.ugrep.options import Options
from hayfork.grep.ugrep.rules import Globs, of_ignore_file, of_option
from hayfork.system.watchers.events import join, parent

_CONTROL_FOLDERS = (b".git", b".svn", b".hg", b".bzr", b".jj", b".sl")
_IGNORE_FILE = b".gitignore"
_MAX_IGNORE_BYTES = 256 << 10
# Beyond the watched folders and through links the server lists entries itself. ugrep is quicker
# if they are more than these, and more than this share of the search's.
_FEW_ENTRIES, _SHARE_OF_ENTRIES = 2000, 0.2
_KEPT_WALKS = 32
_ENDING = re.compile(rb"\*[\w.]+")

# The globs that exclude files and folders in one folder, innermost first.
Rules = tuple[tuple[Globs, Globs], ...]
# By tree, the walks that hold for as long as no name and no ignore file changes.
_kept: WeakKeyDictionary[Tree, dict[object, "_Walk"]] = WeakKeyDictionary()


def choose(tree: Tree, scope: Scope, options: Options) -> Chosen:
    included, excluded, folders = options.globs.values()
    globs = of_option(*excluded), of_option(*_CONTROL_FOLDERS, *folders)
    wanted = of_option(*included) if included else None
    if scope.is_file:
        if parent(scope.base) not in tree.monitor.folders.children:
            raise NeedsScan("a path is in a folder that is not indexed")
        name = os.path.basename(scope.operand)[::-1]
        is_in = (not wanted or wanted.verdict(name)) and not globs[0].verdict(name)
        ids = tree.paths.add_all([scope.base] if is_in else [])
        return Chosen(scope, mask_of(ids, len(tree.paths)))
    walks = _kept.setdefault(tree, {})
    key = scope.base, scope.prefix.removeprefix(b"./"), globs, options.follows_links
    if not (walk := walks.get(key)) or walk.position != tree.monitor.position:
        walk = _Walk(tree, scope, globs, follows=options.follows_links)
        if len(walks) >= _KEPT_WALKS:
            walks.clear()
        if walk.is_watched:
            walks[key] = walk
    is_plain = all(_ENDING.fullmatch(glob) for glob in included)
    endings = [glob[1:] for glob in included] if is_plain else []
    return _Walked(scope, walk.files, links=walk.links, walk=walk, wanted=wanted, endings=endings)


class _Walk:
    """ugrep's walk of one folder. Its rules are tried only on the files that are asked about."""

    def __init__(
        self, tree: Tree, scope: Scope, excluded: tuple[Globs, Globs], *, follows: bool
    ) -> None:
        self.paths, self._root, self._scope = tree.paths, tree.root, scope
        self._excluded, self._follows = excluded, follows
        self._prefix, self._skip = scope.prefix.removeprefix(b"./"), scope.skip
        self._rules: dict[bytes, Rules | None] = {}
        self.links: set[bytes] = set()
        with tree.monitor.locked():
            known, self.position = tree.monitor.folders, tree.monitor.position
            if scope.base not in known.children:
                raise NeedsScan("a path is in a folder that is not indexed")
            kinds = known.kinds[: len(tree.paths)].copy()
            self._ruled = {*known.watched_rules, *known.silent_rules}
        if scope.base:
            kinds *= tree.paths.under([scope.base], len(kinds))
        self._entries_left = _FEW_ENTRIES + int(np.count_nonzero(kinds) * _SHARE_OF_ENTRIES)
        others = ids_of(kinds & (FRONTIER | UNSEEN | (LINK if follows else 0)) != 0)
        self.is_watched = bool((kinds[others] == FRONTIER).all())  # until one of them is entered
        beyond = [file for path in tree.paths.split(others) for file in self._files_at(path)]
        ids = tree.paths.add_all(beyond)
        self.files = padded(kinds == FILE, len(tree.paths), False)
        self.files[ids] = True
        self._verdicts = np.zeros(len(self.files), np.uint8)

    def among(self, ids: Ids) -> Ids:
        """Those that no rule leaves out."""
        if len(new := ids.compress(self._verdicts.take(ids) == 0)):
            new = np.unique(new)  # a file may be given for each of its pieces
            folders, places = np.unique(self.paths.described()[0][new], return_inverse=True)
            rules = [*map(self._rules_in, self.paths.split(folders))]
            globs = [[for_files for for_files, _ in each or () if for_files] for each in rules]
            verdicts = np.array([IN if each else OUT for each in rules], np.uint8)[places]
            doubtful = np.array([*map(bool, globs)])[places]
            pairs = zip(self.paths.split(new[doubtful]), places[doubtful].tolist(), strict=True)
            verdicts[doubtful] = [self._verdict(path, globs[place]) for path, place in pairs]
            self._verdicts[new] = verdicts
        return ids.compress(self._verdicts.take(ids) == IN)

    def _shown(self, path: bytes) -> bytes:
        return self._prefix + path[self._skip :]

    def _verdict(self, path: bytes, globs: Iterable[Globs]) -> int:
        backwards = self._shown(path)[::-1]
        for each in globs:
            if (is_out := each.verdict(backwards)) is not None:
                return OUT if is_out else IN
        return IN

    def _rules_in(self, folder: bytes) -> Rules | None:
        """None if ugrep does not enter it."""
        if folder not in self._rules:
            rules = self._rules_around(folder)
            if rules and folder in self._ruled and (text := self._ignore_file(folder)):
                rules = (of_ignore_file(text, self._shown(join(folder, b""))), *rules)
            self._rules[folder] = rules
        return self._rules[folder]

    def _rules_around(self, folder: bytes) -> Rules | None:
        is_base = folder == self._scope.base
        rules = (self._excluded,) if is_base else self._rules_in(parent(folder))
        shown = self._prefix.removesuffix(b"/") if is_base else self._shown(folder)
        verdicts = (for_folders.verdict(shown[::-1]) for _, for_folders in rules or ())
        is_out = shown and next((each for each in verdicts if each is not None), False)
        return None if is_out else rules

    def _ignore_file(self, folder: bytes) -> bytes:
        path = os.path.join(self._root, folder, _IGNORE_FILE)
        try:
            info = os.stat(path)
        except FileNotFoundError:
            return b""
        if not stat.S_ISREG(info.st_mode) or info.st_size > _MAX_IGNORE_BYTES:
            raise NeedsScan("an ignore file is large, or no regular file")
        with open(path, "rb") as file:
            return file.read()

    def _files_at(self, path: bytes) -> list[bytes]:
        """The files at or below an entry that no watcher covers, or a link that is followed."""
        if self._rules_in(parent(path)) is None:
            return []
        place = os.path.join(self._root, path)
        try:
            mode = os.stat(place, follow_symlinks=self._follows).st_mode
        except FileNotFoundError:  # ugrep says nothing of a broken link
            return []
        if self._follows and os.path.islink(place):
            self.links.add(path)
        if not stat.S_ISDIR(mode):
            return [path] if stat.S_ISREG(mode) else []
        self._ruled.add(path)
        if self._rules_in(path) is None:
            return []
        self.is_watched = False
        above = (os.path.join(self._root, each) for each in lineage(path)[1:])
        if self._follows and any(os.path.samefile(place, each) for each in above):
            raise NeedsScan("a link leads to a folder around it")
        files = []
        with os.scandir(place) as entries:
            for entry in entries:
                self._entries_left -= 1
                if self._entries_left < 0:
                    raise NeedsScan("ugrep enters large folders that are not indexed")
                inner = join(path, entry.name)
                files += [inner] if entry.is_file(follow_symlinks=False) else self._files_at(inner)
        return files


@dataclass(slots=True, kw_only=True)
class _Walked(Chosen):
    walk: _Walk
    wanted: Globs | None  # by `--include`
    endings: list[bytes]  # the same, if each is like `*.c`

    def among(self, ids: Ids) -> Ids:
        if not len(ids := Chosen.among(self, ids)):
            return ids
        paths = self.walk.paths
        if self.endings:
            found = np.zeros(len(ids), np.bool_)
            ends, byte_at = paths.starts[ids + 1] - 1, paths.names.take  # a NUL follows each name
            for ending in self.endings:
                tails = enumerate(reversed(ending), 1)
                found |= np.all([byte_at(ends - n, mode="clip") == byte for n, byte in tails], 0)
            ids = ids[found]
        elif wanted := self.wanted:
            ids = ids[[bool(wanted.verdict(path[::-1])) for path in paths.split(ids)]]
        return self.walk.among(ids)
