"""Named pipes that only the user can open, with the methods of the Unix sockets they stand for.

A pipe has no path in the file system, so the file where a socket would be holds the pipe's random
name. Deleting or replacing that file has the same effect as it has on a socket.
"""

import contextlib
import ctypes
import os
import sys
import time
from _thread import allocate_lock
from ctypes.wintypes import HANDLE, ULONG

assert sys.platform == "win32"
import _winapi  # noqa: E402

from hayfork.system.windows import accounts  # noqa: E402
from hayfork.system.windows.calls import checked, kernel  # noqa: E402
from hayfork.system.windows.own_files import open_shared, replace  # noqa: E402

_PREFIX = r"\\.\pipe\hayfork-"
_NAME_BYTES = 16
_BUFFER_BYTES = 1 << 20  # so that work goes on while the output is read
_REJECT_REMOTE_CLIENTS = 0x8
_NO_IMPERSONATION = 0x100000  # SECURITY_SQOS_PRESENT, at the anonymous level
_BUSY_MILLISECONDS = 50


class _Interruption:
    """Ends the current wait and all later ones. Any thread may set it, also after `close`."""

    def __init__(self) -> None:
        self._event = checked(kernel.CreateEventW(None, True, False, None))
        self._lock = allocate_lock()
        self.is_set = False

    def set(self) -> None:
        with self._lock:
            if not self.is_set:
                self.is_set = True
                kernel.SetEvent(HANDLE(self._event))

    def close(self) -> None:
        with self._lock:
            event, self._event, self.is_set = self._event, 0, True
        if event:
            _winapi.CloseHandle(event)

    def finish(self, operation: "_winapi.Overlapped", seconds: float | None) -> int:
        """Wait for it, and return the number of bytes that it moved."""
        milliseconds = _winapi.INFINITE if seconds is None else int(seconds * 1000)
        outcome = None
        try:
            events = [operation.event, self._event]
            outcome = _winapi.WaitForMultipleObjects(events, False, milliseconds)
        finally:
            if outcome != _winapi.WAIT_OBJECT_0:
                operation.cancel()
            size, error = operation.GetOverlappedResult(True)
        if error and outcome == _winapi.WAIT_TIMEOUT:
            raise TimeoutError("timed out")
        if error:
            raise ConnectionAbortedError("the connection was ended")
        return size


class Pipe:
    """One end of a connection. If the other end closes: ConnectionError, or an empty read."""

    def __init__(self, handle: int = 0) -> None:
        self._handle = handle
        self._seconds: float | None = None
        self._offered: _winapi.Overlapped | None = None
        self._interruption = _Interruption()

    def settimeout(self, seconds: float | None) -> None:
        self._seconds = seconds

    def peer_pid(self) -> int:
        pid = ULONG()
        checked(kernel.GetNamedPipeClientProcessId(HANDLE(self._handle), ctypes.byref(pid)))
        return pid.value

    def recv(self, size: int) -> bytes:
        try:
            read, error = _winapi.ReadFile(self._opened(), size, overlapped=True)
            self._finish(read, error)
        except TimeoutError:
            raise
        except OSError:
            return b""
        return read.getbuffer() or b""

    def sendall(self, data: bytes) -> None:
        try:
            sent = self._finish(*_winapi.WriteFile(self._opened(), data, overlapped=True))
        except TimeoutError:
            raise
        except OSError as error:
            raise BrokenPipeError(error.errno, "the connection was closed") from error
        if sent < len(data):
            raise BrokenPipeError("the connection was closed in the middle of a message")

    send = sendall

    def offer(self, data: bytes) -> None:
        """Send without waiting, unless the last offer is still waiting for room."""
        if self._offered:
            if _winapi.WaitForSingleObject(self._offered.event, 0) != _winapi.WAIT_OBJECT_0:
                return
            self._offered.GetOverlappedResult(True)
        # Writes reach the pipe in the order in which they began.
        self._offered, _ = _winapi.WriteFile(self._opened(), data, overlapped=True)

    def shutdown(self, _how: int) -> None:
        self._interruption.set()

    def close(self) -> None:
        """What has been sent can still be read."""
        self._interruption.close()
        if offered := self._offered:
            self._offered = None
            with contextlib.suppress(OSError):
                offered.cancel()
                offered.GetOverlappedResult(True)
        handle, self._handle = self._handle, 0
        if handle:
            _winapi.CloseHandle(handle)

    __del__ = close

    def _opened(self) -> int:
        if self._interruption.is_set:
            raise ConnectionAbortedError("the connection was ended")
        return self._handle

    def _finish(self, operation: "_winapi.Overlapped", error: int) -> int:
        if error == _winapi.ERROR_IO_PENDING:
            return self._interruption.finish(operation, self._seconds)
        return operation.GetOverlappedResult(True)[0]


