"""A scratch repository, the installed commands, and ripgrep as the judge."""

import contextlib
import ctypes
import json
import os
import pty
import re
import shutil
import signal
import subprocess
import sys
import time
import tty
from collections import Counter
from pathlib import Path

import psutil
import pytest

import hayfork
from hayfork.api.background import start_server
from hayfork.client import control
from hayfork.client.search import log_path
from hayfork.system.paths import enclosing_folders, server_folder
from hayfork.workspace.location import TreeLocation

HAYFORK = str(Path(sys.executable).with_name("hayfork"))
HFGREP = str(Path(sys.executable).with_name("hfgrep"))
# The Python client: a script beside the launcher, or else the command itself.
_SCRIPT = Path(HFGREP).with_name("hayfork-python")
PYTHON_HAYFORK = (str(_SCRIPT), "hayfork") if _SCRIPT.exists() else (HAYFORK,)
PYTHON_HFGREP = (str(_SCRIPT), "hfgrep") if _SCRIPT.exists() else (HFGREP,)
PATIENCE_SECONDS = 120  # a first start compiles the kernels
# A line for a script named `rg`, so that Hayfork cannot find the ripgrep behind it and run that.
OPAQUE = '[ "$*" = "--no-config --line-buffered probe -" ] && exit'


def scratch_environment(folder):
    (folder / "home").mkdir()
    return {
        "HOME": str(folder / "home"),
        "HAYFORK_AUTOSTART": "0",
        **{f"XDG_{name}_HOME": str(folder / name.lower()) for name in ("CACHE", "CONFIG", "DATA")},
        "XDG_RUNTIME_DIR": str(folder),
    }


def wait_until(condition, what):
    deadline = time.monotonic() + PATIENCE_SECONDS
    while not (value := condition()):
        assert time.monotonic() < deadline, f"timed out waiting until {what}"
        time.sleep(0.02)
    return value


def freeze(pid):
    """A process's other threads can still answer for a moment after the signal is sent."""
    os.kill(pid, signal.SIGSTOP)
    wait_until(lambda: psutil.Process(pid).status() == psutil.STATUS_STOPPED, "it has stopped")


@contextlib.contextmanager
def frozen(pid):
    freeze(pid)
    try:
        yield
    finally:
        os.kill(pid, signal.SIGCONT)


def has_ended(pid):
    try:
        return psutil.Process(pid).status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True


def kill(pid, number=signal.SIGKILL):
    os.kill(pid, number)
    wait_until(lambda: has_ended(pid), "it has ended")


def server_log():
    return Path(log_path()).read_text() if os.path.exists(log_path()) else ""


def stop_users_server():
    """One that a search has only just asked for finds its tree, and would stay for long."""
    if os.path.exists(log_path()) and time.time() - os.path.getmtime(log_path()) < 1:
        control.wait_until(server_log, 1)
    with contextlib.suppress(hayfork.HayforkError):
        if reply := control.call(server_folder(), b"stop"):
            control.wait_until(lambda: has_ended(reply["pid"]), 2)
    assert "Traceback" not in server_log(), server_log()


def obey_permissions():
    """For `preexec_fn`: root reads and writes anything unless it gives up two capabilities."""
    if os.geteuid() == 0:
        for capability in (1, 2):
            assert ctypes.CDLL(None).prctl(24, capability, 0, 0, 0) == 0


def in_own_namespace(setup):
    """A command prefix for a server with its own limits and mounts."""
    prefix = ["unshare", "--map-root-user", "--mount", "sh", "-c", f'{setup} && exec "$@"', "sh"]
    if not shutil.which("unshare") or subprocess.call([*prefix, "true"], cwd="/") != 0:
        pytest.skip("needs user namespaces")
    return [*prefix, sys.executable, "-m", "hayfork"]


def read_until_closed(screen):
    shown = bytearray()
    with contextlib.suppress(OSError):
        while chunk := screen.read(1 << 16):
            shown += chunk
    return bytes(shown)


def comparable(stdout, args):
    """The output without what ripgrep itself varies: the order of files, and its timings."""
    if "--json" in args:
        stdout = re.sub(
            rb'"elapsed(_total)?":\{[^}]*\}|"(bytes_searched|searches)":\d+', b"", stdout
        )
    if any(arg.startswith("--sort") and arg != "--sort=none" for arg in args):
        return stdout
    if "--json" in args:
        *lines, summary = stdout.splitlines() or [b""]
        assert all(map(json.loads, filter(lambda line: b'"end"' not in line[:13], lines)))
        return sorted(b"\n".join([b"", *lines]).split(b'\n{"type":"begin"')), summary
    return Counter(re.split(rb"(?<=[\n\0])", stdout))


def difference(got, want):
    """A summary for a failure's message, since an answer can have megabytes."""
    ours, theirs = Counter(got.splitlines()), Counter(want.splitlines())
    return {
        "bytes": (len(got), len(want)),
        "extra": [line[:200] for line in ours - theirs][:5],
        "missing": [line[:200] for line in theirs - ours][:5],
    }


