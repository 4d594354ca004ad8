"""Measure Hayfork beside ripgrep and tgrep.

A wrong answer from Hayfork ends the run with exit 1. A missed target is printed and saved.
"""

import argparse
import json
import os
import re
import shutil
import signal
import subprocess
import sys
import tempfile
from pathlib import Path

from benchmarks import agents, build, churn, live, scale, scans, search, small, soak, worktrees
from benchmarks.report import Report
from benchmarks.timing import BenchmarkError, checked
from benchmarks.tools import MB, Bench, Tree
from benchmarks.trees import Source, generate

_GROUPS = ("suite", "selective", "huge")
_COMMANDS = {
    "all": "build, agents, scans, search, small and live, in one run",
    "build": "build time, index size and peak memory",
    "agents": "argument lists as agents send them, each run once",
    "scans": "twenty searches that trigrams alone cannot answer",
    "churn": "eight clients search a copy of the corpus while it changes",
    "search": "the queries, the Python API, and the idle server",
    "small": "a small tree with no index, a named file, and short patterns in small folders",
    "breakdown": "where a search's time goes, beside the floor",
    "live": "the barrier, edits and a restart (edits the corpus, then restores it)",
    "worktrees": "a second worktree's start, and the disk and memory of eight",
    "scale": "a large generated tree against a tenth of it",
    "soak": "concurrent edits and searches on a generated tree, every answer checked",
}


def _program(name: str) -> str:
    if found := shutil.which(name):
        return os.path.abspath(found)
    raise argparse.ArgumentTypeError(f"no such program: {name}")


def _folder(name: str) -> Path:
    if os.path.isdir(name):
        return Path(name).resolve()
    raise argparse.ArgumentTypeError(f"no such folder: {name}")


def _count(text: str) -> int:
    if int(text) < 1:
        raise argparse.ArgumentTypeError("must be at least 1")
    return int(text)


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(prog="python -m benchmarks", description=__doc__)
    commands = parser.add_subparsers(dest="command", required=True)
    for name, summary in _COMMANDS.items():
        add = commands.add_parser(name, help=summary, description=summary).add_argument
        if name not in ("scale", "soak"):
            add("corpus", type=_folder, help="the tree to search")
            add("--tgrep", type=_program, help="compare with this tgrep (default: leave it out)")
        if name in ("all", "search", "breakdown"):
            add("queries", type=Path, help=f"JSON: a list of patterns for each of {_GROUPS}")
            add("--groups", nargs="+", choices=_GROUPS, default=_GROUPS)
            add("--only", default="", metavar="REGEX", help="only the patterns that match this")
            add("--every", type=_count, default=1, metavar="N", help="only every Nth pattern")
        if name in ("all", "agents", "churn"):
            add(
                "--agent-queries", type=Path, nargs="+", default=[], required=name != "all",
                metavar="FILE", help='JSON: argument lists, or {"args": [...], "head": N}',
            )  # fmt: skip
        if name in ("all", "search"):
            add("--idle-seconds", type=float, default=10, help="how long to watch the idle server")
        if name in ("all", "live"):
            add("--changed-files", type=_count, default=5000)
        if name == "churn":
            add("--new-files", type=_count, default=50_000, help="added, and then removed")
        if name == "scale":
            add("--files", type=_count, default=800_000)
        if name == "soak":
            add("--rounds", type=_count, default=10_000, help="in all, shared among the clients")
            add("--clients", type=_count, default=8)
            add("--seed", type=int, default=0)
            add("--max-minutes", type=float, default=20)
        add("--rg", type=_program, default="rg", help="ripgrep (default: from PATH)")
        add("--hfgrep", type=_program, default=str(Path(sys.executable).with_name("hfgrep")))
        add("--repeats", type=_count, default=3, help="take the best of this many (default: 3)")
        add("--timeout", type=float, default=120, help="seconds for one search (default: 120)")
        add("--work", type=Path, help="keep indexes, logs and generated trees here, and reuse them")
        add("--save", type=Path, default=f"build/benchmarks/{name}.json", metavar="FILE")
    add = commands.add_parser("chart", help="draw saved results as an SVG").add_argument
    add("searches", type=Path, help="saved by `agents`, for real-shapes.json")
    add("agents", type=Path, help="the times inside the agents")
    add("--output", type=Path, required=True, metavar="SVG")
    return parser


