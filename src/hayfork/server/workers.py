"""The server's workers. Parsing and ranking hold Python's lock, so they run in other processes.

One worker answers every question, since it keeps the trees' chunks and vectors in memory. Each
navigation command has a worker to itself while it runs.
"""

import contextlib
import json
import os
import shutil
import subprocess
import threading
import time
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

from hayfork.grep.routes.request import Request
from hayfork.server.requests import Frame
from hayfork.server.served import ServedTree
from hayfork.system import own_module, protocol, spawn
from hayfork.system.daemon.connection import Connection
from hayfork.system.errors import HayforkError
from hayfork.system.users import private_memory_mb, usable_cores

WORKER_MODULE = "hayfork.server.worker"
_FOLDER_ENDING = ".worker.hf"
_AT_ONCE = max(usable_cores(), 4)  # navigation commands that have yet to print
_STOP_SECONDS = 5.0
_STATUS_SECONDS = 2.0
_IDLE_SECONDS = 600  # for the last navigation worker; any other is kept for a tenth of that


class Worker:
    def __init__(self, home: Path, env: Mapping[str, str]) -> None:
        """`home` is the server's folder. `env` is that of the client that it is started for."""
        self.folder = home / f"{os.getpid()}-{os.urandom(4).hex()}{_FOLDER_ENDING}"
        self.used_at = time.monotonic()
        command, pipe = own_module(WORKER_MODULE, str(self.folder), str(home)), subprocess.PIPE
        self.process = spawn.Process(command, cwd="/", env=env, stdin=pipe, stdout=pipe)
        assert self.process.stdout
        with self.process.stdout as signal:
            if not signal.read(1):  # it writes a byte once it listens
                self.close()
                raise HayforkError("the server's worker cannot start")

    @property
    def is_alive(self) -> bool:
        return self.process.poll() is None and self.folder.exists()

    def relay(self, fields: list[bytes], take: "protocol.TakeFrame") -> Frame:
        with contextlib.closing(protocol.Channel(str(self.folder))) as channel:
            kind, payload = channel.relay(fields, take, protocol.GIVE_UP_SECONDS)
        self.used_at = time.monotonic()
        if kind == protocol.LOST:
            self.process.kill()
            raise HayforkError("the server's worker has failed")
        return kind, payload

    def call(self, operation: bytes, folder: Path) -> dict[str, Any]:
        with contextlib.suppress(OSError):
            fields = [operation, os.fsencode(folder)]
            frame = protocol.exchange(self.folder, fields, _STATUS_SECONDS)
            if frame and frame[0] == protocol.REPLY:
                return dict(json.loads(frame[1]))
        return {}

    def close(self) -> None:
        spawn.ask_to_stop(self.process)
        try:
            self.process.wait(_STOP_SECONDS)
        except subprocess.TimeoutExpired:
            self.process.kill()
            self.process.wait()
        shutil.rmtree(self.folder, ignore_errors=True)


class ServerWorkers:
    def __init__(self, home: Path) -> None:
        self._home = home
        self._asker: Worker | None = None
        self._asked = self._answered = 0  # questions
        self._starting = threading.Lock()
        self._idle: list[Worker] = []  # the latest comes last
        self._busy: set[Worker] = set()
        self._turns = threading.Semaphore(_AT_ONCE)
        for left in home.glob(f"*{_FOLDER_ENDING}"):  # by a server that was killed
            shutil.rmtree(left, ignore_errors=True)

    def relay(
        self, operation: bytes, fields: list[bytes], request: Request, connection: Connection
    ) -> Frame:
        if operation == b"navigate":
            return self._navigate([operation, *fields], request.env, connection)
        with self._starting:
            if self._asker and not self._asker.is_alive:
                self._asker.close()
                self._asker = None
            asker = self._asker = self._asker or Worker(self._home, request.env)
            self._asked += 1
        try:
            return asker.relay([operation, *fields], connection.send)
        finally:
            with self._starting:
                self._answered += 1

    def status(self, tree: ServedTree) -> dict[str, Any]:
        """The fields of `Status` that are about `ask`."""
        return asker.call(b"status", tree.site.index_folder) if (asker := self._asker) else {}

    def forget(self, index_folder: Path) -> None:
        """The worker ends with its last tree, unless a question may be giving it another."""
        asker, answered = self._asker, self._answered
        if not asker or not asker.call(b"forget", index_folder).get("is_empty"):
            return
        with self._starting:
            if self._asker is not asker or self._asked != answered:
                return
            self._asker = None
        asker.close()

    def memory_mb(self) -> int:
        """Of what dropping a tree may free."""
        return private_memory_mb(asker.process.pid) if (asker := self._asker) else 0

    def check(self) -> None:
        """End the workers that have had nothing to do for a while."""
        now = time.monotonic()
        with self._starting:
            spare = [each for each in self._idle if now - each.used_at > _IDLE_SECONDS / 10]
            if spare and spare[-1] is self._idle[-1] and now - spare[-1].used_at < _IDLE_SECONDS:
                spare.pop()
            self._idle = [each for each in self._idle if each not in spare]
            if self._asker and not self._asker.is_alive:
                spare.append(self._asker)
                self._asker = None
        if (asker := self._asker) and now - asker.used_at > _IDLE_SECONDS:
            asker.used_at = now
            self.forget(Path())  # none of its questions may have led to a tree
        for worker in spare:
            worker.close()

    def close(self) -> None:
        for worker in filter(None, (self._asker, *self._idle, *self._busy)):
            worker.close()

    def _navigate(
        self, fields: list[bytes], env: Mapping[str, str], connection: Connection
    ) -> Frame:
        def take(kind: int, payload: memoryview) -> None:
            if kind == protocol.OUT:  # a pager may be left open for hours
                turn.close()
            connection.send(kind, payload)

        with contextlib.ExitStack() as turn:
            turn.enter_context(self._turns)
            with self._navigator(env) as worker:
                return worker.relay(fields, take)

    @contextlib.contextmanager
    def _navigator(self, env: Mapping[str, str]) -> Iterator[Worker]:
        with self._starting:
            worker = self._idle.pop() if self._idle else None
        if worker and not worker.is_alive:
            worker.close()
            worker = None
        self._busy.add(worker := worker or Worker(self._home, env))
        try:
            yield worker
        finally:
            with self._starting:
                self._busy.discard(worker)
                self._idle.append(worker)
