"""What an error of SQLite's says about the store."""

import contextlib
import sqlite3

from hayfork.history.safety import one_line

_DISK_FAULTS = (
    sqlite3.SQLITE_CANTOPEN, sqlite3.SQLITE_FULL, sqlite3.SQLITE_IOERR, sqlite3.SQLITE_PERM,
    sqlite3.SQLITE_READONLY,
)  # fmt: skip
_LOCK_FAULTS = (sqlite3.SQLITE_BUSY, sqlite3.SQLITE_LOCKED, sqlite3.SQLITE_PROTOCOL)
_OLDEST_SQLITE = (3, 34)  # the first with the trigram tokenizer


def sqlite_fault() -> str | None:
    """Why this Python's SQLite cannot hold a store, if it cannot."""
    version, advice = sqlite3.sqlite_version, "use another build of Python, such as conda-forge's"
    if sqlite3.sqlite_version_info < _OLDEST_SQLITE:
        return f"`conv` needs SQLite 3.34 or later, and this Python has {version}; {advice}"
    with contextlib.closing(sqlite3.connect(":memory:")) as db:
        try:
            db.executescript("CREATE VIRTUAL TABLE trial USING fts5(text); SELECT json('1')")
        except sqlite3.OperationalError as error:
            return f"`ask` and `conv` need FTS5 and JSON (SQLite {version}: {error}); {advice}"
    return None


def is_disk_fault(error: Exception) -> bool:
    return _code(error) in _DISK_FAULTS


def is_passing(error: Exception) -> bool:
    """Whether it is a fault of the disk or of a lock, and not of what the store holds."""
    return _code(error) in (*_DISK_FAULTS, *_LOCK_FAULTS)


def is_corruption(error: Exception) -> bool:
    return _code(error) in (sqlite3.SQLITE_CORRUPT, sqlite3.SQLITE_NOTADB)


def damage_advice(path: str, damage: str) -> str:
    return (
        f"{path} is damaged ({one_line(damage)[:200]}). It may be the only copy of some sessions, "
        "so it is left as it is: restore a backup, or move it away and run `hayfork conv index`"
    )


def _code(error: Exception) -> int:
    return getattr(error, "sqlite_errorcode", 0) & 0xFF
