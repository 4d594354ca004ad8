"""Symbolic links, and their substitutes on Windows, where making one needs a privilege."""

import os
import shutil
import sys
from pathlib import Path

from hayfork.system import replace


def make_pointer(pointer: Path, folder: Path) -> None:
    if sys.platform == "win32":
        draft = pointer.parent.with_name(f"{pointer.name}.staging")
        draft.write_bytes(os.fsencode(folder))
        replace(draft, pointer)
    else:
        pointer.symlink_to(folder)


def read_pointer(pointer: Path) -> Path:
    return (
        Path(os.fsdecode(pointer.read_bytes())) if sys.platform == "win32" else pointer.readlink()
    )


def link_or_copy(link: Path, file: Path) -> None:
    if sys.platform == "win32":
        with file.open("rb") as original, link.open("xb") as copy:
            shutil.copyfileobj(original, copy)
    else:
        link.symlink_to(file)


def touch_pointer(pointer: Path) -> None:
    os.utime(pointer, follow_symlinks=sys.platform == "win32")