class ClientPipe(Pipe):
    """If the server is too busy to accept it, its first use waits, as in a socket's backlog."""

    def __init__(self, path: str, patience_seconds: float) -> None:
        super().__init__()
        self._seconds = patience_seconds
        with open(path, "rb", buffering=0, opener=open_shared) as file:
            name = file.read(2 * _NAME_BYTES + 1)
        if len(name) != 2 * _NAME_BYTES or not name.isalnum():
            raise ConnectionRefusedError(f"{path} names no pipe")
        self._name = _PREFIX + name.decode()
        self._try_to_open()

    def peer_pid(self) -> int:
        pid = ULONG()
        checked(kernel.GetNamedPipeServerProcessId(HANDLE(self._opened()), ctypes.byref(pid)))
        return pid.value

    def _opened(self) -> int:
        began = time.monotonic()
        while not super()._opened():
            if self._seconds is not None and time.monotonic() - began > self._seconds:
                raise TimeoutError("timed out")
            kernel.WaitNamedPipeW(self._name, _BUSY_MILLISECONDS)
            self._try_to_open()
        return self._handle

    def _try_to_open(self) -> None:
        access = _winapi.GENERIC_READ | _winapi.GENERIC_WRITE
        flags = _winapi.FILE_FLAG_OVERLAPPED | _NO_IMPERSONATION
        try:
            handle = _winapi.CreateFile(self._name, access, 0, 0, _winapi.OPEN_EXISTING, flags, 0)
        except FileNotFoundError as error:
            raise ConnectionRefusedError("nobody listens on the pipe") from error
        except OSError as error:
            if error.winerror == _winapi.ERROR_PIPE_BUSY:
                return
            raise
        try:
            # A reply can name a program to run, so only the user's own server is trusted.
            if not accounts.is_own(handle):
                raise PermissionError("the pipe belongs to another user")
        except OSError:
            _winapi.CloseHandle(handle)
            raise
        self._handle = handle


class PipeListener:
    """One instance of the pipe always awaits a client, so that nobody else can take its name."""

    def __init__(self, path: str) -> None:
        name = os.urandom(_NAME_BYTES).hex()
        self._name, self._accepting = _PREFIX + name, allocate_lock()
        self._interruption = _Interruption()
        self._waiting = self._new_instance(_winapi.FILE_FLAG_FIRST_PIPE_INSTANCE)
        try:
            with open(draft := f"{path}.staging", "wb", opener=open_shared) as file:
                file.write(name.encode())
            replace(draft, path)
        except OSError:
            self.close()
            raise

    def accept(self) -> tuple[Pipe, None]:
        with self._accepting:
            if self._interruption.is_set:
                raise ConnectionAbortedError("the pipe is closed")
            try:
                self._interruption.finish(_winapi.ConnectNamedPipe(self._waiting, True), None)
            except OSError as error:
                if error.winerror != _winapi.ERROR_NO_DATA:  # a client that has come and gone
                    raise
            connected, self._waiting = self._waiting, self._new_instance()
        return Pipe(connected), None

    def shutdown(self, _how: int) -> None:
        self._interruption.set()

    def close(self) -> None:
        self._interruption.set()
        with self._accepting:
            self._interruption.close()
            handle, self._waiting = self._waiting, 0
            if handle:
                _winapi.CloseHandle(handle)

    def _new_instance(self, flags: int = 0) -> int:
        flags |= _winapi.PIPE_ACCESS_DUPLEX | _winapi.FILE_FLAG_OVERLAPPED
        with accounts.for_user_alone() as attributes:
            return _winapi.CreateNamedPipe(
                self._name, flags, _REJECT_REMOTE_CLIENTS, _winapi.PIPE_UNLIMITED_INSTANCES,
                _BUFFER_BYTES, _BUFFER_BYTES, 0, attributes,
            )  # fmt: skip
