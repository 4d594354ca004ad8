"""The tools over MCP: the versions that open with `initialize`, and the current one.

The SDK is not used. It takes most of the one second that Codex waits for a server's tools, installs
30 MB for HTTP and OAuth, and fixes the version at the first request, though some clients probe with
one and then use the other. The tests drive this server with the SDK's client.
"""

import asyncio
import contextvars
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from typing import Any

from pydantic import AliasChoices, AliasPath, BaseModel, Field

from hayfork import __version__
from hayfork.agent.roots import ClientRoots
from hayfork.agent.rpc import METHOD_NOT_FOUND, Json, RpcError, StdioPeer
from hayfork.agent.tools import RecallTool, Tool, WorkerTool, listed_tools, parse_call
from hayfork.api.backend import CALL_DEADLINE, Backend, Deadline, confined_like
from hayfork.system.errors import HayforkError
from hayfork.system.workers import Workers

HANDSHAKE_VERSIONS = ("2024-11-05", "2025-03-26", "2025-06-18", "2025-11-25")
CURRENT_VERSION = "2026-07-28"
_UNSUPPORTED_VERSION = -32022
_META = "io.modelcontextprotocol/"
_SERVER = {"name": "hayfork", "version": __version__}
_OFFER = {
    "capabilities": {"tools": {"listChanged": False}},
    "instructions": (
        "Local, read-only search. grep finds exact text, glob finds files by name, symbols finds "
        "definitions, references, callers, implementations, outlines and the tests for a change, "
        "ask finds code by what it does, and recall finds what was said in past conversations "
        "with coding agents."
    ),
}
# Clients count a result in bytes, and cut a long one or move it to a file: Codex past 12,000,
# Copilot CLI past 20 KB, and VS Code, which goes by many names, past 8 KB.
_PAGE_BYTES = {"codex": 10_000} | dict.fromkeys(
    ("claude", "copilot-cli", "cursor", "gemini", "opencode"), 20_000
)
_LEAST_PAGE_BYTES = 8000
_SEARCHES_AT_ONCE, _WORKERS_AT_ONCE = 16, 4  # more calls wait


def _said_as(in_initialize: str, in_meta: str) -> AliasChoices:
    return AliasChoices(in_initialize, AliasPath("_meta", _META + in_meta))


class _Client(BaseModel):
    """What a client says of itself: once, or in the current version with every request."""

    version: str = Field("", validation_alias=_said_as("protocolVersion", "protocolVersion"))
    info: Json = Field({}, validation_alias=_said_as("clientInfo", "clientInfo"))
    capabilities: Json = Field({}, validation_alias=_said_as("capabilities", "clientCapabilities"))

    @property
    def has_roots(self) -> bool:
        return self.capabilities.get("roots") is not None

    @property
    def page_bytes(self) -> int:
        name = str(self.info.get("name")).lower()
        return next((size for each, size in _PAGE_BYTES.items() if each in name), _LEAST_PAGE_BYTES)


class _CallParams(BaseModel):
    name: str
    arguments: Json | None = None
    state: str | None = Field(None, alias="requestState")
    responses: Json | None = Field(None, alias="inputResponses")


