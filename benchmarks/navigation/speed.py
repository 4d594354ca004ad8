"""The time of whole commands. Every name runs once, so nothing is remembered for it."""

import os
import random
import re
import resource
import statistics
import time
from collections import Counter
from collections.abc import Sequence
from itertools import chain, islice
from pathlib import Path
from unittest import mock

import psutil

import hayfork
from benchmarks.navigation.compilers import Server
from benchmarks.navigation.judges import listed_files, read_tags
from benchmarks.navigation.manglings import mangled_paths
from benchmarks.timing import BenchmarkError, Run, output_of, run
from benchmarks.tools import private_mb
from hayfork.navigation.resolving.rules import RULES
from hayfork.syntax.languages import language_of
from hayfork.workspace.roles import is_test

_TIMEOUT_S = 120
_FEW_USES = 100


def measure(folder: Path, count: int, rng: random.Random) -> dict[str, object]:
    _server(folder)
    files = _some_sources(folder, 8 * count, rng)
    tags = (tag for tag in read_tags(folder, files) if tag.is_sampled)
    defined = sorted({tag.name for tag in tags if re.fullmatch(r"\w+", tag.name)})
    rng.shuffle(defined)
    text = "".join((folder / path).read_text(errors="replace") for path in files[:count])
    # As someone reading the code meets them, so mostly widely used ones.
    called = re.findall(r"(?<=\t)(?:\w+ = )?([a-z]\w*_\w+)\(", text)
    rng.shuffle(called)
    rare = islice((name for name in defined[count:] if _uses(name, folder) < _FEW_USES), count)
    queries = [query for query, _ in mangled_paths(folder, count, rng)]
    return {
        "def": _timed("--def", defined[:count], folder),
        "refs": _timed("--refs", list(rare), folder),
        "find": _timed("--find", queries, folder),
        "def_of_called_names": _timed("--def", list(dict.fromkeys(called))[:count], folder),
    }


def measure_links(folder: Path, count: int, rng: random.Random) -> dict[str, object]:
    _server(folder)
    names = [each.qualified_name for each in _some_functions(folder, 8 * count, rng)]
    return {
        "refs": _timed("--refs", names[:count], folder),
        "callers": _timed("--levels=2 --callers", names[count : 2 * count], folder),
    }


def measure_beside_server(
    folder: Path, count: int, rng: random.Random, command: str
) -> dict[str, object]:
    """A language server that stays running, and then `--refs` without an index and with one."""
    if hayfork.status(folder).running:
        raise BenchmarkError(f"run `hayfork stop` in {folder} first")
    drawn = _some_functions(folder, 16 * count, rng)
    language = statistics.mode(language_of(each.path) for each in drawn)
    functions, times = [each for each in drawn if language_of(each.path) == language][:count], []
    began, server, found = time.perf_counter(), Server(command, folder), 0
    for each in functions:
        place = each.path, each.line, each.column
        found += bool(server.places("references", *place, context={"includeDeclaration": True}))
        times.append((time.perf_counter() - began) * 1000)
        began = time.perf_counter()
    memory = _family_mb(psutil.Process(server.process.pid))
    server.process.kill()
    theirs = _summary(times) | {"found": found, "mb": round(memory)}
    figures: dict[str, object] = {"language_server": theirs}
    names = [each.qualified_name for each in functions]
    with mock.patch.dict(os.environ, HAYFORK_AUTOSTART="0"):
        figures["refs_alone"] = _timed("--refs", names, folder)
    output_of(["hayfork", "index", "--serve"], folder, _TIMEOUT_S)
    served = _timed("--refs", names, folder)
    return figures | {"refs_served": served | {"mb": round(_family_mb(_server(folder)))}}


def _family_mb(process: psutil.Process) -> float:
    return sum(map(private_mb, (process, *process.children(recursive=True))))


