"""Starting and stopping background work. Only the commands use this."""

import contextlib
import os
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path

import psutil

from hayfork.client import control
from hayfork.client.search import SERVER_MODULE, log_path
from hayfork.system.daemon.records import end_process
from hayfork.system.errors import HayforkError
from hayfork.system.storage import await_release
from hayfork.workspace.location import TreeLocation

_STOP_SECONDS = 10.0
# By the first words of their commands.
_SERVERS = (SERVER_MODULE, "serve")
_TASKS = {
    "hayfork.history.embedding": "the embedding of conversations",
    "hayfork.history.intake": "the reading of new conversations",
}
_LEFT_ALONE = {
    "conv index": "`hayfork conv index` (pid {}); end it with Ctrl-C",
    "index": "`hayfork index` (pid {}); end it with Ctrl-C",
    "mcp": "an agent's `hayfork mcp` (pid {}), which restarts the server; close the agent",
}
_PROGRAMS = ("hayfork", "hayfork.exe", "hayfork-python")
_FOLDER_VARIABLES = ("XDG_CACHE_HOME", "HOME", "LOCALAPPDATA")


@dataclass(slots=True)
class StopReport:
    servers: int = 0
    had_model: bool = False
    tasks: list[str] = field(default_factory=list)  # the other work that was stopped
    left: list[str] = field(default_factory=list)  # commands of the user's, which go on


def start_server(tree: TreeLocation) -> int:
    """Have the server load the tree. Returns its pid when the tree is ready."""
    folder = str(tree.index_folder)
    # A server that is stopping still answers, but loads nothing.
    while control.load(tree, "command") is None:
        if control.ensure_server():
            control.load(tree, "command")
            break
    try:
        status = control.update(folder) and control.about(folder, b"status")
    except HayforkError as error:
        raise HayforkError(f"the server did not become ready: {error}; see {log_path()}") from error
    if not status:
        raise HayforkError(f"the server ended before it was ready; see {log_path()}")
    return int(status["pid"])


def stop_all() -> StopReport:
    """Stop everything that Hayfork runs in the background, and every `hayfork serve`."""
    from hayfork.api.models import stop_model
    from hayfork.server.cache import list_indexes

    report, servers = StopReport(), set[int]()
    in_foreground = [index.index_path for index in list_indexes() if index.in_use]
    for address in (*control.server_folders(), *in_foreground):
        with contextlib.suppress(HayforkError):  # one that is frozen is ended below
            if reply := control.call(address, b"stop"):
                servers.add(reply["pid"])
                await_release(Path(address), _STOP_SECONDS)
    for command, process in _own_processes():
        if command.partition(" ")[0] in _SERVERS:
            end_process(process, is_stopping=process.pid in servers)
            servers.add(process.pid)
        elif command in _TASKS:
            end_process(process)
            report.tasks.append(_TASKS[command])
        else:
            kinds = (kind for kind in _LEFT_ALONE if f"{command} ".startswith(f"{kind} "))
            report.left += [_LEFT_ALONE[kind].format(process.pid) for kind in kinds]
    report.servers, report.had_model = len(servers), stop_model()
    return report


def _own_processes() -> Iterator[tuple[str, psutil.Process]]:
    """Hayfork's processes that use this cache, each with its command's first two words."""
    name = next(filter(os.environ.get, _FOLDER_VARIABLES), "HOME")
    names = _FOLDER_VARIABLES[: _FOLDER_VARIABLES.index(name) + 1]
    for process in psutil.process_iter(["cmdline"]):
        if process.pid != os.getpid() and (words := _words_of(process.info["cmdline"] or [])):
            with contextlib.suppress(psutil.Error):
                theirs = process.environ()
                if all(theirs.get(each) == os.environ.get(each) for each in names):
                    yield " ".join(words[:2]), process


def _words_of(command: list[str]) -> list[str]:
    """What follows Hayfork's name, if this is Python running Hayfork."""
    if not command or not Path(command[0]).name.lower().startswith("python"):
        return []
    words = [word for word in command[1:] if word not in ("-P", "-I", "-m")]
    if not words or Path(words[0]).name not in _PROGRAMS:
        return words if words and words[0].startswith("hayfork.") else []
    return words[2:] if words[1:2] in (["command"], ["hayfork"]) else words[1:]
