"""What has changed in a tree since it was indexed.

A search first calls `barrier`, which takes in the watcher's pending events.
"""

import os
import threading
from collections import deque
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from itertools import islice

import numpy as np
from numpy.typing import NDArray

from hayfork.grep.arguments import NeedsScan
from hayfork.grep.index.arrays import NO_IDS, ids_of, padded
from hayfork.grep.index.paths import Ids, PathTable
from hayfork.grep.index.snapshot import Snapshot
from hayfork.grep.kernels.names import ABSENT
from hayfork.grep.live.changes import lineage, topmost
from hayfork.grep.live.folders import Folders
from hayfork.grep.live.rules import (
    IGNORE_NAMES,
    REPOSITORY_NAMES,
    RuleState,
    above,
    global_rules,
    relative_git_folder,
    rules_above,
)
from hayfork.grep.live.watcher import Watcher
from hayfork.system.filesystems import has_sure_stamps
from hayfork.system.watchers.events import Changes, WatchError, parent
from hayfork.system.writers import files_in_use

# A doubt is a flag that says why a file's index entry may be stale. With none, it is current.
CHANGED = 1  # an event named it, so it must be read again
UNSURE = 2  # it may have changed, so its stamp must be checked
# The writer claims doubts by shifting their bits up, so that it can tell them from new ones.
_CLAIM_SHIFT = 2
_UNCLAIMED = CHANGED | UNSURE
_ANY_CHANGED = CHANGED | CHANGED << _CLAIM_SHIFT

# A listing that is further behind than this is made afresh.
_JOURNAL_ENTRIES = 512
_LOCK_SECONDS = 3.0


