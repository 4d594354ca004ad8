"""How to build, serve and search with each tool, in a scratch home."""

import hashlib
import os
import re
import shutil
import subprocess
import sys
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

import psutil

import hayfork
from benchmarks.timing import Answer, BenchmarkError, Run, output_of, run

HAYFORK = str(Path(sys.executable).with_name("hayfork"))
MB = 1_000_000
BUILD_TIMEOUT_S = 1800
READY_TIMEOUT_S = 600

# A child's peak memory starts at its parent's, so a build is started from a small process.
_MEASURE = """
import resource, subprocess, sys, time
start = time.perf_counter()
code = subprocess.call(sys.argv[1:], stdout=subprocess.DEVNULL)
elapsed = time.perf_counter() - start
peak = resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss
print("measured", elapsed, peak * (1 if sys.platform == "darwin" else 1024), file=sys.stderr)
sys.exit(code)
"""


@dataclass(frozen=True, slots=True)
class Build:
    seconds: float
    peak_mb: float  # resident, mapped files included
    size_mb: float


@dataclass(frozen=True, slots=True)
class Bench:
    """What every measurement shares."""

    work: Path
    rg: str
    tgrep: str | None
    hfgrep: str
    repeats: int
    timeout_s: float

    def isolate(self) -> None:
        """Move this process, and so the Python API and every child, into a scratch home."""
        xdg = ("XDG_CACHE_HOME", "XDG_CONFIG_HOME", "XDG_DATA_HOME", "XDG_RUNTIME_DIR")
        for name in ("HOME", *xdg):
            (self.work / name).mkdir(mode=0o700, parents=True, exist_ok=True)
            os.environ[name] = str(self.work / name)
        for name in ("RIPGREP_CONFIG_PATH", "PYTHONDONTWRITEBYTECODE"):
            os.environ.pop(name, None)
        os.environ["HAYFORK_AUTOSTART"] = "0"
        # Hayfork is to use the ripgrep that it is compared with.
        os.environ["PATH"] = os.path.dirname(self.rg) + os.pathsep + os.environ["PATH"]


