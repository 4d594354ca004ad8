"""The SessionStart hook in Claude Code's settings, which puts the index under its `grep`."""

import re
from pathlib import Path

from hayfork.agent import claude_grep
from hayfork.agent.claude_grep import MODULE
from hayfork.agent.install.edits import SettingsFile
from hayfork.agent.install.reach import Reach, through_path
from hayfork.system import IS_WINDOWS

_NAME = f"hooks.SessionStart.[{MODULE}]"
# It cannot fail, so a session starts as usual once Hayfork is gone.
_REDIRECTS = ' 2>/dev/null >> "$CLAUDE_ENV_FILE" || true'
_ANY_PYTHON = re.compile(rf"(/\S+|'/.+') -P -m {re.escape(MODULE)}")


def add(file: SettingsFile) -> None:
    present, wanted = file.get(_NAME), _item(claude_grep.COMMAND)
    if present is None:
        file.offer(_NAME, wanted)
    elif present != wanted and _is_ours(present):  # it has the Python of an earlier installation
        file.put(_NAME, wanted)


def remove(file: SettingsFile) -> None:
    if _is_ours(file.get(_NAME)):
        file.receipt.added.setdefault(_NAME, 0)  # the settings may be from another machine
        file.remove(_NAME)
    file.receipt.added.pop(_NAME, None)


def reach(config: Path) -> Reach:
    if IS_WINDOWS:
        return through_path(", then run `hayfork install claude-code`")
    file = SettingsFile(config)
    present = file.get(_NAME)
    if present is None or (_is_ours(present) and present != _item(claude_grep.COMMAND)):
        fault = "has no hook for this copy of Hayfork; run `hayfork install claude-code`"
        return Reach(False, f"{config} {fault}")
    if file.get("disableAllHooks"):
        return Reach(False, f"hooks are off; take `disableAllHooks` out of {config}")
    if file.get("sandbox.enabled") and not _allows_sockets(file):
        return Reach(False, "its sandbox refuses sockets; see docs/reference/sandboxes.md")
    if (verdict := claude_grep.latest_verdict()) == "differs":
        return Reach(False, "its `grep` is not one that Hayfork knows; upgrade both programs")
    seen = "a session has" if verdict else "no session has yet"
    return Reach(True, f"a hook puts it under `grep -r`, which {seen} run")


def _allows_sockets(file: SettingsFile) -> bool:
    names = ("allowAllUnixSockets", "allowUnixSockets")
    return any(file.get(f"sandbox.network.{name}") for name in names)


def _item(command: str) -> dict[str, object]:
    return {"hooks": [{"type": "command", "command": command + _REDIRECTS}]}


def _is_ours(item: object) -> bool:
    """Whether it is as `add` writes it, whatever the path of Python. If not, it is the user's."""
    match item:
        case {"hooks": [{"command": str(command)}]}:
            start = command.removesuffix(_REDIRECTS)
            return item == _item(start) and _ANY_PYTHON.fullmatch(start) is not None
    return False
