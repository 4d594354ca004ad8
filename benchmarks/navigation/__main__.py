"""Measure --def, --refs and --find. Each disagreement is printed, and then the figures as JSON."""

import argparse
import json
import random
import sys
from functools import partial
from pathlib import Path

from benchmarks.navigation import judges, manglings, speed
from benchmarks.timing import BenchmarkError

_COMMANDS = {
    "definitions": (judges.against_ctags, 100, "--def against Universal Ctags, in each folder"),
    "references": (judges.against_jedi, 30, "--refs against Jedi, in each folder of Python"),
    "find": (manglings.measure, 200, "how often --find has a mangled path in its first three"),
    "speed": (speed.measure, 50, "whole commands, in a tree with a ready server"),
    "links": (speed.measure_links, 50, "--refs and two levels of callers, with a ready server"),
    "server": (speed.measure_beside_server, 20, "--refs beside a language server"),
    "common": (speed.measure_common, 2, "time and memory for the commonest words"),
}


def main() -> None:
    parser = argparse.ArgumentParser("python -m benchmarks.navigation", description=__doc__)
    commands = parser.add_subparsers(dest="command", required=True)
    for name, (_, count, purpose) in _COMMANDS.items():
        add = commands.add_parser(name, help=purpose, description=purpose).add_argument
        add("folders", type=Path, nargs="+", metavar="FOLDER")
        add("--count", type=int, default=count, help=f"samples for each (default: {count})")
        add("--seed", type=int, default=1)
        if name == "definitions":
            add("--language", help="only this one, as Ctags names it, or React")
        if name == "server":
            add("--server", required=True, help="its command")
    options = parser.parse_args()
    measure = _COMMANDS[options.command][0]
    if options.command == "definitions" and options.language:
        measure = partial(judges.against_ctags, languages=options.language)
    if options.command == "server":
        measure = partial(speed.measure_beside_server, command=options.server)
    try:
        figures = {
            str(folder): measure(folder.resolve(), options.count, random.Random(options.seed))
            for folder in options.folders
        }
    except (BenchmarkError, OSError) as error:
        sys.exit(f"benchmarks: {error}")
    if len(figures) > 1 and options.command in ("definitions", "references", "find"):
        rows = list(figures.values())
        figures["all"] = {key: sum(row[key] for row in rows) for key in rows[0]}
    for folder, row in figures.items():
        print(json.dumps({"folder": folder, **row}))


main()
