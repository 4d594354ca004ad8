"""The server's end of one client's connection."""

import contextlib
import os
import socket
import sys
import threading
import time

from hayfork.system import peers, protocol

_REQUEST_SECONDS = 5.0
_USUAL_REQUEST_BYTES = 4096


class Connection:
    def __init__(self, peer: peers.Peer) -> None:
        self._socket = peer
        self._sending = threading.Lock()
        self._sender_pid = 0
        self.gone = False
        self.working = False
        self.active_at = time.monotonic()

    def read_request(self) -> list[bytes] | None:
        """None at the end, and for a request that is too large, cut short or too slow."""
        try:
            request, self._sender_pid = peers.receive(self._socket, _USUAL_REQUEST_BYTES)
            if request and len(request) != 4 + int.from_bytes(request[:4]):
                request = self._read_rest(bytearray(request))
        except OSError:
            return None
        return request[4:].split(b"\0") if request else None

    def _read_rest(self, request: bytearray) -> bytes:
        deadline = time.monotonic() + _REQUEST_SECONDS
        self._socket.settimeout(_REQUEST_SECONDS)
        while missing := 4 + (int.from_bytes(request[:4]) if request[3:4] else 0) - len(request):
            if not 0 < missing <= protocol.MAX_REQUEST_BYTES or time.monotonic() > deadline:
                return b""
            if not (part := self._socket.recv(min(missing, 1 << 18))):
                return b""
            request += part
        # A reader such as `less` may pause for as long as it likes.
        self._socket.settimeout(None)
        return bytes(request)

    def view_difference(self) -> str | None:
        """Why the client may not see the same files as this process, or None if it does."""
        return peers.difference(self._socket, self._sender_pid)

    def has_lower_priority(self) -> bool:
        """Only Linux gives each thread a priority of its own, so elsewhere it is of no use."""
        if sys.platform != "linux":
            return False
        own, clients = (os.getpriority(os.PRIO_PROCESS, pid) for pid in (0, self._sender_pid))
        return clients > own

    def send(self, kind: int, payload: bytes | memoryview = b"") -> None:
        header = bytes([kind]) + len(payload).to_bytes(4)
        with self._sending:
            try:
                peers.send(self._socket, header, payload)
            except OSError:
                self.gone = True
                raise
        self.active_at = time.monotonic()

    def out(self, data: bytes | memoryview) -> None:
        self.send(protocol.OUT, data)

    def err(self, data: bytes) -> None:
        self.send(protocol.ERR, data)

    def show_life(self) -> None:
        """Send a heartbeat. Never blocks: a client that is not reading does not need one."""
        if self.working and self._sending.acquire(blocking=False):
            try:
                peers.offer(self._socket, bytes([protocol.ALIVE, 0, 0, 0, 0]))
            except OSError:
                self.gone = True
            finally:
                self._sending.release()

    def hang_up(self) -> None:
        """Safe to call from any thread. The connection's own thread then sees it closed."""
        with contextlib.suppress(OSError):
            self._socket.shutdown(socket.SHUT_RDWR)

    def close(self) -> None:
        with self._sending:
            self._socket.close()
