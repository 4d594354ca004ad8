"""Draw saved results as an SVG for the docs."""

import json
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import matplotlib
from matplotlib.figure import Figure

from benchmarks.timing import BenchmarkError

# The start of a figure's name, the panel's title, and its unit.
_PANELS = (
    ("real shapes geometric mean", "Searches shaped like agents' real ones", "ms"),
    ("agent queries geometric mean", "Model-written searches", "ms"),
)
_LABELS = {"ripgrep": "ripgrep", "tgrep": "tgrep", "hayfork": "Hayfork"}
_OURS, _THEIRS, _INK = "#c8790a", "#a9b1ba", "#24292f"


def draw(result_paths: Sequence[Path], svg_path: Path) -> None:
    results = [json.loads(path.read_text()) for path in result_paths]
    values = {figure["name"]: figure["value"] for each in results for figure in each["figures"]}
    panels = []
    for name, title, unit in _PANELS:
        if bars := {t: values[f"{name}, {t}"] for t in _LABELS if f"{name}, {t}" in values}:
            panels.append((title, unit, bars))
    if not panels:
        raise BenchmarkError("nothing to draw: give the results of `all` or `agents`")

    # The salt and the missing date make the same results give the same file.
    style: Any = {"svg.hashsalt": "hayfork", "font.size": 10, "text.color": _INK}
    with matplotlib.rc_context(style):
        # A row is as tall as its fuller panel, so that all bars are equally thick.
        slots = [max(len(p[2]) for p in panels[n : n + 2]) for n in range(0, len(panels), 2)]
        figure = Figure(figsize=(9, 0.4 + sum(0.55 + 0.3 * n for n in slots)))
        figure.set_layout_engine("constrained", h_pad=0.12, w_pad=0.12)
        grid = figure.add_gridspec(len(slots), min(len(panels), 2), height_ratios=slots)
        for number, panel in enumerate(panels):
            axes = figure.add_subplot(grid[number])
            _draw_panel(axes, *panel)
            axes.set_ylim(slots[number // 2] - 0.5, -0.5)
        figure.supxlabel(_caption(results[0]), fontsize=8, color="#57606a")
        svg_path.parent.mkdir(parents=True, exist_ok=True)
        figure.savefig(svg_path, metadata={"Date": None, "Creator": None})


def _draw_panel(axes: Any, title: str, unit: str, bars: dict[str, float]) -> None:
    colours = [_OURS if tool == "hayfork" else _THEIRS for tool in bars]
    drawn = axes.barh([_LABELS[tool] for tool in bars], bars.values(), color=colours, height=0.65)
    labels = [f"{value:,.{0 if value >= 10 else 1}f} {unit}" for value in bars.values()]
    axes.bar_label(drawn, labels, padding=4)
    axes.set_title(title, loc="left", fontweight="bold", fontsize=11)
    axes.set(xticks=[], xlim=(0, 1.25 * max(bars.values()) or 1))
    axes.tick_params(length=0)
    axes.spines[:].set_visible(False)


def _caption(result: dict[str, Any]) -> str:
    corpus, hardware, versions = result["corpus"], result["hardware"], result["versions"]
    peers = ", ".join(
        f"{tool} {versions[tool]}" for tool in ("ripgrep", "tgrep") if tool in versions
    )
    return (
        f"Each run once; geometric means. {corpus['files']:,} files, {corpus['mb']:,.0f} MB; "
        f"{hardware['cores']} cores, {hardware['cpu']}; {peers}"
    )
