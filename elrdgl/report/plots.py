"""Accuracy against budget, with a band of one standard deviation."""

from itertools import cycle
from math import ceil

import matplotlib
import numpy as np
from matplotlib.figure import Figure

from elrdgl.core.threats import EDGES
from elrdgl.report.statistics import Score
from elrdgl.report.summary import Panel

_PANELS_PER_ROW = 3
# Of tab20: the strong colours, then the pale ones, without the greys.
_COLOURS = 0, 2, 4, 8, 10, 12, 18, 6, 16, 1, 3, 5, 9, 11, 13, 19, 7, 17


def _plain(text: str) -> str:
    return text.replace("$", r"\$")  # Matplotlib reads $...$ as mathematics


def plot(
    panels: list[Panel], defenses: list[str], floors: set[str], baseline: str | None
) -> Figure:
    """One axis per dataset. ``defenses`` lists the whole grid's, so each keeps its colour."""
    columns, rows = min(len(panels), _PANELS_PER_ROW), ceil(len(panels) / _PANELS_PER_ROW)
    figure = Figure((3.3 * columns + 1.7, 3.1 * rows + 0.3), layout="constrained")
    palette = [matplotlib.color_sequences["tab20"][index] for index in _COLOURS]
    styles = dict(
        zip(defenses, zip(cycle(palette), cycle("osD^vP<X>*h"), strict=False), strict=False)
    )
    lines = {}
    for number, panel in enumerate(panels, 1):
        axes = figure.add_subplot(rows, columns, number)
        for defense, by_budget in panel.scores.items():
            scores = [by_budget.get(budget, Score()) for budget in panel.budgets]
            means, spread = np.array([(score.mean, score.std) for score in scores]).T
            if np.isnan(means).all():
                continue
            colour, marker = styles[defense]
            if defense in floors and panel.threat == EDGES:
                shade = "black" if baseline in (None, defense) else "0.6"
                lines[defense] = axes.axhline(np.nanmin(means), color=shade, linestyle=":")
                continue
            (lines[defense],) = axes.plot(panel.budgets, means, color=colour, marker=marker, ms=4)
            axes.fill_between(
                panel.budgets, means - spread, means + spread, color=colour, alpha=0.15, lw=0
            )
        ticks = panel.budgets[:: ceil(len(panel.budgets) / 7)]
        axes.set_xticks(ticks, [panel.budget_text(budget) for budget in ticks])
        axes.set_title(_plain(panel.dataset))
        share = f"{panel.threat.changes}, as a share of {panel.threat.unit}"
        axes.set_xlabel("flips per target" if panel.targeted else share, wrap=True)
        if number % _PANELS_PER_ROW == 1:
            axes.set_ylabel(
                "accuracy on the targets (%)" if panel.targeted else "test accuracy (%)"
            )
        axes.spines[["top", "right"]].set_visible(False)
        axes.grid(axis="y", alpha=0.25)
    drawn = [defense for defense in defenses if defense in lines]
    # The space keeps Matplotlib from hiding a label that starts with an underscore.
    labels = [f" {_plain(defense)}" for defense in drawn]
    figure.legend(
        [lines[name] for name in drawn], labels, loc="outside right center", frameon=False
    )
    figure.suptitle(_plain(panels[0].attack))
    return figure
