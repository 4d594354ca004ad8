"""Whether an agent's own searches reach the index, for `install` and `doctor` to report."""

import os
import sys
from dataclasses import dataclass

from hayfork.agent.install.link import first_rg, is_in_system_folder, is_ours
from hayfork.system import IS_WINDOWS
from hayfork.system.shells import shell_word


@dataclass(frozen=True, slots=True)
class Reach:
    uses_index: bool
    detail: str  # how they reach it, or why they do not and what to do


def through_path(then: str = "") -> Reach:
    """For an agent that runs the first `rg` on PATH. `then` is a step to take after the link."""
    first = first_rg()
    if first and is_ours(first):
        return Reach(True, f"the `rg` on PATH is Hayfork's ({first})")
    fault = f"it runs {first}" if first else "there is no `rg` on PATH"
    return Reach(False, f"{fault}; have `hayfork install rg` put Hayfork's first on PATH{then}")


def through_variable() -> Reach:
    """Copilot CLI takes `rg` from PATH for one variable, which none of its settings can set."""
    is_set = os.environ.get("USE_BUILTIN_RIPGREP") == "false"
    line = (
        '$env:USE_BUILTIN_RIPGREP = "false"' if IS_WINDOWS else "export USE_BUILTIN_RIPGREP=false"
    )
    step = f"add `{line}` to your shell's start-up file"
    if is_set:
        return through_path()
    if not through_path().uses_index:
        step = f"have `hayfork install rg` put Hayfork's first on PATH, then {step}"
    return Reach(False, f"its grep tool runs a bundled ripgrep; {step}")


def through_system_folder() -> Reach:
    """Gemini CLI runs the first `rg` on PATH only if an administrator has put it there."""
    first, on_path = first_rg(), through_path()
    if first and on_path.uses_index and is_in_system_folder(os.path.realpath(first)):
        return on_path
    if IS_WINDOWS:
        step = 'as an administrator, run `hayfork install rg --dir "C:\\Program Files\\Hayfork"`'
    else:
        step = f"run `{hayfork_as_root()} install rg --dir /usr/local/bin`"
    if on_path.uses_index:
        fault = f"it does not trust {first}, and so falls back to the slower `git grep`"
        return Reach(False, f"{fault}; run `hayfork install rg --uninstall`, then {step}")
    return Reach(False, f"its grep tool takes `rg` only from a system folder; {step}")


def hayfork_as_root() -> str:
    """-H and -B keep root's files out of the user's folders."""
    return f"sudo -H {shell_word(sys.executable)} -BPm hayfork"


def sentence(reach: Reach) -> str:
    verb = "use" if reach.uses_index else "do not use"
    return f"its own searches {verb} the index: {reach.detail}"
