"""Scores against the budget, and against a swept parameter."""

from collections.abc import Collection, Mapping
from itertools import cycle
from math import ceil
from typing import Any

import matplotlib
import numpy as np
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D

from elrdgl.core.threats import EDGES
from elrdgl.metrics import METRIC_NAMES
from elrdgl.report.statistics import Score
from elrdgl.report.summary import Panel, Sensitivity

_PANELS_PER_ROW = 3
# Of tab20: the strong colours, then the pale ones, without the greys.
_COLOURS = 0, 2, 4, 8, 10, 12, 18, 6, 16, 1, 3, 5, 9, 11, 13, 19, 7, 17


def _plain(text: str) -> str:
    return text.replace("$", r"\$")  # Matplotlib reads $...$ as mathematics


def _styles(names: list[str]) -> dict[str, dict[str, Any]]:
    palette = [matplotlib.color_sequences["tab20"][index] for index in _COLOURS]
    return {
        name: {"color": colour, "marker": marker, "markersize": 4}
        for name, colour, marker in zip(names, cycle(palette), cycle("osD^vP<X>*h"))
    }


def _figure(panels: list[Panel], title: str) -> Figure:
    """With an axis for each panel."""
    columns, rows = min(len(panels), _PANELS_PER_ROW), ceil(len(panels) / _PANELS_PER_ROW)
    figure = Figure((3.3 * columns + 1.7, 3.1 * rows + 0.3), layout="constrained")
    figure.suptitle(_plain(title))
    for number, panel in enumerate(panels, 1):
        axes, metric = figure.add_subplot(rows, columns, number), METRIC_NAMES[panel.metric]
        axes.set_title(_plain(panel.dataset))
        if number % _PANELS_PER_ROW == 1:
            axes.set_ylabel(
                f"{metric} on the targets (%)" if panel.targeted else f"test {metric} (%)"
            )
        axes.spines[["top", "right"]].set_visible(False)
        axes.grid(axis="y", alpha=0.25)
    return figure


def _curve(axes: Axes, places: Any, scores: list[Score], **style: Any) -> Line2D:
    """The means, in a band of the spread that the tables give."""
    means, spread = np.array([(score.mean, score.spread) for score in scores]).T
    axes.fill_between(
        places, means - spread, means + spread, color=style["color"], alpha=0.15, lw=0
    )
    return axes.plot(places, means, **style)[0]


def _add_legend(figure: Figure, lines: Mapping[str, Artist]) -> None:
    # The space keeps Matplotlib from hiding a label that starts with an underscore.
    labels = [f" {_plain(name)}" for name in lines]
    figure.legend(list(lines.values()), labels, loc="outside right center", frameon=False)


def against_budget(
    panels: list[Panel], defenses: list[str], floors: Collection[str], baseline: str | None
) -> Figure:
    """``defenses`` lists the whole grid's, so that each keeps its colour."""
    figure, styles = _figure(panels, panels[0].attack), _styles(defenses)
    lines, notes = {}, {}
    for axes, panel in zip(figure.axes, panels, strict=True):
        for defense in panel.scores:
            scores = [panel.score(defense, budget) for budget in panel.budgets]
            if not any(score.values for score in scores):
                continue
            if defense in floors and panel.threat == EDGES:
                shade = "black" if baseline in (None, defense) else "0.6"
                lines[defense] = axes.axhline(panel.floor(defense), color=shade, linestyle=":")
                continue
            lines[defense] = _curve(axes, panel.budgets, scores, **styles[defense])
            if any(s.is_bound or 0 < len(s.by_split) < panel.splits for s in scores):
                lines[defense].set_linestyle("--")
                notes["fewer splits\n or attacks"] = Line2D([], [], color="0.4", linestyle="--")
        ticks = panel.budgets[:: ceil(len(panel.budgets) / 7)]
        axes.set_xticks(ticks, [panel.budget_text(budget) for budget in ticks])
        share = f"{panel.threat.changes}, as a share of {panel.threat.unit}"
        axes.set_xlabel("flips per target" if panel.targeted else share, wrap=True)
    _add_legend(figure, {name: lines[name] for name in defenses if name in lines} | notes)
    return figure


def against_parameter(sweep: Sensitivity) -> Figure:
    """A curve for each budget. The values are evenly spaced, in the order that they were given."""
    figure, lines = _figure(sweep.test, f"{sweep.label} under {sweep.test[0].attack}"), {}
    styles = _styles([*dict.fromkeys(p.budget_text(b) for p in sweep.test for b in p.budgets)])
    for axes, panel, seen in zip(figure.axes, sweep.test, sweep.validation, strict=True):
        values, places = list(panel.scores), range(len(panel.scores))
        for budget in panel.budgets:
            style = styles[name := panel.budget_text(budget)]
            lines[name] = _curve(axes, places, [panel.score(v, budget) for v in values], **style)
            means = [seen.score(value, budget).mean for value in values]
            axes.plot(places, means, color=style["color"], linestyle=":")
        axes.set_xticks(places, [_plain(value.partition("=")[2]) for value in values])
        axes.set_xlabel(_plain(sweep.parameter))
    _add_legend(figure, lines | {"validation": Line2D([], [], color="0.4", linestyle=":")})
    return figure
