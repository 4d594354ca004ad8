"""Eight clients search a copy of the corpus while thousands of its files change.

ripgrep goes first, with no server. Each client begins at most one search a second, or the many
quick answers between two stalls would hide the stalls from the percentile.
"""

import random
import shutil
import subprocess
import sys
import threading
import time
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from itertools import cycle
from pathlib import Path
from statistics import median

from benchmarks.agents import Search, run_search
from benchmarks.report import Report
from benchmarks.timing import BenchmarkError, checked, output_of
from benchmarks.tools import BUILD_TIMEOUT_S, Tree, wait_until
from benchmarks.trees import Source, generate

_CLIENTS, _SECONDS_PER_SEARCH = 8, 1.0
_AFTERMATH_SECONDS = 3.0  # the clients go on while an index catches up
_CHECKED_SEARCHES = 3
# Of the corpus's files. One in ten of the first kind is only on one of the two branches.
_CHECKED_OUT_SHARE, _FORMATTED_SHARE = 0.1, 0.25
_NEW_FOLDER, _ARRIVAL = "third_party_copy", "new files"
_FORMATTER = """
import pathlib, sys
for name in pathlib.Path(sys.argv[1]).read_text().split("\\0"):
    path = pathlib.Path(name)
    path.write_bytes(path.read_bytes() + b"\\n")
"""


def measure(corpus: Tree, report: Report, searches: Sequence[Search], new_files: int) -> None:
    tree = Tree(corpus.bench, corpus.bench.work / "churn")
    changes = _prepare(corpus, tree, new_files)
    times = {tool: _time_changes(tree, tool, changes, searches) for tool in ("ripgrep", "hayfork")}
    report.details["churn"] = {tool: dict(each) for tool, each in times.items()}
    for each in times.values():
        each["churn"] = [ms for name in changes if name != _ARRIVAL for ms in each[name]]
    for name in (*changes, "churn"):
        slow = {}
        for tool, each in times.items():
            ordered = sorted(each[name])
            slow[tool] = ordered[len(ordered) * 95 // 100]
            report.figure(f"{name}, searches, {tool}", len(ordered))
            report.figure(f"{name}, median, {tool}", median(ordered), "ms")
            report.figure(f"{name}, 95th percentile, {tool}", slow[tool], "ms")
        ratio = slow["hayfork"] / slow["ripgrep"]
        report.figure(f"{name}, 95th percentile, hayfork / ripgrep", ratio, "x", "<= 1.5")
    shutil.rmtree(tree.root)


def _prepare(corpus: Tree, tree: Tree, new_files: int) -> dict[str, list[str]]:
    """Copy the corpus. Returns the command for each change, which can be made again and again."""

    def git(*args: str) -> None:
        who = "-c", "user.name=Benchmark", "-c", "user.email=benchmark@example.com"
        output_of(["git", *who, "--literal-pathspecs", *args], tree.root, BUILD_TIMEOUT_S)

    def listed(name: str, paths: Sequence[str]) -> Path:
        (file := tree.bench.work / name).write_text("\0".join(paths))
        return file

    for old in (tree.root, tree.index_path("hayfork")):
        shutil.rmtree(old, ignore_errors=True)
    shutil.copytree(corpus.root, tree.root, symlinks=True, ignore=shutil.ignore_patterns(".git"))
    git("init", "-q", "--initial-branch=one")
    names = sorted(tree.ripgrep_output("--files", "--null").decode().split("\0")[:-1])
    random.Random(0).shuffle(names)
    moved = names[: int(len(names) * _CHECKED_OUT_SHARE) + 1]
    formatted = names[-int(len(names) * _FORMATTED_SHARE) - 1 :]
    formatter = [sys.executable, "-c", _FORMATTER]
    git("add", "--pathspec-file-nul", f"--pathspec-from-file={listed('moved', moved)}")
    git("commit", "-qm", "One")
    git("checkout", "-qb", "two")
    output_of([*formatter, str(listed("moved", moved))], tree.root, BUILD_TIMEOUT_S)
    for name in moved[::10]:
        (tree.root / name).unlink()
    git("commit", "-qam", "Two")
    generate(extra := tree.bench.work / "extra", new_files, Source(lines=2000))
    shutil.rmtree(extra / ".git")
    return {
        "checkout": ["git", "checkout", "-q", "-"],
        "formatter": [*formatter, str(listed("formatted", formatted))],
        _ARRIVAL: ["cp", "-r", str(extra), _NEW_FOLDER],
        "removal": ["rm", "-r", _NEW_FOLDER],
    }


def _time_changes(
    tree: Tree, tool: str, changes: dict[str, list[str]], searches: Sequence[Search]
) -> dict[str, list[float]]:
    times: dict[str, list[float]] = {name: [] for name in changes}
    with ExitStack() as stack:
        if tool == "hayfork":
            stack.enter_context(tree.serving(tool))
        tree.expected("read every file into the page cache")
        for turn, name in enumerate([*changes] * tree.bench.repeats):
            order = random.Random(turn).sample(searches, len(searches))
            times[name] += _during(tree, tool, changes[name], order)
            print(f"{tool}: {name}")
            if tool == "hayfork":
                for search in order[:_CHECKED_SEARCHES]:
                    ours, theirs = (run_search(tree, each, search) for each in (tool, "ripgrep"))
                    checked([ours], theirs.answer, f"a search after the {name}")
                wait_until(tree.settled, "the server to absorb changes")
    return times


def _during(tree: Tree, tool: str, change: list[str], searches: list[Search]) -> list[float]:
    """The milliseconds of each search. Answers are not compared, as the tree is changing."""
    times, done = [], threading.Event()

    def client(number: int) -> None:
        time.sleep(number * _SECONDS_PER_SEARCH / _CLIENTS)
        for search in cycle(searches[number::_CLIENTS] or searches):
            reader = f"head -n {search['head']}" if "head" in search else "wc -c"
            script = f'"$@" 2>/dev/null | {reader} >/dev/null; exit $PIPESTATUS'
            command = ["bash", "-c", script, "bash", *tree.command(tool, *search["args"])]
            began = time.perf_counter()
            code = subprocess.call(command, cwd=tree.root, stdin=subprocess.DEVNULL)
            times.append(1000 * (seconds := time.perf_counter() - began))
            if code > 2:  # 2 is for a file that has gone from under the search
                raise BenchmarkError(f"{tool} exited with {code} on {search['args']}")
            if done.wait(_SECONDS_PER_SEARCH - seconds):
                return

    with ThreadPoolExecutor(_CLIENTS) as pool:
        clients = pool.map(client, range(_CLIENTS))
        try:
            output_of(change, tree.root, BUILD_TIMEOUT_S)
            time.sleep(_AFTERMATH_SECONDS)
        finally:
            done.set()
        list(clients)
    return times
