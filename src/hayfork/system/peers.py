"""Listening for clients, and telling whether one sees the file system as this process does.

The kernel is asked, not the client, and for each request, because a program that keeps its
connection may be confined later. Any doubt counts as a difference. A server that is more confined
than its client cannot always tell, so the client checks too: see `system.shares_root`.
"""

import contextlib
import ctypes
import functools
import os
import re
import select
import socket
import sys
from pathlib import Path

from hayfork.system import reach_socket

if sys.platform == "win32":
    from hayfork.system.windows import accounts, pipes

    Peer = pipes.Pipe
    Listening = pipes.PipeListener
else:
    Peer = socket.socket
    Listening = socket.socket

# Of the capabilities, only these two let a process read what the modes forbid.
_CAP_DAC_OVERRIDE_AND_READ_SEARCH = 0b110
_CREDENTIALS = re.compile(rb"\n(Uid:.*\nGid:.*)\n.*\n(Groups:.*)")
_MAX_STATUS_BYTES = 16 << 10
_MACOS_SOL_LOCAL, _MACOS_LOCAL_PEERPID = 0, 2
_LARGE_FRAME_BYTES, _SEND_BUFFER_BYTES = 64 << 10, 1 << 20
# Room for the sender's pid, uid and gid, and so none for descriptors.
if sys.platform == "linux":
    _SENDER_BYTES = socket.CMSG_LEN(12)
else:
    _SENDER_BYTES = 0


def listen(path: Path, backlog: int) -> Listening:
    """Listen on a socket that only this user can use, replacing any that is at `path`."""
    if sys.platform == "win32":
        return pipes.PipeListener(str(path))
    listener = socket.socket(socket.AF_UNIX)
    try:
        path.unlink(missing_ok=True)
        reach_socket(str(path), listener, bind=True)
        path.chmod(0o600)  # nobody can connect before `listen`
    except OSError:
        listener.close()
        raise
    if sys.platform == "linux":  # each request then says which process sent it
        listener.setsockopt(socket.SOL_SOCKET, socket.SO_PASSCRED, 1)
    listener.listen(backlog)
    return listener


def receive(peer: Peer, size: int) -> tuple[bytes, int]:
    """Some bytes, and their sender's pid if the system tells it."""
    if sys.platform == "win32":
        return peer.recv(size), peer.peer_pid()
    data, notes, _, _ = peer.recvmsg(size, _SENDER_BYTES)
    return data, int.from_bytes(notes[0][2][:4], sys.byteorder) if notes else 0


def send(peer: Peer, header: bytes, payload: bytes | memoryview) -> None:
    if sys.platform == "win32":
        return peer.sendall(header + payload)
    if len(payload) > _LARGE_FRAME_BYTES:  # so that work goes on while it is read
        peer.setsockopt(socket.SOL_SOCKET, socket.SO_SNDBUF, _SEND_BUFFER_BYTES)
    sent = peer.sendmsg([header, payload])
    if sent < len(header) + len(payload):
        peer.sendall((header + bytes(payload))[sent:])


def offer(peer: Peer, data: bytes) -> None:
    """Send a few bytes if there is room for them. Never blocks."""
    if sys.platform == "win32":
        return peer.offer(data)
    room = select.poll()  # macOS blocks on a full buffer, whatever the flags
    room.register(peer, select.POLLOUT)
    if room.poll(0):
        with contextlib.suppress(BlockingIOError):
            peer.send(data, socket.MSG_DONTWAIT)


def difference(peer: Peer, sender_pid: int) -> str | None:
    """Why the client may not see the same files as this process, or None if it sees the same."""
    if sys.platform == "win32":
        return accounts.difference(sender_pid)
    if sys.platform == "darwin":
        pids = os.getpid(), peer.getsockopt(_MACOS_SOL_LOCAL, _MACOS_LOCAL_PEERPID)
        # One sandbox's rules cannot be compared with another's.
        return "a sandbox" if any(_macos().sandbox_check(pid, None, 0) for pid in pids) else None
    if sys.platform != "linux":
        return None
    try:
        own = _own_view()
        view = _view(f"/proc/{sender_pid}", has_label="security labels" in own)
    except OSError:  # raised for another user, Landlock domain or pid namespace
        return "a sandbox, or other credentials"
    return None if view == own else next(f"other {key}" for key in own if own[key] != view[key])


@functools.cache
def _macos() -> ctypes.CDLL:
    return ctypes.CDLL(None)


@functools.cache
def _own_view() -> dict[str, object]:
    if os.readlink("/proc/self") != str(os.getpid()):
        raise OSError("/proc numbers the processes of another namespace")
    try:
        return _view("/proc/self", has_label=True)
    except OSError:  # there is neither AppArmor nor SELinux
        return _view("/proc/self", has_label=False)


def _view(process: str, *, has_label: bool) -> dict[str, object]:
    status = _read(f"{process}/status")
    credentials, capabilities = _CREDENTIALS.search(status), status.rfind(b"\nCapEff:")
    if not credentials or capabilities < 0:
        raise OSError(f"{process}/status is not understood")
    overrides = int(status[capabilities + 9 : capabilities + 25], 16)
    view: dict[str, object] = {
        "mounts": os.readlink(f"{process}/ns/mnt"),
        # Anything but "/" if that process is in a chroot and this one is not in the same.
        "root folders": os.readlink(f"{process}/root"),
        "user namespaces": os.readlink(f"{process}/ns/user"),
        "credentials": (credentials.groups(), overrides & _CAP_DAC_OVERRIDE_AND_READ_SEARCH),
    }
    if has_label:
        label = _read(f"{process}/attr/current").rstrip(b"\0\n")
        # Ubuntu gives editors a named profile that forbids nothing.
        view["security labels"] = b"unconfined" if label.endswith(b"(unconfined)") else label
    return view


def _read(path: str) -> bytes:
    descriptor = os.open(path, os.O_RDONLY)
    try:
        return os.read(descriptor, _MAX_STATUS_BYTES)
    finally:
        os.close(descriptor)
