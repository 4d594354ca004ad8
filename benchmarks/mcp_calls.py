"""Time `grep` calls over MCP.

python -m benchmarks.mcp_calls TREE QUERIES --work DIR [--save FILE]
"""

import argparse
import json
import os
import platform
import re
import statistics
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path

from anyio.from_thread import start_blocking_portal
from mcp import Client, StdioServerParameters

import hayfork
from benchmarks.timing import BenchmarkError
from benchmarks.tools import HAYFORK, Bench, Tree
from hayfork.system import programs

TIMEOUT_S = 60
_NOTICE = re.compile(r"\n\[Showing .*\]$")
Call = Callable[[str, int], tuple[float, str]]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("tree", type=Path)
    parser.add_argument("queries", type=Path, help="JSON with a list of patterns in `selective`")
    parser.add_argument("--work", required=True, type=Path, help="for the indexes")
    parser.add_argument("--repeats", type=int, default=15)
    parser.add_argument("--save", type=Path)
    options = parser.parse_args()
    hfgrep = str(Path(HAYFORK).with_name("hfgrep"))
    work = options.work.resolve()
    bench = Bench(work, programs.ripgrep(), None, hfgrep, options.repeats, TIMEOUT_S)
    bench.isolate()
    tree = Tree(bench, options.tree.resolve())
    hayfork.index(tree.root, max_cpu=100)
    os.environ["HAYFORK_AUTOSTART"] = "1"
    results = {
        "machine": f"{os.cpu_count()} cores, {platform.system()}",
        "repeats": options.repeats,
        **time_calls(tree, json.loads(options.queries.read_text())["selective"]),
    }
    print(json.dumps(results, indent=1))
    if options.save:
        options.save.write_text(json.dumps(results, indent=1) + "\n")


def time_calls(tree: Tree, patterns: list[str]) -> dict[str, object]:
    """A call is timed in the official client, from the request to its parsed result."""
    server = StdioServerParameters(
        command=HAYFORK, args=["mcp"], cwd=tree.root,
        env=dict(os.environ, USE_TGREP_WARM_START="true"),
    )  # fmt: skip

    async def call(client: Client, pattern: str, offset: int = 0) -> tuple[float, str]:
        began = time.perf_counter()
        result = await client.call_tool("grep", {"pattern": pattern, "offset": offset})
        return (time.perf_counter() - began) * 1000, result.content[0].text

    rows = {}
    with start_blocking_portal() as portal:
        began = time.perf_counter()
        with portal.wrap_async_context_manager(Client(server)) as client:
            portal.call(client.list_tools)
            handshake_ms = (time.perf_counter() - began) * 1000
            portal.call(call, client, patterns[0])
            for pattern in patterns:
                rows[pattern] = _median_ms(tree, pattern, partial(portal.call, call, client))
    median = statistics.median(rows.values())
    return {"handshake_ms": round(handshake_ms), "median_ms": median, "queries_ms": rows}


def _median_ms(tree: Tree, pattern: str, call: Call) -> float:
    """Of the first page. The others are fetched only to check the answer."""
    printed = tree.ripgrep_output("-n", "--hidden", "-g!.git", "--", pattern, ".").decode()
    places = sorted(line.removeprefix("./").split(":")[:2] for line in printed.splitlines())
    answers = [call(pattern, 0) for _ in range(tree.bench.repeats)]
    pages = [answers[0][1]]
    while more := re.search(r"offset=(\d+), .*\]$", pages[-1]):
        pages.append(call(pattern, int(more[1]))[1])
    if sorted(each for page in pages for each in _places(page)) != places:
        raise BenchmarkError(f"an answer to {pattern!r} differs from ripgrep's")
    return round(statistics.median(ms for ms, _ in answers), 2)


def _places(text: str) -> list[list[str]]:
    if text.startswith("No matches."):
        return []
    groups = (group.split("\n") for group in _NOTICE.sub("", text).split("\n\n"))
    return sorted([path, line.split(":")[0]] for path, *lines in groups for line in lines)


if __name__ == "__main__":
    main()
