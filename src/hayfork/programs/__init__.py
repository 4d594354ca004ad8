"""Find a program: the one on PATH if it is recent enough, else conda-forge's, installed on demand.

Every unindexed search comes through here, so the common case is a few `stat` calls and one small
read, and anything slow to import is imported where it is used. Under `<cache>/programs/`:

    versions        a line per checked `rg`: its stamp, a space, its major version
    ripgrep-15/     Hayfork's own copy, put in place by one rename; `llama.cpp/` is another
    NAME.staging/   an install under way or killed; it belongs to the holder of `NAME.lock`
    NAME.downloads/ its large archives, whole or in part, until it succeeds
    install-failed  touched when an install of ripgrep fails
"""

import os
import sys

from hayfork.errors import HayforkError
from hayfork.paths import cache_folder
from hayfork.system import IS_WINDOWS, PROGRAM_ENDING, write_if_possible

MIN_RIPGREP = 15
# An install takes a few seconds. This bounds one on a network that drops packets.
INSTALL_TIMEOUT_S = 90
RETRY_INSTALL_AFTER_S = 24 * 3600

_RIPGREP_PREFIX = f"ripgrep-{MIN_RIPGREP}"
_PROBE_TIMEOUT_S = 10
_REMEMBERED_VERSIONS = 16
NOT_RIPGREP = -1
# Set while `rg --version` runs, so that an `rg` that leads back to hfgrep fails at once.
PROBING = "HAYFORK_PROBING_RIPGREP"


def ripgrep() -> str:
    """Return the absolute path of a recent ripgrep, installing one if there is none."""
    recent, _ = find_ripgrep()
    return recent or _install()


def ripgrep_for_scan() -> str:
    """Like `ripgrep`, but settle for an older `rg` on PATH when none can be installed."""
    if os.environ.get("USE_BUILTIN_RIPGREP", "").strip().lower() == "false":
        return _users_own()
    recent, older = find_ripgrep()
    if recent:
        return recent
    if not older:
        return _install()
    if _install_failed_lately():
        return older
    try:
        return _install()
    except HayforkError:
        # Where the failure cannot be remembered, this would be said on every search.
        if write_if_possible(programs_path("install-failed"), b""):
            print(f"hayfork: the install failed; scanning with the older {older}", file=sys.stderr)
        return older


def _users_own() -> str:
    _refuse_when_probed()
    for program in on_path("rg"):
        if _remembered_major(program) != NOT_RIPGREP:
            return program
    raise HayforkError(
        "USE_BUILTIN_RIPGREP=false, but there is no `rg` on PATH; "
        "install ripgrep or unset the variable"
    )


def find_ripgrep() -> tuple[str | None, str | None]:
    """Return a recent ripgrep, and the first older one passed on the way. Installs nothing."""
    _refuse_when_probed()
    older = None
    for program in on_path("rg"):
        major = _remembered_major(program)
        if major >= MIN_RIPGREP:
            return program, older
        if major != NOT_RIPGREP:
            older = older or program
    managed = program_in(programs_path(_RIPGREP_PREFIX), "rg")
    return (managed if is_program(managed) else None), older


def _refuse_when_probed() -> None:
    if PROBING in os.environ:
        raise HayforkError("this `rg` is Hayfork itself, not ripgrep")


def on_path(name: str) -> list[str]:
    name += PROGRAM_ENDING
    # A relative entry would run a program from whichever tree is being searched.
    folders = filter(os.path.isabs, os.environ.get("PATH", os.defpath).split(os.pathsep))
    return [program for folder in folders if is_program(program := os.path.join(folder, name))]


def is_program(path: str) -> bool:
    return os.access(path, os.X_OK) and os.path.isfile(path)


def programs_path(*names: str) -> str:
    return os.path.join(os.path.abspath(cache_folder()), "programs", *names)


def program_in(prefix: str, name: str) -> str:
    """Of a conda package. On Windows it may be in either of two folders."""
    usual = os.path.join(prefix, "bin", name + PROGRAM_ENDING)
    if IS_WINDOWS and not os.path.exists(usual):
        return os.path.join(prefix, "Library", "bin", name + PROGRAM_ENDING)
    return usual


def _remembered_major(program: str) -> int:
    try:
        stat = os.stat(program)
    except OSError:
        return NOT_RIPGREP
    stamp = f"{stat.st_ino}:{stat.st_size}:{stat.st_mtime_ns}:{stat.st_ctime_ns} ".encode()
    try:
        with open(programs_path("versions"), "rb") as file:
            lines = file.read().split(b"\n")[:-1]
        for line in lines:
            if line.startswith(stamp):
                return int(line[len(stamp) :])
    except (OSError, ValueError):
        lines = []
    major = _probe_major(program)
    if major is None:
        return NOT_RIPGREP
    lines = [b"%s%d" % (stamp, major), *lines][:_REMEMBERED_VERSIONS]
    write_if_possible(programs_path("versions"), b"\n".join(lines) + b"\n")
    return major


def _probe_major(program: str) -> int | None:
    """Ask a program for its major version. None means a failure that may be temporary."""
    import re
    import subprocess

    from hayfork.system import spawn

    if os.path.basename(os.path.realpath(program)) in ("hfgrep", "hayfork"):
        return NOT_RIPGREP
    # If the program is hfgrep under another name, USE_TGREP stops a server answering for it.
    env = {**os.environ, PROBING: "1", "USE_TGREP": "false"}
    try:
        probe = spawn.run([program, "--no-config", "--version"], env=env, seconds=_PROBE_TIMEOUT_S)
    except (OSError, subprocess.TimeoutExpired):
        return None
    if probe.returncode < 0:
        return None
    version = re.match(rb"ripgrep (\d+)\.", probe.stdout)
    return int(version[1]) if version else NOT_RIPGREP


def _install_failed_lately() -> bool:
    import time

    try:
        return (
            0
            <= time.time() - os.path.getmtime(programs_path("install-failed"))
            < RETRY_INSTALL_AFTER_S
        )
    except OSError:
        return False


def _install() -> str:
    wanted = f"ripgrep {MIN_RIPGREP} or later is not on PATH"
    from hayfork.programs.conda import Package, install

    def runs(program: str) -> bool:
        return (_probe_major(program) or 0) >= MIN_RIPGREP

    package = Package("ripgrep", f">={MIN_RIPGREP}", "rg", _RIPGREP_PREFIX, INSTALL_TIMEOUT_S)
    try:
        return install(package, runs)
    except (OSError, HayforkError) as exc:
        usual = "winget install BurntSushi.ripgrep.MSVC" if IS_WINDOWS else "brew install ripgrep"
        raise HayforkError(
            f"{wanted}, and installing it from conda-forge failed ({exc}). Put a recent `rg` on "
            f"PATH, for example with `{usual}`, `conda install -c conda-forge ripgrep` "
            "or `cargo install ripgrep`."
        ) from exc
