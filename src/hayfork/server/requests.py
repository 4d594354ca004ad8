"""Reading what `protocol.request` writes, and sending the frame that ends a reply."""

import json
import logging
import os
from collections.abc import Callable

from hayfork.grep.arguments import NeedsScan
from hayfork.grep.routes.request import Request
from hayfork.system import protocol
from hayfork.system.daemon.connection import Connection
from hayfork.system.daemon.listener import Handler
from hayfork.system.errors import HayforkError

NOT_UNDERSTOOD = "the request is not understood"

Frame = tuple[int, bytes]

_log = logging.getLogger("hayfork")


def read_request(fields: list[bytes], connection: Connection) -> Request:
    """Raises unless the client sees the same files as this process."""
    if difference := connection.view_difference():
        raise HayforkError(f"{protocol.OTHER_VIEW} ({difference})")
    try:
        words = os.fsdecode(b"\0".join(fields)).split("\0")
        cwd, inode, stdin, stdout, explain, ripgrep, index_folder, *rest = words
        end = rest.index("")
        env = dict(each.split("=", 1) for each in rest[:end])
    except ValueError as error:
        raise HayforkError(NOT_UNDERSTOOD) from error
    # The client's working folder may have been replaced, or had another mounted over it.
    if not os.path.isabs(cwd) or str(os.stat(cwd).st_ino) != inode:
        raise HayforkError("the working folder's path leads to a different folder for the server")
    return Request(
        rest[end + 1 :], cwd, env, bool(stdin), stdout, bool(explain),
        ripgrep=ripgrep, index_folder=index_folder, gives_way=connection.has_lower_priority(),
    )  # fmt: skip


def json_frame(reply: object) -> Frame:
    return protocol.REPLY, json.dumps(reply).encode()


def handler(reply: Callable[[Connection, list[bytes]], Frame]) -> Handler:
    """Whatever goes wrong, the client is told to do the work itself."""

    def handle(connection: Connection, fields: list[bytes]) -> None:
        try:
            frame = reply(connection, fields)
        except Exception as error:
            if connection.gone:
                raise BrokenPipeError from error
            if not isinstance(error, OSError | HayforkError | NeedsScan):
                _log.exception("a request failed")
            frame = protocol.SCAN, os.fsencode(str(error) or type(error).__name__)
        connection.send(*frame)

    return handle
