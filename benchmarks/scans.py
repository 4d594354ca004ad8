"""Twenty searches that trigrams alone cannot answer. Each runs once."""

from statistics import geometric_mean

from benchmarks.agents import time_hayfork, time_ripgrep
from benchmarks.report import Report
from benchmarks.tools import Tree

_PATTERNS = (
    r"\p{Han}", r"[^\x00-\x7F]", r"\s+$", ".{200,}", r"\p{Cyrillic}", r"\p{Greek}", r"\t +\t",
    " +$", ".{300}", r"\r$", r"\x0c", r"[\x{4e00}-\x{9fff}]", "[äöüß]", r"\p{Hiragana}", ";;$",
)  # fmt: skip
SEARCHES = (
    *(["-n", pattern, "."] for pattern in _PATTERNS),
    ["-n", "^.{160,}$", "-tc", "."],
    ["--files", "--sort", "modified"],
    ["--files", "--sortr", "modified", "-g", "*.c"],
    ["--files-without-match", "SPDX-License-Identifier", "."],
    ["--no-ignore-vcs", "-n", "sched_setaffinity", "."],
)


def measure(tree: Tree, report: Report) -> None:
    peers = time_ripgrep(tree, [{"args": args} for args in SEARCHES])
    rows = report.details["scanning kinds"] = time_hayfork(tree, peers, "hayfork")
    ratios = [row["ms"]["ripgrep"] / row["ms"]["hayfork"] for row in rows]
    report.figure("scanning kinds, ripgrep / hayfork", geometric_mean(ratios), "x", ">= 10")
    report.figure("scanning kinds, ripgrep / hayfork, worst", min(ratios), "x", ">= 1")
