"""Which files a tree has. ripgrep alone knows the ignore rules, so it is asked."""

import os
from collections.abc import Sequence
from subprocess import TimeoutExpired

from hayfork.errors import HayforkError
from hayfork.system import spawn
from hayfork.system.files import slashed

LIST_FLAGS = ("--no-config", "--files", "--null")


class ListingError(HayforkError):
    """ripgrep could not list the tree. The message quotes its error."""


def indexable_flags(exclude: Sequence[str]) -> list[str]:
    """Hidden files are indexed because agents always ask for them."""
    return ["--hidden", *(f"--glob=!{glob}" for glob in dict.fromkeys([".git", *exclude]))]


def list_files(
    ripgrep: str, root: str | os.PathLike[str], exclude: Sequence[str] = (), *flags: str,
    seconds: float | None = None,
) -> tuple[bytes, str]:  # fmt: skip
    """The paths that an index would hold, each with a NUL after it; and why some may be missing."""
    try:
        command = [ripgrep, *LIST_FLAGS, *indexable_flags(exclude), *flags]
        with spawn.group_for(seconds) as group:
            group_id = group.id if group else None
            done = spawn.run(command, cwd=root, seconds=seconds, process_group=group_id)
    except TimeoutExpired as error:
        raise HayforkError(f"listing {root} takes over {seconds} s") from error
    except OSError as error:
        raise HayforkError(f"cannot list {root}: {error.strerror}") from error
    if done.returncode in (0, 1):
        return slashed(done.stdout), ""
    said = done.stderr.decode(errors="replace").partition("\n")[0].removeprefix("rg: ")
    if done.returncode != 2 or not done.stdout:
        raise ListingError(f"cannot list {root}: {said or 'ripgrep was killed'}")
    return slashed(done.stdout), said
