"""Looking at changed paths. They are bytes, relative to the root, which is `b""`."""

import stat

from hayfork.grep.kernels.selection import FILE, FRONTIER, LINK, UNSEEN
from hayfork.system import files
from hayfork.system.watchers.events import parent

_KINDS = {stat.S_IFREG: FILE, stat.S_IFLNK: LINK, stat.S_IFDIR: FRONTIER}


def is_dotted(path: bytes) -> bool:
    """Whether any part of it is hidden, or ends in a dot."""
    path = b"/" + path + b"/"
    return b"/." in path or b"./" in path


def kind_of(root: bytes, path: bytes) -> int:
    """What is there now, or 0 if it is nothing that ripgrep searches. Any folder is FRONTIER."""
    try:
        info = files.lstat(root + b"/" + path)
        return kind_from(path, stat.S_IFMT(info.st_mode), files.is_marked_hidden(info))
    except (FileNotFoundError, NotADirectoryError):
        return 0
    except OSError:  # such as a path that is too long, which ripgrep may still reach
        return UNSEEN


def kind_from(path: bytes, file_type: int, is_marked_hidden: bool) -> int:
    """The kernels detect hidden files only by name, so one hidden by an attribute is UNSEEN."""
    if is_marked_hidden and file_type == stat.S_IFREG and not has_hidden_name(path):
        return UNSEEN
    return _KINDS.get(file_type, 0)


def has_hidden_name(path: bytes) -> bool:
    return path.rpartition(b"/")[2].startswith(b".")


def lineage(path: bytes) -> list[bytes]:
    """The path, then each folder above it up to the root."""
    found = [path]
    while path:
        found.append(path := parent(path))
    return found


def topmost(folders: set[bytes]) -> set[bytes]:
    return {folder for folder in folders if folders.isdisjoint(lineage(folder)[1:])}
