"""The tables of a report, as plain text cells that each format escapes in its own way."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from math import isnan
from typing import Literal

from elrdgl.core.threats import EDGES
from elrdgl.metrics import METRIC_NAMES
from elrdgl.report.findings import Contest, Standing, contest, p_text, standings
from elrdgl.report.statistics import RUNS_FOR_A_TIE, Lead, Score, area, rauc
from elrdgl.report.summary import Panel, Report, Sensitivity

_SPREADS = {
    False: "mean (sample standard deviation over the seeds of one split)",
    True: "mean ± half the 95% interval over splits",
}
_TESTS = {False: "Welch's t-test on one split", True: "a paired t-test over splits"}
_AREA = "The area is that under the curve against budget, divided by the range of budgets."
_RAUC = "RAUC is the area above edge_free, as a share of all that there is above it."
_FEWER = "A figure from fewer splits says so, and is compared on those alone."
_BOUND = "≤ marks a defense that did not meet every attack; it is not ranked."

Mark = Literal["", "best", "tied"]


@dataclass(frozen=True)
class Entry:
    text: str
    mark: Mark = ""


@dataclass(frozen=True)
class Table:
    """``blocks`` are groups of rows, one per dataset. The first two columns are labels.

    Attributes:
        legend: how to read it.
        is_detail: whether the terminal leaves it out.
    """

    title: str
    header: list[str]
    blocks: list[list[list[Entry]]]
    legend: str = ""
    is_detail: bool = False

    def columns(self, first: int, last: int) -> "Table":
        """The labels, and the columns from ``first`` to before ``last``."""
        blocks = [[row[:2] + row[first:last] for row in block] for block in self.blocks]
        return replace(self, header=self.header[:2] + self.header[first:last], blocks=blocks)


def _fewer(count: int, panel: Panel) -> str:
    return f" [{count} split{'s' * (count > 1)}]" if 0 < count < panel.splits else ""


def _figure(score: Score) -> str:
    if not isnan(score.margin):
        return f"{score.mean:.1f} ± {score.margin:.1f}"
    return f"{score.mean:.1f}" + ("" if isnan(score.std) else f" ({score.std:.1f})")


def _text(score: Score, panel: Panel) -> str:
    if not score.values:
        return score.absent
    text = "≤ " * score.is_bound + _figure(score) + _fewer(len(score.by_split), panel)
    return text + f" {score.source}".rstrip() + (f", {score.failed} failed" if score.failed else "")


def _marked(scores: Mapping[str, Score], panel: Panel) -> list[Entry]:
    marks: dict[str, Mark] = {}
    if ranked := Contest.of(scores):
        marks = {name: "tied" for name, each in ranked.leads.items() if each.is_tie}
        marks |= {name: "best" for name, each in ranked.leads.items() if abs(each.points) < 1e-9}
        marks[ranked.best] = "best"
    return [Entry(_text(score, panel), marks.get(name, "")) for name, score in scores.items()]


def _defenses(panels: list[Panel]) -> list[str]:
    return list(dict.fromkeys(defense for panel in panels for defense in panel.scores))


def _header(panels: list[Panel], defenses: list[str]) -> list[str]:
    return ["dataset", "flips" if panels[0].targeted else "budget", *defenses]


def _legend(panels: list[Panel], ranked: bool = True) -> str:
    scores = [(p, s) for p in panels for row in p.scores.values() for s in row.values() if s.values]
    kinds = sorted({len(score.by_split) > 1 for _, score in scores}) or [False]
    spreads, tests = (", or ".join(texts[kind] for kind in kinds) for texts in (_SPREADS, _TESTS))
    ties = (
        f"Bold is the best in its row; underlined is tied with it ({tests}: p of 0.05 or more, "
        f"from {RUNS_FOR_A_TIE} runs up)."
    )
    sentences = {
        f"Test {METRIC_NAMES[panels[0].metric]} in percent: {spreads}.": True,
        ties: ranked,
        _FEWER: any(len(score.by_split) < panel.splits for panel, score in scores),
        _BOUND: any(score.is_bound for _, score in scores),
    }
    return " ".join(sentence for sentence, applies in sentences.items() if applies)


def _area(panel: Panel, defense: str) -> Score:
    scores, splits = [panel.score(defense, b) for b in panel.budgets], panel.whole_splits(defense)
    areas = (area(panel.budgets, [score.split_means[s] for score in scores]) for s in splits)
    return Score(tuple(areas), splits=tuple(splits), is_bound=any(s.is_bound for s in scores))


def _rauc(panel: Panel, defense: str, baseline: str | None) -> str:
    whole = _area(panel, defense)
    own = panel.on(whole.splits)
    if isnan(value := rauc(panel.budgets, own.curve(defense), own.floor(baseline))):
        return "-"
    return "≤ " * whole.is_bound + f"{value:.3f}" + _fewer(len(whole.splits), panel)


def score_table(panels: list[Panel], baseline: str | None = None) -> Table:
    defenses, blocks, notes = _defenses(panels), [], {}
    for panel in panels:
        rows = {
            panel.budget_text(budget): _marked({d: panel.score(d, budget) for d in defenses}, panel)
            for budget in panel.budgets
        }
        if len(panel.budgets) > 1:
            rows["area"] = _marked({name: _area(panel, name) for name in defenses}, panel)
            notes["area"] = _AREA
            if panel.threat == EDGES and not isnan(panel.floor(baseline)):
                rows["RAUC"] = [Entry(_rauc(panel, name, baseline)) for name in defenses]
                notes["RAUC"] = _RAUC
        blocks.append([[Entry(panel.dataset), Entry(label), *row] for label, row in rows.items()])
    legend = " ".join([_legend(panels, len(defenses) > 1), *notes.values()])
    return Table(panels[0].title, _header(panels, defenses), blocks, legend)


def _lead_text(lead: Lead) -> str:
    if isnan(lead.points):
        return "-"
    return f"{lead.points:.1f}" + ("" if isnan(lead.margin) else f" ± {lead.margin:.1f}")


def standings_table(report: Report) -> Table | None:
    def row(standing: Standing) -> list[Entry]:
        ranked = standing.contest
        nearest, lead = next(iter(ranked.leads.items()))
        runs = f"{lead.runs} {'split' if lead.paired else 'fit'}{'s' * (lead.runs != 1)}"
        texts = f"{ranked.score.mean:.1f}", nearest, _lead_text(lead), p_text(lead.p), runs
        best = Entry(ranked.best, "best" if ranked.is_clear else "")
        labels = map(Entry, (standing.dataset, standing.graph))
        return [*labels, best, *map(Entry, (*texts, ranked.finding))]

    blocks: dict[str, list[list[Entry]]] = {}
    for standing in standings(report):
        blocks.setdefault(standing.dataset, []).append(row(standing))
    metric = METRIC_NAMES[report.metrics[0]]
    header = ["dataset", "graph", "best", metric, "next", "lead", "p", "over", "finding"]
    legend = (
        f"Test {metric} in percent. The lead has half its 95% interval, from a paired t-test over "
        "splits, or Welch's over the fits of one split, which says nothing about other splits. "
        "A win is clear if p is below 0.05 against every other defense."
    )
    return Table("who wins where", header, [*blocks.values()], legend, True) if blocks else None


def leads_table(panels: list[Panel]) -> Table | None:
    """Over splits: the best defense's paired test against each of the others."""
    defenses = _defenses(panels)

    def entry(ranked: Contest, defense: str) -> Entry:
        if (lead := ranked.leads.get(defense)) and lead.paired:
            return Entry(f"{_lead_text(lead)} ({p_text(lead.p)})")
        return Entry("best", "best") if defense == ranked.best else Entry("-")

    blocks = [
        [
            [Entry(panel.dataset), Entry(panel.budget_text(budget))]
            + [entry(ranked, defense) for defense in defenses]
            for budget in panel.budgets
            if (ranked := contest(panel, budget)) and any(x.paired for x in ranked.leads.values())
        ]
        for panel in panels
    ]
    legend = (
        "Points behind the best ± half the 95% interval (p), by a paired t-test over the splits "
        "that both have. No p is corrected for the number of tests."
    )
    title, blocks = f"{panels[0].title}: paired tests", [block for block in blocks if block]
    return Table(title, _header(panels, defenses), blocks, legend, True) if blocks else None


