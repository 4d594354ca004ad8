"""Searches that ripgrep ends in a few milliseconds, where any start-up cost would show."""

import os
import random
import shlex
from collections import Counter
from functools import partial
from pathlib import Path
from statistics import median

from benchmarks.report import Report
from benchmarks.timing import checked, interleave, run
from benchmarks.tools import Tree
from benchmarks.trees import Source, generate

_SAMPLES = 20
_SMALL_FILES = 200
# None holds a text of three bytes, so the index rules nothing out.
_WEAK_PATTERNS = ("if", r"\bi\b", r"\d{4}", r"^\s*$", r"[A-Z]{2}_\w+\(")


def measure(tree: Tree, report: Report) -> None:
    rng = random.Random(0)
    names = sorted(map(os.fsdecode, tree.ripgrep_output("--files", "--null").split(b"\0")[:-1]))
    # Without a server, so that the client is left to find that there is no index.
    small = tree.bench.work / "small"
    generate(small, _SMALL_FILES, Source(lines=100))
    commands = [tree.bench.hfgrep], [tree.bench.rg]
    _report(report, "small tree", [_pair(tree, small, commands, "return") for _ in range(_SAMPLES)])

    sizes = Counter(folder for name in names for folder in Path(name).parents)
    folders = [str(folder) for folder, size in sizes.items() if 10 <= size <= _SMALL_FILES]
    named = [("return", name) for name in rng.choices(names, k=_SAMPLES)]
    patterns = _WEAK_PATTERNS * (_SAMPLES // len(_WEAK_PATTERNS))
    weak = [(pattern, rng.choice(folders)) for pattern in patterns]
    commands = tree.command("hayfork"), tree.command("ripgrep")
    # ripgrep is timed before the server starts, since its watching slows ripgrep's reads.
    alone = {
        args: _pair(tree, tree.root, (commands[1], commands[1]), *args)[1] for args in named + weak
    }
    with tree.serving("hayfork"):
        for label, searches, target in (
            ("named file", named, "<= 2"),
            ("short pattern in a small folder", weak, "<= 0"),
        ):
            pairs = [(_pair(tree, tree.root, commands, *args)[0], alone[args]) for args in searches]
            _report(report, label, pairs, target)


def _pair(
    tree: Tree, cwd: Path, commands: tuple[list[str], list[str]], *args: str
) -> tuple[float, float]:
    """The milliseconds of Hayfork's first run, and of ripgrep's on files that are cached."""
    ours, theirs = (
        partial(run, [*command, "-n", "--", *args], cwd, tree.bench.timeout_s)
        for command in commands
    )
    expected = theirs().answer
    runs = interleave({"hayfork": ours, "ripgrep": theirs}, repeats=1)
    return checked(runs["hayfork"], expected, shlex.join(args)).ms, runs["ripgrep"][0].ms


def _report(
    report: Report, label: str, pairs: list[tuple[float, float]], target: str = "<= 2"
) -> None:
    report.details[label] = [{"hayfork": round(a, 3), "ripgrep": round(b, 3)} for a, b in pairs]
    for tool, times in zip(("hayfork", "ripgrep"), zip(*pairs, strict=True), strict=True):
        report.figure(f"{label} median, {tool}", median(times), "ms")
    report.figure(f"{label}, beyond ripgrep, median", median(a - b for a, b in pairs), "ms", target)
