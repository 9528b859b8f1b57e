"""What a report says, before it takes a format."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from itertools import product
from math import isnan, nan
from typing import Any

import pandas as pd

from elrdgl.core.threats import EDGES, THREATS, Threat
from elrdgl.report.statistics import Score

WORST_CASE = "worst case"


@dataclass(frozen=True)
class Panel:
    """One attack on one dataset: ``scores[defense][budget]``, and quoted figures likewise."""

    dataset: str
    attack: str
    targeted: bool
    budgets: list[float]
    scores: dict[str, dict[float, Score]]
    quoted: Mapping[str, Mapping[float, float]] = field(default_factory=dict)
    threat: Threat = EDGES

    def curve(self, defense: str | None) -> list[float]:
        """Mean accuracies, one for each budget; NaN where there is none."""
        scores = self.scores.get(defense or "", {})
        return [scores.get(budget, Score()).mean for budget in self.budgets]

    def floor(self, baseline: str | None) -> float:
        return min((mean for mean in self.curve(baseline) if not isnan(mean)), default=nan)

    def budget_text(self, budget: float) -> str:
        return f"{budget:g}" if self.targeted else f"{100 * budget:g}%"


@dataclass(frozen=True)
class Report:
    """The results of a grid, and what a reader must know about them.

    Attributes:
        rows: as in results.csv.
        protocol: sentences on how the figures were made.
        targeted: the labels of the targeted attacks.
        floors: the labels of the defenses that ignore the edges.
        baseline: the label of ``edge_free``, which RAUC is measured from.
        subject: the label of the defense that the report opens with a verdict on.
        quoted: published accuracies by attack, dataset, defense and budget, from ``source``.
        stretch: for a defense whose times are extrapolated, the factor on its epochs.
        threats: what each attack changes, if not the edges.
    """

    title: str
    rows: pd.DataFrame
    protocol: list[str]
    targeted: set[str] = field(default_factory=set)
    floors: set[str] = field(default_factory=set)
    baseline: str | None = None
    subject: str | None = None
    quoted: Mapping[str, Any] = field(default_factory=dict)
    source: str = ""
    timing: bool = False
    stretch: Mapping[str, float] = field(default_factory=dict)
    threats: Mapping[str, Threat] = field(default_factory=dict)

    def sections(self) -> Iterator[list[Panel]]:
        """For each attack, a panel per dataset; then the worst case, where attacks compare."""
        by_attack = [
            [
                self._panel(attack, dataset, rows)
                for dataset, rows in part.groupby("dataset", sort=False)
            ]
            for attack, part in self.rows.groupby("attack", sort=False)
        ]
        yield from by_attack
        for kind in product(THREATS.values(), (False, True)):
            alike = [
                panels for panels in by_attack if (panels[0].threat, panels[0].targeted) == kind
            ]
            panels = [panel for section in alike for panel in section]
            points = [
                (panel.dataset, budget) for panel in panels for budget in panel.budgets if budget
            ]
            if len(set(points)) < len(points):
                datasets = dict.fromkeys(panel.dataset for panel in panels)
                yield [_worst([p for p in panels if p.dataset == dataset]) for dataset in datasets]

    def _panel(self, attack: str, dataset: str, rows: pd.DataFrame) -> Panel:
        fits: dict[str, dict[float, list[Any]]] = {}
        for row in rows.itertuples():
            fits.setdefault(row.defense, {}).setdefault(row.budget, []).append(row)
        scores = {
            defense: {
                # A run that is cut short for its time alone has no accuracy to speak of.
                budget: Score() if defense in self.stretch else _score(some)
                for budget, some in budgets.items()
            }
            for defense, budgets in fits.items()
        }
        quoted = self.quoted.get(attack, {}).get(dataset, {})
        budgets, threat = sorted(set(rows.budget)), self.threats.get(attack, EDGES)
        return Panel(dataset, attack, attack in self.targeted, budgets, scores, quoted, threat)


def _score(fits: list[Any]) -> Score:
    values = tuple(fit.test_accuracy for fit in fits if fit.status == "ok")
    failed = sum(fit.status == "failed" for fit in fits)
    return Score(values, failed, "failed" if failed else "n/a")


def _worst(panels: list[Panel]) -> Panel:
    """Each defense's lowest mean at each budget. A failed cell leaves the worst case unknown."""
    candidates: dict[str, dict[float, list[Score]]] = {}
    for panel in panels:
        for defense, scores in panel.scores.items():
            for budget, score in scores.items():
                named = Score(
                    score.values, score.failed, score.absent, panel.attack if budget else ""
                )
                candidates.setdefault(defense, {}).setdefault(budget, []).append(named)

    def rank(score: Score) -> float:
        return score.mean if score.values else -1 if score.failed else 101

    lowest = {
        defense: {budget: min(scores, key=rank) for budget, scores in budgets.items()}
        for defense, budgets in candidates.items()
    }
    budgets = sorted({budget for panel in panels for budget in panel.budgets})
    dataset, targeted, threat = panels[0].dataset, panels[0].targeted, panels[0].threat
    name = WORST_CASE + ", targeted" * targeted + f", {threat.name}" * (threat != EDGES)
    return Panel(dataset, name, targeted, budgets, lowest, threat=threat)
