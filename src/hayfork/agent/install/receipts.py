"""What `install` has written, so that it can tell its own work from the user's.

`installed.json`, in the data folder, holds a version, a `Receipt` for each file, and the folders
that were made for those files. It is deleted with the last receipt.
"""

import contextlib
import hashlib
import json
import os
from dataclasses import asdict, dataclass, field
from pathlib import Path

import msgspec

from hayfork.system import user_folder
from hayfork.system.errors import HayforkError
from hayfork.system.storage import save_for_user

FORMAT_VERSION = 1
# Releases 0.1 and 0.2 kept no receipts. These are their skills, and their variables for Codex.
_RELEASED = ("1d623a24b25ccccf", "cfbd26d5e3f16f3f", "3c4576fe4b75985f", "42af4aebe0ecc6e8")


@dataclass(slots=True)
class Receipt:
    is_new: bool = False  # there was no such file before
    # Each member that was added, and how many of the tables that lead to it were there before.
    added: dict[str, int] = field(default_factory=dict)
    wrote: dict[str, str] = field(default_factory=dict)  # the digest of each value
    # Removing a member cannot bring back spacing that adding it changed. If what is left has this
    # digest, the text goes back between the two offsets.
    spacing: tuple[str, int, int, str] | None = None
    skill: str = ""  # the one that goes with this file's entry

    def covers(self, name: str, value: object) -> bool:
        """Whether the value is still the one that `install` wrote."""
        return digest(value) in (self.wrote.get(name), *_RELEASED)


def digest(value: object) -> str:
    return hashlib.sha256(json.dumps(value, default=str).encode()).hexdigest()[:16]


def data_path(name: str = "installed.json") -> Path:
    return Path(user_folder("XDG_DATA_HOME"), name)


def canonical(path: Path) -> Path:
    """The last name is not followed, as it may be a link of ours."""
    return Path(os.path.realpath(path.parent), path.name)


def missing_folders(path: Path) -> list[str]:
    return [str(folder) for folder in canonical(path).parents if not os.path.lexists(folder)]


def all_receipts() -> dict[Path, Receipt]:
    return _load()[0]


def receipt_of(path: Path) -> Receipt:
    return all_receipts().get(canonical(path), Receipt())


def record(path: Path, receipt: Receipt | None, made: list[str]) -> None:
    """None drops the file's receipt, and removes the folders of ours that are left empty."""
    receipts, folders = _load()
    folders = sorted({*folders, *made, *missing_folders(data_path())}, reverse=True)
    if receipt:
        receipts[canonical(path)] = receipt
    else:
        receipts.pop(canonical(path), None)
        if not receipts:
            data_path().unlink(missing_ok=True)
        for folder in folders:
            with contextlib.suppress(OSError):  # something else is in it
                os.rmdir(folder)
        folders = list(filter(os.path.isdir, folders))
    if receipts:
        files = {str(name): asdict(each) for name, each in receipts.items()}
        stored = {"version": FORMAT_VERSION, "files": files, "folders": folders}
        save_for_user(data_path(), json.dumps(stored, indent=1))


def _load() -> tuple[dict[Path, Receipt], list[str]]:
    try:
        stored = json.loads(data_path().read_bytes())
        if stored["version"] != FORMAT_VERSION:
            raise HayforkError(f"{data_path()} is from a newer Hayfork; use that one")
        receipts = msgspec.convert(stored["files"], dict[str, Receipt])
        return {Path(name): each for name, each in receipts.items()}, stored["folders"]
    except FileNotFoundError:
        return {}, []
    except (ValueError, LookupError, TypeError) as error:
        raise HayforkError(f"{data_path()} is damaged; delete it, and try again") from error
