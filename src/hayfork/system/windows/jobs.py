"""Processes on Windows. A job object does the work of a process group."""

import contextlib
import ctypes
import os
import signal
import subprocess
import sys
import threading
from collections.abc import Mapping, Sequence
from ctypes.wintypes import DWORD, HANDLE
from typing import Any

assert sys.platform == "win32"

from hayfork.system.windows.calls import checked, kernel  # noqa: E402

_KILLED = -9  # Python's own kill leaves 1, which from ripgrep would mean that nothing matches
_SUSPENDED = 0x4
_EXTENDED_LIMITS, _EXTENDED_LIMITS_BYTES = 9, 144 if sys.maxsize > 1 << 32 else 112
_KILL_ON_CLOSE, _CHILDREN_STAY_OUT = 0x2000, 0x1000


class ProcessGroup:
    """Children started with `process_group=group.id`, and theirs, cannot outlive this process."""

    def __init__(self, *, with_descendants: bool = True) -> None:
        self.id, self._lock = checked(kernel.CreateJobObjectW(None, None)), threading.Lock()
        limits = (ctypes.c_uint32 * (_EXTENDED_LIMITS_BYTES // 4))()
        limits[4] = _KILL_ON_CLOSE | _CHILDREN_STAY_OUT * (not with_descendants)
        job = HANDLE(self.id)
        checked(
            kernel.SetInformationJobObject(job, _EXTENDED_LIMITS, limits, ctypes.sizeof(limits))
        )

    def kill(self) -> None:
        """Any thread may call this."""
        with self._lock:
            if self.id:
                kernel.TerminateJobObject(HANDLE(self.id), DWORD(_KILLED))

    def close(self) -> None:
        self.kill()
        with self._lock:
            job, self.id = self.id, 0
            if job:
                kernel.CloseHandle(HANDLE(job))


class Process(subprocess.Popen[bytes]):
    """A Popen that takes Unix's options. As on Unix, a crash or kill gives a negative exit code."""

    _handle: int
    _code: int | None

    def __init__(
        self, command: Sequence[str | bytes], *, env: Mapping[str, str] | None = None,
        process_group: int | None = None, start_new_session: bool = False,
        shares_ctrl_c: bool = False, **options: Any,
    ) -> None:  # fmt: skip
        if env is not None:
            # Many of Windows's libraries do not load without it.
            env = {"SYSTEMROOT": os.environ.get("SYSTEMROOT", ""), **env}
        interpreter = getattr(sys, "_base_executable", sys.executable)
        if command[0] == sys.executable != interpreter:
            # A virtual environment's python.exe would only be the parent of the real one.
            command = [interpreter, *command[1:]]
            env = {**(os.environ if env is None else env), "__PYVENV_LAUNCHER__": sys.executable}
        flags = _SUSPENDED if process_group else 0  # until it is in the job
        if process_group and not shares_ctrl_c:
            flags |= subprocess.CREATE_NEW_PROCESS_GROUP
        # A console that is not shown. With none at all, each of its children would open a window.
        if start_new_session or not kernel.GetConsoleCP():
            flags |= subprocess.CREATE_NO_WINDOW
        super().__init__(command, env=env, creationflags=flags, **options)
        if process_group:
            try:
                process = HANDLE(self._handle)
                checked(kernel.AssignProcessToJobObject(HANDLE(process_group), process))
                ctypes.windll.ntdll.NtResumeProcess(process)
            except BaseException:
                with self:
                    self.kill()
                raise

    @property
    def returncode(self) -> Any:
        return self._code

    @returncode.setter
    def returncode(self, code: int | None) -> None:
        self._code = code and ctypes.c_int32(code).value

    def kill(self) -> None:
        if self.returncode is None:
            kernel.TerminateProcess(HANDLE(self._handle), DWORD(_KILLED))

    terminate = kill


def run_in_place(command: Sequence[str | bytes], env: Mapping[str, str] | None) -> int:
    """Like `exec`: the child shares this process's streams and Ctrl-C, and cannot outlive it."""
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    streams: dict[str, Any] = {}
    for number, name in enumerate(("stdin", "stdout", "stderr")):
        with contextlib.suppress(OSError):
            os.fstat(number)
            streams[name] = number
    with contextlib.closing(ProcessGroup(with_descendants=False)) as group:
        return Process(
            command, env=env, process_group=group.id, shares_ctrl_c=True, **streams
        ).wait()
