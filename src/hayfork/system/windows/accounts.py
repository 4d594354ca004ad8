"""Who owns a process or a pipe, and with what rights a process runs."""

import contextlib
import ctypes
import functools
import os
import sys
from collections.abc import Iterator
from ctypes import byref, c_void_p
from ctypes.wintypes import DWORD, HANDLE

assert sys.platform == "win32"

from hayfork.system.windows.calls import checked, closing, kernel  # noqa: E402

_QUERY_PROCESS, _QUERY_TOKEN = 0x1000, 0x8
_TOKEN_USER, _TOKEN_INTEGRITY = 1, 25
_KERNEL_OBJECT, _OWNER = 6, 1
_USUAL_INTEGRITY = 0x2000  # an AppContainer's is lower too

_security = ctypes.WinDLL("advapi32", use_last_error=True)


def rights_of(pid: int) -> tuple[str, int, bool]:
    """The process's user, its integrity level, and whether its token is restricted."""
    token = HANDLE()
    with closing(checked(kernel.OpenProcess(_QUERY_PROCESS, False, pid))) as process:
        checked(_security.OpenProcessToken(process, _QUERY_TOKEN, byref(token)))
    with closing(token.value or 0):
        level = int(_sid_in(token, _TOKEN_INTEGRITY).rpartition("-")[2])
        return _sid_in(token, _TOKEN_USER), level, bool(_security.IsTokenRestricted(token))


@functools.cache
def own_rights() -> tuple[str, int, bool]:
    return rights_of(os.getpid())


def is_confined() -> bool:
    _, level, is_restricted = own_rights()
    return is_restricted or level < _USUAL_INTEGRITY


def difference(pid: int) -> str | None:
    """Why that process may not see the files that this one does. Any doubt counts."""
    try:
        user, level, is_restricted = rights_of(pid)
    except OSError:
        return "a sandbox, or other credentials"
    if is_restricted or is_confined():  # one sandbox's rules cannot be compared with another's
        return "a sandbox"
    if user != own_rights()[0]:
        return "other credentials"
    return None if level == own_rights()[1] else "only one of them runs as administrator"


def is_own(handle: int) -> bool:
    owner, descriptor = c_void_p(), c_void_p()
    if code := _security.GetSecurityInfo(
        HANDLE(handle), _KERNEL_OBJECT, _OWNER, byref(owner), None, None, None, byref(descriptor)
    ):
        raise ctypes.WinError(code)
    try:
        return bool(owner) and _sid_text(owner) == own_rights()[0]
    finally:
        kernel.LocalFree(descriptor)


@contextlib.contextmanager
def for_user_alone() -> Iterator[int]:
    """The address of the SECURITY_ATTRIBUTES of an object that only this user may open."""
    user, descriptor = own_rights()[0], c_void_p()
    # The owner is named, since an administrator's objects would belong to the group.
    convert = _security.ConvertStringSecurityDescriptorToSecurityDescriptorW
    checked(convert(f"O:{user}D:P(A;;GA;;;{user})", 1, byref(descriptor), None))
    attributes = (c_void_p * 3)(3 * ctypes.sizeof(c_void_p), descriptor, None)
    try:
        yield ctypes.addressof(attributes)
    finally:
        kernel.LocalFree(descriptor)


def _sid_in(token: HANDLE, kind: int) -> str:
    record = (c_void_p * 32)()  # it begins with the SID's address
    size = ctypes.sizeof(record)
    checked(_security.GetTokenInformation(token, kind, record, size, byref(DWORD())))
    return _sid_text(c_void_p(record[0]))


def _sid_text(sid: c_void_p) -> str:
    text = ctypes.c_wchar_p()
    checked(_security.ConvertSidToStringSidW(sid, byref(text)))
    try:
        return text.value or ""
    finally:
        kernel.LocalFree(text)
