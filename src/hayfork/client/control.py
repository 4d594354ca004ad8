"""Asking the servers about a tree, and having them load or drop it."""

import contextlib
import json
import logging
import os
import threading
from dataclasses import dataclass, fields, replace
from pathlib import Path
from typing import Any, Literal

from hayfork.client.search import log_path, start_server
from hayfork.semantic.budget import builder_of, latest_ledger
from hayfork.system import protocol
from hayfork.system.errors import HayforkError, SetupError
from hayfork.system.locks import wait_until
from hayfork.system.paths import (
    MANIFEST_NAME,
    SEMANTIC_NAME,
    SERVERS_PATH,
    cache_folder,
    server_folder,
)
from hayfork.system.sandbox import NO_SOCKETS
from hayfork.system.settings import load_settings
from hayfork.system.spawn import last_words
from hayfork.system.storage import (
    await_release,
    lock_holder,
    obstacle,
    refuses_sockets,
    unreachable_holder,
)
from hayfork.workspace.location import VECTORS_NAME, TreeLocation, recorded_root

PROBE_SECONDS = 4.0
# A first start may be in the middle of compiling its kernels.
_STOP_SECONDS = 60.0
_POLL_SECONDS = 0.25
# How long a new server may take to listen, and how long once it has logged an error.
_START_SECONDS, _FAILING_SECONDS = 30.0, 1.0

# What a tree is loaded for. Only a command overrides the setting `autostart`.
# A tree that was loaded for a backend goes with it. An agent's stays for its next session.
Purpose = Literal["agent", "ask", "backend", "command"]


class NoServerError(HayforkError):
    """The server is frozen, cannot be reached from here, or cannot start."""


@dataclass(frozen=True, slots=True)
class Status:
    index_path: str
    running: bool = False
    complete: bool = False
    root: str | None = None
    pid: int | None = None
    version: str | None = None
    files: int = 0  # that belong in the index
    indexed: int = 0
    pending: int = 0  # changes that searches already see, but that are not yet indexed
    index_bytes: int = 0
    watcher: str | None = None
    notes: tuple[str, ...] = ()  # what went wrong, and how to mend it
    semantic_model: str | None = None  # None until the tree has been asked a question
    semantic_files: int = 0
    semantic_unread: int = 0
    semantic_chunks: int = 0
    semantic_embedded: int = 0
    semantic_spent_seconds: float = 0  # CPU time spent on background embedding
    semantic_budget_seconds: float = 0
    semantic_seconds_left: float | None = None  # until the server stops embedding, if that is known
    semantic_hold: str = ""  # why the rest is not being embedded


def server_folders() -> list[str]:
    """Those of the user's running servers, one for each view of the files. This view's is first."""
    folders, own = Path(cache_folder(), SERVERS_PATH).glob("*/"), Path(server_folder())
    return [str(each) for each in sorted(folders, key=lambda f: f != own) if lock_holder(each)]


def call(address: str, *request: bytes) -> dict[str, Any] | None:
    """The reply of the server in that folder, or None if there is none."""
    try:
        if not (frame := protocol.exchange(address, list(request), PROBE_SECONDS)):
            if cause := unreachable_holder(Path(address)):
                raise NoServerError(cause)
            return None
    except OSError as error:
        owner = lock_holder(Path(address)) or "the server"
        raise NoServerError(
            f"{owner} does not answer; searches scan until you end that process"
        ) from error
    kind, payload = frame
    if kind == protocol.OUTDATED:
        _wait_for_release(address)
        return None
    if kind != protocol.REPLY:
        raise HayforkError(os.fsdecode(payload))
    reply: dict[str, Any] = json.loads(payload)
    return reply


def about(folder: str, operation: bytes, *more: bytes) -> dict[str, Any] | None:
    """The reply of the server that has loaded the index folder's tree, if one has."""
    if not os.path.isdir(folder):
        return None
    for address in (folder, *server_folders()):
        if reply := call(address, operation, os.fsencode(folder), *more):
            return reply
    return None


