"""Files that survive a crash, and the lock that gives a folder one writer."""

import contextlib
import errno
import os
import shutil
import stat
from collections.abc import Iterable
from pathlib import Path

import xxhash

from hayfork.system import IS_WINDOWS, make_private_folder, open_private, replace, sandbox
from hayfork.system.errors import IndexBusyError, unwritable
from hayfork.system.files import open_to_read, read_at
from hayfork.system.locks import name_holder, take_lock, wait_until
from hayfork.system.paths import LOCK_NAME, SOCKET_NAME

STAGING_SUFFIX = ".staging"
# Published files get this old mtime, so any later write changes it, however coarse the clock.
_PUBLISHED_TIMES = (1_000_000_000, 1_000_000_000)
# Long enough to outlast a process that is only checking who holds the lock.
_LOCK_WAIT_SECONDS = 0.2


def is_same_file(path: Path | bytes, earlier: os.stat_result | None) -> bool:
    """False once it has been deleted, moved or replaced."""
    try:
        return earlier is not None and os.path.samestat(os.stat(path), earlier)
    except OSError:
        return False


def file_checksum(descriptor: int) -> str:
    # Read, not mapped: a file that shrinks under a mapping kills the process.
    digest, offset = xxhash.xxh3_64(), 0
    while chunk := read_at(descriptor, 1 << 20, offset):
        digest.update(chunk)
        offset += len(chunk)
    return digest.hexdigest()


def publish(target: Path, parts: Iterable[bytes | memoryview]) -> str:
    """Write, sync, validate and rename, so that `target` is whole or untouched.

    Returns the file's checksum.
    """
    staging = target.with_name(target.name + STAGING_SUFFIX)
    digest = xxhash.xxh3_64()
    try:
        with open(staging, "w+b", opener=open_private) as file:
            for part in parts:
                file.write(part)
                digest.update(part)
            file.flush()
            if not IS_WINDOWS:
                os.utime(file.fileno(), _PUBLISHED_TIMES)
            os.fsync(file.fileno())
            if file_checksum(file.fileno()) != digest.hexdigest():
                raise OSError(f"{staging} failed its checksum after it was written")
        if IS_WINDOWS:  # where closing a file may set its time again
            os.utime(staging, _PUBLISHED_TIMES)
        replace(staging, target)
    except OSError:
        with contextlib.suppress(OSError):
            staging.unlink()
        raise
    if not IS_WINDOWS:  # which cannot sync a folder, and journals the rename
        folder = os.open(target.parent, os.O_RDONLY)
        try:
            os.fsync(folder)
        finally:
            os.close(folder)
    return digest.hexdigest()


def is_read_only(path: Path) -> bool:
    """By its mode, since root could write it all the same."""
    return path.exists() and not path.stat().st_mode & stat.S_IWUSR


def save_for_user(path: Path, text: str) -> None:
    """Keeps the file's mode, owner and links, as settings are often kept in a repository."""
    target, data = Path(os.path.realpath(path)), text.encode()
    old = target.stat() if target.exists() else None
    if is_read_only(target):
        raise PermissionError(errno.EACCES, "it is read-only", str(path))
    make_private_folder(target.parent)
    if old and (old.st_nlink > 1 or (not IS_WINDOWS and old.st_uid != os.geteuid())):
        with target.open("r+b") as file:  # a new file would lose its other names, or its owner
            file.write(data)
            file.truncate()
        return
    publish(target, [data])
    target.chmod(stat.S_IMODE(old.st_mode) if old else 0o600)
    target.touch()  # a running program notices a change by its time


def link_or_copy(link: Path, file: Path) -> None:
    """On Windows a symbolic link needs a privilege."""
    if IS_WINDOWS:
        with file.open("rb") as original, link.open("xb") as copy:
            shutil.copyfileobj(original, copy)
    else:
        link.symlink_to(file)


class FolderLock:
    """Held until `release` or the death of the process. The lock file names its holder."""

    def __init__(self, folder: Path, holder: str, wait_seconds: float = 0) -> None:
        self._path, self._holder = folder / LOCK_NAME, holder
        try:
            make_private_folder(folder)
            self._descriptor = open_private(self._path, os.O_RDWR | os.O_CREAT)
        except OSError as error:
            raise unwritable(folder, error) from error
        if not take_lock(self._descriptor, max(wait_seconds, _LOCK_WAIT_SECONDS)):
            os.close(self._descriptor)
            owner = lock_holder(folder) or "another process"
            raise IndexBusyError(f"{owner} already owns the index in {folder}")
        name_holder(self._descriptor, holder)

    def __enter__(self) -> None:
        pass

    def __exit__(self, *_: object) -> None:
        self.release()

    def is_intact(self) -> bool:
        """False once the lock file is deleted, when another process could lock a new one."""
        return is_same_file(self._path, os.fstat(self._descriptor))

    def renewed(self) -> "FolderLock":
        """A lock that is intact: this one, or else a new one in its place."""
        if self.is_intact():
            return self
        new = FolderLock(self._path.parent, self._holder)
        self.release()
        return new

    def release(self) -> None:
        with contextlib.suppress(OSError):
            os.utime(self._path if IS_WINDOWS else self._descriptor)  # the folder's last use
        os.close(self._descriptor)


def lock_holder(folder: Path) -> str | None:
    return (text := _text_of_held_lock(folder)) and text.partition("\n")[0]


def _text_of_held_lock(folder: Path) -> str | None:
    try:
        descriptor = open_to_read(folder / LOCK_NAME, follow=True)
        with open(descriptor, encoding="ascii", errors="replace") as file:
            if take_lock(file.fileno(), shared=True):
                return None
            return file.read(200) or "another process"
    except OSError:
        return None


def refuses_sockets(folder: Path) -> bool:
    is_served = lock_holder(folder) and os.path.lexists(folder / SOCKET_NAME)
    own_socket = str(folder / SOCKET_NAME) if is_served else None
    return sandbox.refuses_sockets(folder, own_socket)


def obstacle(folder: Path) -> str | None:
    """Why this process can start no server in the folder, if it cannot."""
    tests = {sandbox.NO_SOCKETS: refuses_sockets, sandbox.READ_ONLY: sandbox.refuses_writing}
    return ", and ".join(cause for cause, holds in tests.items() if holds(folder)) or None


def unreachable_holder(folder: Path) -> str | None:
    """Says so if the folder has a holder whose socket this process may not use."""
    owner = lock_holder(folder)
    is_refused = owner and refuses_sockets(folder)
    return f"{owner} cannot be reached: {sandbox.NO_SOCKETS}" if is_refused else None


def await_release(folder: Path, seconds: float) -> bool:
    """Until the present holder has gone; another may already have taken its place."""
    text = _text_of_held_lock(folder)
    return not text or wait_until(lambda: _text_of_held_lock(folder) != text, seconds)
