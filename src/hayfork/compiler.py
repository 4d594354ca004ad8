"""How Numba kernels are compiled and cached."""

import contextlib
import functools
import logging
from collections.abc import Callable
from pathlib import Path
from typing import Any, TypeVar, cast

import numba
from numba.core import event
from numba.extending import register_jitable

Function = TypeVar("Function", bound=Callable[..., Any])
# One element of a structured array. In a kernel it is a pointer, and its fields are attributes.
Record = Any

# Without the runtime there is no reference counting, which costs an atomic step per argument.
_OPTIONS = {"_nrt": False, "error_model": "numpy", "no_cfunc_wrapper": True}


class _CompileListener(event.Listener):  # type: ignore[misc]
    """Numba calls it only when its cache lacks the code, so the message is never a false alarm."""

    has_compiled = False

    def on_start(self, started: event.Event) -> None:
        # An application that embeds Hayfork may have kernels of its own.
        module = started.data["dispatcher"].py_func.__module__ or ""
        if not self.has_compiled and module.startswith("hayfork."):
            self.has_compiled = True
            logging.getLogger(__name__).info(
                "compiling code for this machine, as is needed after an install; "
                "it can take a minute"
            )

    def on_end(self, ended: event.Event) -> None:
        pass


_listener = _CompileListener()
event.register("numba:compile", _listener)


def has_compiled() -> bool:
    """Whether this process has begun to compile a kernel, instead of loading it from the cache."""
    return _listener.has_compiled


@functools.cache
def _last_edit_ns(folder: Path) -> int:
    return max(path.stat().st_mtime_ns for path in (Path(__file__), *folder.glob("*.py")))


def kernel(function: Function) -> Function:
    """Compile on first use, for calls from Python."""
    compiled = numba.njit(nogil=True, **_OPTIONS)(function)
    # With nowhere to write a cache, every process compiles for itself.
    with contextlib.suppress(RuntimeError, OSError):
        compiled.enable_caching()
        # Numba notices edits to a kernel's own file, but not to the files of what it calls.
        edited_ns = _last_edit_ns(Path(function.__code__.co_filename).parent)
        for index in Path(compiled.stats.cache_path).glob(f"*.{function.__name__}-*.nbi"):
            if index.stat().st_mtime_ns < edited_ns:
                index.unlink()
    return cast(Function, compiled)


def part(function: Function) -> Function:
    """Make a function callable from kernels. Python callers still get the uncompiled function."""
    return cast(Function, register_jitable(**_OPTIONS)(function))


def inlined(function: Function) -> Function:
    """Like `part`, but inlined: in an inner loop, passing the arrays costs more than the work."""
    return cast(Function, register_jitable(forceinline=True, **_OPTIONS)(function))
