"""Calling functions in another process, to use another core or to be able to stop them.

A worker is this module, run as a program: it reads pickled jobs and writes what each returns.
`multiprocessing` would either fork a process that has threads or run the user's script again.
"""

import contextlib
import os
import pickle
import sys
from collections.abc import Callable
from subprocess import PIPE
from typing import TypeVar

from hayfork.system import own_module
from hayfork.system.spawn import Process, ProcessGroup, group_that_starts_servers

Result = TypeVar("Result")
Guard = Callable[[Callable[[], None]], contextlib.AbstractContextManager[object]]


class Workers:
    """A pool that keeps up to `kept` idle workers, with their imports done. None outlives us.

    Threads may share them.
    """

    def __init__(self, kept: int, stderr: int | None = None) -> None:
        self._kept, self._stderr = kept, stderr
        self._idle: list[tuple[Process, ProcessGroup]] = []

    def call(self, job: Callable[[], Result], guard: Guard = contextlib.nullcontext) -> Result:
        """A worker's failure or death is an OSError. `guard` is given a way to kill it."""
        process, group = worker = self._take()
        assert process.stdin
        assert process.stdout
        try:
            with guard(group.kill):
                pickle.dump(job, process.stdin)
                process.stdin.flush()
                result: Result = pickle.load(process.stdout)
        except BaseException as error:
            _end(*worker)
            if isinstance(error, EOFError | pickle.UnpicklingError):
                raise ChildProcessError("the worker has died") from error
            raise
        self._idle.append(worker)
        self.close(self._kept)
        return result

    def close(self, kept: int = 0) -> None:
        with contextlib.suppress(IndexError):
            while True:
                _end(*self._idle.pop(kept))

    def _take(self) -> tuple[Process, ProcessGroup]:
        with contextlib.suppress(IndexError):
            while (worker := self._idle.pop())[0].poll() is not None:
                _end(*worker)
            return worker
        group, command = group_that_starts_servers(), own_module(__name__)
        try:
            return Process(
                command, stdin=PIPE, stdout=PIPE, stderr=self._stderr, process_group=group.id
            ), group
        except OSError:
            group.close()
            raise


def _end(process: Process, group: ProcessGroup) -> None:
    with contextlib.suppress(OSError), process:
        group.close()


if __name__ == "__main__":
    # A library's stray output must not reach the replies.
    with open(os.dup(1), "wb") as replies, contextlib.suppress(EOFError):
        os.dup2(2, 1)
        while True:
            pickle.dump(pickle.load(sys.stdin.buffer)(), replies)
            replies.flush()
