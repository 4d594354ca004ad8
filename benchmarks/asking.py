"""How long `hayfork ask` and `hayfork index --semantic` take, as whole commands.

    python -m benchmarks.asking first TREE --files 1000
    python -m benchmarks.asking warm TREE
    python -m benchmarks.asking segments TREE
    python -m benchmarks.asking worktree TREE --changed 100

All but `warm` start from an empty scratch cache. `warm` uses the user's cache, because
embedding a large tree takes minutes.
"""

import argparse
import contextlib
import json
import os
import random
import re
import shutil
import statistics
import subprocess
import sys
import tempfile
import time
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path
from unittest import mock

import psutil

import hayfork
from benchmarks.timing import BenchmarkError, output_of, run
from benchmarks.tools import HAYFORK, MB, private_mb, wait_until
from hayfork.semantic.budget import EmbeddingBudget, Ledger
from hayfork.semantic.question import PROFILES
from hayfork.syntax.languages import CODE, language_of
from hayfork.system.paths import cache_folder
from hayfork.system.programs import ripgrep

_TIMEOUT_SECONDS = 600

Figures = dict[str, object]


def read_queries(folder: Path) -> list[str]:
    """From JSON files that each hold `{"queries": [{"query": ...}]}`, in a fixed random order."""
    files = sorted(folder.glob("*.json"))
    queries = [each["query"] for file in files for each in json.loads(file.read_bytes())["queries"]]
    if not queries:
        raise BenchmarkError(f"{folder} holds no queries")
    random.Random(0).shuffle(queries)
    return queries


@contextlib.contextmanager
def empty_cache() -> Iterator[Path]:
    """Yields a scratch folder. ripgrep is there already, and the model is not."""
    path = os.path.dirname(ripgrep()) + os.pathsep + os.environ["PATH"]
    with (
        tempfile.TemporaryDirectory() as scratch,
        mock.patch.dict(os.environ, XDG_CACHE_HOME=scratch, PATH=path),
    ):
        try:
            yield Path(scratch)
        finally:
            hayfork.stop_model()


def copy_sample(tree: Path, count: int, target: Path) -> int:
    """Returns the bytes copied."""
    listing = output_of([ripgrep(), "--files", "--null"], tree, _TIMEOUT_SECONDS)
    names = random.Random(0).sample(sorted(os.fsdecode(listing).split("\0")[:-1]), count)
    for name in names:
        (target / name).parent.mkdir(parents=True, exist_ok=True)
        shutil.copyfile(tree / name, target / name)
    return sum((target / name).stat().st_size for name in names)


def measure_first(options: argparse.Namespace) -> Figures:
    """Each question meets a tree with no index, no server and no model."""
    seconds, read, answers = [], [], {}
    with tempfile.TemporaryDirectory() as scratch:
        tree = Path(scratch)
        size_bytes = copy_sample(options.tree, options.files, tree)
        for query in read_queries(options.queries)[: options.repeats or 5]:
            with empty_cache():
                began = time.perf_counter()
                output = output_of([HAYFORK, "ask", "--json", "--", query], tree, _TIMEOUT_SECONDS)
                seconds.append(time.perf_counter() - began)
                wait_until(lambda: hayfork.status(tree).running, "the server")
                hayfork.stop(tree)
            answer = json.loads(output)
            read.append(options.files - answer["unread_files"])
            answers[query] = {hit["path"] for hit in answer["hits"]}
        with empty_cache(), mock.patch.dict(os.environ, HAYFORK_AUTOSTART="0"):
            began = time.perf_counter()
            chunks = hayfork.ask("anything", tree, profile="lexical").chunks
            reading_seconds = time.perf_counter() - began
            found = [
                path in paths
                for query, paths in answers.items()
                for path in {hit.path for hit in hayfork.ask(query, tree, profile="lexical").hits}
            ]
    return {
        "files": options.files,
        "mb": round(size_bytes / MB, 1),
        "chunks": chunks,
        "median_seconds": round(statistics.median(seconds), 2),
        "slowest_seconds": round(max(seconds), 2),
        "median_files_read": statistics.median(read),
        "share_of_final_answers_files": round(statistics.mean(found), 2),
        "seconds_to_read_everything": round(reading_seconds, 1),
    }


@contextlib.contextmanager
def serving(tree: Path) -> Iterator[psutil.Process]:
    command = [HAYFORK, "serve", str(tree)]
    with subprocess.Popen(command, stdin=subprocess.DEVNULL, stderr=subprocess.DEVNULL) as server:

        def is_ready() -> bool:
            if server.poll() is not None:
                raise BenchmarkError(f"no server starts for {tree}; is one running already?")
            status = hayfork.status(tree)
            return status.complete and not status.pending

        try:
            wait_until(is_ready, "the server")
            yield psutil.Process(server.pid)
        finally:
            server.terminate()


def measure_warm(options: argparse.Namespace) -> Figures:
    """No question is asked twice."""
    tree, queries = options.tree, read_queries(options.queries)
    report = hayfork.index_semantic(tree)
    figures: Figures = {"files": report.files, "chunks": report.chunks}
    figures["index_mb"] = round(report.index_bytes / MB)
    for profile in options.profile or PROFILES:
        if profile == "quality":  # its first question makes the next build embed the segments
            hayfork.ask("want segments", tree, profile=profile)
            hayfork.index_semantic(tree)
            hayfork.stop(tree)
        # A server of its own, which remembers nothing of another profile's questions.
        with serving(tree) as server:
            hayfork.ask("load everything", tree, profile=profile)
            wait_until(lambda: hayfork.status(tree).semantic_chunks > 0, "the semantic index")
            hayfork.ask("and once more", tree, profile=profile)
            times_ms = []
            for query in queries[: options.repeats]:
                command = [HAYFORK, "ask", "--profile", profile, "--", query]
                done = run(command, tree, _TIMEOUT_SECONDS)
                if done.answer.exit_code or re.search("vectors:|not read yet", str(done.stderr)):
                    raise BenchmarkError(f"{query!r} was not answered in full: {done.stderr}")
                times_ms.append(done.ms)
            figures[profile] = {
                "questions": len(times_ms),
                "median_ms": round(statistics.median(times_ms), 1),
                "p95_ms": round(statistics.quantiles(times_ms, n=20)[-1], 1),
                "slowest_ms": round(max(times_ms), 1),
                "server_mb": round(private_mb(server)),
            }
    return figures


