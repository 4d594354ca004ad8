"""Neither side of the socket can be hurt, or made to lie, by the other."""

import contextlib
import os
import random
import signal
import socket
import subprocess
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest
from stand_in import frame, framed, stand_in_server
from workspace import HFGREP, OPAQUE, PATIENCE_SECONDS

import hayfork
from hayfork import system
from hayfork.system import protocol
from hayfork.system.paths import SOCKET_NAME

pytestmark = pytest.mark.usefixtures("both_clients")


@pytest.fixture
def served(space):
    space.write("file", "needle\n")
    space.serve()
    return space


def connect(space):
    peer = socket.socket(socket.AF_UNIX)
    system.reach_socket(str(space.folder / SOCKET_NAME), peer)
    return peer


def start_search(space, *args, client=(HFGREP,)):
    return subprocess.Popen(
        [*client, *args], cwd=space.root, env=space.env,
        stdin=subprocess.DEVNULL, stdout=subprocess.PIPE, stderr=subprocess.PIPE,
    )  # fmt: skip


def test_malformed_and_oversized_requests(served):
    rng = random.Random(1)
    search = protocol.VERSION + b"\0search"
    requests = [
        b"", b"\0", b"\xff\xff\xff\xff", framed(b"abc")[:-1], framed(b""), framed(search),
        framed(search + b"\0" * 40), framed(protocol.VERSION + b"\0dance"),
        framed(b"9" * 9999 + b"\0x"),
        *(framed(search + b"\0" + rng.randbytes(5000)) for _ in range(20)),
    ]  # fmt: skip
    for request in requests:
        with connect(served) as peer:
            peer.sendall(request)
            peer.shutdown(socket.SHUT_WR)
            assert peer.recv(1) in (b"", bytes([protocol.SCAN]))
    served.check("needle", route="direct")


def test_stalled_clients_hold_up_no_one(served):
    served.write("big", "needle\n" * 500_000)
    served.settle()
    with contextlib.ExitStack() as stack:
        for number in range(200):
            stack.enter_context(connect(served)).sendall(framed(b"half")[: number % 7])
        for _ in range(4):
            reader = stack.enter_context(start_search(served, "needle"))
            stack.callback(reader.kill)
            assert reader.stdout.read(1)
        served.write("later", "needle\n")
        assert served.found("needle") == ["big", "file", "later"]
        assert served.settle().indexed == 3


def test_many_clients_at_once(served):
    together = threading.Barrier(8, timeout=PATIENCE_SECONDS)

    def edit_and_search(client):
        with hayfork.Searcher(served.root) as searcher:
            for number in range(25):
                served.write(f"{client}/{number % 3}", f"client{client} round{number}.\n")
                together.wait()
                got = searcher.search(["-F", f"client{client} round{number}."])
                assert (
                    got.stdout == f"{client}/{number % 3}:client{client} round{number}.\n".encode()
                )

    with ThreadPoolExecutor(8) as pool:
        list(pool.map(edit_and_search, range(8)))


def test_a_dead_server(served):
    served.kill()
    assert served.check("needle", route="scan").stdout == b"file:needle\n"


def test_a_frozen_server(served):
    with served.frozen():
        assert served.run(HFGREP, "needle").stdout == b"file:needle\n"
        assert "did not answer" in served.check("needle", route="scan").explained["reason"]
        assert hayfork.search(["needle"], served.root).stdout == b"file:needle\n"
    served.check("needle", route="direct")


def test_a_server_killed_in_mid_answer_is_an_error_not_a_short_answer(served, hfgrep):
    served.write("big", "needle\n" * 2_000_000)
    served.settle()
    with start_search(served, "needle", client=hfgrep) as client:
        assert client.stdout.read(1)
        served.kill()
        assert client.stdout.read().count(b"\n") < 2_000_000
        assert client.wait() == 2
        assert b"the output is incomplete" in client.stderr.read()


@pytest.mark.parametrize(
    ("reply", "code", "stdout"),
    [
        (b"", 0, b"file:needle\n"),
        (frame(protocol.ALIVE) + frame(protocol.OUT, b"part")[:4], 0, b"file:needle\n"),
        (frame(protocol.EXIT), 0, b"file:needle\n"),
        (frame(protocol.RUN), 0, b"file:needle\n"),
        (frame(protocol.RUN, b"\0/missing/rg"), 0, b"file:needle\n"),
        (bytes([protocol.SCAN, 255, 255, 255, 255]), 0, b"file:needle\n"),
        (frame(protocol.OUT, b"part")[:7], 2, b"pa"),
        (frame(protocol.OUT, b"part"), 2, b"part"),
        (frame(protocol.OUT, b"part") + frame(protocol.SCAN, b"a fault"), 2, b"part"),
        (frame(protocol.OUT, b"part") + frame(protocol.RUN, b"\0/bin/echo"), 2, b"part"),
    ],
)
def test_the_client_falls_back_only_before_the_first_byte(space, hfgrep, reply, code, stdout):
    space.write("file", "needle\n")
    with stand_in_server(space, reply):
        done = space.run(*hfgrep, "needle")
    assert (done.returncode, done.stdout) == (code, stdout)


