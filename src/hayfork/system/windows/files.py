"""Files on Windows, with what Python's own calls lack.

Python's `st_ctime` is the creation time there, its `open` stops others from deleting the file, and
it takes a junction for a folder. It has no `dir_fd`, and by default no long paths.
"""

import ctypes
import os
import stat
import sys
from ctypes import byref, wintypes

assert sys.platform == "win32"
import msvcrt  # noqa: E402

AnyPath = str | bytes | os.PathLike[str]

READ, READ_ATTRIBUTES = 0x120089, 0x80
SHARE_ALL = 0x7
OPEN_EXISTING, _FOLDERS_TOO, NO_FOLLOW = 3, 0x2000000, 0x200000
_BASIC_INFO, _NAME_INFO, _TAG_INFO = 0, 2, 9
_PIPE = 3
_NAMES_ANOTHER = 0x20000000  # in a reparse tag; ripgrep takes any such file for a link
TICKS_BEFORE_1970 = 116_444_736_000_000_000
_EXTENDED, _EXTENDED_SHARE = "\\\\?\\", "\\\\?\\UNC\\"
_MAX_PATH_UNITS = 32768
MAX_PATH_BYTES = 4096  # of a tree's files. Windows allows more, but the kernels have no room
_INVALID = wintypes.HANDLE(-1).value

_folders: dict[int, ctypes.Array[ctypes.c_wchar]] = {}
_kernel = ctypes.WinDLL("kernel32", use_last_error=True)
_kernel.CreateFileW.restype = wintypes.HANDLE


def extended(path: AnyPath) -> str:
    """The absolute path in the form that may be longer than 260 characters."""
    if (name := os.fsdecode(path)).startswith(_EXTENDED):
        return name.replace("/", "\\")
    if (name := os.path.abspath(name)).startswith("\\\\.\\"):  # a device
        return name
    return _EXTENDED_SHARE + name[2:] if name.startswith("\\\\") else _EXTENDED + name


def path_of(descriptor: int) -> str | None:
    name = ctypes.create_unicode_buffer(_MAX_PATH_UNITS)
    handle = wintypes.HANDLE(msvcrt.get_osfhandle(descriptor))
    if not _kernel.GetFinalPathNameByHandleW(handle, name, _MAX_PATH_UNITS, 0):
        return None
    return name.value.replace(_EXTENDED_SHARE, "\\\\", 1).removeprefix(_EXTENDED)


def is_terminal_pipe(descriptor: int) -> bool:
    info = ctypes.create_unicode_buffer(512)  # a length in two units, then the name
    handle = wintypes.HANDLE(msvcrt.get_osfhandle(descriptor))
    if _kernel.GetFileType(handle) != _PIPE:
        return False
    _kernel.GetFileInformationByHandleEx(handle, _NAME_INFO, info, ctypes.sizeof(info) - 2)
    name = ctypes.wstring_at(ctypes.addressof(info) + 4).rpartition("\\")[2]
    return name.startswith(("msys-", "cygwin-")) and "-pty" in name


def open_to_read(path: AnyPath, *, follow: bool) -> int:
    # Without `follow` a link is refused beforehand. Opening the reparse point itself would give
    # the wrong bytes for a compressed file, or one that a cloud drive keeps.
    if not follow and stat.S_ISLNK(status(path, follow=False).st_mode):
        raise OSError(f"{os.fsdecode(path)} is a link")
    handle = _open(path, READ, _FOLDERS_TOO)
    return msvcrt.open_osfhandle(handle.value or 0, os.O_RDONLY | os.O_NOINHERIT)


def status(file: AnyPath | int, *, follow: bool = True) -> os.stat_result:
    if isinstance(file, int):
        return _status_of(wintypes.HANDLE(msvcrt.get_osfhandle(file)))
    handle = _open(file, READ_ATTRIBUTES, _FOLDERS_TOO | NO_FOLLOW * (not follow))
    try:
        return _status_of(handle)
    finally:
        _kernel.CloseHandle(handle)


def open_folder(root: bytes) -> int:
    """Returns the address of its path, as an open handle would stop the folder being moved."""
    if len(path := os.path.join(extended(root), "")) >= MAX_PATH_BYTES // 2:
        raise OSError("the folder's path is too long")
    name = ctypes.create_unicode_buffer(path)
    _folders[ctypes.addressof(name)] = name
    return ctypes.addressof(name)


def close_folder(folder: int) -> None:
    del _folders[folder]


def open_in(folder: int, path: bytes) -> int:
    return open_to_read(os.path.join(_folders[folder].value, os.fsdecode(path)), follow=True)


def mode_of(attributes: int, reparse_tag: int) -> int:
    if attributes & stat.FILE_ATTRIBUTE_REPARSE_POINT and reparse_tag & _NAMES_ANOTHER:
        return stat.S_IFLNK | 0o777
    if attributes & stat.FILE_ATTRIBUTE_DIRECTORY:
        return stat.S_IFDIR | 0o777
    return stat.S_IFREG | (0o444 if attributes & stat.FILE_ATTRIBUTE_READONLY else 0o666)


def _open(path: AnyPath, access: int, flags: int) -> wintypes.HANDLE:
    handle = _kernel.CreateFileW(
        extended(path), access, SHARE_ALL, None, OPEN_EXISTING, flags, None
    )
    if handle == _INVALID:
        code = ctypes.get_last_error()
        raise OSError(None, ctypes.FormatError(code).strip(), path, code)
    return wintypes.HANDLE(handle)


def _status_of(handle: wintypes.HANDLE) -> os.stat_result:
    info, times, tag = (ctypes.c_uint32 * 13)(), (ctypes.c_int64 * 5)(), (ctypes.c_uint32 * 2)()
    if not (
        _kernel.GetFileInformationByHandle(handle, byref(info))
        and _kernel.GetFileInformationByHandleEx(handle, _BASIC_INFO, times, ctypes.sizeof(times))
    ):
        raise ctypes.WinError(ctypes.get_last_error())
    attributes, *_, volume, size_high, size_low, links, index_high, index_low = info
    if attributes & stat.FILE_ATTRIBUTE_REPARSE_POINT:
        _kernel.GetFileInformationByHandleEx(handle, _TAG_INFO, tag, ctypes.sizeof(tag))
    more: dict[str, float] = {"st_file_attributes": attributes, "st_reparse_tag": tag[1]}
    for name, ticks in zip(("st_atime", "st_mtime", "st_ctime"), times[1:4], strict=True):
        more[f"{name}_ns"] = nanoseconds = (ticks - TICKS_BEFORE_1970) * 100
        more[name] = nanoseconds / 1e9
    inode, size = index_high << 32 | index_low, size_high << 32 | size_low
    seconds = (int(more[name]) for name in ("st_atime", "st_mtime", "st_ctime"))
    fields = mode_of(attributes, tag[1]), inode, volume, links, 0, 0, size, *seconds
    return os.stat_result(fields, more)
