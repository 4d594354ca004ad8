"""Following the folders that an MCP client declares, as some start their servers elsewhere."""

import asyncio
import contextlib
from collections.abc import Sequence
from pathlib import PurePath

from pydantic import BaseModel, ValidationError

from hayfork.agent.rpc import StdioPeer
from hayfork.api.backend import Backend
from hayfork.system.errors import HayforkError
from hayfork.workspace.roots import is_too_wide
from hayfork.workspace.spelling import named_folder
from hayfork.workspace.text import printable

_ANSWER_SECONDS = 5.0


class _Root(BaseModel):
    uri: str  # not always a `file://` URL, as it should be


class _Roots(BaseModel):
    roots: list[_Root]


class ClientRoots:
    def __init__(self, backend: Backend, allow: Sequence[str]) -> None:
        self._backend, self._allow = backend, allow
        self._start = backend.cwd
        # If a client starts the server in `/` or the home folder, that is not the folder to search.
        is_meant = not is_too_wide(self._start)
        self._base = self._start if is_meant else ""
        self._default = self._base or next(iter(allow), None)
        self._folders: list[str] = []
        self._trouble = ""  # why the client's answer is of no use, in whole or in part
        self._uris: list[str] | None = None
        self._has_folder = self._default is not None
        if self._default and not is_meant:
            backend.change_directory(self._default)
        self._changes, self._followed = 0, -1
        self._lock = asyncio.Lock()
        self._asking: set[asyncio.Task[None]] = set()  # the loop keeps only weak references

    def note_change(self) -> None:
        self._changes += 1

    def ask_soon(self, client: StdioPeer) -> None:
        """With no call waiting. If it is of no use, the next call asks again and says why."""

        async def ask() -> None:
            changes = self._changes
            with contextlib.suppress(HayforkError):
                answer = await _roots_of(client)
                async with self._lock:
                    if answer and self._followed < changes:
                        await self._follow(answer, changes)

        self._asking.add(task := asyncio.create_task(ask()))
        task.add_done_callback(self._asking.discard)

    async def ask(self, client: StdioPeer) -> None:
        """Bring the backend's folders up to date, if the client's may have changed."""
        async with self._lock:
            if (changes := self._changes) != self._followed or not self._has_folder:
                await self._follow(await _roots_of(client), changes)

    async def take(self, answer: object) -> None:
        """Follow an answer to `roots/list` that came with a call."""
        async with self._lock:
            await self._follow(answer, self._changes)

    async def _follow(self, answer: object, changes: int) -> None:
        try:
            uris = [root.uri for root in _Roots.model_validate(answer).roots]
        except ValidationError:
            uris = None
        if self._followed < 0 or uris != self._uris or self._trouble:
            await asyncio.to_thread(self._move, uris)
        self._followed, self._uris = changes, uris

    def require_folder(self) -> None:
        if not self._has_folder:
            raise HayforkError(
                f"there is no folder to search: {self._trouble or 'none was named'}, and the "
                f"server was started in {printable(self._start)}. Open a project, or start the "
                "server as `hayfork mcp FOLDER`"
            )

    def notes(self) -> list[str]:
        """Notes on the folders that the caller may have expected to be searched, but were not."""
        cwd = self._backend.cwd
        notes = [self._trouble] if self._trouble else []
        if others := [each for each in self._folders if not _overlap(each, cwd)]:
            notes.append(f"to search another open folder, give its path: {', '.join(others)}")
        return [printable(f"Searched {cwd}; {'; '.join(notes)}")] if notes else []

    def _move(self, uris: list[str] | None) -> None:
        found = {uri: named_folder(uri, self._base) for uri in uris or ()}
        folders = list(dict.fromkeys(filter(None, found.values())))
        # A client declares whatever folder it was started in, so only `--allow` names a wide one.
        wide = [each for each in folders if is_too_wide(each) and each not in self._allow]
        self._folders = [each for each in folders if each not in wide]
        if unknown := [uri for uri, folder in found.items() if not folder]:
            self._trouble = f"the client's root {printable(unknown[0])} is not a folder here"
        elif wide:
            self._trouble = f"the client's root {printable(wide[0])} is wider than a project"
        elif uris is None:
            self._trouble = "the client did not say which folders are open"
        else:
            self._trouble = "" if uris or self._default else "the client has no folder open"
        inside = (
            cwd
            for cwd in (self._backend.cwd, self._start)
            if any(PurePath(cwd).is_relative_to(folder) for folder in self._folders)
        )
        cwd = next(inside, None) or next(iter(self._folders), None) or self._default
        if cwd:
            self._backend.change_directory(cwd, allow=[*self._allow, *self._folders])
        self._has_folder = cwd is not None


async def _roots_of(client: StdioPeer) -> object:
    """None if it does not answer in time."""
    try:
        return await asyncio.wait_for(client.request("roots/list"), _ANSWER_SECONDS)
    except TimeoutError:
        return None


def _overlap(first: str, second: str) -> bool:
    return PurePath(first).is_relative_to(second) or PurePath(second).is_relative_to(first)
