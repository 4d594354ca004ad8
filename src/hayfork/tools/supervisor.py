"""Keeping one tree served: have it loaded, poll it, and have it loaded again a few times."""

import contextlib
import logging
import os
import threading
import time
from collections.abc import Callable
from dataclasses import fields
from pathlib import Path
from typing import Any, Literal

from hayfork.client import control, search
from hayfork.server.eligibility import Eligibility, wants_warm_start
from hayfork.server.events import IndexingEvent, OnEvent, ServerErrorEvent, ServerErrorType
from hayfork.system import make_private_folder, spawn
from hayfork.system.errors import HayforkError, SetupError
from hayfork.system.paths import server_folder
from hayfork.system.storage import await_release, lock_holder
from hayfork.workspace.location import TreeLocation

State = Literal["ineligible", "starting", "indexing", "ready", "restarting", "fallback", "closed"]
Readiness = Literal["server-not-running", "in-progress", "ready", "unknown"]

_log = logging.getLogger("hayfork")

POLL_SECONDS = 5.0
MAX_RESTARTS = 3
# Polls are closer together at first, since a stored index is ready within a second or two.
_FIRST_POLL_SECONDS = 0.1
_STARTING_POLL_SECONDS = 0.25  # a new server soon exits if it is given no tree
_STOP_SECONDS = 5.0
_REFUSED = 2  # the exit code of a server that could not start, and logged why


def probe(folder: str) -> tuple[Readiness, dict[str, Any]]:
    """The server's readiness, and its whole status reply."""
    try:
        reply = control.about(folder, b"status")
    except (HayforkError, ValueError):
        return "unknown", {}
    if reply is None:
        return "server-not-running", {}
    return "ready" if reply.get("complete") else "in-progress", reply


