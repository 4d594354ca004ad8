"""Running a command: each family has a module, loaded only when it is used."""

import gc
import os
import sys
from importlib import import_module

from hayfork.system import streams
from hayfork.system.errors import HayforkError
from hayfork.workspace.text import PrintableStream

# Each module has `run(words) -> exit code`. The commands that are not named here are in `grep`.
FAMILIES = {
    "ask": ("ask", "search code by meaning, from a question or a bug report"),
    "conv": ("conv", "search, view, export and resume coding agents' histories"),
    "setup": ("model", "install a larger embedding model, and make it the default"),
    "model": ("model", "start, stop or inspect the model process; pause or resume embedding"),
    "mcp": ("mcp", "serve the search tools to an agent, on stdio"),
    "install": ("install", "set up a coding agent, add an `rg` that uses the index, or undo that"),
    "cache": ("cache", "list or delete indexes"),
    "doctor": ("doctor", "check the installation, and whether agents use the index"),
    "completions": ("completions", "print a shell's completion script"),
}


def run(words: list[str]) -> int:
    for name in ("stdin", "stdout", "stderr"):
        if getattr(sys, name) is None:  # closed, as by `>&-`; this order restores 0, 1 and 2
            setattr(sys, name, open(os.devnull, "r+"))  # noqa: SIM115
    streams.prepare()
    command = words[0] if words else "help"
    module = FAMILIES[command][0] if command in FAMILIES else "grep"
    sys.stderr = PrintableStream(sys.stderr)
    if module not in ("ask", "conv", "mcp"):  # these print colours, or a protocol
        sys.stdout = PrintableStream(sys.stdout)
    if module in ("grep", "ask", "mcp"):
        # OpenBLAS's idle threads double a question's CPU time, and would exceed `max_cpu`.
        os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    try:
        gc.disable()  # garbage collection would only slow the imports
        family = import_module(f"hayfork.commands.{module}")
        gc.freeze()
        gc.enable()
        code: int = family.run(words)
        sys.stdout.flush()
        if command in ("ask", "index", "install"):  # too slow for this to be felt
            from hayfork.history.intake import take_in_if_due

            take_in_if_due()
    except HayforkError as error:
        print(f"hayfork: {error}", file=sys.stderr)
        return 2
    except OSError as error:  # such as a full disk under stdout, or a deleted working folder
        if streams.reader_has_gone(error):
            os._exit(0)
        print(f"hayfork: {error}", file=sys.stderr, flush=True)
        os._exit(2)
    return code
