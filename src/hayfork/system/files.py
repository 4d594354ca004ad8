"""Opening files and reading their metadata, in the same way on every platform.

On Windows too, `st_ctime_ns` is the time of the last change, and a junction is a link. Those
results are for comparing with each other, not with `os.stat`'s.
"""

import mmap
import os
import sys
from typing import AnyStr

AnyPath = str | bytes | os.PathLike[str]

if sys.platform == "win32":
    import threading
    from stat import FILE_ATTRIBUTE_HIDDEN, S_IFMT

    from hayfork.system.windows import files as _windows

    MAX_PATH_BYTES, COMMAND_LINE_BYTES = _windows.MAX_PATH_BYTES, 12 << 10
    OPEN_FLAGS = KEEP_ACCESS_TIME = 0
    # ripgrep refuses NUL as a path, so use `py.typed`, which is always empty.
    EMPTY_FILE = os.fsencode(os.path.join(os.path.dirname(os.path.dirname(__file__)), "py.typed"))
    close_folder, open_in = _windows.close_folder, _windows.open_in
    _seeking = threading.Lock()

    def stat(file: AnyPath | int) -> os.stat_result:
        return _windows.status(file)

    def lstat(path: AnyPath) -> os.stat_result:
        return _windows.status(path, follow=False)

    def open_to_read(path: AnyPath, follow: bool = False) -> int:
        return _windows.open_to_read(path, follow=follow)

    def read_at(descriptor: int, size: int, offset: int) -> bytes:
        with _seeking:
            position = os.lseek(descriptor, 0, os.SEEK_CUR)
            try:
                os.lseek(descriptor, offset, os.SEEK_SET)
                return os.read(descriptor, size)
            finally:
                os.lseek(descriptor, position, os.SEEK_SET)

    def open_folder(root: bytes) -> tuple[int, os.stat_result]:
        info = os.stat(root)
        return _windows.open_folder(root), info

    def can_list(folder: bytes) -> bool:
        try:
            os.scandir(long_form(folder)).close()
        except OSError:
            return False
        return True

    def private_memory(size: int) -> mmap.mmap:
        return mmap.mmap(-1, size)

    def long_form(path: bytes) -> bytes:
        return os.fsencode(_windows.extended(path))

    def slashed(path: AnyStr) -> AnyStr:
        return path.replace("\\", "/") if isinstance(path, str) else path.replace(b"\\", b"/")

    def native(path: AnyStr) -> AnyStr:
        return path.replace("/", "\\") if isinstance(path, str) else path.replace(b"/", b"\\")

    def is_marked_hidden(info: os.stat_result) -> bool:
        return bool(info.st_file_attributes & FILE_ATTRIBUTE_HIDDEN)

    def entry_type(entry: os.DirEntry[bytes]) -> tuple[int, bool]:
        info = entry.stat(follow_symlinks=False)  # the listing has it
        mode = _windows.mode_of(info.st_file_attributes, info.st_reparse_tag)
        return S_IFMT(mode), is_marked_hidden(info)

else:
    from stat import S_IFDIR, S_IFLNK, S_IFREG

    MAX_PATH_BYTES = os.pathconf("/", "PC_PATH_MAX")
    # For one list of arguments: below the limit for a command line, with room for the rest.
    COMMAND_LINE_BYTES = 96 << 10
    # Without O_NONBLOCK, a pipe that has taken a file's place would hang whoever opens it.
    OPEN_FLAGS = os.O_RDONLY | os.O_CLOEXEC | os.O_NOFOLLOW | os.O_NONBLOCK
    # `--sort accessed` should not show that a file was indexed. Only Linux has the flag.
    KEEP_ACCESS_TIME: int = getattr(os, "O_NOATIME", 0)
    EMPTY_FILE = os.fsencode(os.devnull)
    stat, lstat, read_at, close_folder = os.stat, os.lstat, os.pread, os.close

    def open_to_read(path: AnyPath, follow: bool = False) -> int:
        return os.open(path, OPEN_FLAGS & ~os.O_NOFOLLOW if follow else OPEN_FLAGS)

    def open_folder(root: bytes) -> tuple[int, os.stat_result]:
        """The folder's handle for `open_in` and the kernels, and its `os.stat`."""
        descriptor = os.open(root, os.O_RDONLY | os.O_DIRECTORY)
        return descriptor, os.fstat(descriptor)

    def open_in(folder: int, path: bytes) -> int:
        try:
            return os.open(path, OPEN_FLAGS | KEEP_ACCESS_TIME, dir_fd=folder)
        except PermissionError:  # only the file's owner may use O_NOATIME
            return os.open(path, OPEN_FLAGS, dir_fd=folder)

    def can_list(folder: bytes) -> bool:
        return os.access(folder, os.R_OK | os.X_OK)

    def private_memory(size: int) -> mmap.mmap:
        return mmap.mmap(-1, size, flags=mmap.MAP_PRIVATE)

    def long_form(path: bytes) -> bytes:
        """The path in a form that Python's file functions accept even if it is very long."""
        return path

    def slashed(path: AnyStr) -> AnyStr:
        return path

    def native(path: AnyStr) -> AnyStr:
        return path

    def is_marked_hidden(info: os.stat_result) -> bool:
        """Whether it has the hidden attribute, which ripgrep checks only on Windows."""
        return False

    def entry_type(entry: os.DirEntry[bytes]) -> tuple[int, bool]:
        """The S_IFMT of a file, folder or link, or else 0; and whether it is marked hidden."""
        if entry.is_file(follow_symlinks=False):
            return S_IFREG, False
        return S_IFDIR if entry.is_dir(
            follow_symlinks=False
        ) else S_IFLNK * entry.is_symlink(), False