def _some_functions(folder: Path, files: int, rng: random.Random) -> list[hayfork.Symbol]:
    """A function or method from each of some files that are not tests, whatever their language."""
    sources = [path for path in listed_files(folder) if language_of(path) in RULES]
    outline = hayfork.outline(rng.sample(sources, files), cwd=folder).results
    by_file = {
        each.path: each
        for each in rng.sample(outline, len(outline))
        if each.kind in ("function", "method") and not is_test(each.path)
    }
    by_name = {each.qualified_name: each for each in by_file.values()}
    names = sorted(name for name in by_name if re.fullmatch(r"[\w.]+", name))
    rng.shuffle(names)
    return [by_name[name] for name in names]


def measure_common(folder: Path, count: int, rng: random.Random) -> dict[str, object]:
    """The words that are in most files, such as `int`."""
    server = _server(folder)
    texts = [
        (folder / path).read_text(errors="replace") for path in _some_sources(folder, 400, rng)
    ]
    words = (sorted(set(re.findall(r"\b[a-z]{3,}\b(?=[-,;)])", text))) for text in texts)
    figures: dict[str, object] = {"server_mb_before": _peak_mb(server)}
    for name, _ in Counter(chain.from_iterable(words)).most_common(count):
        for flag in ("--def", "--refs"):
            before = _cpu_seconds(server)
            done = run(["hayfork", flag, name], folder, _TIMEOUT_S)
            figures[f"{flag} {name}"] = {
                "ms": round(done.ms),
                "cpu_s": round(_cpu_seconds(server) - before, 1),
                "said": done.stderr.strip(),
            }
    # The client does the work if the server leaves one of its greps to a scan.
    client_mb = resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss >> 10
    return figures | {"server_mb_after": _peak_mb(server), "client_mb_at_most": client_mb}


def _cpu_seconds(server: psutil.Process) -> float:
    """Of the server and of the commands that have ended."""
    return sum(server.cpu_times()[:4]) + sum(os.times()[2:4])


def _server(folder: Path) -> psutil.Process:
    if not (status := hayfork.status(folder)).complete:
        raise BenchmarkError(f"run `hayfork serve` in {folder} first, and wait until it is ready")
    return psutil.Process(status.pid)


def _some_sources(folder: Path, count: int, rng: random.Random) -> list[str]:
    sources = [path for path in listed_files(folder) if path.endswith((".c", ".h"))]
    return rng.sample(sources, min(count, len(sources)))


def _timed(flag: str, subjects: Sequence[str], folder: Path) -> dict[str, float]:
    runs = [_hayfork(flag, subject, folder) for subject in subjects]
    found = sum(done.answer.exit_code == 0 for done in runs)
    return _summary([done.ms for done in runs]) | {"found": found}


def _summary(times: list[float]) -> dict[str, float]:
    return {
        "runs": len(times), "median_ms": round(statistics.median(times), 1),
        "first_ms": round(times[0], 1), "slowest_ms": round(max(times), 1),
    }  # fmt: skip


def _hayfork(flag: str, subject: str, folder: Path) -> Run:
    done = run(["hayfork", *flag.split(), "--", subject], folder, _TIMEOUT_S)
    is_cut = "incomplete:" in done.stderr
    if done.timed_out or not (done.answer.exit_code in (0, 1) or is_cut):
        raise BenchmarkError(f"hayfork {flag} {subject} failed: {done.stderr}")
    return done


def _uses(name: str, folder: Path) -> int:
    return output_of(["hfgrep", "-ow", name], folder, _TIMEOUT_S).count(b"\n")


def _peak_mb(process: psutil.Process) -> int:
    """The most that it has held, where the system tells; otherwise what it holds now."""
    status = Path(f"/proc/{process.pid}/status")
    peak = re.search(r"VmHWM:\s*(\d+)", status.read_text()) if status.exists() else None
    return int(peak[1]) >> 10 if peak else process.memory_info().rss >> 20
