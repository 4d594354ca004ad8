"""Stamps that make up for what the watchers of macOS and Windows do not report.

They may report a write only when the file is closed, and a new hard link not at all. So a barrier
also checks the stamps of watched folders, which change when an entry is added or removed, and of
the files that changed last, which are the likeliest to be open. At intervals it has every file's
stamp checked.
"""

import contextlib
import heapq
import os
import stat
import time
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import islice

from hayfork.system import IS_WINDOWS, files
from hayfork.system.watchers.events import Changes, Watcher, folded, join, parent
from hayfork.workspace.stamps import Stamp, is_recent, stamp_of

# At least this many files are followed by stamp, and at most twice as many.
# On Windows a stamp means opening the file, which takes far longer.
_FOLLOWED_FILES = 100 if IS_WINDOWS else 1000
# NTFS reports every name, so there only the newest folders are checked without an event.
_CHECKED_FOLDERS = 200 if IS_WINDOWS else None
# The longest that a write to any other file can go unseen.
_CHECK_ALL_SECONDS = 30.0
_FAR_AHEAD_NS = 5_000_000_000


@dataclass(frozen=True, slots=True)
class _Folder:
    identity: tuple[int, ...]  # includes the owner and permissions
    stamp: Stamp | None
    entries: dict[bytes, int]  # each name's inode, with the bits inverted for a folder


@dataclass(frozen=True, slots=True)
class _File:
    stamp: Stamp | None
    changed_ns: int
    seems_open: bool  # its latest change raised no event


class StampedWatcher:
    def __init__(self, root: bytes, events: Watcher) -> None:
        self.name, self.mount_points = events.name, events.mount_points
        self._inside, self._events = os.path.join(root, b""), events
        self._folders: dict[bytes, _Folder] = {}
        self._files: dict[bytes, _File] = {}
        self._follows_all = True
        self._checked_all_at = time.time()  # the monotonic clock stops while a Mac sleeps

    def watch(self, folder: bytes) -> None:
        self._folders[folder] = listed = self._list(folder)
        self._events.watch(folder)
        for name, inode in listed.entries.items():
            if inode >= 0:
                self._follow(join(folder, name))

    def unwatch(self, folder: bytes) -> None:
        self._events.unwatch(folder)
        for name in self._folders.pop(folder).entries:
            self._files.pop(join(folder, name), None)

    def wait(self) -> None:
        self._events.wait()

    def close(self) -> None:
        self._events.close()

    def lacks(self, path: bytes) -> bool:
        """Whether its folder had no entry with exactly that spelling at the latest drain."""
        folder, _, name = path.rpartition(b"/")
        return folder in self._folders and name not in self._folders[folder].entries

    def drain(self, *, complete: bool = True) -> Changes:
        changes = self._events.drain(complete=complete)
        reported = changes.renamed | changes.folders
        folders = self._folders.keys() & changes.touched.union(map(parent, reported))
        if complete:
            folders.update(islice(reversed(self._folders), _CHECKED_FOLDERS))
        for folder in folders:
            self._check_folder(folder, changes)
        # A name that came or went unreported is a hard link, or shows that events are late.
        changes.unnamed |= complete and not changes.renamed <= reported
        changes.unnamed |= self._has_other_spellings(reported)
        for path in changes.renamed:
            self._files.pop(path, None)
            if parent(path) in self._folders and not self.lacks(path):
                changes.unnamed |= self._follow(path) > 1
        if complete:
            self._check_files(changes)
        return changes

    def follow_unreported(self, paths: Sequence[bytes]) -> None:
        """These changed with no event, so they are likely to be open, and to change again."""
        if len(paths) <= _FOLLOWED_FILES // 2:  # else events were lost, as in a checkout
            for path in paths:
                if parent(path) in self._folders:
                    self._follow(path, seems_open=True)

    def _has_other_spellings(self, reported: set[bytes]) -> bool:
        """An event may spell a name as the writer did, and not as it is stored."""
        unknown = [path for path in reported if self.lacks(path)]
        names = set(map(folded, unknown))
        return any(
            folded(join(folder, name)) in names
            for folder in set(map(parent, unknown))
            for name in self._folders[folder].entries
        )

    def _check_folder(self, folder: bytes, changes: Changes) -> None:
        old = self._folders[folder]
        try:
            if stamp_of(files.lstat(self._inside + folder)) == old.stamp:
                return
            self._folders[folder] = new = self._list(folder)
        except OSError:
            changes.folders.add(folder)
            return
        if new.identity != old.identity:
            changes.folders.add(folder)
        for name, inode in old.entries.items() ^ new.entries.items():
            (changes.folders if inode < 0 else changes.renamed).add(join(folder, name))

    def _check_files(self, changes: Changes) -> None:
        now_ns = time.time_ns()
        for path, old in list(self._files.items()):
            try:
                info = files.lstat(self._inside + path)
            except OSError:  # the check of its folder reports that
                continue
            if stamp_of(info) != old.stamp and path not in changes.renamed:
                changes.written.add(path)
                seems_open = old.seems_open or info.st_ctime_ns != old.changed_ns
                self._files[path] = _File(_proof(info, now_ns), info.st_ctime_ns, seems_open)
        if not self._follows_all and abs(time.time() - self._checked_all_at) > _CHECK_ALL_SECONDS:
            changes.unnamed = True
        if changes.unnamed:
            self._checked_all_at = time.time()

    def _follow(self, path: bytes, *, seems_open: bool = False) -> int:
        """Returns how many hard links the file has."""
        now_ns = time.time_ns()
        try:
            info = files.lstat(self._inside + path)
        except OSError:
            return 0
        if not stat.S_ISREG(info.st_mode):
            return 0
        self._files[path] = _File(_proof(info, now_ns), info.st_ctime_ns, seems_open)
        if len(self._files) > 2 * _FOLLOWED_FILES:
            self._follows_all = False
            self._files = dict(heapq.nlargest(_FOLLOWED_FILES, self._files.items(), key=_rank))
        return info.st_nlink

    def _list(self, folder: bytes) -> _Folder:
        now_ns = time.time_ns()
        info, entries = files.lstat(self._inside + folder), {}
        with os.scandir(files.long_form(self._inside + folder)) as listed:
            for entry in listed:
                with contextlib.suppress(FileNotFoundError):
                    is_folder = entry.is_dir(follow_symlinks=False)
                    entries[entry.name] = ~entry.inode() if is_folder else entry.inode()
        identity = info.st_dev, info.st_ino, info.st_mode, info.st_uid, info.st_gid
        return _Folder((*identity, files.is_marked_hidden(info)), _proof(info, now_ns), entries)


def _rank(item: tuple[bytes, _File]) -> tuple[bool, int]:
    return item[1].seems_open, item[1].changed_ns


def _proof(info: os.stat_result, now_ns: int) -> Stamp | None:
    """The stamp, unless the next change could leave the same one."""
    is_far_ahead = info.st_ctime_ns > now_ns + _FAR_AHEAD_NS  # the clock was set back
    return None if is_recent(info, now_ns) and not is_far_ahead else stamp_of(info)
