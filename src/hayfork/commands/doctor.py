"""`hayfork doctor`: check what Hayfork relies on, and say how to mend what is wrong."""

import argparse
import contextlib
import os
import platform
import shutil
import sqlite3
from collections.abc import Callable, Iterator
from pathlib import Path

from hayfork import __version__
from hayfork.agent.install.agents import AGENTS
from hayfork.agent.install.changes import installed_program
from hayfork.agent.install.link import compiled_hfgrep, hfgrep_path
from hayfork.agent.install.reach import Reach, sentence
from hayfork.api import cache, grep
from hayfork.api.conv import conversation_status, sqlite_fault
from hayfork.api.models import model_status
from hayfork.client.control import server_folders
from hayfork.commands.parser import command_parser
from hayfork.commands.sizes import shown_size
from hayfork.history.wording import unknown_lines
from hayfork.system import IS_WINDOWS, programs, sandbox
from hayfork.system.errors import OPTIONAL_PACKAGES, HayforkError, missing_package
from hayfork.system.filesystems import unreliable_filesystem
from hayfork.system.paths import cache_folder
from hayfork.system.programs.llama import find_llama_server
from hayfork.system.settings import load_settings, settings_file
from hayfork.system.storage import refuses_sockets
from hayfork.system.watchers import most_watches
from hayfork.workspace.switches import Invocation, off_switch, reason_to_scan
from hayfork.workspace.text import printable

OK, NOTE, FAULT = "ok", "note", "FAULT"
# Room for an index of a tree several times the Linux kernel's size.
_LOW_DISK_BYTES = 1_000_000_000
# One for each folder, shared with editors. The Linux kernel's tree has about 5,000.
_FEW_WATCHES = 16384

Findings = Iterator[tuple[str, str]]


def make_parser() -> argparse.ArgumentParser:
    return command_parser(
        "doctor",
        "Check programs, models, watch limits, disk, servers and conversations. Say whether\n"
        "this folder has an index, and whether each agent's own searches use Hayfork.\n"
        "Installs and starts nothing. Exits with 1 if it finds a fault.",
        "hayfork doctor",
    )


def run(words: list[str]) -> int:
    make_parser().parse_args(words[1:])
    print(f"Hayfork {__version__}, Python {platform.python_version()}, {platform.platform()}")
    faults = 0
    for subject, check in _CHECKS.items():
        for verdict, text in _findings(check):
            faults += verdict == FAULT
            print(f"{verdict:<6}{subject}: {printable(text)}")
    return 1 if faults else 0


def _findings(check: Callable[[], Findings]) -> Findings:
    try:
        yield from check()
    except (HayforkError, OSError) as error:
        yield FAULT, str(error)


def _settings() -> Findings:
    load_settings()
    absent = "" if settings_file().exists() else " (absent, so the defaults apply)"
    yield OK, f"{settings_file()}{absent}"
    if switch := off_switch():
        yield NOTE, f"indexes are switched off ({switch}), so every search is plain ripgrep"


def _commands() -> Findings:
    try:
        hfgrep = hfgrep_path()
    except HayforkError:
        yield NOTE, "`hfgrep` is not installed with this copy of Hayfork; use `python -m hayfork`"
        return
    if IS_WINDOWS:
        yield OK, f"{hfgrep} starts Python; there is no compiled launcher for Windows"
    elif not compiled_hfgrep():
        advice = "for the quicker launcher, install again where there is a C compiler"
        yield NOTE, f"{hfgrep} is a Python script, so each search waits for Python; {advice}"
    else:
        yield OK, f"{hfgrep} is the compiled launcher"


def _programs() -> Findings:
    recent, older = programs.find_ripgrep()
    if recent:
        yield OK, f"ripgrep is {recent}"
    else:
        found = (
            f"{older} is older than {programs.MIN_RIPGREP}" if older else "no ripgrep is on PATH"
        )
        yield NOTE, f"{found}; the first search installs one from conda-forge"
    if llama := find_llama_server():
        yield OK, f"llama-server is {llama}"
    else:
        yield OK, "no llama-server; `hayfork setup` installs it for the models that need it"
    if fault := sqlite_fault():
        yield FAULT, fault
    else:
        yield OK, f"SQLite {sqlite3.sqlite_version} has FTS5"


