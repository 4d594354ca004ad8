"""A live index: the threads that keep it fresh, and its recovery from faults."""

import contextlib
import logging
import threading
import time
from collections import deque
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass

from hayfork.compiler import has_compiled
from hayfork.grep.arguments import NeedsScan
from hayfork.grep.index.arrays import take
from hayfork.grep.live.tree import Tree
from hayfork.grep.live.writer import Tally, Update, Writer
from hayfork.grep.routes import router, warm_up
from hayfork.grep.routes.candidates import MAX_UNINDEXED_FILES
from hayfork.grep.routes.explanation import Explanation
from hayfork.grep.routes.request import Command, Output, Request
from hayfork.grep.site import Site
from hayfork.grep.ugrep import search as ugrep
from hayfork.system.errors import HayforkError
from hayfork.system.users import return_free_memory

_log = logging.getLogger("hayfork")

# Changes come in bursts, and searches see them before they are indexed, so the writer waits for a
# pause.
_QUIET_SECONDS = 0.1
_MAX_WAIT_SECONDS = 1.0
_CHECK_SECONDS = 5.0
_RETRY_SECONDS = (1.0, 300.0)
_PUMP_PAUSE_SECONDS = 0.002
# Paths are never forgotten, so the index is reopened when most are of files long gone.
_SPARE_PATHS = 1_000_000
# With no more changes than this waiting, the index counts as complete.
_SMALL_BACKLOG = 100
_KEPT_UPDATES = 32
_LARGE_TREE_FILES = 5000


class _StopError(Exception):
    pass


@dataclass(frozen=True, slots=True)
class Health:
    complete: bool = False
    compiling: bool = False  # the start is slow because kernels have to be compiled
    files: int = 0
    indexed: int = 0
    pending: int = 0
    index_bytes: int = 0
    watcher: str | None = None
    notes: tuple[str, ...] = ()
    updates: tuple[Update, ...] = ()  # the latest that did something