@dataclass(frozen=True, slots=True)
class Tree:
    """A folder to search, with a place outside it for each tool's index."""

    bench: Bench
    root: Path

    def index_path(self, tool: str) -> str:
        return str(self.bench.work / f"{tool}-{hashlib.sha256(bytes(self.root)).hexdigest()[:8]}")

    def command(self, tool: str, *args: str) -> list[str]:
        """The command line of a search by "ripgrep", "tgrep" or "hayfork"."""
        if tool == "ripgrep":
            return [self.bench.rg, *args]
        program = self.bench.hfgrep if tool == "hayfork" else str(self.bench.tgrep)
        return [program, "--index-path", self.index_path(tool), *args]

    def search(self, tool: str, pattern: str, *flags: str, path: str = ".") -> Run:
        command = self.command(tool, "-n", *flags, "--", pattern, path)
        return run(command, self.root, self.bench.timeout_s)

    def expected(self, pattern: str, path: str = ".") -> Answer:
        """ripgrep's answer. Getting it also warms the page cache."""
        reference = self.search("ripgrep", pattern, "-H", path=path)
        if reference.answer.exit_code not in (0, 1):
            raise BenchmarkError(f"ripgrep failed on {pattern!r}: {reference.stderr}")
        return reference.answer

    def ripgrep_output(self, *args: str) -> bytes:
        return output_of(self.command("ripgrep", *args), self.root, self.bench.timeout_s)

    @contextmanager
    def api(self) -> Iterator[Callable[[Sequence[str]], Run]]:
        """Yield a timed search through the Python API, over one connection."""
        with hayfork.Searcher(str(self.root), index_path=self.index_path("hayfork")) as searcher:

            def search(args: Sequence[str]) -> Run:
                start = time.perf_counter()
                result = searcher.search(args)
                ms = (time.perf_counter() - start) * 1000
                answer = Answer.of(result.exit_code, result.stdout, len(result.stdout))
                return Run(ms, answer, result.stderr.decode(errors="replace"), route=result.route)

            yield search

    def build(self, tool: str, *flags: str, fresh: bool = True) -> Build:
        index = self.index_path(tool)
        if fresh:
            shutil.rmtree(index, ignore_errors=True)
        command = [sys.executable, "-P", "-c", _MEASURE, *self._subcommand(tool, "index"), *flags]
        done = run(command, self.root, BUILD_TIMEOUT_S)
        if done.answer.exit_code:
            raise BenchmarkError(f"{tool} index failed: {done.stderr}")
        seconds, peak_bytes = done.stderr.split()[-2:]
        size_bytes = sum(path.stat().st_size for path in Path(index).rglob("*") if path.is_file())
        return Build(float(seconds), int(peak_bytes) / MB, size_bytes / MB)

    @contextmanager
    def serving(self, tool: str, *flags: str) -> Iterator[psutil.Process]:
        """Run a tool's server, building an index first if there is none. Yields when ready."""
        if not os.path.exists(self.index_path(tool)):
            self.build(tool, *(("--max-cpu", "100") if tool == "hayfork" else ()))
        log_path = self.bench.work / f"{Path(self.index_path(tool)).name}.log"
        with open(log_path, "wb") as log:
            server = subprocess.Popen(
                [*self._subcommand(tool, "serve"), *flags],
                cwd=self.root,
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
            )

        def require_running() -> None:
            if server.poll() is not None:
                reason = log_path.read_text(errors="replace")[-2000:]
                raise BenchmarkError(f"{tool}'s server exited with {server.returncode}: {reason}")

        def ready() -> bool:
            require_running()
            return self.settled() if tool == "hayfork" else self._tgrep_ready()

        try:
            wait_until(ready, f"{tool}'s server")
            process = psutil.Process(server.pid)
            if tool == "tgrep":  # it says that it is ready while it still checks the tree
                wait_until(lambda: process.cpu_percent(interval=1) < 2, "tgrep to fall idle")
            yield process
            # Both clients carry on without a server, so its death would pass for slowness.
            require_running()
        finally:
            server.terminate()
            try:
                server.wait(30)
            except subprocess.TimeoutExpired:
                server.kill()
                server.wait()

    def settled(self) -> bool:
        status = hayfork.status(str(self.root), index_path=self.index_path("hayfork"))
        return bool(status.running and status.complete and not status.pending)

    def _tgrep_ready(self) -> bool:
        status = subprocess.run(
            self._subcommand("tgrep", "status"), cwd=self.root, capture_output=True, timeout=60
        )
        return bool(re.search(rb"Indexing:\s+complete", status.stdout))

    def _subcommand(self, tool: str, name: str) -> Sequence[str]:
        program = HAYFORK if tool == "hayfork" else str(self.bench.tgrep)
        return [program, name, ".", "--index-path", self.index_path(tool)]


def wait_until(condition: Callable[[], bool], what: str) -> None:
    deadline = time.monotonic() + READY_TIMEOUT_S
    while not condition():
        if time.monotonic() > deadline:
            raise BenchmarkError(f"gave up waiting for {what} after {READY_TIMEOUT_S} s")
        time.sleep(0.025)


def private_mb(process: psutil.Process) -> float:
    """Resident memory that no file backs. A mapped index is page cache, which can be dropped."""
    memory = process.memory_full_info()
    return float(memory.rss - memory.shared if sys.platform == "linux" else memory.uss) / MB


def explained(stderr: str) -> tuple[str, dict[str, float]]:
    """The route, and the milliseconds of each stage, from what `--explain` printed."""
    route = re.search(r"^route: (\w+)", stderr, re.MULTILINE)
    if not route:
        raise BenchmarkError(f"--explain named no route: {stderr}")
    timings = " ".join(re.findall(r"^timings: (.*)", stderr, re.MULTILINE))
    return route[1], {stage: float(ms) for stage, ms in re.findall(r"(\w+) ([\d.]+) ms", timings)}
