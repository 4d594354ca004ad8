"""Talking to a service that somebody else runs. It is never started or stopped."""

import base64
import email.utils
import re
import time
from collections.abc import Callable
from datetime import UTC, datetime
from typing import Any, TypeVar
from urllib.parse import quote

import httpx2

from hayfork.models.choice import Choice
from hayfork.models.interface import ModelUnavailableError
from hayfork.workspace.text import printable

Way = TypeVar("Way")
Reply = TypeVar("Reply")

_ATTEMPTS = 5
_FIRST_PAUSE_SECONDS = 0.25
_CONNECT_SECONDS = 3.0
_BUSY = (408, 429, 502, 503, 504)
_SERVER_ERROR = 500
# llama-server and Ollama give that status to an input that is too long, but they say so.
_TOO_LONG = re.compile(r"too (?:large|long)|exceeds? .*(?:context|length)", re.IGNORECASE)
_ROUTES = {"embedder": ("/embeddings", "/embedding"), "reranker": ("/rerank", "/reranks")}
_ROUTE = re.compile(r"(/v1)?(/embeddings?|/reranks?)?$")
_NOT_FOUND, _WRONG_METHOD, _WRONG_FIELDS = 404, 405, 422
_AZURE = re.compile(r"\.azure\b|/openai/deployments/|[?&]api-version=")
# A shorter value in an address's query is a flag or a version, not a key.
_LEAST_KEY_CHARACTERS = 4


class RefusedError(ModelUnavailableError):
    """The service is there, but will not take this request."""

    def __init__(self, message: str, status: int) -> None:
        super().__init__(message)
        self.status = status
        self.may_pass = status == _SERVER_ERROR and not _TOO_LONG.search(message)


def first_accepted(ways: list[Way], attempt: Callable[[Way], Reply]) -> Reply:
    """Try each way in turn. Once one has worked, it is the only one left in `ways`."""
    refusals = []
    for way in list(ways):
        try:
            reply = attempt(way)
        except RefusedError as error:
            refusals.append(error)
        else:
            ways[:] = [way]
            return reply
    guessed_wrong = {_WRONG_FIELDS: 1, _WRONG_METHOD: 2, _NOT_FOUND: 2}
    raise min(refusals, key=lambda error: guessed_wrong.get(error.status, 0))


def _parsed(endpoint: str) -> tuple[httpx2.URL, str, str]:
    """The address without `/v1` or a route, and then each of those if it was written."""
    try:
        url = httpx2.URL(endpoint if "://" in endpoint else f"http://{endpoint}")
    except httpx2.InvalidURL:
        url = httpx2.URL()
    if url.scheme not in ("http", "https") or not url.host:
        # Not shown, since it may hold a password.
        raise ModelUnavailableError("the endpoint must be a URL such as http://localhost:8080")
    path = _escaped_path(url)
    ending = _ROUTE.search(path)
    assert ending
    return url.copy_with(path=path[: ending.start()] or "/"), ending[1] or "", ending[2] or ""


def _escaped_path(url: httpx2.URL) -> str:
    """With no final slash. `url.path` is decoded, which would turn `%2F` into a separator."""
    return url.raw_path.decode().partition("?")[0].rstrip("/")


def public_url(endpoint: str) -> str:
    """Safe to show in a message: no password, and no query, which may hold a key."""
    return str(_parsed(endpoint)[0].copy_with(userinfo=b"", query=None, fragment=None)).rstrip("/")


