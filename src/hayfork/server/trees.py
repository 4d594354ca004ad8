"""The server's table of trees. It alone decides which to index, load and drop."""

import contextlib
import functools
import gc
import logging
import os
import threading
import time
from pathlib import Path

from hayfork.client.trees import tree_to_consider
from hayfork.grep.index.manifest import UnusableIndexError, manifests_of_siblings, read_manifest
from hayfork.grep.site import Site
from hayfork.server import events
from hayfork.server.eligibility import Eligibility, Variables, decide
from hayfork.server.served import ServedTree
from hayfork.server.workers import ServerWorkers
from hayfork.system import programs
from hayfork.system.errors import HayforkError, IndexBusyError, SetupError
from hayfork.system.paths import enclosing_folders, index_folder
from hayfork.system.programs.dialect import RipgrepDialect
from hayfork.system.settings import Settings, load_settings
from hayfork.system.storage import lock_holder
from hayfork.system.users import private_memory_mb, return_free_memory
from hayfork.workspace import switches
from hayfork.workspace.location import TreeLocation, root_of

# Each text index takes two of the 128 inotify queues that Linux gives a user.
MAX_TEXT_INDEXES = 32
# A tree that was used this lately is not dropped for another's sake, or searches that go round
# the trees would never find one loaded.
_RECENT_SECONDS = 60
_TREES_WEIGHED_AT_ONCE = 2

_log = logging.getLogger("hayfork")
_key = functools.lru_cache(maxsize=1024)(os.path.realpath)


