"""The server: it answers requests about its trees, and stops when it has none."""

import contextlib
import logging
import math
import os
import pickle
import threading
import time
from collections.abc import Mapping, Sequence
from dataclasses import asdict
from pathlib import Path
from typing import Any

from hayfork import __version__
from hayfork.grep.routes.request import Request
from hayfork.history.intake import keep_up
from hayfork.server import searching
from hayfork.server.feed import ChangeReport
from hayfork.server.requests import NOT_UNDERSTOOD, Frame, handler, json_frame, read_request
from hayfork.server.served import ServedTree
from hayfork.server.trees import Trees, location_of
from hayfork.server.workers import ServerWorkers
from hayfork.system import protocol, rank
from hayfork.system.daemon.connection import Connection
from hayfork.system.daemon.listener import Listener
from hayfork.system.errors import HayforkError
from hayfork.system.settings import load_settings
from hayfork.system.storage import FolderLock
from hayfork.system.users import allow_open_files
from hayfork.workspace.location import TreeLocation

_log = logging.getLogger("hayfork")
_CHECK_SECONDS = 1.0
_GRACE_SECONDS = 1.0
# With no tree it waits this long for a request, and longer if it has a fault to tell of.
_EMPTY_SECONDS, _FAULT_SECONDS = 2.0, 30.0
# An index's lock may be held by a server that is still stopping.
_HANDOVER_SECONDS = 5.0
_OPEN_FILES = 4096


