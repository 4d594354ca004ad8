"""The one writer of a tree's chunks.

It adds what an asker wants, and retires what is gone. An asker's rules remove nothing, so no
question undoes another's reading. A server, a command without one and `hayfork index --semantic`
each have an indexer, and take turns with the folder's lock, a batch at a time.
"""

import contextlib
import math
import os
import threading
import time
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from itertools import chain, islice
from pathlib import Path
from typing import TypeVar

from hayfork.semantic.indexing.feed import Feed, News
from hayfork.semantic.indexing.order import likeliest_first
from hayfork.semantic.indexing.view import View, WantedFiles
from hayfork.semantic.indexing.workers import ChunkWorkers
from hayfork.semantic.purging import purge_old_indexes
from hayfork.semantic.question import NoFilesError
from hayfork.semantic.selection import Rules, Selector, marked_vendored, vendor_folders
from hayfork.semantic.store.catalog import ChunkCatalog
from hayfork.semantic.store.schema import StoreDamagedError
from hayfork.semantic.store.snapshot import ChunkSnapshot
from hayfork.semantic.store.writer import ChunkStore, look_at
from hayfork.system.errors import HayforkError, IndexBusyError, unwritable
from hayfork.system.storage import FolderLock, publish
from hayfork.workspace.location import ROOT_NAME, TreeLocation, within
from hayfork.workspace.roots import sibling_worktrees
from hayfork.workspace.tracked import TrackedHiddenFiles

Result = TypeVar("Result")
OnProgress = Callable[[int, int], object]

_BATCH_SECONDS = 0.4
_TURN_SECONDS = 0.5
_STALLED_SECONDS = 5.0
# With starting Python and the last file's reading, a first answer then takes under five seconds.
_READING_SECONDS = 3.5
_FEW_FILES = 50
# A worker takes as long to start as this many files take to read. More workers than the maximum
# would only wait for SQLite.
_FILES_PER_WORKER, _MAX_WORKERS = 75, 4
_REMEMBERED_RULES = 8
_PLACEHOLDERS = ("/.gitignore", "/.gitkeep", "/.keep")  # keep an ignored folder in Git


@dataclass(frozen=True, slots=True)
class Need:
    """Which files must be read before a question is answered, and how long that may take."""

    paths: tuple[str, ...] = ()  # none means the whole tree
    terms: Sequence[str] = ()  # of the question
    has_deadline: bool = False  # a server will read whatever takes more than a few seconds
    on_progress: OnProgress | None = None
    share: float = 1  # of those seconds
    began: float = field(default_factory=time.monotonic)

    def deadline(self) -> float:
        """For a step that starts now. It gets some time even if earlier steps used it all."""
        if not self.has_deadline:
            return math.inf
        seconds = self.share * _READING_SECONDS
        return max(self.began + seconds, time.monotonic() + seconds / 3)


