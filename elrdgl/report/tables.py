"""The tables of a report, as plain text cells that each format escapes in its own way."""

from collections.abc import Iterator
from dataclasses import dataclass
from math import isnan
from typing import Literal

from elrdgl.core.threats import EDGES
from elrdgl.report.statistics import Score, area, rauc, tied
from elrdgl.report.summary import Panel, Report

LEGEND = (
    "Test accuracy in percent: mean (sample standard deviation). Bold is the best in its row; "
    "underlined is tied with it (Welch's t-test, p of 0.05 or more). 'area' is the area under "
    "accuracy against budget, divided by the range of budgets. RAUC, where the grid has edge_free, is "
    "the area above that defense as a share of all that there is above it."
)


@dataclass(frozen=True)
class Entry:
    text: str
    mark: Literal["", "best", "tied"] = ""


@dataclass(frozen=True)
class Table:
    """``blocks`` are groups of rows, one per dataset. The first two columns are labels."""

    title: str
    header: list[str]
    blocks: list[list[list[Entry]]]


def _text(score: Score) -> str:
    if not score.values or isnan(score.mean):
        return "-" if score.values else score.absent
    text = f"{score.mean:.1f}" + ("" if isnan(score.std) else f" ({score.std:.1f})")
    return text + f" {score.source}".rstrip() + (f", {score.failed} failed" if score.failed else "")


def _marked(scores: list[Score]) -> list[Entry]:
    present = [score for score in scores if not isnan(score.mean)]
    if len(present) < 2:
        return [Entry(_text(score)) for score in scores]
    best = max(present, key=lambda score: score.mean)
    return [
        Entry(
            _text(score), "best" if score.mean == best.mean else "tied" if tied(best, score) else ""
        )
        for score in scores
    ]


def _defenses(panels: list[Panel]) -> list[str]:
    return list(dict.fromkeys(defense for panel in panels for defense in panel.scores))


def _header(panels: list[Panel], defenses: list[str]) -> list[str]:
    return ["dataset", "flips" if panels[0].targeted else "budget", *defenses]


def accuracy_table(panels: list[Panel], baseline: str | None = None) -> Table:
    defenses, blocks = _defenses(panels), []
    for panel in panels:
        grid = {
            panel.budget_text(budget): [
                panel.scores.get(defense, {}).get(budget, Score()) for defense in defenses
            ]
            for budget in panel.budgets
        }
        if len(grid) > 1:
            grid["area"] = [Score((area(panel.budgets, panel.curve(name)),)) for name in defenses]
        block = [[Entry(panel.dataset), Entry(label), *_marked(row)] for label, row in grid.items()]
        if len(grid) > 1 and panel.threat == EDGES and not isnan(floor := panel.floor(baseline)):
            values = (rauc(panel.budgets, panel.curve(name), floor) for name in defenses)
            texts = ("-" if isnan(value) else f"{value:.3f}" for value in values)
            block.append([*map(Entry, (panel.dataset, "RAUC", *texts))])
        blocks.append(block)
    return Table(panels[0].attack, _header(panels, defenses), blocks)


def quoted_table(panels: list[Panel], source: str) -> Table | None:
    defenses = [name for name in _defenses(panels) if any(name in p.quoted for p in panels)]

    def entry(panel: Panel, defense: str, budget: float) -> Entry:
        ours = panel.scores.get(defense, {}).get(budget, Score())
        if (theirs := panel.quoted.get(defense, {}).get(budget)) is None:
            return Entry("-")
        if not ours.values:
            return Entry(f"{ours.absent} / {theirs:.1f}")
        return Entry(f"{ours.mean:.1f} / {theirs:.1f} ({round(ours.mean, 1) - theirs:+.1f})")

    blocks = [
        [
            [Entry(panel.dataset), Entry(panel.budget_text(budget))]
            + [entry(panel, defense, budget) for defense in defenses]
            for budget in panel.budgets
        ]
        for panel in panels
    ]
    title = f"{panels[0].attack}: ours / quoted from {source} (difference)"
    return Table(title, _header(panels, defenses), blocks) if defenses else None


def winners_table(report: Report, panels: list[Panel]) -> Table | None:
    """For an attack with several members: the one whose flips stand behind each figure."""
    rows = report.rows[report.rows.attack == panels[0].attack]
    if "won_by" not in rows or not len(rows := rows[rows.won_by.fillna("") != ""]):
        return None
    defenses = list(dict.fromkeys(rows.defense))
    winners = rows.groupby(["dataset", "budget", "defense"]).won_by.unique().to_dict()
    blocks = [
        [
            [Entry(panel.dataset), Entry(panel.budget_text(budget))]
            + [
                Entry("; ".join(winners.get((panel.dataset, budget, name), ["-"])))
                for name in defenses
            ]
            for budget in panel.budgets
            if budget
        ]
        for panel in panels
    ]
    return Table(f"{panels[0].attack}: the attack that won", _header(panels, defenses), blocks)


def timing_table(report: Report) -> Table:
    blocks = []
    for dataset, part in report.rows[report.rows.status == "ok"].groupby("dataset", sort=False):
        rows = []
        for defense, fits in part.groupby("defense", sort=False):
            stretch = report.stretch.get(defense, 1)
            training = fits.train_seconds.median() * stretch
            total = training + (fits.fit_seconds - fits.train_seconds).median()
            mark = " (extrapolated)" if defense in report.stretch else ""
            texts = dataset, defense, f"{training:,.2f}{mark}", f"{total:,.2f}{mark}"
            rows.append([Entry(text) for text in texts])
        blocks.append(rows)
    return Table("seconds per fit, median", ["dataset", "defense", "training", "total"], blocks)


def tables(report: Report, quoted: bool = True) -> Iterator[Table]:
    for panels in report.sections():
        yield accuracy_table(panels, report.baseline)
        if table := winners_table(report, panels):
            yield table
        if quoted and (table := quoted_table(panels, report.source)):
            yield table
    if report.timing:
        yield timing_table(report)
