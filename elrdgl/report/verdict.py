"""The findings of a report in sentences: how robust one defense is, and how far to trust that."""

from math import isnan, nan

from elrdgl.core.threats import EDGES
from elrdgl.report.summary import WORST_CASE, Panel, Report

_MARGIN = 1.0  # points of accuracy


def _side(accuracy: float, other: float) -> str:
    if abs(accuracy - other) < _MARGIN:
        return "level with"
    return "above" if accuracy > other else "below"


def _floor(report: Report, panel: Panel) -> float:
    """The accuracy without edges. Other threats hurt that too, which must not lower the bar."""
    if panel.threat == EDGES:
        return panel.floor(report.baseline)
    return nan if panel.budgets[0] else panel.curve(report.baseline)[0]


def _clause(report: Report, panel: Panel) -> str:
    curve, floor = panel.curve(report.subject), _floor(report, panel)
    start = f"from {curve[0]:.1f}% " if not panel.budgets[0] else ""
    others = [
        f"{_side(curve[-1], mean)} {name} ({mean:.1f}%)"
        for name in panel.scores
        if name != report.subject
        and (name != report.baseline or panel.threat != EDGES)
        and not isnan(mean := panel.curve(name)[-1])
    ]
    if not isnan(floor) and report.subject != report.baseline:
        which = "a model" if panel.threat == EDGES else "an unattacked model"
        others.append(f"{_side(curve[-1], floor)} {which} without edges ({floor:.1f}%)")
    budget = panel.budget_text(panel.budgets[-1])
    return f"{panel.attack} at {budget} takes it {start}to {curve[-1]:.1f}%" + (
        f", {' and '.join(others)}" if others else ""
    )


def verdict(report: Report) -> str | None:
    """At the largest budget. A model holds if its edges are still worth reading there."""
    if report.subject is None:
        return None
    every = [
        p for panels in report.sections() for p in panels if not p.attack.startswith(WORST_CASE)
    ]
    panels = [panel for panel in every if not isnan(panel.curve(report.subject)[-1])]
    statuses = set(report.rows.status[report.rows.defense == report.subject])
    if statuses == {"n/a"}:
        reason = report.rows.note[report.rows.defense == report.subject].iloc[0]
        return f"There is no verdict on {report.subject}: {reason}"
    if not panels or "failed" in statuses:
        return f"There is no verdict on {report.subject}: not all of its fits have a result."
    leads = [panel.curve(report.subject)[-1] - _floor(report, panel) for panel in panels]
    finding = "is not robust" if any(lead <= -_MARGIN for lead in leads) else "holds"
    if any(map(isnan, leads)):
        finding = "under attack"
    untested = "".join(
        f"; {panel.attack} does not apply to it" for panel in every if panel not in panels
    )
    return f"{report.subject} {finding}: {'; '.join(_clause(report, p) for p in panels)}{untested}."


def warnings(report: Report) -> list[str]:
    """The signs that an attack was weaker than it could be."""
    if "note" not in report.rows:
        return []
    rows = report.rows[(report.rows.status == "ok") & (report.rows.note.fillna("") != "")]
    found = (
        f"{row.defense} on {row.dataset}, {row.attack} {row.budget:g}: {row.note}"
        for row in rows.itertuples()
    )
    return list(dict.fromkeys(found))