def measure_segments(options: argparse.Namespace) -> Figures:
    """Whole builds with the model loaded, with and without segments, by turns first."""
    seconds: dict[bool, list[float]] = {True: [], False: []}
    with empty_cache() as scratch:
        hayfork.start_model()
        hayfork.index_semantic(options.tree, index_path=scratch / "warm-up")
        for number in range(options.repeats or 4):
            for segmented in sorted(seconds, reverse=number % 2 == 0):
                shutil.rmtree(Path(cache_folder(), "embeddings"))
                folder = scratch / f"index-{number}-{segmented}"
                ledger = Ledger(wants_segments=segmented)
                with mock.patch.object(EmbeddingBudget, "ledger", return_value=ledger):
                    began = time.perf_counter()
                    report = hayfork.index_semantic(options.tree, index_path=folder)
                    seconds[segmented].append(time.perf_counter() - began)
                if report.embedded != report.chunks:
                    raise BenchmarkError("some vectors came from a cache")
    return {
        "chunks": report.chunks,
        "seconds_with": [round(each, 2) for each in seconds[True]],
        "seconds_without": [round(each, 2) for each in seconds[False]],
        "segments_add_percent": round(100 * (sum(seconds[True]) / sum(seconds[False]) - 1), 1),
    }


def measure_worktree(options: argparse.Namespace) -> Figures:
    """The first complete answer by words in two worktrees of a copy of the tree, and in the second
    after a switch to a branch that changes all the code, and back. No server helps."""

    def git(tree: Path, *words: str) -> str:
        names = ["-c", "user.name=Benchmark", "-c", "user.email=benchmark@example.invalid"]
        return os.fsdecode(output_of(["git", *names, *words], tree, _TIMEOUT_SECONDS))

    def change(tree: Path, names: list[str]) -> None:
        for name in names:
            with (tree / name).open("ab") as file:
                file.write(b"\n# changed\n")

    def ask(stage: str, tree: Path, query: str) -> None:
        time.sleep(0.1)  # a stamp taken just after a write proves nothing
        began, before = time.perf_counter(), os.times()
        output = output_of([HAYFORK, "ask", "--lexical", "--json", query], tree, _TIMEOUT_SECONDS)
        seconds[stage].append(time.perf_counter() - began)
        cpu_seconds[stage].append(sum(os.times()[2:4]) - sum(before[2:4]))
        if json.loads(output)["unread_files"]:
            raise BenchmarkError(f"the answer is not complete in the {stage}")

    seconds, cpu_seconds = defaultdict(list), defaultdict(list)
    with tempfile.TemporaryDirectory() as scratch:
        first, second = Path(scratch, "first"), Path(scratch, "second")
        shutil.copytree(options.tree, first, symlinks=True, ignore=shutil.ignore_patterns(".git"))
        for words in ("init -q", "add -A", "commit -qm one", "worktree add -qb near ../second"):
            git(first, *words.split())
        names = git(first, "ls-files", "-z").split("\0")[:-1]
        code = [name for name in names if language_of(name) in CODE]
        change(second, random.Random(0).sample(code, min(options.changed, len(code))))
        git(second, "commit", "--allow-empty", "-qam", "near")
        git(second, "switch", "-qc", "far")
        change(second, code)
        git(second, "commit", "-qam", "far")
        git(second, "switch", "-q", "near")
        for query in read_queries(options.queries)[: options.repeats or 3]:
            with empty_cache(), mock.patch.dict(os.environ, HAYFORK_AUTOSTART="0"):
                ask("first_worktree", first, query)
                ask("second_worktree", second, query)
                for branch, stage in ("far", "other_branch"), ("near", "switched_back"):
                    git(second, "switch", "-q", branch)
                    ask(stage, second, query)
    figures: Figures = {"files": len(names), "changed_on_other_branch": len(code)}
    for unit, times in ("seconds", seconds), ("cpu_seconds", cpu_seconds):
        medians = {stage: statistics.median(each) for stage, each in times.items()}
        medians["second_over_first"] = medians["second_worktree"] / medians["first_worktree"]
        figures[unit] = {stage: round(each, 2) for stage, each in medians.items()}
    return figures


def main() -> None:
    measures = {"first": measure_first, "warm": measure_warm, "segments": measure_segments}
    measures["worktree"] = measure_worktree
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("measure", choices=measures)
    parser.add_argument("tree", type=lambda name: Path(name).resolve())
    parser.add_argument("--queries", type=Path, default=Path(__file__).parent / "ranking/queries")
    parser.add_argument("--files", type=int, default=1000, help="how many `first` samples")
    parser.add_argument("--changed", type=int, default=0, help="files, in the second `worktree`")
    parser.add_argument("--profile", action="append", choices=PROFILES, help="for `warm`")
    parser.add_argument("--repeats", type=int, help="how many questions, or pairs of builds")
    options = parser.parse_args()
    try:
        print(json.dumps(measures[options.measure](options), indent=1))
    except (BenchmarkError, hayfork.HayforkError) as error:
        sys.exit(f"benchmarks: {error}")


if __name__ == "__main__":
    main()
