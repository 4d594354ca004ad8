"""Draw the README's chart from saved results."""

import json
import re
from pathlib import Path
from typing import Any

import matplotlib
from matplotlib.figure import Figure

from benchmarks.timing import BenchmarkError

_TOOLS = {"ripgrep": "ripgrep", "tgrep": "tgrep", "hayfork": "Hayfork"}
_AGENTS = {"claude-code": "Claude Code", "codex": "Codex"}
_MEDIANS = re.compile(r"^([\w-]+): .* medians (\d+) and (\d+) ms", re.MULTILINE)
_OURS, _THEIRS, _INK = "#c8790a", "#a9b1ba", "#24292f"


def draw(searches_path: Path, agents_path: Path, svg_path: Path) -> None:
    result = json.loads(searches_path.read_text())
    values = {figure["name"]: figure["value"] for figure in result["figures"]}
    names = {label: f"real shapes geometric mean, {tool}" for tool, label in _TOOLS.items()}
    searches = {label: values[name] for label, name in names.items() if name in values}
    agents = {}
    for agent, before, after in _MEDIANS.findall(agents_path.read_text()):
        agents |= {_AGENTS[agent]: float(before), f"{_AGENTS[agent]} + Hayfork": float(after)}
    if not searches or not agents:
        raise BenchmarkError("give the results of the real shapes, and those from inside agents")

    # The salt and the missing date make the same results give the same file.
    style: Any = {"svg.hashsalt": "hayfork", "font.size": 10, "text.color": _INK}
    with matplotlib.rc_context(style):
        figure = Figure(figsize=(9, 2.2))
        figure.set_layout_engine("constrained", h_pad=0.12, w_pad=0.12)
        left, right = figure.subplots(1, 2)
        _draw_panel(left, "As a command (geometric mean)", searches)
        _draw_panel(right, "Inside the agents (median)", agents)
        figure.supxlabel(_caption(result), fontsize=8, color="#57606a")
        figure.savefig(svg_path, metadata={"Date": None, "Creator": None})


def _draw_panel(axes: Any, title: str, bars: dict[str, float]) -> None:
    colours = [_OURS if "Hayfork" in label else _THEIRS for label in bars]
    drawn = axes.barh(list(bars), bars.values(), color=colours, height=0.65)
    labels = [
        f"{value:,.{0 if value >= 10 or value % 1 == 0 else 1}f} ms" for value in bars.values()
    ]
    axes.bar_label(drawn, labels, padding=4)
    axes.set_title(title, loc="left", fontweight="bold", fontsize=11)
    axes.set(xticks=[], xlim=(0, 1.25 * max(bars.values()) or 1), ylim=(3.5, -0.5))
    axes.tick_params(length=0)
    axes.spines[:].set_visible(False)


def _caption(result: dict[str, Any]) -> str:
    corpus, hardware, versions = result["corpus"], result["hardware"], result["versions"]
    peers = ", ".join(
        f"{tool} {versions[tool]}" for tool in ("ripgrep", "tgrep") if tool in versions
    )
    return (
        f"Searches shaped like agents' real ones, each run once. {corpus['files']:,} files; "
        f"{hardware['cores']} cores, {hardware['cpu']}; {peers}"
    )