def _packages() -> Findings:
    for lack in filter(None, map(missing_package, OPTIONAL_PACKAGES)):
        yield NOTE, lack


def _models() -> Findings:
    status = model_status()
    for role, model in (("embedder", status.embedder), ("reranker", status.reranker)):
        detail = f" ({model.detail})" if model.detail else ""
        yield (
            FAULT if model.state == "failed" else OK,
            f"{role} {model.name}: {model.state}{detail}",
        )


def _watching() -> Findings:
    if kind := unreliable_filesystem(os.getcwdb()):
        yield NOTE, f"this folder is on {kind}, which cannot be watched, so an index gains little"
    if (watches := most_watches()) is None:
        return
    if watches < _FEW_WATCHES:
        advice = "for large trees run `sudo sysctl fs.inotify.max_user_watches=524288`"
        yield NOTE, f"only {watches} folders can be watched; {advice}"
    else:
        yield OK, f"up to {watches} folders can be watched"


def _disk() -> Findings:
    folder = Path(cache_folder())
    nearest = next(path for path in (folder, *folder.parents) if path.exists())
    free_bytes = shutil.disk_usage(nearest).free
    usage = f"{folder} holds {shown_size(cache.size_bytes())}, with {shown_size(free_bytes)} free"
    if not nearest.is_dir() or sandbox.refuses_writing(nearest):
        yield FAULT, f"{folder} cannot be written, so searches scan; set XDG_CACHE_HOME"
    elif free_bytes < _LOW_DISK_BYTES:
        yield NOTE, f"{usage}; `hayfork cache clear` frees some"
    else:
        yield OK, usage


def _sockets_are_refused() -> bool:
    return any(refuses_sockets(Path(folder)) for folder in [*server_folders(), cache_folder()])


def _servers() -> Findings:
    served = [index for index in cache.list_indexes() if index.in_use]
    if _sockets_are_refused():
        yield NOTE, f"{sandbox.NO_SOCKETS}, so searches scan; an agent's MCP tools do not"
        return
    if not served:
        yield OK, "none is running"
    for index in served:
        try:
            status = grep.status(index_path=index.index_path)
        except HayforkError as error:
            yield FAULT, f"{index.root}: {error}"
            continue
        if status.running:
            yield OK, f"{status.root} (pid {status.pid}): {status.indexed}/{status.files} files"
        for note in status.notes:
            yield NOTE, f"{status.root or index.root}: {note}"


def _folder() -> Findings:
    if _sockets_are_refused():  # `_servers` reports this, and a server that does not answer
        return
    with contextlib.suppress(HayforkError):
        status = grep.status()
        if status.complete:
            yield OK, f"the server has the index of {status.root}"
        else:
            yield NOTE, "; ".join(status.notes) or "its index is being built or loaded"


def _agents() -> Findings:
    is_any_installed = False
    for name, make in AGENTS.items():
        agent = make()
        try:
            if (program := installed_program(agent)) is None:
                continue
            if os.path.isabs(program) and not os.path.exists(program):
                advice = f"so it has no tools; run `hayfork install {name}`"
                yield FAULT, f"{agent.title}: its entry runs {program}, which is gone, {advice}"
            reach = agent.reach()
            if reach.uses_index and (switch := reason_to_scan(Invocation([]))):
                reach = Reach(False, f"indexes are switched off ({switch})")
            yield OK if reach.uses_index else NOTE, f"{agent.title}: {sentence(reach)}"
        except (HayforkError, OSError) as error:  # the other agents are still checked
            yield FAULT, f"{agent.title}: {error}"
        is_any_installed = True
    if not is_any_installed:
        yield OK, "none is set up; `hayfork install AGENT` does that"


def _conversations() -> Findings:
    status = conversation_status()
    if not status.indexed:
        yield OK, "not indexed; `hayfork conv index` reads them"
        return
    yield OK, f"{sum(status.sessions.values())} sessions, {status.turns} turns, in {status.path}"
    for source, problem in status.problems.items():
        yield NOTE, f"{source}: {problem}"
    for line in unknown_lines(status):
        yield NOTE, line


_CHECKS = {
    "settings": _settings,
    "commands": _commands,
    "programs": _programs,
    "packages": _packages,
    "models": _models,
    "watching": _watching,
    "disk": _disk,
    "servers": _servers,
    "this folder": _folder,
    "agents": _agents,
    "conversations": _conversations,
}
