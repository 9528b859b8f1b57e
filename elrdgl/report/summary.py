"""What a report says, before it takes a format."""

from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from itertools import product
from math import isnan, nan
from typing import Any

import pandas as pd

from elrdgl.core.threats import EDGES, THREATS, Threat
from elrdgl.metrics import METRIC_NAMES, Metric
from elrdgl.report.statistics import Score, SplitSeed, extreme
from elrdgl.report.sweeps import Sweep

WORST_CASE = "worst case"


@dataclass(frozen=True)
class Panel:
    """One attack on one dataset: ``scores[defense][budget]``, and quoted figures likewise.

    Attributes:
        splits: how many the dataset has in the whole grid.
    """

    dataset: str
    attack: str
    targeted: bool
    budgets: list[float]
    scores: dict[str, dict[float, Score]]
    quoted: Mapping[str, Mapping[float, float]] = field(default_factory=dict)
    threat: Threat = EDGES
    metric: Metric = "accuracy"
    splits: int = 1

    @property
    def title(self) -> str:
        return self.attack + ("" if self.metric == "accuracy" else f", {METRIC_NAMES[self.metric]}")

    def score(self, defense: str | None, budget: float) -> Score:
        return self.scores.get(defense or "", {}).get(budget, Score())

    def curve(self, defense: str | None) -> list[float]:
        """Means, one for each budget; NaN where there is none."""
        return [self.score(defense, budget).mean for budget in self.budgets]

    def floor(self, baseline: str | None) -> float:
        return min((mean for mean in self.curve(baseline) if not isnan(mean)), default=nan)

    def whole_splits(self, defense: str) -> list[SplitSeed]:
        """Those on which ``defense`` has every budget."""
        first, *rest = (self.score(defense, budget).by_split for budget in self.budgets)
        return [split for split in first if all(split in other for other in rest)]

    def on(self, splits: Collection[SplitSeed]) -> "Panel":
        scores = {
            defense: {budget: score.on(splits) for budget, score in budgets.items()}
            for defense, budgets in self.scores.items()
        }
        return replace(self, scores=scores)

    def budget_text(self, budget: float) -> str:
        return f"{budget:g}" if self.targeted else f"{100 * budget:g}%"


@dataclass(frozen=True)
class Sensitivity:
    """One parameter of a sweep under one attack. The panels' defenses are its values."""

    label: str
    parameter: str
    test: list[Panel]
    validation: list[Panel]

    @property
    def title(self) -> str:
        return f"{self.test[0].title}: {self.label} by {self.parameter}"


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
        metrics: those that have tables. The first decides who wins.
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
    metrics: Sequence[Metric] = ("accuracy",)
    sweeps: Sequence[Sweep] = ()

    @property
    def compared(self) -> pd.DataFrame:
        """The rows, with only the chosen settings of a sweep."""
        settings = [name for sweep in self.sweeps for name in sweep.settings]
        return self.rows[~self.rows.defense.isin(settings)]

    def attacks(self, metric: Metric = "accuracy") -> list[list[Panel]]:
        """For each attack, a panel per dataset."""
        return self._panels(self.compared, metric)

    def sections(self, metric: Metric = "accuracy") -> Iterator[list[Panel]]:
        """``attacks``, then the worst case where they compare."""
        by_attack = self.attacks(metric)
        yield from by_attack
        for kind in product(THREATS.values(), (False, True)):
            alike = [each for each in by_attack if (each[0].threat, each[0].targeted) == kind]
            panels = [panel for section in alike for panel in section]
            points = [
                (panel.dataset, budget) for panel in panels for budget in panel.budgets if budget
            ]
            if len(set(points)) < len(points):
                datasets = dict.fromkeys(panel.dataset for panel in panels)
                yield [_worst([p for p in panels if p.dataset == dataset]) for dataset in datasets]

    def sensitivities(self) -> Iterator[Sensitivity]:
        """At each value of a swept parameter, validation chooses the others."""
        for sweep in self.sweeps:
            for parameter, values in sweep.values().items():
                rows = pd.concat(
                    sweep.choose(self.rows, among).assign(defense=text)
                    for text, among in values.items()
                )
                parts = (self._panels(rows, sweep.metric, nodes) for nodes in ("test", "val"))
                for test, validation in zip(*parts, strict=True):
                    yield Sensitivity(sweep.label, parameter, test, validation)

    def _panels(self, rows: pd.DataFrame, metric: Metric, nodes: str = "test") -> list[list[Panel]]:
        rows = rows.assign(value=rows[f"{nodes}_{metric}"])
        return [
            [
                self._panel(attack, dataset, metric, some)
                for dataset, some in part.groupby("dataset", sort=False)
            ]
            for attack, part in rows.groupby("attack", sort=False)
        ]

    def _panel(self, attack: str, dataset: str, metric: Metric, rows: pd.DataFrame) -> Panel:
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
        quoted = self.quoted.get(attack, {}).get(dataset, {}) if metric == "accuracy" else {}
        splits = self.rows.split[self.rows.dataset == dataset].nunique(dropna=False)
        budgets, targeted = sorted(set(rows.budget)), attack in self.targeted
        threat = self.threats.get(attack, EDGES)
        return Panel(dataset, attack, targeted, budgets, scores, quoted, threat, metric, splits)


def _score(fits: list[Any]) -> Score:
    scored = [fit for fit in fits if fit.status == "ok" and not isnan(fit.value)]
    failed = sum(fit.status == "failed" for fit in fits)
    splits = tuple(None if pd.isna(fit.split) else int(fit.split) for fit in scored)
    values = tuple(fit.value for fit in scored)
    return Score(values, failed, "failed" if failed else "n/a", splits=splits)


def _worst(panels: list[Panel]) -> Panel:
    """Each defense's lowest score at each budget."""
    budgets = sorted({budget for panel in panels for budget in panel.budgets})
    defenses = dict.fromkeys(defense for panel in panels for defense in panel.scores)
    lowest = {
        defense: {budget: _lowest(panels, defense, budget) for budget in budgets}
        for defense in defenses
    }
    targeted, threat = panels[0].targeted, panels[0].threat
    name = WORST_CASE + ", targeted" * targeted + f", {threat.name}" * (threat != EDGES)
    return replace(panels[0], attack=name, budgets=budgets, scores=lowest, quoted={})


def _lowest(panels: list[Panel], defense: str, budget: float) -> Score:
    """A failed cell leaves the worst case unknown, and an attack not met leaves it a bound."""
    scores = {p.attack: p.score(defense, budget) for p in panels if budget in p.budgets}
    met = {attack: score for attack, score in scores.items() if score.values}
    lost = [score for score in scores.values() if score.failed and not score.values]
    if lost or not met:
        return max(lost or scores.values(), key=lambda score: score.absent != "-")
    attack = extreme(met, -1)
    if not budget:
        return met[attack]
    return replace(met[attack], source=attack, is_bound=len(met) < len(scores))
