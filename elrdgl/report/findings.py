"""What a report opens with: who wins where, by how much and how surely; and what is missing."""

from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass
from math import isnan

import pandas as pd

from elrdgl.metrics import METRIC_NAMES
from elrdgl.report.statistics import Lead, Score, extreme, lead
from elrdgl.report.summary import Panel, Report


@dataclass(frozen=True)
class Contest:
    """The best of some scores, and its lead over each of the others, the smallest first."""

    best: str
    score: Score
    leads: dict[str, Lead]

    @classmethod
    def of(cls, scores: Mapping[str, Score]) -> "Contest | None":
        """None unless two can be compared. An upper bound takes no part."""
        known = {name: s for name, s in scores.items() if s.values and not s.is_bound}
        if len(known) < 2:
            return None
        score = known.pop(best := extreme(known))
        leads = {name: lead(score, other) for name, other in known.items()}
        return cls(best, score, dict(sorted(leads.items(), key=lambda item: item[1].points)))

    @property
    def is_clear(self) -> bool:
        return all(each.is_clear for each in self.leads.values())

    @property
    def finding(self) -> str:
        if ties := [name for name, each in self.leads.items() if each.is_tie]:
            return f"tied with {_few(ties)}"
        untold = [name for name, each in self.leads.items() if not each.is_clear]
        if untold and next(iter(self.leads)) not in untold:
            return f"too few runs of {_few(untold)}"
        return "too few runs" if untold else "clear"


def _few(names: list[str]) -> str:
    return names[0] if len(names) == 1 else f"{len(names)} others"


def contest(panel: Panel, budget: float) -> Contest | None:
    return Contest.of({defense: panel.score(defense, budget) for defense in panel.scores})


@dataclass(frozen=True)
class Standing:
    """The contest on one graph; ``graph`` names the attack and the budget."""

    dataset: str
    graph: str
    contest: Contest


def standings(report: Report) -> list[Standing]:
    """Dataset by dataset. The clean graph comes once, however many attacks list it."""
    by_dataset: dict[str, list[Panel]] = {}
    for panels in report.attacks(report.metrics[0]):
        for panel in panels:
            by_dataset.setdefault(panel.dataset, []).append(panel)
    found = []
    for dataset, panels in by_dataset.items():
        clean = [contest(panel, 0) for panel in panels if not panel.targeted]
        graphs = {"clean": max(filter(None, clean), key=lambda c: len(c.leads), default=None)}
        for panel in panels:
            for budget in panel.budgets:
                if budget or panel.targeted:
                    graphs[f"{panel.attack} {panel.budget_text(budget)}"] = contest(panel, budget)
        found += [Standing(dataset, graph, each) for graph, each in graphs.items() if each]
    return found


def p_text(p: float) -> str:
    return "-" if isnan(p) else "<0.001" if p < 0.001 else f"{p:.3f}"


def _wins(name: str, won: list[Standing], total: int) -> str:
    nearest = sorted(next(iter(standing.contest.leads.values())).points for standing in won)
    by = " to ".join(dict.fromkeys(f"{points:.1f}" for points in (nearest[0], nearest[-1])))
    where = f"{len(won)} of {total} graphs"
    if len(won) == 1:
        where = f"{won[0].dataset}, {won[0].graph}"
    return f"{name} is clearly the best on {where}, by {by} points"


def headline(report: Report) -> str | None:
    """None for a grid that compares nothing."""
    if not (every := standings(report)):
        return None
    clear = [standing for standing in every if standing.contest.is_clear]
    winners = Counter(standing.contest.best for standing in clear).most_common()
    metric = METRIC_NAMES[report.metrics[0]]
    sentences = [
        _wins(name, [s for s in clear if s.contest.best == name], len(every)) + f" of {metric}."
        for name, _ in winners
    ]
    if not all(each.paired for s in clear for each in s.contest.leads.values()):
        sentences.append("A win on one split may not hold on another.")
    if rest := [standing.contest for standing in every if not standing.contest.is_clear]:
        ((name, count),) = Counter(each.best for each in rest).most_common(1)
        few = not any(gap.is_tie for each in rest for gap in each.leads.values())
        sentences.append(
            f"On {len(rest)} of {len(every)} graphs "
            + ("there are too few runs to name a winner" if few else "no defense is clearly ahead")
            + f"; {name} has the highest mean on {count} of those."
        )
    return " ".join(sentences)


def gaps(report: Report, with_failures: bool = True) -> list[str]:
    """The reason for each figure that is missing; of a defense's failures, the first."""
    rows, compared, sentences = report.rows, report.compared, []
    failed = rows[(rows.status == "failed") & with_failures]
    failed = failed.assign(note=failed.groupby("defense").note.transform("first"))
    missing = pd.concat([compared[compared.status == "n/a"], failed])
    for (status, defense, reason), part in missing.groupby(
        ["status", "defense", "note"], sort=False
    ):
        own = rows[(rows.defense == defense) & rows.dataset.isin(part.dataset)]
        where = f"on {', '.join(part.dataset.unique())}"
        if part.attack.nunique() < own.attack.nunique():
            where += f", under {', '.join(part.attack.unique())}"
        sentences.append(f"{defense} {'is n/a' if status == 'n/a' else status} {where}: {reason}")
    if "auroc" in report.metrics:
        unscored = rows[(rows.status == "ok") & rows.test_auroc.isna()]
        sentences += [
            f"AUROC is n/a on {dataset}, under {attack}: the scored nodes are all of one class."
            for dataset, attack in dict.fromkeys(
                zip(unscored.dataset, unscored.attack, strict=True)
            )
        ]
    return sentences