class Indexer:
    """Safe to share between threads. Its lock is held to read files, never to use a view."""

    def __init__(self, location: TreeLocation, feed: Feed, cores: int) -> None:
        self.location, self.feed, self._cores = location, feed, cores
        self.is_frozen = False  # the store cannot be written, so what has changed stays unread
        self._lock = threading.Lock()
        self._store = ChunkStore(location.semantic_folder, location.root)
        self._catalog: ChunkCatalog | None = None
        self._news: News | None = None
        self._listed: frozenset[str] = frozenset()
        self._vendor_folders: list[str] = []
        self._vendored: frozenset[str] = frozenset()
        self._unlisted: set[str] = set()  # and perhaps still stored
        self._wanted: dict[Rules, WantedFiles] = {}  # the latest comes last
        self._tracked = TrackedHiddenFiles(location.root)
        self._own = location.own_files()

    def with_view(self, rules: Rules, need: Need | None, task: Callable[[View], Result]) -> Result:
        """Read what is needed, if anything, and give `task` a view of the result."""

        def attempt() -> Result:
            view = self._read_and_view(rules, need)
            with contextlib.closing(view.snapshot):
                return task(view)

        return self._mending(attempt)

    def open_view(self, rules: Rules, need: Need) -> View:
        """The caller closes its snapshot, and calls `reset` if that turns out to be damaged."""
        return self._mending(lambda: self._read_and_view(rules, need))

    def reset(self) -> None:
        with self._lock, self._turn(_STALLED_SECONDS):
            self._store.reset()
            self._wanted.clear()

    def read_batch(self, rules: Rules) -> tuple[int, int]:
        """For the background. Returns how many files the rules admit, and how many are unread."""

        def attempt() -> tuple[int, int]:
            with self._lock:
                # Without a watcher, listing means a walk, so it is done only for a question.
                if is_current := self.feed.is_watching() or self._news is None:
                    self._list_files()
                self._compare(wanted := self._files_for(rules))
                if is_current:
                    self._remove(self._unlisted, self._store.unlist)
                if wanted.unread:
                    self._read_some(wanted, list(reversed(wanted.unread)))
                if not wanted.unread:
                    self._record_checksum()
                return len(wanted.paths), len(wanted.unread)

        return self._mending(attempt)

    def keep_only(self, paths: frozenset[str]) -> None:
        with self._lock:
            others = self._store.paths(retired_too=True) - paths
            self._remove(others, self._store.forget, _STALLED_SECONDS)
            self._record_checksum()

    def close(self) -> None:
        with self._lock:
            self._record_checksum()
            self._store.close()

    def _record_checksum(self) -> None:
        """If this fails, the only loss is that no other worktree starts from this store."""
        if self._store.lacks_checksum and self.location.is_indexed():
            with contextlib.suppress(HayforkError), self._turn(_TURN_SECONDS):
                self._store.record_checksum()

    def _mending(self, attempt: Callable[[], Result]) -> Result:
        try:
            return attempt()
        except StoreDamagedError:
            self.reset()
            return attempt()

    def _read_and_view(self, rules: Rules, need: Need | None) -> View:
        with self._lock:
            if need:
                self._list_files()
            wanted = self._files_for(rules)
            if need:
                self._require_files(wanted.selector, need.paths)
            self._compare(wanted)
            if need and not self.is_frozen:
                self._catch_up(wanted, need)
            return self._view(wanted)

    def _files_for(self, rules: Rules) -> WantedFiles:
        wanted, facts = self._wanted.pop(rules, None), (self._tracked.now(), self._vendored)
        if not wanted or (wanted.selector.tracked, wanted.selector.vendored) != facts:
            wanted = WantedFiles(Selector(self.location.root, rules, *facts))
        self._wanted[rules] = wanted
        if len(self._wanted) > _REMEMBERED_RULES:
            del self._wanted[next(iter(self._wanted))]
        return wanted

    def _list_files(self) -> None:
        news = self.feed.news()
        if not self._news or news.listed is not self._news.listed:
            listed = frozenset(path for path in news.listed if not self._own.match(path))
            if listed != self._listed:
                self._unlisted = (self._unlisted | self._listed) - listed
                self._listed, self._vendor_folders = listed, vendor_folders(listed)
        # The feed says nothing of a mark that is ignored.
        self._vendored = marked_vendored(self.location.root, self._vendor_folders)
        self._news = news
        for wanted in self._wanted.values():
            wanted.suspect(news.suspects)

    def _require_files(self, selector: Selector, scopes: tuple[str, ...]) -> None:
        for scope in scopes or ("",):
            ends = _PLACEHOLDERS if scope else ()
            inside = (p for p in filter(within(scope), self._listed) if not p.endswith(ends))
            first = list(islice(inside, 1))
            if all(map(selector.withheld_by_setting, chain(first, inside))):
                # Only an ignored folder may be searched as a tree of its own: an excluded one could
                # escape its rules, which would be read from the new root.
                raise NoFilesError(self.location.root / scope, is_ignored=not first)

    def _compare(self, wanted: WantedFiles) -> None:
        if self._store.changed_elsewhere() or not self.location.is_indexed():
            self._open_store(wanted.selector)
            self._unlisted = self._store.paths() - self._listed
            for each in self._wanted.values():
                each.suspect(None)
        wanted.compare(self._listed, self._store)

    def _open_store(self, selector: Selector) -> None:
        """Opening an intact store writes nothing, so it needs no lock."""
        if self.location.is_indexed() and self._store.open():
            return
        with self._turn(_STALLED_SECONDS):
            purge_old_indexes(self.location.semantic_folder)
            if not self._store.open() and not self._copy_siblings_store(selector):
                self._store.reset()
            try:
                publish(
                    self.location.semantic_folder / ROOT_NAME, [os.fsencode(self.location.root)]
                )
            except OSError as error:
                raise unwritable(self.location.semantic_folder, error) from error

    def _copy_siblings_store(self, selector: Selector) -> bool:
        siblings = map(TreeLocation.at, map(Path, sibling_worktrees(str(self.location.root))))
        return any(
            self._store.copy_from(each.semantic_folder, selector.withholds) for each in siblings
        )

    def _catch_up(self, wanted: WantedFiles, need: Need) -> None:
        """Read what is unread, unless time runs out or another process is stuck writing."""
        root, paths = self.location.root, list(reversed(wanted.unread))
        # An unlisted file that exists is kept: it may be newer than our list, or another asker's.
        with contextlib.suppress(IndexBusyError):
            gone = {path for path in self._unlisted if not look_at(root, path)}
            self._remove(gone, self._store.unlist)
        if len(paths) > _FEW_FILES:
            if need.has_deadline:
                paths = list(filter(within(*need.paths), paths))
            paths = self._restore(wanted, paths, need.deadline())
            if need.has_deadline and len(paths) > _FEW_FILES:
                paths = likeliest_first(root, paths, need.terms, need.share)
        deadline = need.deadline()
        total, began = len(paths), time.monotonic()
        advanced_at = began
        count = min(self._cores, _MAX_WORKERS, total // _FILES_PER_WORKER)
        with ChunkWorkers(count) if count > 1 else contextlib.nullcontext() as workers:
            while paths:
                if need.on_progress:
                    # Counts only the files that there is time for, as the wait ends with those.
                    done, spent = total - len(paths), time.monotonic() - began
                    in_time = done * (deadline - began) / spent if done else total
                    need.on_progress(done, max(done, int(min(in_time, total))))
                try:
                    self._read_some(wanted, paths, deadline, workers)
                except IndexBusyError:
                    self._compare(wanted)  # the other process may be doing the same work
                before, paths = len(paths), [path for path in paths if path in wanted.unread]
                now = time.monotonic()
                advanced_at = now if len(paths) < before else advanced_at
                if now > min(deadline, advanced_at + _STALLED_SECONDS):
                    return

    def _restore(self, wanted: WantedFiles, paths: list[str], deadline: float) -> list[str]:
        """Restore the files whose text is already stored, which is quick. Returns the rest."""
        stored = self._store.paths(retired_too=True)
        waiting = [path for path in paths if path in stored]
        with contextlib.suppress(IndexBusyError):
            while waiting and time.monotonic() < deadline:
                taken: list[str] = []
                with self._turn(_TURN_SECONDS):
                    batch = _batch(waiting, taken, deadline)
                    new = self._store.restore(batch, wanted.selector.includes)
                for path in set(taken) - new:
                    del wanted.unread[path]
                del waiting[: len(taken)]
        return [path for path in paths if path in wanted.unread]

    def _read_some(
        self, wanted: WantedFiles, paths: Sequence[str], deadline: float = math.inf,
        workers: ChunkWorkers | None = None,
    ) -> None:  # fmt: skip
        """Read as many of these files as there is time for while the lock is held once."""
        taken: list[str] = []
        with self._turn(_TURN_SECONDS):
            self._store.refresh(_batch(paths, taken, deadline), wanted.selector.includes, workers)
        for path in taken:
            del wanted.unread[path]

    def _remove(
        self, paths: set[str], how: Callable[[set[str]], None], wait_seconds: float = _TURN_SECONDS
    ) -> None:
        if paths:
            with self._turn(wait_seconds):
                how(paths)
            self._unlisted = self._unlisted - paths
            for wanted in self._wanted.values():
                wanted.suspect(paths)

    def _view(self, wanted: WantedFiles) -> View:
        snapshot = ChunkSnapshot(self.location.semantic_folder, self._catalog)
        self._catalog, unread = snapshot.catalog, frozenset(wanted.unread)
        # What another process has added since is newer, but a build may also have dropped files.
        if self._store.changed_elsewhere():
            lacking = wanted.paths - snapshot.paths()
            unread |= {path for path in lacking if look_at(self.location.root, path)}
        snapshot.catalog = wanted.select(snapshot.catalog, unread)
        trouble = self._news.trouble if self._news else ""
        return View(
            snapshot, wanted.selector, self.feed, self._listed, wanted.paths, unread, trouble,
            wanted.known,
        )  # fmt: skip

    def _turn(self, wait_seconds: float) -> FolderLock:
        return FolderLock(self.location.semantic_folder, "another Hayfork", wait_seconds)


def _batch(paths: Sequence[str], taken: list[str], deadline: float) -> Iterator[str]:
    """Yields paths until the batch's time is up, and adds them to `taken`."""
    end = min(time.monotonic() + _BATCH_SECONDS, deadline)
    for path in paths:
        taken.append(path)
        yield path
        if time.monotonic() > end:
            return
