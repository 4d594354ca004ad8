"""Time whole commands on a generated tree of 10,000 files. Exits with 1 unless Hayfork wins."""

import random
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import hayfork
from benchmarks.trees import Source

FILES, FILES_PER_FOLDER = 10_000, 10
HAYFORK = [sys.executable, "-P", "-m", "hayfork"]


def timed(*command):
    began = time.perf_counter()
    done = subprocess.run(command, cwd=root, stdin=subprocess.DEVNULL, capture_output=True)
    return time.perf_counter() - began, (done.returncode, sorted(done.stdout.splitlines()))


root, source, rng = Path(tempfile.mkdtemp()), Source(lines=20_000), random.Random(0)
(root / ".git").mkdir()
for number in range(FILES):
    (folder := root / f"unit{number // FILES_PER_FOLDER}").mkdir(exist_ok=True)
    rare = source.rare_symbols[number % 7] * (number % 300 < 1)
    (folder / f"file{number}.c").write_bytes((source.text(rng, rng.randint(5, 45)) + rare).encode())
server = subprocess.Popen([*HAYFORK, "serve", root], stdin=subprocess.DEVNULL)
try:
    while not (status := hayfork.status(root)).complete or status.pending:
        assert server.poll() is None
        time.sleep(1)
    ours, theirs = [], []
    for symbol in source.rare_symbols:
        (own, answer), (other, expected) = (
            timed(*each, "-n", symbol) for each in (HAYFORK, ["rg"])
        )
        assert answer == expected
        assert answer[0] == 0
        ours.append(own)
        theirs.append(other)
finally:
    hayfork.stop(root)
    server.kill()
for name, times in (("hayfork", ours), ("ripgrep", theirs)):
    print(f"{name}: median {statistics.median(times):.2f} s, slowest {max(times):.2f} s")
assert status.watcher
sys.exit(statistics.median(ours) >= statistics.median(theirs))
