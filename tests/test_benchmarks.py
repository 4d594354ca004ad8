"""The benchmarks run end to end on a tiny tree, and refuse to time a wrong answer."""

import json
import subprocess
import sys
from pathlib import Path
from typing import Any
from xml.etree import ElementTree

import pytest

REPOSITORY = Path(__file__).parents[1]
HFGREP = Path(sys.executable).with_name("hfgrep")
QUERIES = {"suite": ["common", r"line\s+7"], "selective": ["rare_symbol"], "huge": ["^line"]}


def benchmarks(*args: object) -> subprocess.CompletedProcess[str]:
    command = [sys.executable, "-m", "benchmarks", *map(str, args)]
    return subprocess.run(command, cwd=REPOSITORY, capture_output=True, text=True, timeout=900)


class Setup:
    def __init__(self, folder: Path, rg: str) -> None:
        self.folder = folder
        self.rg = rg
        self.results = folder / "results.json"
        self.queries = folder / "queries.json"
        self.queries.write_text(json.dumps(QUERIES))
        self.agent_queries = folder / "real-shapes.json"
        cut = {"args": ["is common"], "head": 2}
        searches = [["-g", "1*.c", r"\d is common"], ["--files"], cut]
        self.agent_queries.write_text(json.dumps(searches))
        self.corpus = folder / "corpus"
        self.corpus.mkdir()
        for number in range(20):
            (self.corpus / f"{number}.c").write_text(f"line {number} is common\n" * 30 * number)
        (self.corpus / "rare.c").write_text("rare_symbol, and no final newline")

    def run(self, *args: object) -> subprocess.CompletedProcess[str]:
        return benchmarks(*args, "--rg", self.rg, "--repeats", 1, "--save", self.results)

    def figures(self, *args: object) -> dict[str, Any]:
        done = self.run(*args)
        assert done.returncode == 0, done.stdout + done.stderr
        return {f["name"]: f["value"] for f in json.loads(self.results.read_text())["figures"]}

    def snapshot(self) -> dict[Path, tuple[bytes, int]]:
        return {p: (p.read_bytes(), p.stat().st_mtime_ns) for p in self.corpus.iterdir()}

    def faulty_hfgrep(self, when_args_hold: str, output_filter: str) -> Path:
        script = self.folder / "faulty"
        script.write_text(
            f'#!/bin/sh\ncase "$*" in\n*{when_args_hold}*) ;;\n*) exec "{HFGREP}" "$@" ;;\nesac\n'
            f'output=$("{HFGREP}" "$@") || exit\nprintf "%s\\n" "$output" | {output_filter}\n'
        )
        script.chmod(0o755)
        return script


@pytest.fixture
def setup(tmp_path: Path, rg: str) -> Setup:
    return Setup(tmp_path, rg)


def test_full_run_saves_figures_and_restores_the_corpus(setup: Setup) -> None:
    before = setup.snapshot()
    reordering = setup.faulty_hfgrep("common", "sort -r")
    figures = setup.figures(
        *("all", setup.corpus, setup.queries, "--hfgrep", reordering),
        *("--changed-files", 3, "--idle-seconds", 0.1, "--agent-queries", setup.agent_queries),
    )
    assert figures["real shapes on the direct route"] == 100
    assert figures.keys() >= {
        "real shapes, ripgrep / hayfork",
        "build peak memory with --max-memory 512",
        "suite, ripgrep / hayfork, geometric mean",
        "selective median, api",
        "scanning kinds, ripgrep / hayfork, worst",
        "named file, beyond ripgrep, median",
        "absorbing 3 changed files",
        "restart to ready",
    }
    assert setup.snapshot() == before
    assert str(setup.folder) not in setup.results.read_text()

    pytest.importorskip("matplotlib")
    chart, agents = setup.folder / "chart.svg", REPOSITORY / "benchmarks/results/in-agents.txt"
    assert benchmarks("chart", setup.results, agents, "--output", chart).returncode == 0
    assert ElementTree.parse(chart).getroot().tag.endswith("svg")


def test_wrong_output_of_the_right_length_fails_the_run(setup: Setup) -> None:
    wrong = setup.faulty_hfgrep("common", "sed 1s/common/cammon/")
    done = setup.run("search", setup.corpus, setup.queries, "--hfgrep", wrong)
    assert done.returncode == 1
    assert "'common' differs from ripgrep" in done.stderr
    assert not setup.results.exists()


def test_a_wrong_answer_to_an_agents_query_fails_the_run(setup: Setup) -> None:
    wrong = setup.faulty_hfgrep("--files", "sed 1d")
    args = "agents", setup.corpus, "--agent-queries", setup.agent_queries, "--hfgrep", wrong
    done = setup.run(*args)
    assert done.returncode == 1
    assert "--files differs from ripgrep" in done.stderr


def test_stale_answer_fails_the_run_and_the_corpus_is_restored(setup: Setup) -> None:
    before = setup.snapshot()
    done = setup.run("live", setup.corpus, "--hfgrep", setup.faulty_hfgrep("edit_", "sed 1d"))
    assert done.returncode == 1
    assert "a search after editing" in done.stderr
    assert setup.snapshot() == before


def test_breakdown(setup: Setup) -> None:
    assert "suite breakdown, floor" in setup.figures("breakdown", setup.corpus, setup.queries)


def test_churn_changes_only_a_copy_of_the_corpus(setup: Setup) -> None:
    before = setup.snapshot()
    figures = setup.figures(
        "churn", setup.corpus, "--agent-queries", setup.agent_queries, "--new-files", 200
    )
    assert figures["churn, searches, hayfork"] >= 3 * 8
    assert "churn, 95th percentile, hayfork / ripgrep" in figures
    assert setup.snapshot() == before


def test_scale(setup: Setup) -> None:
    assert "selective median, hfgrep, full / tenth" in setup.figures("scale", "--files", 200)


def test_soak_checks_every_round_on_both_routes(setup: Setup) -> None:
    figures = setup.figures("soak", "--rounds", 120, "--clients", 3)
    assert figures["rounds, every answer right"] == 120
    assert figures["answers by the direct route"] > 0
    assert figures["answers by the narrowed route"] > 0


def test_soak_catches_a_lost_line(setup: Setup) -> None:
    wrong = setup.faulty_hfgrep("client0_r", "sed 1d")
    done = setup.run("soak", "--rounds", 40, "--clients", 2, "--hfgrep", wrong)
    assert done.returncode == 1
    assert "differs from ripgrep" in done.stderr


def test_the_models_benchmark_embeds_a_trees_chunks(setup: Setup, real_model: None) -> None:
    command = [sys.executable, "-m", "benchmarks.models", setup.corpus, "--only", "cluster"]
    subprocess.run([*command, "--chunks", "2", "--save", setup.results], cwd=REPOSITORY, check=True)
    figures = json.loads(setup.results.read_text())
    assert figures["sample"]["chunks"] == 2
    assert figures["cluster"]["chunks_per_second"] > 0
