"""Scores finished cells, and writes the record of a run."""

import platform
from collections.abc import Iterable, Iterator
from typing import Any

import pandas as pd
import torch

import elrdgl
from elrdgl.adapters.defense import ModuleDefense
from elrdgl.core.attack import Attack
from elrdgl.core.dataset import Dataset
from elrdgl.core.defense import Defense
from elrdgl.grid.plan import Cell, Plan
from elrdgl.grid.provenance import code_hash, library_versions
from elrdgl.grid.runner import Result
from elrdgl.grid.schema import Params
from elrdgl.grid.store import Outcome
from elrdgl.grid.workers import Failure
from elrdgl.metrics import METRIC_NAMES, Metric
from elrdgl.report.summary import Report
from elrdgl.report.sweeps import Sweep

COLUMNS = [
    *("dataset", "attack", "budget", "defense", "seed", "status", "val_accuracy", "test_accuracy"),
    *("flips", "attack_seconds", "fit_seconds", "train_seconds", "epoch", "attack_seed", "note"),
    *("split", "attacked_through", "won_by", "chosen"),
]


def attacked_through(cell: Cell) -> str:
    """The cell's own label if the flips were made against its very defense; else what was used."""
    model = cell.poisoning.attack.surrogate
    if not isinstance(model, Defense):
        return model or ""
    return cell.name if model == cell.defense else cell.poisoning.victim or model.display_name


def _row(result: Result, metrics: Iterable[Metric]) -> dict[str, Any]:
    cell, flips, outcome = result.cell, result.perturbation, result.outcome
    poisoning, dataset = cell.poisoning, cell.poisoning.dataset
    row = {"dataset": dataset.name, "attack": poisoning.label, "budget": poisoning.budget}
    row |= {"defense": cell.name, "seed": cell.seed, "chosen": "", "attack_seed": poisoning.seed}
    row |= {
        "split": poisoning.split,
        "attacked_through": "" if cell.skipped else attacked_through(cell),
    }
    if flips is not None:
        row |= {
            "flips": len(flips),
            "attack_seconds": round(flips.seconds, 3),
            "won_by": flips.method,
        }
    if isinstance(outcome, Failure):
        return row | {"status": "failed", "note": outcome.message}
    if not isinstance(outcome, Outcome) or flips is None:
        return row | {"status": "n/a", "note": cell.skipped}
    for metric in metrics:
        for name, nodes in {"val": dataset.split.val, "test": flips.targets}.items():
            row[f"{name}_{metric}"] = round(outcome.measure(metric, dataset, nodes), 4)
    return row | {
        "status": "ok",
        "note": flips.warnings,
        "chosen": outcome.chosen,
        "fit_seconds": round(outcome.fit_seconds, 3),
        "train_seconds": round(outcome.train_seconds, 3),
        "epoch": outcome.epoch,
    }


def score(plan: Plan, results: Iterable[Result]) -> pd.DataFrame:
    """One row per finished cell, in the plan's order."""
    by_cell = {result.cell: result for result in results}
    others: list[Metric] = [metric for metric in plan.file.metrics if metric != "accuracy"]
    rows = [_row(by_cell[cell], ["accuracy", *others]) for cell in plan.cells if cell in by_cell]
    columns = COLUMNS + [f"{nodes}_{metric}" for metric in others for nodes in ("val", "test")]
    return pd.DataFrame(rows, columns=columns).astype(
        dict.fromkeys(("flips", "epoch", "split"), "Int64")
    )


def device_name(device: str) -> str:
    if device == "cuda" and torch.cuda.is_available():
        return f"cuda ({torch.cuda.get_device_name()})"
    return f"cpu ({platform.machine()}, one thread per fit)" if device == "cpu" else device


def resolved(plan: Plan) -> dict[str, Any]:
    """Every setting that the cells ran with, defaults included, and the versions."""

    def describe(method: Any) -> dict[str, Any]:
        cls = type(method)
        return {"class": f"{cls.__module__}:{cls.__name__}", "code": code_hash(method)}

    datasets, attacks = {}, {}
    graphs_of: dict[str, dict[str, tuple[Defense, dict[str, None]]]] = {}
    for cell in plan.cells:
        poisoning, dataset = cell.poisoning, cell.poisoning.dataset
        name = dataset.name + ("" if poisoning.split is None else f", split {poisoning.split}")
        if name not in datasets:
            datasets[name] = {
                "summary": repr(dataset),
                "fingerprint": dataset.fingerprint,
                "notes": list(dataset.notes),
            }
        if poisoning.label not in attacks:
            entry = plan.file.attacks[poisoning.label]
            settings: dict[str, Any] = {
                "budgets": entry.budgets,
                "seeds": entry.seeds,
                "params": poisoning.attack.params,
            }
            if "victim" in settings["params"]:  # each cell may have its own; results.csv says which
                settings["params"]["victim"] = entry.params.get("victim")
            attacks[poisoning.label] = describe(poisoning.attack) | settings
        graph = f"{dataset.name} / {poisoning.label} / {poisoning.budget:g}"
        variant = graphs_of.setdefault(cell.name, {}).setdefault(
            repr(cell.defense), (cell.defense, {})
        )
        variant[1][graph] = None

    return {
        "grid": str(plan.path),
        "device": device_name(plan.device),
        "versions": {"elrdgl": elrdgl.__version__, "python": platform.python_version()}
        | library_versions(),
        "seeds": plan.file.seeds,
        "metrics": plan.file.metrics,
        "datasets": datasets,
        "attacks": attacks,
        "defenses": {
            label: [
                describe(defense) | {"params": defense.params, "graphs": list(graphs)}
                for defense, graphs in variants.values()
            ]
            for label, variants in graphs_of.items()
        },
    }


