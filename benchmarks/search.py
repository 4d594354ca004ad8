"""The queries, tool beside tool; and what the server costs afterwards."""

import time
from collections.abc import Callable
from functools import partial
from statistics import fmean, geometric_mean, median
from typing import Any

import psutil

from benchmarks.report import Report
from benchmarks.timing import Answer, BenchmarkError, Run, best, checked, interleave
from benchmarks.tools import MB, Tree, explained, private_mb, wait_until

# Queries by group: "suite", "selective" and "huge".
Queries = dict[str, list[str]]
Row = dict[str, Any]


def measure(tree: Tree, report: Report, queries: Queries, idle_s: float) -> None:
    timed = [_time_ripgrep(tree, group, each) for group in queries for each in queries[group]]
    if tree.bench.tgrep:
        with tree.serving("tgrep") as peer:
            for row, expected in timed:
                if row["group"] != "huge":  # tgrep takes minutes and many gigabytes over these
                    _add_tgrep(tree, row, expected)
            report.figure("server private memory, tgrep", private_mb(peer), "MB")
    with tree.serving("hayfork") as server:
        with tree.api() as api:
            rows = report.details["queries"] = [_time_hayfork(tree, *each, api) for each in timed]
        _report_queries(report, rows)
        _measure_idle(tree, report, server, idle_s)


def _time_ripgrep(tree: Tree, group: str, pattern: str) -> tuple[Row, Answer]:
    """With no server running, since one that watches the tree slows ripgrep's reads."""
    runs = [tree.search("ripgrep", pattern) for _ in range(tree.bench.repeats)]
    if (expected := runs[0].answer).exit_code not in (0, 1):
        raise BenchmarkError(f"ripgrep failed on {pattern!r}: {runs[0].stderr}")
    ms = {"ripgrep": round(checked(runs, expected, f"ripgrep on {pattern!r}").ms, 3)}
    row: Row = {"group": group, "pattern": pattern, "ms": ms, "output_bytes": expected.size_bytes}
    return row, expected


def _add_tgrep(tree: Tree, row: Row, expected: Answer) -> None:
    contenders = {tool: partial(tree.search, tool, row["pattern"]) for tool in ("ripgrep", "tgrep")}
    runs = interleave(contenders, tree.bench.repeats)["tgrep"]
    row["ms"]["tgrep"] = round(best(runs).ms, 3)
    if wrong := [each for each in runs if each.answer != expected]:
        row["tgrep_fault"] = "timed out" if wrong[-1].timed_out else "differs from ripgrep"


def _time_hayfork(tree: Tree, row: Row, expected: Answer, api: Callable[[list[str]], Run]) -> Row:
    """It takes turns with ripgrep, as tgrep did, so that the processor's caches are as cold."""
    pattern = row["pattern"]
    explanation = checked([tree.search("hayfork", pattern, "--explain")], expected, repr(pattern))
    row["route"], _ = explained(explanation.stderr)
    contenders: dict[str, Callable[[], Run]] = {
        tool: partial(tree.search, tool, pattern) for tool in ("ripgrep", "hayfork")
    }
    if row["group"] == "selective":
        contenders["api"] = partial(api, ["-n", "--", pattern, "."])
    for name, runs in interleave(contenders, tree.bench.repeats).items():
        if name != "ripgrep":
            row["ms"][name] = round(checked(runs, expected, f"{name} on {pattern!r}").ms, 3)
    times = "".join(f" {name} {ms:7.1f}" for name, ms in row["ms"].items())
    fault = f"  (tgrep {row['tgrep_fault']})" if "tgrep_fault" in row else ""
    print(f"{pattern:<32.32} {row['route']:<8}{times}{fault}")
    return row


def _report_queries(report: Report, rows: list[Row]) -> None:
    if suite := [row["ms"] for row in rows if row["group"] == "suite"]:
        for tool in ("ripgrep", "tgrep", "hayfork"):
            if tool in suite[0]:
                report.figure(f"suite mean, {tool}", fmean(ms[tool] for ms in suite), "ms")
        _report_ratios(report, "suite", "ripgrep", suite)
        if "tgrep" in suite[0]:
            _report_ratios(report, "suite", "tgrep", suite, ">= 9", ">= 7")
            agreed = [r["ms"] for r in rows if r["group"] == "suite" and "tgrep_fault" not in r]
            if 0 < len(agreed) < len(suite):
                _report_ratios(report, "suite where tgrep is right", "tgrep", agreed)

    if selective := [row["ms"] for row in rows if row["group"] == "selective"]:
        middle = {name: median(ms[name] for ms in selective) for name in selective[0]}
        for name, ms in middle.items():
            report.figure(f"selective median, {name}", ms, "ms")
        for slow, fast, target in [
            ("ripgrep", "hayfork", ">= 25"),
            ("tgrep", "hayfork", ""),
            ("tgrep", "api", ">= 5"),
        ]:
            if slow in middle:
                ratio = middle[slow] / middle[fast]
                report.figure(f"selective median, {slow} / {fast}", ratio, "x", target)
        if "tgrep" in middle:
            _report_ratios(report, "selective", "tgrep", selective, mean_target=">= 2.5")

    times = [row["ms"] for row in rows]
    worst = max(ms["hayfork"] / ms["ripgrep"] for ms in times)
    report.figure("worst query, hayfork / ripgrep", worst, "x", "<= 1.1")
    if peered := [row for row in rows if "tgrep" in row["ms"]]:
        faster = sum(row["ms"]["tgrep"] < row["ms"]["hayfork"] for row in peered)
        faults = sum("tgrep_fault" in row for row in peered)
        report.figure("queries where tgrep is faster than hfgrep", faster)
        report.figure("queries where tgrep differs from ripgrep or times out", faults)


def _report_ratios(
    report: Report,
    label: str,
    peer: str,
    times: list[dict[str, float]],
    total_target: str = "",
    mean_target: str = "",
) -> None:
    total = sum(ms[peer] for ms in times) / sum(ms["hayfork"] for ms in times)
    mean = geometric_mean(ms[peer] / ms["hayfork"] for ms in times)
    report.figure(f"{label}, {peer} / hayfork, total", total, "x", total_target)
    report.figure(f"{label}, {peer} / hayfork, geometric mean", mean, "x", mean_target)


def _measure_idle(tree: Tree, report: Report, server: psutil.Process, idle_s: float) -> None:
    wait_until(tree.settled, "the server to settle")
    before_s = sum(server.cpu_times()[:2])
    time.sleep(idle_s)
    used_ms = round((sum(server.cpu_times()[:2]) - before_s) * 1000)
    # The system counts CPU time in ticks of 10 ms, and one tick may be rounding.
    report.figure(f"server CPU time in {idle_s:g} idle seconds", used_ms, "ms", "<= 10")
    report.figure("server private memory, hayfork", private_mb(server), "MB", "< 200")
    report.figure("server resident memory with mapped files", server.memory_info().rss / MB, "MB")