class Trees:
    """With `only`, it is the table of `hayfork serve`, which takes no other and is never idle."""

    def __init__(self, workers: ServerWorkers, only: ServedTree | None) -> None:
        self.only, self._workers = only, workers
        self._by_folder = {_key(str(only.site.index_folder)): only} if only else {}
        self._considered: set[str] = set()
        self._weighing = threading.Semaphore(_TREES_WEIGHED_AT_ONCE)
        self._closers: list[threading.Thread] = []
        self._changing, self._is_closed = threading.RLock(), False
        self._settings: Settings | None = None  # those of the latest client that loaded a tree

    def all(self) -> list[ServedTree]:
        return list(self._by_folder.values())

    def at(self, folder: str) -> ServedTree | None:
        return self._by_folder.get(_key(folder))

    def load(
        self, location: TreeLocation, env: Variables, *, wait_seconds: float = 0
    ) -> tuple[ServedTree, bool]:
        """The tree, and whether it is new. `env` is the client's, whose settings it gets."""
        folder = str(location.index_folder)
        if tree := self.at(folder):
            return tree, False
        if self.only:
            raise HayforkError(f"this server has only {self.only.root}")
        site, deadline = _site(location, env), time.monotonic() + wait_seconds
        while (owner := lock_holder(site.index_folder)) and not self.at(folder):
            if time.monotonic() >= deadline:
                raise IndexBusyError(f"{owner} is working on the index")
            time.sleep(0.02)
        with self._changing:
            if tree := self.at(folder):
                return tree, False
            if self._is_closed:
                raise ConnectionAbortedError("the server is stopping")
            tree = self._by_folder[_key(folder)] = ServedTree(site)
            self._settings = site.settings
        _log.info("serving %s from %s", site.root, folder)
        return tree, True

    def require_leave(self, location: TreeLocation, env: Variables) -> None:
        if not (self.at(str(location.index_folder)) or _may_load(env)):
            raise HayforkError("the server has not loaded this tree, and autostart is off")

    def load_for_search(
        self, location: TreeLocation, env: Variables, *, wait_seconds: float = 0
    ) -> ServedTree:
        """With its text index, unless the client forbids that or there is no room."""
        tree = self.at(str(location.index_folder))
        if tree and tree.has_text_index:
            return tree
        self.require_leave(location, env)
        self._make_room()
        tree, is_new = self.load(location, env, wait_seconds=wait_seconds)
        try:
            tree.load_text_index()
        except HayforkError as error:
            if is_new:
                self.drop(tree, str(error))
            raise
        return tree

    def consider(self, place: str, env: Variables) -> None:
        """Decide in the background whether the repository around a folder is worth an index."""
        root = tree_to_consider(place, env)
        if not root or self.only or not _may_load(env) or self.at(index_folder(root)):
            return
        with self._changing:
            if root not in self._considered:
                self._considered.add(root)
                threading.Thread(target=self._decide, args=[root, env], daemon=True).start()

    def release(self, tree: ServedTree, holder: str) -> None:
        tree.holders.pop(holder, None)
        if holder == tree.loaded_for:
            tree.loaded_for = next(iter(tree.holders), "")
            if not tree.loaded_for:
                self.drop(tree, "the backend that it was loaded for has closed")

    def check(self) -> None:
        """Drop the trees that are gone or idle, and one more if memory is short."""
        import psutil

        for tree in self.all():
            for holder in list(tree.holders):
                if not psutil.pid_exists(int(holder.partition(" ")[0])):
                    self.release(tree, holder)
            if reason := tree.reason_to_drop():
                self.drop(tree, reason)
            elif not self.only and self._is_unused_for(tree, tree.site.settings.idle_seconds):
                self.drop(tree, "idle")
        with self._changing:
            self._closers = [each for each in self._closers if each.is_alive()]
        if self._settings and not self._closers and len(self._by_folder) > 1:
            limit = self._settings.server_memory
            is_over = private_memory_mb(os.getpid()) + self._workers.memory_mb() > limit
            if is_over and (spare := self._least_used(self.all())):
                self.drop(spare, f"the server takes over {limit} MB")

    def drop(self, tree: ServedTree, reason: str) -> None:
        """A search that is under way goes on to its end."""
        with self._changing:
            if self.at(folder := str(tree.site.index_folder)) is not tree:
                return
            del self._by_folder[_key(folder)]
            if not self._is_closed:  # by then the log may be the next server's
                _log.info("dropping %s: %s", tree.root, reason)
            closer = threading.Thread(target=self._close, args=[[tree]], daemon=True)
            closer.start()
            self._closers.append(closer)

    def close_if_empty(self) -> bool:
        """In one step, so that no client is told that a stopping server has loaded its tree."""
        with self._changing:
            self._is_closed = not (self._by_folder or self._considered)
            return self._is_closed

    def close(self, reason: str) -> None:
        with self._changing:
            self._is_closed = True
            for tree in self.all():
                self.drop(tree, reason)
        for closer in self._closers:
            closer.join()

    def _close(self, trees: list[ServedTree]) -> None:
        """The list is emptied, so that the thread keeps no reference to the tree."""
        self._workers.forget(trees[0].site.index_folder)
        trees.pop().close()
        if self._by_folder:
            gc.unfreeze()
            gc.collect()
            gc.freeze()
            return_free_memory()

    def _make_room(self) -> None:
        indexed = [tree for tree in self.all() if tree.has_text_index]
        if len(indexed) >= MAX_TEXT_INDEXES:
            if not (spare := self._least_used(indexed)):
                raise HayforkError(f"{len(indexed)} other trees are in use")
            self.drop(spare, "other trees were used more recently")

    def _is_unused_for(self, tree: ServedTree, seconds: float) -> bool:
        if tree.is_in_use or time.monotonic() - tree.used_at <= seconds:
            return False
        if is_embedding := self._workers.status(tree).get("is_working"):
            tree.used_at = time.monotonic()
        return not is_embedding

    def _least_used(self, trees: list[ServedTree]) -> ServedTree | None:
        oldest_first = sorted(trees, key=lambda tree: tree.used_at)
        return next((t for t in oldest_first if self._is_unused_for(t, _RECENT_SECONDS)), None)

    def _decide(self, root: str, env: Variables) -> None:
        began, decision = time.monotonic(), Eligibility(root, "failed")
        try:
            with self._weighing:
                decision = decide(root, env)
            if decision.root != root:
                decision = Eligibility(root, "skipped_inside_index").remembered(env)
            if decision.eligible:
                self.load_for_search(TreeLocation.at(Path(root)), env)
            events.report(decision.event(env, began, "started" if decision.eligible else None))
        except (HayforkError, OSError) as error:
            events.report(decision.event(env, began, "failed", str(error)))
        finally:
            self._considered.discard(root)


def _may_load(env: Variables) -> bool:
    return not switches.is_off("autostart", env) and not switches.off_switch(env)


def location_of(folder: str, place: str) -> TreeLocation:
    """The tree of an index folder that a search in `place` has found, or was given."""
    roots = (root for root, each in enclosing_folders(place) if each == folder)
    if not (root := next(roots, None) or root_of(Path(folder))):
        raise SetupError(f"the index in {folder} does not name its tree; run `hayfork index`")
    return TreeLocation(Path(root), Path(folder))


def _site(location: TreeLocation, env: Variables) -> Site:
    """With the excludes of its index, or of another worktree's."""
    try:
        root, settings, manifest = str(location.root), load_settings(env), None
    except HayforkError as error:
        raise SetupError(str(error)) from error
    with contextlib.suppress(UnusableIndexError):  # it is then rebuilt
        manifest = read_manifest(location.index_folder)
    manifest = manifest or next((each for _, each in manifests_of_siblings(root)), None)
    dialect = RipgrepDialect.of(programs.ripgrep(root, env.get("PATH")), root)
    exclude = manifest.exclude if manifest else ()
    return Site(location.root, location.index_folder, exclude, dialect, settings)
