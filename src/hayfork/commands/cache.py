"""`hayfork cache`: see what the cache holds, and free it."""

import argparse
import json
import time
from dataclasses import asdict

from hayfork.api import cache
from hayfork.commands.parser import command_parser
from hayfork.commands.sizes import shown_size
from hayfork.system.errors import HayforkError
from hayfork.system.paths import cache_folder
from hayfork.workspace.text import printable


def make_parser() -> argparse.ArgumentParser:
    parser = command_parser(
        "cache",
        "List or delete indexes. Conversations are not in the cache, and are never touched.",
        "hayfork cache list",
        "hayfork cache clear ~/src/linux",
        "hayfork cache clear --all",
    )
    actions = parser.add_subparsers(dest="action", required=True)
    listing = actions.add_parser("list", help="show each index with its size and last use")
    listing.add_argument("--json", action="store_true", help="print the indexes as a JSON array")
    clear = actions.add_parser("clear", help="stop serving trees, and delete their indexes")
    scope = clear.add_mutually_exclusive_group()
    scope.add_argument("path", nargs="?", help="only this tree's index (default: every index)")
    scope.add_argument("--all", action="store_true", help="installed programs and models too")
    return parser


def run(words: list[str]) -> int:
    options = make_parser().parse_args(words[1:])
    if options.action == "list":
        _list(as_json=options.json)
        return 0
    before, faults = cache.size_bytes(), cache.clear(options.path, downloads=options.all)
    print(f"Freed {shown_size(max(before - cache.size_bytes(), 0))}")
    if faults:
        raise HayforkError("; ".join(faults))
    return 0


def _list(*, as_json: bool) -> None:
    indexes = cache.list_indexes()
    if as_json:
        return print(json.dumps(list(map(asdict, indexes))))
    print(f"{'SIZE':>10}  {'LAST USE':<16}  TREE")
    for index in indexes:
        used = time.strftime("%Y-%m-%d %H:%M", time.localtime(index.used_at))
        shown = printable(index.root or f"(unknown: {index.index_path})")
        shown += f" (and {shown_size(index.shared_bytes)} shared)" if index.shared_bytes else ""
        state = "in use" if index.in_use else used
        print(f"{shown_size(index.size_bytes):>10}  {state:<16}  {shown}")
    for name in cache.SHARED:
        if size_bytes := cache.size_bytes(name):
            print(f"{shown_size(size_bytes):>10}  {'':<16}  (shared {name})")
    print(f"{shown_size(cache.size_bytes()):>10}  in {cache_folder()}")