class Monitor:
    """Turns events into doubts about files, and into a journal of names for the listings.

    One lock guards it all, and is never held while ripgrep runs or a file is indexed.
    """

    def __init__(
        self,
        root: bytes,
        paths: PathTable,
        watcher: Watcher | None,
        on_change: Callable[[], object],
    ) -> None:
        self.folders = Folders(root, paths, watcher)
        self.snapshot = Snapshot()
        self.watcher = watcher
        self.watch_fault: str | None = None
        self.has_sure_stamps = has_sure_stamps(root)
        self.overflows = 0
        self.unwanted = np.zeros(0, np.bool_)  # paths known not to belong in the index
        self.revision = 0  # rises whenever the doubts or the known names may have changed
        self.position = 0  # how many entries the journal has ever had
        self._journal: deque[tuple[bytes, bool]] = deque(maxlen=_JOURNAL_ENTRIES)
        self._latest_in: dict[bytes, int] = {}  # the position of each top folder's latest entry
        self._root, self._paths, self._on_change = root, paths, on_change
        self._doubts = np.zeros(0, np.uint8)
        self._undoubted: NDArray[np.bool_] | None = None  # files last found free of doubts
        self._lock = threading.Lock()
        self._closed = self._has_new_folders = self._sweep_due = False
        self._on_swept: Callable[[], None] | None = None
        self._note_outer_rules()

    @contextmanager
    def locked(self) -> Iterator[None]:
        if not self._lock.acquire(timeout=_LOCK_SECONDS):
            raise NeedsScan("the watcher is busy")
        try:
            if self._closed:
                raise NeedsScan("the index is being reopened")
            yield
        finally:
            self._lock.release()

    def barrier(self, *, complete: bool = True) -> None:
        """Take in every change that finished before this call.

        Without `complete`, take in only the events that have arrived so far.
        """
        with self.locked():
            if self.watcher is None:
                return None
            try:
                changes = self.watcher.drain(complete=complete)
            except WatchError as error:
                return self._stop_watching(str(error))
            if complete:
                self._check_silent_rules(changes)
            if changes:
                self._apply(changes)
            if changes.on_swept:
                self._on_swept = changes.on_swept
                self._on_change()

    def journal_since(self, position: int) -> list[tuple[bytes, bool]] | None:
        """Paths whose listing may have changed, and which are folders. Needs the lock."""
        count = self.position - position
        return None if count > len(self._journal) else list(islice(reversed(self._journal), count))

    def is_untouched(self, folder: bytes, position: int) -> bool:
        """Whether the journal surely has nothing since then in or above it. Needs the lock."""
        if not folder:
            return position == self.position
        tops = b"", folder.partition(b"/")[0]
        if all(self._latest_in.get(top, 0) <= position for top in tops):
            return True  # however many names have changed elsewhere
        journal, above, lead = self.journal_since(position), lineage(folder), folder + b"/"
        return journal is not None and not any(
            path in above or path.startswith(lead) for path, _ in journal
        )

    def doubted(self, listed: NDArray[np.bool_]) -> tuple[Snapshot, Ids, Ids]:
        """The snapshot, the listed files that have changed since, and those that may have.

        The caller must never change `listed` afterwards.
        """
        with self.locked():
            if self._sweep_due:
                self._on_change()  # so that later searches need not check every stamp
            if listed is self._undoubted:
                return self.snapshot, NO_IDS, NO_IDS
            doubts = self._doubts if len(self._doubts) >= len(listed) else self._all_doubts()
            doubts = doubts[: len(listed)]
            ids = ids_of(listed & (doubts != 0))
            if not len(ids):
                self._undoubted = listed
            changed = doubts[ids] & _ANY_CHANGED != 0
            return self.snapshot, ids[changed], ids[~changed]

    def undoubted(self) -> NDArray[np.bool_]:
        """By path id. Needs the lock."""
        if self._sweep_due:
            self._on_change()
        return ~padded(self._doubts, len(self._paths), UNSURE).astype(np.bool_)

    def rule_states(self) -> list[RuleState]:
        """Of every file that the listings depend on. Needs the lock."""
        inner = (*self.folders.watched_rules.values(), *self.folders.silent_rules.values())
        return [rule.state() for rules in (self._outer_rules, *inner) for rule in rules]

    def relative_git_folders(self) -> list[bytes]:
        """The relative paths that `.git` files in or above the tree point to."""
        with self.locked():
            return [*self._git_folders_above, *self.folders.relative_git_folders.values()]

    def any_wanted(self, ids: Ids) -> bool:
        unwanted = self.unwanted
        return bool(len(ids)) and bool(ids.max() >= len(unwanted) or not unwanted[ids].all())

    def changed_count(self) -> int:
        with self.locked():
            changed = self._all_doubts() & CHANGED != 0
            return int(np.count_nonzero(changed & ~padded(self.unwanted, len(changed), False)))

    # The rest is for the writer.

    def watch(self, folder: bytes) -> set[bytes]:
        """Watch a folder of the frontier if that is possible, and return its subfolders."""
        with self.locked():
            if self.watcher is None or folder not in self.folders.frontier:
                return set()
            try:
                self.folders.watch(folder, self.watcher)
            except OSError:
                return set()
            except WatchError as error:
                self._stop_watching(str(error))
                return set()
            self._record(folder, is_folder=True)
            return set(self.folders.children[folder])

    def unwatch(self, folders: set[bytes]) -> None:
        with self.locked():
            if folders := folders & self.folders.children.keys():
                self._reset_folders(folders)

    def guard(self, ids: Ids, *, again: bool = False) -> Ids:
        """See `Watcher.guard`."""
        if watcher := self.watcher:
            return watcher.guard(ids, self.locked, again=again)
        if not again or not len(ids):
            return NO_IDS
        return ids[np.isin(ids, self._paths.find(files_in_use(self._root)))]

    def begin_update(self) -> None:
        """The barrier for the writer, which goes on to watch whatever folders are new."""
        self.barrier()
        with self.locked():
            self._has_new_folders = self._sweep_due = False

    def sweep(self, root_descriptor: int) -> None:
        """If the watcher has asked, check every stamp, while searches still trust the index."""
        with self.locked():
            on_swept, self._on_swept, snapshot = self._on_swept, None, self.snapshot
        if on_swept:
            ids = ids_of(snapshot.indexed)
            changed = ids[~snapshot.unchanged(ids, self._paths, root_descriptor)]
            with self.locked():
                self._all_doubts()[changed] |= UNSURE
                self._apply(Changes(folders=self._folders_with_new_rules()))
                on_swept()

    def claim(self) -> tuple[NDArray[np.bool_], NDArray[np.bool_]]:
        """Claim the current doubts for the writer. Returns the changed and the unsure files."""
        with self.locked():
            doubts = self._all_doubts()
            self.unwanted = self.unwanted[:0]  # until the writer has looked again
            doubts |= doubts >> _CLAIM_SHIFT  # restore claims that were never settled
            doubts &= _UNCLAIMED
            changed, unsure = doubts & CHANGED != 0, doubts == UNSURE
            doubts <<= _CLAIM_SHIFT
            if self._has_new_folders:
                doubts |= UNSURE
            return changed, unsure

    def settle(self, snapshot: Snapshot, ids: Ids) -> None:
        """Publish a snapshot that resolves the claimed doubts about `ids`.

        A file stays unsure unless its next change is certain to raise an event. Watches are only
        added before a claim, so a folder that is watched now has been since then.
        """
        vouched = snapshot.holds(ids) & self.folders.covers(ids)
        vouched[vouched] = ~snapshot.linked[ids[vouched]]
        with self.locked():
            if self.watcher:
                vouched[vouched] = self.watcher.vouches(ids[vouched])
                vouched &= ~np.isin(ids, self._paths.find(self.watcher.mount_points))
            doubts = self._all_doubts()
            doubts[ids] &= _UNCLAIMED
            doubts[ids[~vouched]] |= UNSURE
            self.snapshot = snapshot

    def close(self) -> None:
        with self._lock:
            self._closed = True
            if self.watcher:
                self.watcher.close()
                self.watcher = None

    def _all_doubts(self) -> NDArray[np.uint8]:
        """Always reach the doubts through this, since it resets the `_undoubted` cache."""
        self._undoubted = None
        self.revision += 1
        if len(self._doubts) < (count := len(self._paths)):
            self._doubts = padded(self._doubts, count, UNSURE)
        return self._doubts

    def _note_outer_rules(self) -> None:
        self._outer_rules = [*rules_above(self._root)]
        self._git_folders_above = [*filter(None, map(relative_git_folder, above(self._root)))]
        self._outer_rules += global_rules(os.environ, os.fsdecode(self._root))

    def _check_silent_rules(self, changes: Changes) -> None:
        if any(rule.changed() for rule in self._outer_rules):
            self._note_outer_rules()
            changes.folders.add(b"")
        for folder, rules in self.folders.silent_rules.items():
            if any(rule.changed() for rule in rules):
                changes.folders.add(folder)

    def _folders_with_new_rules(self) -> set[bytes]:
        watched = self.folders.watched_rules.items()
        return {folder for folder, rules in watched if any(rule.changed() for rule in rules)}

    def _apply(self, changes: Changes) -> None:
        folders, files = changes.folders, changes.written | changes.renamed
        if changes.overflowed:
            self.overflows += 1
            folders.add(b"")
        for path in files | folders:
            name = path.rpartition(b"/")[2].lower()  # the file system may ignore case
            if name in IGNORE_NAMES or name in REPOSITORY_NAMES:
                folders.add(parent(path))
        if changes.unnamed:
            self._all_doubts()[:] |= UNSURE
            self._sweep_due = True
            folders |= self._folders_with_new_rules()
        has_arrivals = self.folders.note_names(changes.renamed)
        ids = self._paths.find(files)
        ids = ids[ids != ABSENT]
        self._all_doubts()[ids] |= CHANGED
        for path in changes.renamed:
            self._record(path, is_folder=False)
        if folders:
            self._has_new_folders |= self._reset_folders(folders)
        # An ignored log, or a stream of temporary files, must not keep the writer busy.
        if folders or has_arrivals or self.any_wanted(ids):
            self._on_change()

    def _reset_folders(self, folders: set[bytes]) -> bool:
        """Returns whether the files outside them are in doubt too."""
        # Unless each file has a watch of its own, a hard link to any of them can be made in a
        # folder that is not yet watched, and written through, with no event.
        doubts = self._all_doubts()
        inside = self._paths.under(tops := topmost(folders), len(doubts))
        sees_links = self.watcher is not None and self.watcher.sees_links
        may_link = not (sees_links or all(map(self._is_placeholder, tops)))
        doubts[slice(None) if may_link else inside] |= UNSURE
        if not self.has_sure_stamps:
            doubts[inside] |= CHANGED
        self.folders.reset(tops, self.watcher)
        for folder in tops:
            self._record(folder, is_folder=True)
        return may_link

    def _is_placeholder(self, folder: bytes) -> bool:
        """Codex makes empty hidden folders at the top for each command, and then removes them."""
        if not folder.startswith(b".") or b"/" in folder:
            return False
        try:
            return not os.listdir(os.path.join(self._root, folder))
        except OSError as error:
            return isinstance(error, FileNotFoundError)

    def _record(self, path: bytes, *, is_folder: bool) -> None:
        self._journal.append((path, is_folder))
        self.position += 1
        if is_folder or b"/" in path:
            self._latest_in[path.partition(b"/")[0]] = self.position
        self.revision += 1

    def _stop_watching(self, fault: str) -> None:
        """Stop permanently, which frees the watches for other programs and avoids a retry loop."""
        if self.watcher:
            self.watcher.close()
        self.watcher, self.watch_fault = None, fault
        self._reset_folders({b""})
        self._on_change()