class Supervisor:
    """Only its own thread changes its state. `on_change` is called after each poll."""

    def __init__(
        self,
        decision: Eligibility,
        began: float,
        purpose: control.Purpose,
        *,
        may_start: bool,
        report: OnEvent,
        on_change: Callable[[], None],
    ) -> None:
        self.root, self._tree = decision.root, TreeLocation.at(Path(decision.root))
        self._folder, self._name = str(self._tree.index_folder), f"{os.getpid()} {id(self)}"
        self.owns_server = False  # the tree was loaded for it
        self.state: State = "starting"
        self.readiness: Readiness = "server-not-running"
        self.failure: str | None = None
        self.pid: int | None = None
        self.restarts = 0
        self._unreported: tuple[Eligibility, float] | None = decision, began
        self._may_start, self._report, self._on_change = may_start, report, on_change
        self._child: spawn.Process | None = None
        self._purpose, self._had_server = purpose, False
        self._updates_seen_ns = time.time_ns()
        self._wake, self._closing = threading.Event(), threading.Event()
        self._thread = threading.Thread(target=self._supervise, name="supervisor", daemon=True)
        self._thread.start()

    def poll_now(self) -> None:
        self._wake.set()

    def close(self) -> None:
        """The tree stays loaded if it was before, or if another backend holds it."""
        self._closing.set()
        self._wake.set()
        self._thread.join()

    def _supervise(self) -> None:
        pause = _FIRST_POLL_SECONDS
        try:
            while not self._closing.is_set() and not self.failure:
                self._wake.clear()
                self._poll()
                self._on_change()
                if self.state == "ready":
                    self._rest(POLL_SECONDS)
                    pause = _FIRST_POLL_SECONDS
                elif not self.failure:
                    is_awaited = self._child and not self._had_server
                    self._rest(min(pause, _STARTING_POLL_SECONDS) if is_awaited else pause)
                    pause = min(1.5 * pause, POLL_SECONDS)
        finally:
            self._report_startup("cancelled")
            self._release()

    def _rest(self, seconds: float) -> None:
        if not self._closing.is_set():
            self._wake.wait(seconds)

    def _poll(self) -> None:
        if self._child and (exit_code := self._child.poll()) is not None:
            self._child = None
            if exit_code:
                return self._note_death(exit_code)
        readiness, reply = probe(self._folder)
        if readiness == "server-not-running":
            self.readiness, self.pid, self.owns_server = readiness, None, False
            return self._have_it_loaded()
        if reply and self._name not in reply.get("holders", ()):
            self._hold()
        if self.failure:
            return None
        self.readiness, self.pid, self._had_server = readiness, reply.get("pid", self.pid), True
        self._report_updates(reply.get("updates", []))
        if readiness == "ready" or (reply and not wants_warm_start()):
            self._report_startup("started" if self.owns_server else "reused")
        self.state = "ready" if readiness == "ready" else "indexing"

    def _have_it_loaded(self) -> None:
        if lock_holder(self._tree.index_folder):  # by `hayfork index`, or a server that is stopping
            self.state = "indexing"
            return
        if not (self._may_start and os.path.isdir(self.root)):
            self.state = "ineligible"
            return
        if self._had_server:
            if self._child and not lock_holder(Path(server_folder())):
                return  # how it has ended will be known in a moment
            if self.restarts == MAX_RESTARTS:
                message = f"the server stopped again after {MAX_RESTARTS} restarts"
                self._fail("restart_limit", None, message)
                return
            self.restarts += 1
            self.state, self._had_server = "restarting", False
            message = f"the server has stopped; restart {self.restarts} of {MAX_RESTARTS}"
            self._report(ServerErrorEvent(self.root, "disappeared", None, message))
        if self._hold():
            self._had_server = True
        elif not (self._child or self.failure):
            self._spawn()

    def _hold(self) -> bool:
        """False if there is no server to ask, or it refuses."""
        try:
            is_new = control.load(self._tree, self._purpose, self._name)
        except (control.NoServerError, OSError):
            return False
        except HayforkError as error:
            if isinstance(error, SetupError) or not lock_holder(self._tree.index_folder):
                self._fail("abnormal_exit", None, str(error))
            return False
        self.owns_server = bool(is_new)
        return is_new is not None

    def _release(self) -> None:
        with contextlib.suppress(HayforkError):
            reply = control.about(self._folder, b"release", self._name.encode())
            if reply and not reply["is_loaded"]:
                await_release(self._tree.index_folder, _STOP_SECONDS)

    def _spawn(self) -> None:
        """As a child, to learn how it ends. It outlives this process if it has other trees."""
        log = Path(search.log_path())
        try:
            make_private_folder(log.parent)
            child = spawn.start(search.server_command(), log, cwd="/", start_new_session=True)
        except OSError as error:
            return self._fail("spawn_failed", None, f"no server can start: {error}")

        def wake_at_exit() -> None:
            child.wait()
            self._wake.set()

        self._child = child
        threading.Thread(target=wake_at_exit, daemon=True).start()

    def _note_death(self, exit_code: int) -> None:
        if exit_code == _REFUSED:  # any other log may end in a traceback that quotes a search
            said = spawn.last_words(Path(search.log_path()))
            return self._fail("abnormal_exit", exit_code, f"the server exited: {said}")
        killed = exit_code < 0
        end = f"was killed by signal {-exit_code}" if killed else f"exited with {exit_code}"
        message = f"the server {end}, likely for lack of memory (see the max_memory setting)"
        self._fail("killed" if killed else "abnormal_exit", exit_code, message)

    def _fail(self, kind: ServerErrorType, exit_code: int | None, message: str) -> None:
        _log.warning("%s: %s; searches use plain ripgrep from now on", self.root, message)
        self._report(ServerErrorEvent(self.root, kind, exit_code, message))
        self._report_startup("failed", message)
        self.failure, self.readiness, self.pid = message, "server-not-running", None
        self.state = "fallback"

    def _report_startup(self, outcome: str, error: str | None = None) -> None:
        if self._unreported:
            (decision, began), self._unreported = self._unreported, None
            self._report(decision.event(os.environ, began, outcome, error))

    def _report_updates(self, updates: list[dict[str, Any]]) -> None:
        names = [field.name for field in fields(IndexingEvent) if field.name != "root"]
        for update in updates:
            if update["ended_ns"] > self._updates_seen_ns:
                self._updates_seen_ns = update["ended_ns"]
                self._report(IndexingEvent(self.root, **{name: update[name] for name in names}))