class Remote:
    def __init__(self, choice: Choice) -> None:
        self.url = public_url(choice.endpoint)
        url, version, route = _parsed(choice.endpoint)
        self._choice, self._base = choice, url
        # The address may be a whole route, a base as OpenAI's clients take it, or a server's root.
        # Some servers answer `/embeddings` in a form of their own, so a root gets `/v1` first.
        usual, has_path = _ROUTES[choice.role][0], url.path != "/"
        routes = [version + route] if route in _ROUTES[choice.role] else []
        routes += [version + usual] if has_path else []
        routes += [f"/v1{usual}", usual]
        routes += [""] if has_path and not (version or route) else []
        self.routes = list(dict.fromkeys(routes))  # for `first_accepted`
        if not (choice.api_key.isascii() and choice.api_key.isprintable()):
            raise ModelUnavailableError("api_key must be one line of ASCII text")
        self._secrets = _secrets(url, choice.api_key)
        # Not `cached_property`: in Python 3.11, all instances share its lock, so one unresponsive
        # service would block them all.
        self._model: str | None = choice.model or None
        self._has_tokenizer: bool | None = None
        headers = {"Authorization": f"Bearer {choice.api_key}"}
        if _AZURE.search(choice.endpoint):  # it takes a key here, and a token as a bearer's
            headers["api-key"] = choice.api_key
        self._client = httpx2.Client(
            headers=headers if choice.api_key else {},
            timeout=httpx2.Timeout(choice.timeout_seconds, connect=_CONNECT_SECONDS),
            # A proxy cannot reach this machine's own services.
            trust_env=url.host not in ("localhost", "127.0.0.1", "::1"),
        )

    def close(self) -> None:
        self._client.close()

    def post(self, route: str, body: dict[str, object], *, retry_errors: bool = True) -> Any:
        """Always retries a busy service. Retries a server error only with `retry_errors`."""
        named: dict[str, object] = {"model": self.model} if self.model else {}
        return self._call("POST", route, named | body, retry_errors)

    @property
    def model(self) -> str:
        """The name in the settings, else the service's only model, else nothing."""
        if self._model is None:
            self._model = self._only_model()
        return self._model

    def count_tokens(self, text: str) -> int:
        """If the service has no tokenizer, count bytes: a token is at least one byte."""
        if self._has_tokenizer is None:
            try:
                self._has_tokenizer = self._tokens("a") > 0
            except RefusedError:
                self._has_tokenizer = False
        return self._tokens(text) if self._has_tokenizer and text else len(text.encode())

    def quoted(self, text: str) -> str:
        """A service's text, made safe to show or log. Some services echo the request's secrets."""
        for secret in self._secrets:
            text = secret.sub("***", text)
        return printable(" ".join(text[:300].split()))

    def _only_model(self) -> str:
        routes = dict.fromkeys(f"{each.rpartition('/')[0]}/models" for each in self.routes)
        try:
            reply = first_accepted(list(routes), lambda route: self._call("GET", route))
            names = [str(each["id"]) for each in reply["data"]]
        except (RefusedError, KeyError, TypeError):
            return ""
        if len(names) > 1:
            setting = "endpoint_model" if self._choice.role == "embedder" else "reranker"
            raise ModelUnavailableError(
                f"{self.url} serves several models; set {setting} to one of "
                f"{self.quoted(', '.join(names))}"
            )
        return "".join(names)

    def _tokens(self, text: str) -> int:
        # llama.cpp, vLLM and TEI each read their own field, and reply in their own shape.
        request = {"content": text, "prompt": text, "inputs": text, "add_special_tokens": False}
        reply = self.post("/tokenize", {**request})
        try:
            return len(reply["tokens"] if isinstance(reply, dict) else reply[0])
        except (LookupError, TypeError) as error:
            raise RefusedError(f"{self.url}/tokenize gave no tokens", _NOT_FOUND) from error

    def _call(self, method: str, route: str, body: object = None, retry_errors: bool = True) -> Any:
        where = self.url + route
        url = self._base.copy_with(path=_escaped_path(self._base) + route)
        deadline = time.monotonic() + self._choice.timeout_seconds
        for attempt in range(_ATTEMPTS):
            pause = _FIRST_PAUSE_SECONDS * 2**attempt
            try:
                response = self._client.request(method, url, json=body)
            except (httpx2.ConnectError, httpx2.ConnectTimeout, httpx2.ProxyError) as error:
                raise ModelUnavailableError(
                    f"cannot reach {self.url}: {self.quoted(str(error))}. "
                    "Start that service, or unset the endpoint"
                ) from error
            except httpx2.TimeoutException as error:
                raise ModelUnavailableError(
                    f"{where} gave no answer within {self._choice.timeout_seconds} s "
                    "(the endpoint_timeout setting)"
                ) from error
            except httpx2.HTTPError as error:
                trouble = ModelUnavailableError(
                    f"{where} broke the connection ({self.quoted(str(error))})"
                )
            else:
                try:
                    return self._content(response, where)
                except RefusedError as error:
                    if not (error.may_pass and retry_errors):
                        raise
                    trouble = error
                except ModelUnavailableError as error:
                    trouble = error
                pause = max(pause, _retry_after_seconds(response))
            if attempt + 1 == _ATTEMPTS or time.monotonic() + pause > deadline:
                break
            time.sleep(pause)
        raise trouble

    def _content(self, response: httpx2.Response, where: str) -> Any:
        status = response.status_code
        if status in (401, 403):
            fault = "rejected the API key" if self._choice.api_key else "wants an API key"
            raise RefusedError(f"{where} {fault} (HTTP {status}); set HAYFORK_API_KEY", status)
        if not response.is_success:
            reason = self.quoted(response.text)
            if status in _BUSY:
                raise ModelUnavailableError(f"{where} is busy (HTTP {status}: {reason})")
            raise RefusedError(f"{where} answered HTTP {status}: {reason}", status)
        try:
            return response.json()
        except ValueError as error:
            raise RefusedError(
                f"{where} did not answer in JSON; is it an OpenAI-compatible service?", status
            ) from error


def _secrets(url: httpx2.URL, api_key: str) -> list[re.Pattern[str]]:
    """Each credential as it is typed, sent or escaped in JSON. The longest come first."""
    values = [each for each in url.params.values() if len(each) >= _LEAST_KEY_CHARACTERS]
    values += [api_key, url.password]
    if url.userinfo:
        values.append(base64.b64encode(f"{url.username}:{url.password}".encode()).decode())
    forms = {form for each in values if each for form in (each, quote(each, safe=""))}
    return [re.compile(r"\\?".join(map(re.escape, form))) for form in sorted(forms, key=len)[::-1]]


def _retry_after_seconds(response: httpx2.Response) -> float:
    value = response.headers.get("Retry-After", "")
    try:
        return float(value)
    except ValueError:
        pass
    try:
        return (email.utils.parsedate_to_datetime(value) - datetime.now(UTC)).total_seconds()
    except (ValueError, TypeError):
        return 0.0