def load(tree: TreeLocation, purpose: Purpose, holder: str = "") -> bool | None:
    """Have the server load the tree. Returns whether it was new, or None if there is no server.

    A `holder` is a pid, a space and any word. It keeps the tree until it is released or ends.
    SetupError means that asking again is of no use.
    """
    folder = str(tree.index_folder)
    request = protocol.request(b"load", str(tree.root), [purpose, holder], folder)
    reply = call(folder, *request) or call(server_folder(), *request)
    if reply and "refusal" in reply:
        raise SetupError(reply["refusal"])
    return bool(reply["is_new"]) if reply else None


def ensure_server() -> bool:
    """Start the user's server, and wait until it listens. False if it was running."""
    log, address = Path(log_path()), server_folder()
    if call(address, b"status") is not None:
        return False
    try:
        start_server()
    except OSError as error:
        raise NoServerError(f"no server can start in {cache_folder()}: {error.strerror}") from error

    def listens() -> bool:
        return call(address, b"status") is not None

    wait_until(lambda: listens() or log.stat().st_size, _START_SECONDS)
    if not wait_until(listens, _FAILING_SECONDS):
        raise NoServerError(f"the server did not start: {last_words(log)}; see {log}")
    return True


def why_unreachable(folder: str) -> str | None:
    """For a search that has found no server, though one may be running."""
    if any(refuses_sockets(Path(each)) for each in filter(None, (folder, server_folder()))):
        return NO_SOCKETS
    is_held = folder and server_folder() not in server_folders() and lock_holder(Path(folder))
    return protocol.OTHER_VIEW if is_held and server_folders() else None


def update(folder: str) -> dict[str, Any] | None:
    """Wait until the server's index is complete and searchable. Logs if the server must compile."""
    done = threading.Event()

    def watch() -> None:
        with contextlib.suppress(HayforkError):  # the update reports it
            while not done.wait(_POLL_SECONDS):
                if (about(folder, b"status") or {}).get("compiling"):
                    return logging.getLogger(__name__).info(
                        "the server is compiling its search code, as is needed after an install; "
                        "it can take a minute"
                    )

    threading.Thread(target=watch, daemon=True).start()
    try:
        return about(folder, b"update")
    finally:
        done.set()


def read_status(folders: list[str]) -> Status:
    """The status of the first folder that has a server or an index."""
    status = _own_status(folders)
    semantic = Path(status.index_path, SEMANTIC_NAME)
    builder = builder_of(semantic / VECTORS_NAME)
    is_known = status.semantic_model is not None and not builder
    if is_known or not (ledger := latest_ledger(semantic)):
        return status
    settings, hold = load_settings(), ""
    if ledger.embedded < ledger.chunks:
        hold = f"{builder} is running" if builder else ledger.hold(settings)
    return replace(
        status, semantic_model=ledger.model, semantic_chunks=ledger.chunks,
        semantic_embedded=ledger.embedded, semantic_spent_seconds=ledger.spent_seconds,
        semantic_budget_seconds=60 * settings.embed_minutes, semantic_seconds_left=None,
        semantic_hold=hold,
    )  # fmt: skip


def _own_status(folders: list[str]) -> Status:
    for folder in folders:
        if cause := unreachable_holder(Path(folder)):
            return Status(
                folder, notes=(f"searches from here do not use the index, because {cause}",)
            )
        if reply := about(folder, b"status"):
            known = {field.name for field in fields(Status)} & reply.keys()
            reply["notes"] = tuple(reply.get("notes", ()))
            return Status(folder, **{name: reply[name] for name in known})
        if owner := lock_holder(Path(folder)):
            return Status(folder, notes=(f"{owner} is working on the index",))
        if os.path.exists(f"{folder}/{MANIFEST_NAME}"):
            note = "an index exists; the next search, or `hayfork index --serve`, loads it"
        elif recorded_root(folder):
            note = "`ask` has an index; its next question starts the server"
        else:
            continue
        if cause := obstacle(Path(folder)):
            note = f"no server can run for the index: {cause}"
        return Status(folder, notes=(note,))
    return Status(folders[0], notes=("there is no index; `hayfork index` makes one",))


def drop_tree(folders: list[str]) -> bool:
    for folder in folders:
        if about(folder, b"stop"):
            _wait_for_release(folder)
            return True
    return False


def _wait_for_release(folder: str) -> None:
    if not await_release(Path(folder), _STOP_SECONDS):
        raise HayforkError(f"{lock_holder(Path(folder))} has not stopped")
