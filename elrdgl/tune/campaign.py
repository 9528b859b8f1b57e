"""All the searches of one file: checked, run side by side, and written as settings."""

import warnings
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import optuna
import pandas as pd

from elrdgl.errors import InputError, located, unknown
from elrdgl.grid.plan import Cell, Plan
from elrdgl.grid.runner import Result, Runner
from elrdgl.grid.workers import Workers
from elrdgl.tune.search import Steps, Tuner
from elrdgl.tune.space import Search
from elrdgl.yamlfile import overlay, place


def make_tuners(plan: Plan, search: Search) -> list[Tuner]:
    groups: dict[object, list[Cell]] = {}
    for cell in plan.cells:
        graph = cell.poisoning
        if cell.label in search.spaces and not cell.skipped:
            where = (graph.label, graph.budget) if search.per == "graph" else ()
            groups.setdefault((cell.label, graph.dataset.name, *where), []).append(cell)
    for entry in plan.file.datasets:
        if len(entry.splits or ()) > 1:
            raise InputError(
                f"{place(entry.name, plan.path)}: one split's validation nodes are another's test "
                f"nodes, so a search cannot share {entry.name}'s. Give each split its own dataset."
            )
    datasets = [entry.name for entry in plan.file.datasets]
    for label, space in search.spaces.items():
        if label not in plan.file.defenses:
            raise InputError(
                f"{place(label, plan.path)}: {unknown('defense', label, plan.file.defenses)}"
            )
        for name in (*space.per_dataset, *space.start):
            if name not in datasets and getattr(name, "file", plan.path) == plan.path:
                raise InputError(f"{place(name, plan.path)}: {unknown('dataset', name, datasets)}")
    if not groups:
        raise InputError(
            f"{plan.path}: no chosen defense has a space. Add one under search.spaces."
        )
    metric = plan.file.metrics[0]
    tuners = [Tuner(c, search, search.spaces[c[0].label], metric) for c in groups.values()]
    for tuner in tuners:
        _check(tuner, plan.path)
    return tuners


def _check(tuner: Tuner, path: Path) -> None:
    cell, view = tuner.cells[0], tuner.dataset.view()
    with located(f"{path}: the space of {cell.label} on {tuner.dataset.name}"):
        if cell.setting:
            raise InputError("the defense has a sweep too. Make that a dimension of the space.")
        if len(view.val) < tuner.search.folds:
            raise InputError("there are fewer validation nodes than folds. Label more nodes.")
        for name, dimension in tuner.dimensions.items():
            for value in dimension.extremes:
                tuner.defense(cell, {name: value}).check(view)
        for params in tuner.space.start.get(tuner.dataset.name, []):
            for name, value in params.items():
                if name not in tuner.dimensions:
                    raise unknown("dimension in start,", name, tuner.dimensions)
                axis = tuner.dimensions[name]
                if not (value in axis.choices if axis.choices else axis.low <= value <= axis.high):
                    raise InputError(f"start has {name} {value}, outside the space. Widen it.")


def run_tuners(tuners: list[Tuner], runner: Runner, workers: Workers) -> Iterator[None]:
    """Yield now and then, until every tuner has finished."""
    optuna.logging.set_verbosity(optuna.logging.WARNING)
    warnings.filterwarnings("ignore", category=optuna.exceptions.ExperimentalWarning)
    waiting: dict[Steps, list[Cell]] = {}
    results: dict[Cell, Result] = {}

    def advance(steps: Steps, answers: Any) -> None:
        try:
            with warnings.catch_warnings(action="ignore", category=UserWarning):  # list choices
                waiting[steps] = steps.send(answers)
            runner.add(waiting[steps])
        except StopIteration:
            waiting.pop(steps, None)

    for tuner in tuners:
        advance(tuner.steps(), None)
    for finished in runner.run(workers):
        results |= {result.cell: result for result in finished}
        for steps, cells in list(waiting.items()):
            if all(cell in results for cell in cells):
                advance(steps, [results.pop(cell) for cell in cells])
        yield


def settings(plan: Plan, tuners: list[Tuner]) -> dict[str, Any]:
    """The winners, as the ``defenses`` of a file that a grid can include."""
    defenses: dict[str, Any] = {}
    for tuner in tuners:
        if not tuner.winner:
            continue
        cell, name = tuner.cells[0], tuner.dataset.name
        entry = plan.file.defenses[cell.label]
        params = {key: value for key, value in entry.params.items() if key not in tuner.dimensions}
        kept = {
            key: getattr(entry, key) for key in ("use", "like", "model", "transform", "training")
        }
        fixed = {key: value for key, value in (kept | {"params": params}).items() if value}
        fixed |= {} if entry.self_loops is None else {"self_loops": entry.self_loops}
        found = entry.per_dataset.get(name, {}) | tuner.winner.params
        graph = {cell.poisoning.label: {cell.poisoning.budget: found}}
        scope = (
            {"per_graph": {name: graph}}
            if tuner.search.per == "graph"
            else {"per_dataset": {name: found}}
        )
        defenses[cell.label] = overlay(defenses.get(cell.label, fixed), scope)
    return {"defenses": defenses}


def trial_rows(tuners: list[Tuner]) -> pd.DataFrame:
    rows = []
    for tuner in tuners:
        cell, per_graph = tuner.cells[0], tuner.search.per == "graph"
        where: dict[str, Any] = {"defense": cell.label, "dataset": tuner.dataset.name}
        where |= (
            {"attack": cell.poisoning.label, "budget": cell.poisoning.budget} if per_graph else {}
        )
        for number, trial in enumerate(tuner.trials):
            state = "winner" if trial is tuner.winner else trial.state
            scores = {f"val_{tuner.metric}": trial.score, "cross_validated": trial.final}
            outcome = {"trial": number, "state": state, "fits": len(trial.scores), **scores}
            rows.append(where | outcome | trial.params | {"note": trial.note})
    return pd.DataFrame(rows)