class McpServer:
    """Runs each call within its deadline, and stops its work when it is cancelled."""

    def __init__(
        self, peer: StdioPeer, backend: Backend, allow: Sequence[str], *, follow_roots: bool,
        timeout_seconds: float,
    ) -> None:  # fmt: skip
        """`allow` lists more folders to allow."""
        self._peer, self._backend, self._timeout_seconds = peer, backend, timeout_seconds
        self._roots = ClientRoots(backend, allow) if follow_roots else None
        self._greeted = _Client.model_validate({})
        self._workers = Workers(kept=1)
        self._search_threads = ThreadPoolExecutor(_SEARCHES_AT_ONCE)
        self._worker_threads = ThreadPoolExecutor(_WORKERS_AT_ONCE)

    def run(self) -> None:
        """Until the client closes stdin or stdout."""
        try:
            asyncio.run(self._peer.serve(self._answer, self._hear))
        finally:
            self._workers.close()

    def _hear(self, method: str) -> None:
        if not self._roots:
            return
        if has_changed := method == "notifications/roots/list_changed":
            self._roots.note_change()
        # Now, so that the repository is indexed when it is opened, and not at the first call.
        if self._greeted.has_roots and (has_changed or method == "notifications/initialized"):
            self._roots.ask_soon(self._peer)

    async def _answer(self, method: str, params: Any) -> Json:
        client = _Client.model_validate(params)
        if method == "initialize":
            known = client.version in HANDSHAKE_VERSIONS
            client.version = client.version if known else HANDSHAKE_VERSIONS[-1]
            self._greeted = client
            return {**_OFFER, "protocolVersion": client.version, "serverInfo": _SERVER}
        if client.version in ("", *HANDSHAKE_VERSIONS) and method != "server/discover":
            return await self._result(method, params, self._greeted)
        if client.version not in ("", CURRENT_VERSION):
            versions = {"supported": [CURRENT_VERSION], "requested": client.version}
            raise RpcError(_UNSUPPORTED_VERSION, "Unsupported protocol version", **versions)
        envelope: Json = {"resultType": "complete", "_meta": {f"{_META}serverInfo": _SERVER}}
        if method != "tools/call":
            envelope |= {"cacheScope": "private", "ttlMs": 0}
        return envelope | await self._result(method, params, client)

    async def _result(self, method: str, params: Any, client: _Client) -> Json:
        match method:
            case "ping":
                return {}
            case "server/discover":
                return {**_OFFER, "supportedVersions": [CURRENT_VERSION]}
            case "tools/list":
                return {"tools": listed_tools()}
            case "tools/call":
                return await self._call_result(_CallParams.model_validate(params), client)
        raise RpcError(METHOD_NOT_FOUND, "Method not found")

    async def _call_result(self, params: _CallParams, client: _Client) -> Json:
        # In the current version a server sends no requests, and hears of no change. So it answers
        # each call by asking for the roots, and the client repeats the call with them.
        must_ask = self._roots and client.has_roots and client.version == CURRENT_VERSION
        if must_ask and not (params.state or params.responses):
            asked = {"inputRequests": {"roots": {"method": "roots/list"}}, "requestState": "roots"}
            return {"resultType": "input_required", **asked}
        self._backend.page_bytes = client.page_bytes
        try:
            text, is_error = await self._call(params, client), False
        except HayforkError as error:
            text, is_error = str(error), True
        return {"content": [{"type": "text", "text": text}], "isError": is_error}

    async def _call(self, params: _CallParams, client: _Client) -> str:
        call = parse_call(params.name, params.arguments or {})
        deadline = Deadline(self._timeout_seconds, call.timeout_advice)
        CALL_DEADLINE.set(deadline)  # each request has a context of its own
        try:
            async with asyncio.timeout(self._timeout_seconds):
                notes = await self._follow_roots(call, params, client)
                text = await self._work(call, deadline)
        except TimeoutError:
            raise deadline.timeout_error() from None
        finally:
            deadline.cancel()
        return "\n".join([text, *(f"[{note}]" for note in notes)])

    async def _follow_roots(self, call: Tool, params: _CallParams, client: _Client) -> list[str]:
        if self._roots is None:
            return []
        if client.has_roots and client.version == CURRENT_VERSION:
            await self._roots.take((params.responses or {}).get("roots"))
        elif client.has_roots:
            await self._roots.ask(self._peer)
        is_recall = isinstance(call, RecallTool)
        if not (is_recall and self._backend.recalls_everywhere):
            self._roots.require_folder()
        return [] if is_recall or call.has_paths else self._roots.notes()

    async def _work(self, call: Tool, deadline: Deadline) -> str:
        job, threads = partial(call.run, self._backend), self._search_threads
        if isinstance(call, WorkerTool):
            in_worker = partial(call.outcome, confined_like(self._backend))
            job, threads = partial(self._in_worker, in_worker, deadline), self._worker_threads
        return await asyncio.wrap_future(threads.submit(contextvars.copy_context().run, job))

    def _in_worker(self, job: Callable[[], str | HayforkError], deadline: Deadline) -> str:
        try:
            outcome = self._workers.call(job, deadline.enforced_by)
        except OSError as error:
            raise HayforkError(
                "the process for this call could not start, or died; try again. The MCP server's "
                "log may say why"
            ) from error
        if isinstance(outcome, HayforkError):
            raise outcome
        return outcome
