"""Learning of changes to a tree from the operating system."""

import sys
from pathlib import Path

from hayfork.system.filesystems import unreliable_filesystem
from hayfork.system.watchers.events import Watcher, WatchError


def is_exact(choice: str) -> bool:
    """Whether the watcher reports every change, and in time."""
    return sys.platform == "linux" and choice == "auto"


def open_watcher(root: bytes, choice: str, cookies: bytes) -> Watcher:
    """`cookies` is a folder in which the watcher may write its marker files."""
    if kind := unreliable_filesystem(root):
        raise WatchError(
            f"a {kind} file system may not report changes; a local disk would be faster"
        )
    if is_exact(choice):
        from hayfork.system.watchers.inotify import InotifyWatcher

        return InotifyWatcher(root)
    try:
        from hayfork.system.watchers.cookie import CookieWatcher
    except ModuleNotFoundError as error:
        raise WatchError("this watcher needs the package watchdog; install it") from error

    return CookieWatcher(root, cookies)


def most_watches() -> int | None:
    """How many folders all the user's programs together may watch, where there is a limit."""
    limit = Path("/proc/sys/fs/inotify/max_user_watches")
    return int(limit.read_text()) if sys.platform == "linux" else None