def sensitivity_table(sweep: Sensitivity) -> Table:
    """Bold goes by validation, so that no reader picks a setting by its test figure."""
    values, blocks = _defenses(sweep.test), []
    for panel, seen in zip(sweep.test, sweep.validation, strict=True):
        block = []
        for budget in panel.budgets:
            ranked = contest(seen, budget)
            best = ranked.best if ranked else None
            texts = {value: _text(panel.score(value, budget), panel) for value in values}
            entries = (Entry(text, "best" if v == best else "") for v, text in texts.items())
            block.append([Entry(panel.dataset), Entry(panel.budget_text(budget)), *entries])
        blocks.append(block)
    legend = (
        f"{_legend(sweep.test, ranked=False)} Bold has the best mean on validation nodes. Those "
        "also choose any other swept parameter."
    )
    return Table(sweep.title, _header(sweep.test, values), blocks, legend)


def quoted_table(panels: list[Panel], source: str) -> Table | None:
    defenses = [name for name in _defenses(panels) if any(name in p.quoted for p in panels)]

    def entry(panel: Panel, defense: str, budget: float) -> Entry:
        ours = panel.score(defense, budget)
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
    return Table(title, _header(panels, defenses), blocks, is_detail=True) if defenses else None


def winners_table(report: Report, panels: list[Panel]) -> Table | None:
    """For an attack with several members: the one whose flips stand behind each figure."""
    rows = report.compared
    rows = rows[rows.attack == panels[0].attack]
    if not len(rows := rows[rows.won_by.fillna("") != ""]):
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


def tables(report: Report) -> Iterator[Table]:
    yield from filter(None, [standings_table(report)])
    for metric in report.metrics:
        for panels in report.sections(metric):
            yield score_table(panels, report.baseline)
            winners = winners_table(report, panels) if metric == report.metrics[0] else None
            quoted = quoted_table(panels, report.source)
            yield from filter(None, [leads_table(panels), winners, quoted])
    yield from map(sensitivity_table, report.sensitivities())
    if report.timing:
        yield timing_table(report)