class LiveIndex:
    def __init__(self, site: Site, on_ready: Callable[[], None], *, watch: bool) -> None:
        self._site, self._on_ready, self._watch = site, on_ready, watch
        self._open: tuple[Tree, Writer] | None = None
        self._searchable = self._built = False
        self._wake, self._retry, self._stopping = (threading.Event() for _ in range(3))
        self._updated = threading.Condition()
        self._requested = self._served = 0  # how many updates were requested, and how many done
        self._failures = 0
        self._flush_wanted = False
        self._fault: str | None = None  # what stops the writer now
        self._repair: str | None = None  # what was last found wrong with the stored index
        self._updates: tuple[Update, ...] = ()
        self._unsaid: deque[str] = deque(maxlen=1)
        self._thread = threading.Thread(target=self._keep, name="writer", daemon=True)
        self._thread.start()

    def search(self, request: Request, output: Output, notes: Explanation) -> int | Command:
        """As `router.answer`."""
        answer = ugrep.answer if request.is_grep else router.answer
        return answer(self.searchable_tree(may_lag=True), request, output, notes)

    def notice(self) -> str | None:
        """What the next client is to be told, once."""
        return take(self._unsaid)

    def health(self) -> Health:
        fault = self._fault  # read once, or a recovery could make it both noted and complete
        notes = [note for note in (fault, self._repair) if note]
        if not (opened := self._open):
            return Health(notes=tuple(notes))
        tree, writer = opened
        monitor, tally, pending = tree.monitor, writer.tally, 0
        intact = tree.store.segments_are_intact()
        if not intact:
            self._on_change()
        with contextlib.suppress(NeedsScan):
            monitor.barrier()
            if self._served != self._requested:
                waiting = monitor.changed_count() + monitor.position - writer.position
                pending = max(waiting + tally.files - tally.indexed, 1)
        if monitor.watch_fault:
            notes.append(
                f"not watching, so each search checks every file for changes: {monitor.watch_fault}"
            )
        if (watcher := monitor.watcher) and watcher.note:
            notes.append(watcher.note)
        if writer.listing_error:
            notes.append(f"searches scan until this ripgrep error is fixed: {writer.listing_error}")
        if monitor.overflows:
            notes.append(
                f"the watcher lost events {monitor.overflows} time(s), and every file was checked "
                "again; on Linux, `sudo sysctl fs.inotify.max_queued_events=N` makes that rarer"
            )
        return Health(
            complete=self._built and intact and not fault and pending <= _SMALL_BACKLOG,
            compiling=not self._built and has_compiled(),
            files=tally.files,
            indexed=tally.indexed,
            pending=pending,
            index_bytes=tree.store.size_bytes(),
            watcher=watcher.name if watcher else None,
            notes=tuple(notes),
            updates=self._updates,
        )

    def update(self) -> tuple[Tally, int]:
        """Wait until every change so far is stored. Returns the tally and the index's size."""
        self._flush_wanted = True
        wanted, failures = self._on_change(), self._failures
        if self._fault:
            self._retry.set()
        with self._updated:
            while not (self._served >= wanted and self._built and (opened := self._open)):
                self._updated.wait(_CHECK_SECONDS)
                if self._failures > failures or self._stopping.is_set():
                    raise HayforkError(self._fault or "the server is stopping")
        return opened[1].tally, opened[0].store.size_bytes()

    def close(self) -> None:
        self._stopping.set()
        self._wake.set()
        self._retry.set()
        self._thread.join()

    def searchable_tree(self, *, may_lag: bool = False) -> Tree:
        """`may_lag` is for a search, which counts the unindexed files in its own folders."""
        if not (opened := self._open) or not self._searchable:
            raise NeedsScan(self._fault or "the server is starting")
        tree, writer = opened
        if not may_lag and writer.tally.files - writer.tally.indexed > MAX_UNINDEXED_FILES:
            raise NeedsScan(self._fault or "the index is being built")
        return tree

    def _on_change(self) -> int:
        with self._updated:
            self._requested += 1
            self._wake.set()
            return self._requested

    def _keep(self) -> None:
        delay = _RETRY_SECONDS[0]
        while not self._stopping.is_set():
            try:
                self._keep_open()
            except _StopError:
                pass
            except Exception as error:
                expected = isinstance(error, OSError | HayforkError | NeedsScan)
                cause = error.strerror if isinstance(error, OSError) and error.strerror else error
                fault = f"the index in {self._site.index_folder} cannot be updated: {cause}"
                delay = min(2 * delay, _RETRY_SECONDS[1]) if self._fault else _RETRY_SECONDS[0]
                if fault != self._fault:
                    self._say(f"{fault}. Searches scan until that is fixed", trace=not expected)
                with self._updated:
                    self._fault, self._failures = fault, self._failures + 1
                    self._updated.notify_all()
                self._retry.wait(delay)
                self._retry.clear()

    def _keep_open(self) -> None:
        """Open the index and keep it up to date, until it must be opened afresh."""
        tree = Tree(self._site, watch=self._watch, on_change=self._on_change)
        writer = Writer(tree)
        threading.Thread(target=_pump, args=[tree], name="watcher", daemon=True).start()
        try:
            if damage := writer.load():
                self._repair = f"the index {damage}, so it was rebuilt"
                self._say(f"the index {damage}; it is being rebuilt, and searches stay correct")
            self._open = tree, writer
            self._flush_wanted = True
            with ThreadPoolExecutor(1) as pool:  # ripgrep's walks overlap the guarding of files
                self._update(writer, lambda: pool.submit(warm_up.learn_usual_rules, tree))
            warm_up.load_kernels(tree)
            warm_up.learn_usual_rules(tree)
            self._searchable = True
            self._on_ready()
            return_free_memory()
            _log.info("%s: indexing complete: %d files", self._site.root, writer.tally.indexed)
            if tree.monitor.watch_fault:
                _log.warning("not watching %s: %s", self._site.root, tree.monitor.watch_fault)
            with self._updated:
                self._built, self._fault = True, None
                self._updated.notify_all()
            if writer.tally.files >= _LARGE_TREE_FILES:
                ugrep.warm_up(tree)
            self._follow(tree, writer)
        finally:
            self._open, self._searchable, self._built = None, False, False
            tree.monitor.close()

    def _follow(self, tree: Tree, writer: Writer) -> None:
        rest_until = 0.0
        while True:
            woken = self._wake.wait(_CHECK_SECONDS)
            if woken:
                self._wait_for_lull(rest_until)
            if not tree.store.segments_are_intact():
                return None
            if self._stopping.is_set():
                with contextlib.suppress(OSError):
                    writer.flush()
                return None
            if len(tree.paths) > 2 * writer.tally.files + _SPARE_PATHS:
                return writer.flush()
            if woken or time.monotonic() > writer.due or not tree.store.manifest_is_intact():
                began = time.monotonic()
                self._update(writer)
                warm_up.learn_usual_rules(tree)
                # Spend at most half the time on updates, however fast the tree changes.
                rest_until = 2 * time.monotonic() - began

    def _wait_for_lull(self, earliest: float) -> None:
        latest = max(time.monotonic() + _MAX_WAIT_SECONDS, earliest)
        while not self._flush_wanted and (now := time.monotonic()) < latest:
            self._wake.clear()
            if self._stopping.wait(_QUIET_SECONDS) or (now >= earliest and not self._wake.is_set()):
                return

    def _update(self, writer: Writer, on_listed: Callable[[], object] | None = None) -> None:
        with self._updated:
            self._wake.clear()
            requested, flush, self._flush_wanted = self._requested, self._flush_wanted, False
        self._check_stopping()
        done = writer.update(self._check_stopping, everything=flush, on_listed=on_listed)
        if done.phase != "watch" or done.changed or done.added or done.deleted:
            self._updates = (*self._updates, done)[-_KEPT_UPDATES:]
        if flush:
            writer.flush()
        with self._updated:
            self._served = requested
            self._updated.notify_all()

    def _check_stopping(self, *_: int) -> None:
        if self._stopping.is_set():
            raise _StopError

    def _say(self, notice: str, *, trace: bool = False) -> None:
        """Log the notice, and show it once to the next client that searches."""
        _log.warning("%s: %s", self._site.root, notice, exc_info=trace)
        self._unsaid.append(notice)


def _pump(tree: Tree) -> None:
    """Drain the watcher between searches, so that its queue does not overflow."""
    while watcher := tree.monitor.watcher:
        with contextlib.suppress(NeedsScan):
            watcher.wait(tree.monitor.locked)
            tree.monitor.barrier(complete=False)
        time.sleep(_PUMP_PAUSE_SECONDS)
