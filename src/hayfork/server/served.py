"""One tree in the server: its index folder's lock, its text index, and who is using it.

`loads.hf` in the index folder has a byte for each server that ended while it was loading the tree.
"""

import contextlib
import functools
import gc
import os
import shutil
import sys
import threading
import time
from collections.abc import Iterator
from dataclasses import asdict
from typing import TYPE_CHECKING, Any

from hayfork.grep.arguments import NeedsScan
from hayfork.grep.site import Site
from hayfork.server.cache import prune, update_known_trees
from hayfork.server.feed import Reporter
from hayfork.system import open_private
from hayfork.system.errors import HayforkError, SetupError, missing_package
from hayfork.system.paths import SANDBOXED_NAME
from hayfork.system.storage import FolderLock, is_same_file

if TYPE_CHECKING:
    from hayfork.grep.service import LiveIndex

LOADS_NAME = "loads.hf"
_MAX_FATAL_LOADS = 2


class ServedTree:
    def __init__(self, site: Site, *, watch: bool = True) -> None:
        """Raises IndexBusyError if another process owns the index."""
        self.site, self.root, self._watch = site, str(site.root), watch
        self.index: LiveIndex | None = None
        self.reporter = Reporter()
        self.holders: dict[str, bool] = {}  # `control.load`'s, and whether each is sandboxed
        self.loaded_for = ""  # the holder that it was loaded for, if any
        self.used_at = time.monotonic()
        self._users: list[None] = []
        self._loader: threading.Thread | None = None
        self._starting, self._is_closed = threading.Lock(), False
        self._publisher: threading.Thread | None = None
        self._may_publish = threading.Event()
        self._loads = site.index_folder / LOADS_NAME
        try:
            self._root_identity = site.root.stat()
        except OSError as error:
            raise HayforkError(f"{site.root}: {error.strerror}") from error
        self._lock = FolderLock(site.index_folder, "a Hayfork server")
        shutil.rmtree(site.index_folder / SANDBOXED_NAME, ignore_errors=True)  # a killed server's

    @property
    def is_in_use(self) -> bool:
        return bool(self._users or self.holders)

    @property
    def has_text_index(self) -> bool:
        """Or is loading it. A tree that is only asked questions does without, and without Numba."""
        return self._loader is not None

    @contextlib.contextmanager
    def in_use(self) -> Iterator[None]:
        self._users.append(None)
        try:
            yield
        finally:
            self._users.pop()
            self.used_at = time.monotonic()

    def load_text_index(self, *, despite_crashes: bool = False) -> None:
        """In the background, since Numba takes a second to load."""
        with self._starting:
            if self._loader or self._is_closed:
                return
            if lack := missing_package("numba"):
                raise HayforkError(lack)
            with contextlib.suppress(OSError), open(self._loads, "ab", opener=open_private) as file:
                if file.tell() >= _MAX_FATAL_LOADS and not despite_crashes:
                    raise SetupError(
                        f"the server ended twice while it was loading {self.root}, perhaps for "
                        "lack of memory; `hayfork index` tries again"
                    )
                file.write(b".")
            self._loader = threading.Thread(target=self._load, name="loader", daemon=True)
            self._loader.start()

    def hold(self, holder: str, *, is_sandboxed: bool) -> None:
        """A sandboxed agent's searches cannot reach the server, so the index is published."""
        self.holders[holder] = is_sandboxed
        with self._starting:
            if is_sandboxed and sys.platform == "linux" and not self._is_closed:
                self._may_publish.set()
                if not self._publisher:
                    self._publisher = threading.Thread(target=self._publish, daemon=True)
                    self._publisher.start()

    def loaded_index(self, *, wait: bool = False) -> "LiveIndex":
        if wait and self._loader:
            self._loader.join()
        if self.index is None:
            raise NeedsScan("the server is starting")
        return self.index

    def reason_to_drop(self) -> str | None:
        """If it can no longer be served. Takes the lock again if that has been deleted."""
        if not is_same_file(self.site.root, self._root_identity):
            return f"the tree {'was replaced' if os.path.exists(self.root) else 'is gone'}"
        if self.site.dialect.is_replaced():
            return f"{self.site.ripgrep} is gone or is another version"
        with self._starting:  # another thread may have dropped it, and be releasing the lock
            if self._is_closed or self._lock.is_intact():
                return None
            try:
                self._lock = self._lock.renewed()
            except HayforkError as error:
                return str(error)
        update_known_trees(self.root)
        return None

    def status(self) -> dict[str, Any]:
        status: dict[str, Any] = {"root": self.root, "notes": ()}
        if index := self.index:
            status |= asdict(index.health())
        elif not self._loader:
            why = missing_package("numba") or "the first search starts the text index"
            status["notes"] = (f"the server answers only `ask`; {why}",)
        return status

    def close(self) -> None:
        """Waits for the index to be stored."""
        with self._starting:
            self._is_closed = True
        self._may_publish.set()
        try:
            if self._publisher:  # which must not go on to delete the next server's files
                self._publisher.join()
            if self._loader:
                self._loader.join()
                if self.index:
                    self.index.close()
                self._note_survival()
        finally:
            self._lock.release()

    def _load(self) -> None:
        _load_numba()
        from hayfork.grep.service import LiveIndex

        update_known_trees(self.root)
        self.index = LiveIndex(self.site, self._note_survival, watch=self._watch)
        prune(self.site.settings)

    def _publish(self) -> None:
        from hayfork.grep.sandboxed.publishing import publish

        def is_wanted() -> bool:
            return any(list(self.holders.values())) and not self._is_closed

        with contextlib.suppress(NeedsScan):
            while not self._is_closed and self._may_publish.wait():
                self._may_publish.clear()
                publish(self.site, self.loaded_index(wait=True), is_wanted)

    def _note_survival(self) -> None:
        with contextlib.suppress(OSError):
            self._loads.unlink()


@functools.cache
def _load_numba() -> None:
    """What it makes is kept for good, so collecting garbage meanwhile would only slow it."""
    gc.disable()
    try:
        from hayfork.grep.index.paths import PathTable

        with contextlib.suppress(Exception):  # the writer meets it too, and reports it
            PathTable()  # the first call of a kernel imports the rest of Numba
    finally:
        gc.freeze()
        gc.enable()
