"""Windows's own functions, and what the modules that call them share."""

import contextlib
import ctypes
import sys
from collections.abc import Iterator
from ctypes.wintypes import DWORD, HANDLE
from typing import TypeVar

assert sys.platform == "win32"
import msvcrt  # noqa: E402

Result = TypeVar("Result")

_STDOUT, _STDERR, _ESCAPE_SEQUENCES = -11, -12, 0x4
_THIS_PROCESS, _BELOW_NORMAL = -1, 0x4000

kernel = ctypes.WinDLL("kernel32", use_last_error=True)
for _name in ("CreateEventW", "CreateFileW", "CreateJobObjectW", "GetStdHandle", "OpenProcess"):
    getattr(kernel, _name).restype = ctypes.c_ssize_t  # so that an invalid handle is -1


def checked(result: Result) -> Result:
    """Check the result of a Windows function that returns zero on failure."""
    if not result:
        raise ctypes.WinError(ctypes.get_last_error())
    return result


@contextlib.contextmanager
def closing(handle: int) -> Iterator[HANDLE]:
    try:
        yield HANDLE(handle)
    finally:
        kernel.CloseHandle(HANDLE(handle))


def allow_colours() -> None:
    """A console shows escape sequences as text until it is asked not to."""
    for stream in (_STDOUT, _STDERR):
        console, mode = HANDLE(kernel.GetStdHandle(stream)), DWORD()
        if kernel.GetConsoleMode(console, ctypes.byref(mode)):
            kernel.SetConsoleMode(console, mode.value | _ESCAPE_SEQUENCES)


def is_console(descriptor: int) -> bool:
    handle = HANDLE(msvcrt.get_osfhandle(descriptor))
    return bool(kernel.GetConsoleMode(handle, ctypes.byref(DWORD())))


def lower_priority() -> None:
    kernel.SetPriorityClass(HANDLE(_THIS_PROCESS), _BELOW_NORMAL)


def memory_bytes() -> int:
    status = (ctypes.c_uint64 * 8)(64)  # MEMORYSTATUSEX, which begins with its size
    checked(kernel.GlobalMemoryStatusEx(status))
    return int(status[1])