class Server:
    def __init__(self, folder: Path, only: ServedTree | None = None) -> None:
        """With `only`, it is `hayfork serve`, and listens in that tree's index folder."""
        self._folder = folder
        self._lock = None if only else FolderLock(folder, "a Hayfork server")
        self._workers = ServerWorkers(folder)
        self._trees = Trees(self._workers, only)
        self._stop_reason, self._wake = "", threading.Event()
        self._stays_until = 0.0 if only else time.monotonic() + _EMPTY_SECONDS
        self._listener = Listener(folder, handler(self._reply))

    def wish(self, index_folder: str, places: Sequence[str], env: Mapping[str, str]) -> None:
        """Get ready, in the background, for a search like the one that started this server."""

        def prepare() -> None:
            stays_for = 0.0
            try:
                if index_folder:
                    location = location_of(index_folder, places[0])
                    self._trees.load_for_search(location, env, wait_seconds=_HANDOVER_SECONDS)
                searching.prepare_for(self._trees, places, env)
            except (HayforkError, OSError) as error:
                _log.warning("%s", error)
                stays_for = _FAULT_SECONDS
            finally:
                self._stays_until = time.monotonic() + stays_for

        self._stays_until = math.inf
        threading.Thread(target=prepare, daemon=True).start()

    def run(self) -> None:
        """Serve until asked to stop, interrupted, or left with no tree."""
        allow_open_files(_OPEN_FILES)
        _log.info("listening in %s (pid %d)", self._folder, os.getpid())
        keep_up()
        reason = "it was interrupted"
        try:
            reason = self._serve()
            _log.info("stopping: %s", reason)
        finally:
            self._listener.stop_accepting()
            if self._lock:  # so that the next server need not wait for the trees to be stored
                self._lock.release()
            self._listener.close(_GRACE_SECONDS)
            self._trees.close(reason)
            self._workers.close()

    def stop(self, reason: str = "a stop was requested") -> None:
        """Safe in a signal handler, where setting an event could deadlock."""
        self._stop_reason = reason
        threading.Thread(target=self._wake.set).start()

    def _serve(self) -> str:
        while not self._stop_reason:
            self._wake.wait(_CHECK_SECONDS)
            self._wake.clear()
            self._trees.check()
            self._workers.check()
            is_needed = self._listener.is_busy() or time.monotonic() < self._stays_until
            if (self._trees.only or not is_needed) and self._trees.close_if_empty():
                return "no tree is loaded"
            self._mend_folder()
        return self._stop_reason

    def _mend_folder(self) -> None:
        """Take the lock and make the socket again if they have been deleted."""
        try:
            self._lock = self._lock and self._lock.renewed()
            if not self._listener.is_reachable():
                old, self._listener = self._listener, Listener(self._folder, handler(self._reply))
                old.close(_GRACE_SECONDS)
        except HayforkError as error:
            self._stop_reason = str(error)

    def _reply(self, connection: Connection, fields: list[bytes]) -> Frame:
        if len(fields) < 2:
            raise HayforkError(NOT_UNDERSTOOD)
        version, operation, *rest = fields
        if operation in (b"status", b"stop"):
            tree = self._trees.only or (self._trees.at(os.fsdecode(rest[0])) if rest else None)
            if operation == b"stop":
                return json_frame(self._stop(tree) if tree or not rest else {})
            return json_frame(self._status(tree, connection) if tree else {})
        if version != protocol.VERSION:
            if rank(version) <= rank(protocol.VERSION):
                raise HayforkError(f"the server is of another version ({__version__})")
            self.stop("a newer Hayfork is in use")
            return protocol.OUTDATED, b"the server is of an older version, and is being replaced"
        if operation == b"search":
            return searching.reply(self._trees, read_request(rest, connection), connection)
        if operation in (b"navigate", b"ask", b"question"):
            return self._workers.relay(operation, rest, read_request(rest, connection), connection)
        if operation == b"load":
            return json_frame(self._load(read_request(rest, connection), connection))
        if operation not in (b"update", b"release", b"news") or not rest:
            raise HayforkError(NOT_UNDERSTOOD)
        if not (tree := self._trees.at(os.fsdecode(rest[0]))):
            return json_frame({})
        if operation == b"news":
            return protocol.REPLY, pickle.dumps(self._news(tree, *rest[1:]))
        if operation == b"update":
            return json_frame(_update(tree))
        self._trees.release(tree, os.fsdecode(rest[1]))
        self._exit_if_empty()
        return json_frame({"is_loaded": self._trees.at(os.fsdecode(rest[0])) is tree})

    def _stop(self, tree: ServedTree | None) -> dict[str, int]:
        if tree:
            self._trees.drop(tree, "a stop was requested")
            self._exit_if_empty()
        else:
            self.stop()
        return {"pid": os.getpid()}

    def _exit_if_empty(self) -> None:
        self._stays_until = 0.0
        # A little later, or this very request would count as work under way.
        threading.Timer(0.02, self._wake.set).start()

    def _load(self, request: Request, connection: Connection) -> dict[str, object]:
        purpose, holder = request.args
        location = TreeLocation(Path(request.cwd), Path(request.index_folder))
        if purpose != "command":
            self._trees.require_leave(location, request.env)
        try:
            tree, is_new = self._trees.load(location, request.env, wait_seconds=_GRACE_SECONDS)
        except ConnectionAbortedError:
            connection.hang_up()  # so that the client starts another server
            raise
        if tree.root != request.cwd:
            raise HayforkError(f"the index in {request.index_folder} is of {tree.root}")
        with tree.in_use():
            try:
                if purpose != "ask":
                    tree.load_text_index(despite_crashes=purpose == "command")
                if holder:
                    tree.hold(holder, is_sandboxed=load_settings(request.env).sandboxed_searches)
            except HayforkError as error:
                if is_new:
                    self._trees.drop(tree, str(error))
                return {"is_new": False, "refusal": str(error)}
            if is_new and purpose == "backend":
                tree.loaded_for = holder
        return {"is_new": is_new}

    def _news(self, tree: ServedTree, seen: bytes = b"", wants_index: bytes = b"") -> ChangeReport:
        if wants_index:
            with contextlib.suppress(HayforkError):  # the worker then walks the tree
                self._trees.load_for_search(tree.site, {})
        return tree.reporter.report(tree.index, int(seen) if seen else None)

    def _status(self, tree: ServedTree, connection: Connection) -> dict[str, Any]:
        status, asked = tree.status(), self._workers.status(tree)
        notes = [*status["notes"], *asked.get("notes", ())]
        if difference := connection.view_difference():
            why = f"{protocol.OTHER_VIEW} ({difference})"
            notes.append(f"searches from here scan: {why}; `hayfork stop` stops the server")
        own = {"running": True, "pid": os.getpid(), "version": __version__, "notes": notes}
        return status | asked | own | {"holders": sorted(tree.holders)}


def _update(tree: ServedTree) -> dict[str, int]:
    with tree.in_use():
        tree.load_text_index(despite_crashes=True)
        tally, size = tree.loaded_index(wait=True).update()
    return {**asdict(tally), "index_bytes": size}
