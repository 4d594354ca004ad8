"""fff's Node library beside Hayfork's Python API: rare symbols and file names, each run once.

python -m benchmarks.fff TREE QUERIES --package node_modules/@ff-labs/fff-node

TREE needs a ready server. Linux only.
"""

import argparse
import json
import random
import subprocess
import sys
import time
from pathlib import Path
from statistics import median

import hayfork
from benchmarks.navigation.judges import listed_files

_NAMES = 50


def measure(tree: Path, patterns: list[str], package: Path) -> dict[str, object]:
    names = [Path(path).name for path in random.Random(0).sample(listed_files(tree), _NAMES)]
    about = json.loads((package / "package.json").read_bytes())
    job = {"module": (package / about["main"]).as_uri(), "root": str(tree)}
    script = Path(__file__).with_suffix(".mjs")
    request = json.dumps(job | {"patterns": patterns, "names": names}).encode()
    fff = json.loads(subprocess.check_output(["node", script], input=request))

    grep_ms, find_ms, agreed = [], [], 0
    with hayfork.Searcher(tree) as searcher:
        for pattern, theirs in zip(patterns, fff["greps"], strict=True):
            began = time.perf_counter()
            result = searcher.search(["-n", "--", pattern])
            grep_ms.append(1000 * (time.perf_counter() - began))
            if result.route == "scan":
                sys.exit(f"benchmarks: run `hayfork index --serve` in {tree} first")
            agreed += result.stdout.count(b"\n") == theirs["results"]
    for name in names:
        began = time.perf_counter()
        hayfork.find_files(name, cwd=tree)
        find_ms.append(1000 * (time.perf_counter() - began))
    return {
        "fff_version": about["version"],
        "fff_ready_seconds": round(fff["readySeconds"], 1),
        "fff_private_mb": round(fff["privateMb"]),
        "patterns": len(patterns),
        "patterns_with_as_many_lines": agreed,
        "grep_median_ms": _medians(fff["greps"], grep_ms),
        "find_median_ms": _medians(fff["finds"], find_ms),
    }


def _medians(theirs: list[dict[str, float]], ours: list[float]) -> dict[str, float]:
    return {"fff": round(median(run["ms"] for run in theirs), 1), "hayfork": round(median(ours), 1)}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("tree", type=Path)
    parser.add_argument("queries", type=Path, help="JSON with a list of patterns in `selective`")
    parser.add_argument("--package", required=True, type=Path, help="fff's npm package, installed")
    options = parser.parse_args()
    patterns = json.loads(options.queries.read_bytes())["selective"]
    figures = measure(options.tree.resolve(), patterns, options.package.resolve())
    print(json.dumps(figures, indent=1))


if __name__ == "__main__":
    main()