def _queries(args: argparse.Namespace) -> search.Queries:
    listed = json.loads(args.queries.read_text())
    queries: search.Queries = {group: [] for group in _GROUPS}
    for group in args.groups:
        queries[group] = [q for q in listed.get(group, []) if re.search(args.only, q)][
            :: args.every
        ]
    if not any(queries.values()):
        raise BenchmarkError("no query is selected")
    return queries


def _warm_up(bench: Bench) -> None:
    """Fill Numba's compile cache, which a user does once, with a tiny build and serve."""
    source = Source(lines=100)
    tree = Tree(bench, bench.work / "warm-up")
    generate(tree.root, 50, source)
    tree.build("hayfork")
    symbol = source.rare_symbols[0]
    with tree.serving("hayfork"):
        for pattern in (symbol, f"(?i){symbol}", rf"{symbol}\W+"):
            checked([tree.search("hayfork", pattern)], tree.expected(pattern), "the warm-up search")


def _describe(tree: Tree) -> dict[str, float]:
    tree.expected("read every file into the page cache")
    names = tree.ripgrep_output("--files", "--null").split(b"\0")[:-1]
    size_bytes = sum((tree.root / os.fsdecode(name)).stat().st_size for name in names)
    return {"files": len(names), "mb": round(size_bytes / MB, 1)}


def _measure(args: argparse.Namespace, work: Path) -> None:
    queries = _queries(args) if "queries" in args else {}
    bench = Bench(work, args.rg, vars(args).get("tgrep"), args.hfgrep, args.repeats, args.timeout)
    if "corpus" in args and work.is_relative_to(args.corpus):
        raise BenchmarkError(
            "the scratch folder is inside the corpus: put it elsewhere with --work"
        )
    bench.isolate()
    report = Report(bench)
    _warm_up(bench)
    if args.command == "scale":
        scale.measure(bench, report, args.files)
    elif args.command == "soak":
        soak.measure(bench, report, args.rounds, args.clients, args.seed, args.max_minutes)
    else:
        tree = Tree(bench, args.corpus)
        report.details["corpus"] = _describe(tree)
        if args.command in ("all", "build"):
            build.measure(tree, report)
        for path in vars(args).get("agent_queries", []):
            if args.command == "churn":
                churn.measure(tree, report, agents.read_searches(path), args.new_files)
            else:
                label = path.stem.replace("-", " ")
                agents.measure(tree, report, label, agents.read_searches(path))
        if args.command in ("all", "scans"):
            scans.measure(tree, report)
        if args.command in ("all", "search"):
            search.measure(tree, report, queries, args.idle_seconds)
        if args.command in ("all", "small"):
            small.measure(tree, report)
        if args.command == "worktrees":
            worktrees.measure(tree, report)
        if args.command == "breakdown":
            from benchmarks import breakdown  # loads Numba

            breakdown.measure(tree, report, queries)
        if args.command in ("all", "live"):
            live.measure(tree, report, args.changed_files)
    report.save(args.save)


def main() -> None:
    args = _parser().parse_args()
    sys.stdout.reconfigure(line_buffering=True)  # type: ignore[union-attr]
    # Unwind, so that servers are stopped and the corpus is restored.
    for signum in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
        signal.signal(signum, lambda number, _: sys.exit(128 + number))
    try:
        if args.command == "chart":
            from benchmarks import chart  # needs the `bench` extra

            chart.draw(args.searches, args.agents, args.output)
        else:
            with tempfile.TemporaryDirectory(prefix="hayfork-bench-") as scratch:
                _measure(args, (args.work or Path(scratch)).resolve())
    except (BenchmarkError, OSError, re.error, subprocess.SubprocessError) as error:
        sys.exit(f"benchmarks: {error}")


if __name__ == "__main__":
    main()
