"""`python -m hayfork.server.worker FOLDER SERVER`: listen in one, for the server in the other."""

import functools
import logging
import os
import signal
import sys
import threading
from pathlib import Path
from typing import TYPE_CHECKING

from hayfork.server.requests import Frame, handler, json_frame, read_request
from hayfork.system import make_private_folder
from hayfork.system.daemon.connection import Connection
from hayfork.system.daemon.listener import Listener
from hayfork.system.spawn import when_stdin_closes
from hayfork.system.users import give_way

if TYPE_CHECKING:
    from hayfork.server.worker.asking import Asking

_GRACE_SECONDS = 0.2


class Service:
    def __init__(self, folder: Path, server: str) -> None:
        self._server, self._done, self._loading = server, threading.Event(), threading.Lock()
        make_private_folder(folder)
        self._listener = Listener(folder, handler(self._reply))

    def run(self) -> None:
        when_stdin_closes(self._done.set)
        os.write(1, b".")
        os.dup2(2, 1)
        self._done.wait()
        self._listener.close(_GRACE_SECONDS)
        if "_asking" in vars(self):
            self._asking.close()

    @functools.cached_property
    def _asking(self) -> "Asking":
        from hayfork.server.worker.asking import Asking

        return Asking(self._server, self._listener.is_busy)

    def _reply(self, connection: Connection, fields: list[bytes]) -> Frame:
        _, operation, *rest = fields
        if operation == b"navigate":
            from hayfork.server.worker.navigating import navigate

            return navigate(read_request(rest, connection), connection)
        with self._loading:
            asking = self._asking
        if operation == b"status":
            return json_frame(asking.status(os.fsdecode(rest[0])))
        if operation == b"forget":
            return json_frame({"is_empty": not asking.forget(os.fsdecode(rest[0]))})
        answer = asking.command if operation == b"ask" else asking.question
        return answer(read_request(rest, connection), connection)


if __name__ == "__main__":
    for number in (signal.SIGINT, signal.SIGTERM):  # the server ends it, by closing its stdin
        signal.signal(number, lambda *_: None)
    logging.basicConfig(format="hayfork: %(message)s")
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    give_way()
    Service(Path(sys.argv[1]), sys.argv[2]).run()
    os._exit(0)  # a thread may be parsing, or waiting for the model