def test_the_api_never_returns_part_of_an_answer(space):
    space.write("file", "needle\n")
    with stand_in_server(space, frame(protocol.OUT, b"part")):
        assert hayfork.search(["needle"], space.root).stdout == b"file:needle\n"


def test_a_slow_server_is_waited_for_while_it_shows_life(space, tmp_path, rg):
    slow = tmp_path / "bin/rg"
    slow.parent.mkdir()
    slow.write_text(
        f'#!/bin/sh\n{OPAQUE}\ncase "$*" in *slowly*) /bin/sleep 1.2;; esac\nexec {rg} "$@"\n'
    )
    slow.chmod(0o755)
    space.write("slowly", "needle\n")
    space.serve(env={"PATH": str(slow.parent)})
    space.check("-g", "slowly", "needle", route="direct")


def test_ctrl_c_and_a_closed_pipe_end_a_search_quietly(served, clients):
    served.write("big", "needle\n" * 500_000)
    for command in [(HFGREP,), *clients]:
        with start_search(served, "needle", client=command) as client:
            assert client.stdout.read(1)
            client.send_signal(signal.SIGINT)
            assert (client.wait(), client.stderr.read()) == (-signal.SIGINT, b"")
        with start_search(served, "needle", client=command) as client:
            assert client.stdout.read(1)
            client.stdout.close()
            assert (client.wait(), client.stderr.read()) == (0, b"")


@pytest.mark.parametrize("kind", ["pipe", "non-blocking pipe", "socket", "file", "appended file"])
def test_a_large_answer_arrives_whole(space, hfgrep, tmp_path, kind):
    rng = random.Random(3)
    parts = [rng.randbytes(size) for size in (1, 70_000, 0, 1 << 20, 16_379, 300_000)]
    reply = b"".join(frame(protocol.OUT, part) + frame(protocol.ALIVE) for part in parts)
    if "file" in kind:
        flags = os.O_WRONLY | os.O_CREAT | (os.O_APPEND if kind == "appended file" else 0)
        writer, reader = os.open(tmp_path / "out", flags), os.open(tmp_path / "out", os.O_RDONLY)
    else:
        reader, writer = os.pipe() if "pipe" in kind else (s.detach() for s in socket.socketpair())
        os.set_blocking(writer, kind != "non-blocking pipe")
    with stand_in_server(space, reply + frame(protocol.EXIT, b"\0")), open(reader, "rb") as output:
        client = subprocess.Popen([*hfgrep, "x"], cwd=space.root, stdout=writer)
        os.close(writer)
        if "file" in kind:
            client.wait()
        assert output.read() == b"".join(parts)
        assert client.wait() == 0


@pytest.mark.skipif(not os.path.exists("/dev/full"), reason="needs /dev/full")
def test_an_answer_that_cannot_be_written_is_an_error(space, hfgrep):
    reply = frame(protocol.OUT, b"answer") + frame(protocol.EXIT, b"\0")
    with stand_in_server(space, reply), open("/dev/full", "wb") as full:
        done = space.run(*hfgrep, "needle", stdout=full)
    assert (done.returncode, done.stderr) == (2, b"hayfork: [Errno 28] No space left on device\n")


def test_a_closed_stdin_is_the_null_device(served, clients):
    """Copilot CLI starts `rg` so."""
    served.fill()
    served.settle()
    for words in ("needle .", "needle", "needle -", "-f - ."):
        line = "sh", "-c", f'"$@" {words} <&-', "sh"
        want = served.run(*line, "rg")
        for client in [(HFGREP,), *clients]:
            got = served.run(*line, *client, "--explain")
            assert (got.returncode, got.stdout) == (want.returncode, want.stdout), (client, words)
            assert (b"route: direct" in got.stderr) == ("-" not in words), (client, words)


@pytest.mark.parametrize("closing", [">&-", "2>&-"])
def test_with_a_closed_output_no_server_is_asked(space, hfgrep, closing):
    space.write("file", "needle\n")
    with stand_in_server(space, frame(protocol.EXIT, b"\7")) as server:
        got, want = (
            space.run("sh", "-c", f'"$@" needle . {closing}', "sh", *command)
            for command in (hfgrep, ["rg"])
        )
    assert (got.returncode, got.stdout, server.requests) == (want.returncode, want.stdout, [])
