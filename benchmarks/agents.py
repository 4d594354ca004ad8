"""The searches that agents send. Each runs once, on servers that have seen none of them."""

import json
import re
import shlex
from collections.abc import Sequence
from pathlib import Path
from statistics import geometric_mean, median
from typing import Any

from benchmarks.report import Report
from benchmarks.search import Row
from benchmarks.timing import BenchmarkError, Run, checked, run
from benchmarks.tools import Tree

# The arguments, with "head" if only so many lines are read.
Search = dict[str, Any]

_MEAN_TARGETS = {"tgrep": ">= 8", "ripgrep": ">= 12"}
_SLOWER_MS = 2
_LINE_BREAK = re.compile(r"(?<!\\)(?:\\\\)*\\n")


def read_searches(path: Path) -> list[Search]:
    listed = json.loads(path.read_text())
    searches = [each if isinstance(each, dict) else {"args": each} for each in listed]
    return [each for each in searches if _is_valid(each["args"])]


def _is_valid(args: list[str]) -> bool:
    """A drawn pattern may have a NUL or a line break, which no command of ripgrep's can search."""
    is_multiline = not {"-U", "--multiline"}.isdisjoint(args)
    return not any("\0" in each or (_LINE_BREAK.search(each) and not is_multiline) for each in args)


def measure(tree: Tree, report: Report, label: str, searches: Sequence[Search]) -> None:
    peers = time_ripgrep(tree, searches)
    if tree.bench.tgrep:
        _add_tgrep(tree, peers)
    rows = report.details[f"{label}, hayfork"] = time_hayfork(tree, peers, "hayfork")
    times = [row["ms"] for row in rows]
    report.figure(f"{label}, searches", len(rows), "")
    for tool in times[0]:
        report.figure(f"{label} geometric mean, {tool}", _mean(times, tool), "ms")
    for peer in [peer for peer in _MEAN_TARGETS if peer in times[0]]:
        ratio = _mean(times, peer) / _mean(times, "hayfork")
        report.figure(f"{label}, {peer} / hayfork", ratio, "x", _MEAN_TARGETS[peer])
        total = sum(ms[peer] for ms in times) / sum(ms["hayfork"] for ms in times)
        target = ">= 12" if peer == "ripgrep" else ""
        report.figure(f"{label}, {peer} / hayfork, total", total, "x", target)
    watched_ms = geometric_mean(row["watched_ripgrep_ms"] for row in rows)
    report.figure(f"{label}, ripgrep, watched / not", watched_ms / _mean(times, "ripgrep"), "x")
    slower = sum(ms["hayfork"] > ms["ripgrep"] + _SLOWER_MS for ms in times)
    report.figure(f"{label} over {_SLOWER_MS} ms slower than ripgrep", slower, "", "<= 2")
    ordered = sorted(ms["hayfork"] for ms in times)
    report.figure(f"{label} median, hayfork", median(ordered), "ms")
    report.figure(f"{label} 95th percentile, hayfork", ordered[len(ordered) * 95 // 100], "ms")

    whole = [search for search in peers if "head" not in search]
    rows = report.details[f"{label}, api"] = time_hayfork(tree, whole, "api")
    times = [row["ms"] for row in rows]
    report.figure(f"{label} geometric mean, api", _mean(times, "api"), "ms")
    for peer in [peer for peer in _MEAN_TARGETS if peer in times[0]]:
        report.figure(f"{label}, {peer} / api", _mean(times, peer) / _mean(times, "api"), "x")
    share = 100 * sum(row["route"] == "direct" for row in rows) / len(rows)
    report.figure(f"{label} on the direct route", share, "%", ">= 90")
    extra_ms = median(row["ms"]["api"] - row["repeat_ms"] for row in rows)
    report.figure(f"{label}, first run beyond its repeat, median", extra_ms, "ms", "<= 3")


def _mean(times: Sequence[dict[str, float]], tool: str) -> float:
    return geometric_mean(ms[tool] for ms in times)


def time_ripgrep(tree: Tree, searches: Sequence[Search]) -> list[Row]:
    """With no server running, since one that watches the tree slows ripgrep's reads."""
    return [
        search | {"ms": {"ripgrep": round(run_search(tree, "ripgrep", search).ms, 3)}}
        for search in searches
    ]


def _add_tgrep(tree: Tree, rows: Sequence[Row]) -> None:
    with tree.serving("tgrep"):
        for row in rows:
            reference, own = (run_search(tree, tool, row) for tool in ("ripgrep", "tgrep"))
            row["ms"]["tgrep"] = round(own.ms, 3)
            if own.answer != reference.answer:
                row["tgrep_fault"] = "differs from ripgrep"


def time_hayfork(tree: Tree, peers: Sequence[Row], client: str) -> list[Row]:
    """ripgrep runs before each, for its answer, and so that the processor's caches are cold."""
    rows = []
    with tree.serving("hayfork"), tree.api() as api:
        for search in peers:
            what, reference, row = (
                shlex.join(search["args"]),
                run_search(tree, "ripgrep", search),
                {},
            )
            if reference.answer.exit_code not in (0, 1):
                raise BenchmarkError(f"ripgrep failed on {what}: {reference.stderr}")
            if client == "api":
                first, repeat = api(search["args"]), api(search["args"])
                row = {"route": first.route, "repeat_ms": round(repeat.ms, 3)}
            else:
                first = run_search(tree, client, search)
            checked([first], reference.answer, what)
            times = search["ms"] | {client: round(first.ms, 3)}
            row["watched_ripgrep_ms"] = round(reference.ms, 3)
            print(f"{what:<44.44}" + "".join(f" {tool} {ms:7.1f}" for tool, ms in times.items()))
            rows.append(search | row | {"ms": times})
    return rows


def run_search(tree: Tree, tool: str, search: Search) -> Run:
    command = tree.command(tool, *search["args"])
    return run(command, tree.root, tree.bench.timeout_s, search.get("head", 0))