def _dataset_sentence(dataset: Dataset, splits: list[int] | None) -> str:
    each = f", in each of the splits {', '.join(map(str, splits))}" if splits else ""
    unseen = " Test nodes and their edges are absent in training." if dataset.inductive else ""
    return f"{dataset!r}{each}.{unseen}"


def _threat_model(label: str, name: str, attack: Attack) -> str:
    when = "after training" if attack.evades else "before training"
    knows = "knows the test labels" if attack.knows_labels else "knows no test label"
    if attack.targeted:
        knows = (
            "knows the test labels" if attack.knows_labels else "knows its targets' labels alone"
        )
        knows += ", and is scored on its targets"
    sentence = f"Attack {label} ({name}) {attack.threat.action} {when}, and {knows}."
    return " ".join([sentence, *attack.limits_in_words()])


def _substitutes(rows: pd.DataFrame) -> Iterator[str]:
    """For each attack, the defenses that met flips made against another model."""
    others = rows[(rows.attacked_through != "") & (rows.attacked_through != rows.defense)]
    for (attack, model), part in others.groupby(["attack", "attacked_through"], sort=False):
        names = ", ".join(dict.fromkeys(part.defense))
        yield f"For {names}, {attack} went through {model}, not through the defense itself."


def _limits(plan: Plan) -> Iterator[str]:
    """Where an attack ran on less than the whole grid."""
    for label, entry in plan.file.attacks.items():
        if entry.defenses:
            yield f"Attack {label} ran against {', '.join(entry.defenses)} alone."
        for defense, splits in entry.splits.items():
            seeds = ", ".join(map(str, splits))
            yield f"Attack {label} ran against {defense} on split{'s' * (len(splits) > 1)} {seeds} alone."


def _sweeps(plan: Plan) -> list[Sweep]:
    settings: dict[str, dict[str, Params]] = {}
    for cell in plan.cells:
        if cell.setting:
            settings.setdefault(cell.label, {})[cell.name] = cell.setting
    evasions = {cell.poisoning.label for cell in plan.cells if cell.poisoning.attack.evades}
    return [Sweep(label, own, plan.file.metrics[0], evasions) for label, own in settings.items()]


def report(plan: Plan, results: Iterable[Result]) -> Report:
    rows, file, sweeps = score(plan, results), plan.file, _sweeps(plan)
    finished = len(rows)
    # Each chosen row comes again under its sweep's label, beside the original.
    rows = pd.concat([rows, *(sweep.choose(rows) for sweep in sweeps)])
    rows = rows.sort_index(kind="stable", ignore_index=True)
    attacks = {cell.poisoning.label: cell.poisoning.attack for cell in plan.cells}
    defenses = {cell.label: cell.defense for cell in plan.cells}
    datasets = {cell.poisoning.dataset.name: cell.poisoning.dataset for cell in plan.cells}

    def seeds(column: str, by: str) -> str:
        groups: dict[str, list[str]] = {}
        for label, values in rows[rows.defense.isin(defenses)].groupby(by, sort=False)[column]:
            groups.setdefault(", ".join(map(str, sorted(set(values)))), []).append(label)
        if len(groups) == 1:
            return next(iter(groups))
        return "; ".join(f"{values} for {', '.join(labels)}" for values, labels in groups.items())

    splits = {entry.name: entry.splits for entry in file.datasets}
    protocol = [
        *(_dataset_sentence(dataset, splits[name]) for name, dataset in datasets.items()),
        *(
            _threat_model(label, file.attacks[label].use, attack)
            for label, attack in attacks.items()
        ),
        *_limits(plan),
        *_substitutes(rows[rows.defense.isin(defenses)]),
        *(
            f"{sweep.label} has the best of {len(sweep.settings)} settings by mean validation "
            f"{METRIC_NAMES[sweep.metric]}, chosen for each split and graph."
            for sweep in sweeps
        ),
        *(
            f"{label} is {defense.params['model']}, {'with' if defense.self_loops else 'without'} "
            "self-loops added."
            for label, defense in defenses.items()
            if isinstance(defense, ModuleDefense)
        ),
        "The epoch is the one of highest validation accuracy.",
        f"Defense seeds: {seeds('seed', 'defense')}. Attack seeds: {seeds('attack_seed', 'attack')}. "
        f"Device: {device_name(plan.device)}.",
    ]
    if finished < len(plan.cells):
        protocol.insert(0, f"Unfinished: {finished:,} of {len(plan.cells):,} cells.")
    return Report(
        title=file.title or plan.path.stem,
        rows=rows,
        protocol=protocol,
        targeted={label for label, attack in attacks.items() if attack.targeted},
        threats={label: attack.threat for label, attack in attacks.items()},
        floors={label for label, defense in defenses.items() if not defense.uses_edges},
        baseline=next(
            (k for k, each in defenses.items() if each.display_name == "edge_free"), None
        ),
        subject=file.verdict,
        quoted=file.published.accuracy if file.published else {},
        source=file.published.source if file.published else "",
        timing=file.timing,
        metrics=file.metrics,
        sweeps=sweeps,
        stretch={
            label: epochs / defense.params["epochs"]
            for label, defense in defenses.items()
            if (epochs := file.defenses[label].extrapolate_to)
        },
    )
