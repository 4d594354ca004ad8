"""The user's account, and the machine's size."""

import contextlib
import os
import sys

_USUAL_OPEN_FILES = 256


def home_of_owner(path: str | None = None) -> str | None:
    """The home folder of the owner of `path`, or of this user, whatever `HOME` says."""
    if sys.platform == "win32":
        return None
    try:
        import pwd

        return pwd.getpwuid(os.stat(path).st_uid if path else os.getuid()).pw_dir
    except (KeyError, OSError):
        return None


def editor_settings_folder() -> str:
    """Where VS Code and its forks keep their settings."""
    if sys.platform == "win32":
        return os.environ.get("APPDATA") or os.path.expanduser(r"~\AppData\Roaming")
    if sys.platform == "darwin":
        return os.path.expanduser("~/Library/Application Support")
    return os.path.abspath(os.path.expanduser(os.environ.get("XDG_CONFIG_HOME") or "~/.config"))


def memory_mb() -> int:
    if sys.platform == "win32":
        from hayfork.system.windows.calls import memory_bytes

        return memory_bytes() >> 20
    return os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE") >> 20


def temporary_folder() -> str:
    """Does not use `tempfile`, which may fall back on the working folder."""
    if sys.platform == "win32":
        return os.environ.get("TEMP") or os.path.expanduser(r"~\AppData\Local\Temp")
    return os.environ.get("TMPDIR") or "/tmp"


def lower_priority(steps: int = 10) -> None:
    if sys.platform == "win32":
        from hayfork.system.windows import calls

        return calls.lower_priority()
    os.nice(steps)


def give_way() -> None:
    """For work that somebody waits for, but that must leave a search a core at once."""
    with contextlib.suppress(OSError):
        lower_priority(5)


def usable_cores() -> int:
    if hasattr(os, "sched_getaffinity"):
        return len(os.sched_getaffinity(0))
    return os.cpu_count() or 1


def allow_open_files(more: int) -> None:
    """Raise this process's limit, if need be and as far as it may. On macOS it starts at 256."""
    if sys.platform == "win32":
        return
    with contextlib.suppress(OSError, ValueError):
        import resource

        soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
        wanted = _USUAL_OPEN_FILES + more
        wanted = wanted if hard == resource.RLIM_INFINITY else min(wanted, hard)
        if soft != resource.RLIM_INFINITY and soft < wanted:
            resource.setrlimit(resource.RLIMIT_NOFILE, (wanted, hard))


def private_memory_mb(pid: int) -> int:
    """Leaves out mapped files, whose pages the system can take back."""
    import psutil

    with contextlib.suppress(psutil.Error):
        if sys.platform == "linux":  # where the full figures take milliseconds
            usage = psutil.Process(pid).memory_info()
            return (usage.rss - usage.shared) >> 20
        return psutil.Process(pid).memory_full_info().uss >> 20
    return 0


def return_free_memory() -> None:
    """glibc keeps what is freed in the middle of its heaps, as after a build."""
    import ctypes

    if sys.platform == "linux" and hasattr(libc := ctypes.CDLL(None), "malloc_trim"):
        libc.malloc_trim(0)