class Workspace:
    def __init__(self, root):
        self.root = root
        if not (root / ".git").is_file():  # as in a worktree
            (root / ".git/info").mkdir(parents=True)
        self.env = dict(os.environ)
        self.folder = Path(enclosing_folders(str(root))[0][1])
        self.server = None
        self.log = root.with_name(root.name + ".log")
        self.popen_options = {}
        self.prefix = []  # of every command but the server's
        self.clients = [(HFGREP,)]

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.kill()
        with contextlib.suppress(hayfork.HayforkError):
            hayfork.stop(index_path=self.folder)
        assert not self.log.exists() or "Traceback" not in self.log.read_text(), (
            self.log.read_text()
        )

    def write(self, name, data):
        path = self.root / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(data.encode() if isinstance(data, str) else data)
        return path

    def fill(self, count=40, size=1):
        """Files that no test looks for, so that the index has something to rule out."""
        for number in range(count):
            self.write(f"filler/{number % 7}/{number}.txt", f"padding {number}\n" * size)

    def age(self):
        """A stamp taken just after a write proves nothing, so the file would be read again."""
        newest = max(path.lstat().st_ctime_ns for path in self.root.rglob("*"))
        wait_until(lambda: time.time_ns() - newest > 100_000_000, "the files have aged")

    def remove(self, name):
        path = self.root / name
        shutil.rmtree(path) if path.is_dir() and not path.is_symlink() else path.unlink()

    def run(self, *command, cwd=".", env=None, **options):
        if "input" not in options:
            options.setdefault("stdin", subprocess.DEVNULL)
        options.setdefault("stdout", subprocess.PIPE)
        if self.prefix:
            command = [*self.prefix, "env", "-C", self.root / cwd, *command]
        return subprocess.run(
            command, cwd=self.root / cwd, env=self.env | (env or {}), stderr=subprocess.PIPE,
            timeout=PATIENCE_SECONDS, check=False, **self.popen_options, **options,
        )  # fmt: skip

    def run_on_terminal(self, *command, env=None):
        """The exit code, what the terminal showed of stdout, and stderr."""
        reader, writer = pty.openpty()
        tty.setraw(writer)
        with subprocess.Popen(
            command, cwd=self.root, env=self.env | {"TERM": "xterm"} | (env or {}),
            stdin=subprocess.DEVNULL, stdout=writer, stderr=subprocess.PIPE,
        ) as process:  # fmt: skip
            os.close(writer)
            with open(reader, "rb", buffering=0) as screen:
                # Linux can report the end while the last bytes are on their way. Nothing writes
                # after that, so a second reading gets them all.
                shown = read_until_closed(screen) + read_until_closed(screen)
            return subprocess.CompletedProcess(
                command, process.wait(), shown, process.stderr.read()
            )

    def index(self, *flags):
        done = self.run(HAYFORK, "index", *flags)
        assert done.returncode == 0, done.stderr
        return done

    def start(self, *flags, command=(HAYFORK,), env=None):
        with self.log.open("ab") as log:
            self.server = subprocess.Popen(
                [*command, "serve", ".", *flags], cwd=self.root, env=self.env | (env or {}),
                stdin=subprocess.DEVNULL, stdout=log, stderr=log, **self.popen_options,
            )  # fmt: skip

    def serve(self, *flags, **options):
        self.start(*flags, **options)
        return self.settle()

    def load(self):
        """Into the user's server, which gets this process's variables. Returns its pid."""
        return start_server(TreeLocation(self.root, self.folder))

    def load_for_ask(self):
        """Without the text index."""
        with pytest.MonkeyPatch.context() as patch:
            for name, value in (self.env | {"HAYFORK_AUTOSTART": "1"}).items():
                patch.setenv(name, value)
            # A server that has just dropped its last tree may exit at any moment.
            while control.load(TreeLocation(self.root, self.folder), "ask") is None:
                control.ensure_server()
        return self.status().pid

    def serve_in_own_namespace(self, setup):
        """Later commands join it there, since a server answers no client with other mounts."""
        status = self.serve(command=in_own_namespace(setup))
        self.prefix = ["nsenter", "-t", str(self.server.pid), "-U", "-m", "--preserve-credentials"]
        return status

    def status(self):
        return hayfork.status(index_path=self.folder)

    def settle(self):
        def settled():
            assert self.server is None or self.server.poll() is None, self.log.read_text()
            status = self.status()
            return status if status.complete and not status.pending else None

        return wait_until(settled, "the index is complete")

    def kill(self, number=signal.SIGKILL):
        if self.server:
            self.server.send_signal(number)
            self.server.wait()
            self.server = None

    def frozen(self):
        return frozen(self.server.pid if self.server else self.status().pid)

    def segments(self):
        return sorted(self.folder.glob("segment-*"))

    def check(self, *args, route=None, terminal=False, **options):
        """Search with each client, then with ripgrep, and require the same answer.

        The route, and what is returned, are the first client's: a search can start a repair.
        """
        run = self.run_on_terminal if terminal else self.run
        answers = [run(*client, "--explain", *args, **options) for client in self.clients]
        want = run("rg", *args, **options)
        for got in answers:
            is_same = comparable(got.stdout, args) == comparable(want.stdout, args)
            assert is_same, (args, got.stderr, difference(got.stdout, want.stdout))
            assert got.returncode == want.returncode, (args, got.stderr, want.stderr)
        got = answers[0]
        explanation = re.findall(r"^(\w+): (.*)", got.stderr.decode(errors="replace"), re.M)
        got.explained = dict(explanation)
        if route:
            assert got.explained["route"] == route, (args, got.stderr)
        return got

    def check_routes(self, *args, **options):
        """Check a search that both indexed routes can take, and return what it printed."""
        env = options.pop("env", {})
        self.check(*args, route="narrowed", env=env | {"HAYFORK_DIRECT": "0"}, **options)
        return self.check(*args, route="direct", env=env, **options).stdout

    def found(self, *args, **options):
        """The files that match, checked against ripgrep on both indexed routes."""
        return sorted(os.fsdecode(self.check_routes("-l", *args, **options)).splitlines())
