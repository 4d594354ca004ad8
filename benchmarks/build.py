"""The build: its time, the size of the index, and its peak memory under a limit."""

from dataclasses import asdict

from benchmarks.report import Report
from benchmarks.tools import Build, Tree

MAX_MEMORY_MB = 512


def measure(tree: Tree, report: Report) -> None:
    bounded = tree.build("hayfork", "--max-cpu", "100", "--max-memory", str(MAX_MEMORY_MB))
    flags = {"hayfork": ["--max-cpu", "100"]}
    if tree.bench.tgrep:
        flags["tgrep"] = []
    builds: dict[str, list[Build]] = {tool: [] for tool in flags}
    for _ in range(tree.bench.repeats):
        for tool in flags:
            builds[tool].append(tree.build(tool, *flags[tool]))
    best = {tool: min(builds[tool], key=lambda build: build.seconds) for tool in flags}
    report.details["build"] = {tool: asdict(build) for tool, build in best.items()}

    for tool, build in best.items():
        report.figure(f"build time, {tool}", build.seconds, "s")
        report.figure(f"index size, {tool}", build.size_mb, "MB")
        report.figure(f"build peak memory, {tool}", build.peak_mb, "MB")
    limit = f"--max-memory {MAX_MEMORY_MB}"
    report.figure(f"build time with {limit}", bounded.seconds, "s")
    report.figure(f"build peak memory with {limit}", bounded.peak_mb, "MB", f"< {MAX_MEMORY_MB}")
    if "tgrep" in best:
        ours, theirs = best["hayfork"], best["tgrep"]
        report.figure("build time, hayfork / tgrep", ours.seconds / theirs.seconds, "x", "<= 0.45")
        report.figure("index size, hayfork / tgrep", ours.size_mb / theirs.size_mb, "x", "<= 0.45")
