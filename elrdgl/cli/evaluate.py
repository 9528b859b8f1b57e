"""``elrdgl evaluate``: a generated grid of the strongest attacks, for poisoning and for evasion."""

from argparse import Namespace
from dataclasses import fields
from pathlib import Path
from typing import Any

from elrdgl import yamlfile
from elrdgl.cli import inputs
from elrdgl.cli.grid import run_plan
from elrdgl.data.options import Columns
from elrdgl.errors import InputError, located, unknown
from elrdgl.grid.schema import GridFile, validate

_HEADER = "# Written by elrdgl evaluate. To change it, copy it and run the copy with elrdgl grid.\n"
_SEEDS = [0, 1, 2, 3, 4]
_BOTH = "poisoning", "evasion"
_ATTACKS = {
    "edges": ("worst_case", _BOTH),
    "nodes": ("node_injection", _BOTH),
    "features": ("feature_flips", _BOTH),
    "labels": ("label_flips", ("poisoning",)),
}


def run(options: Namespace) -> int:
    inputs.defense(options, inputs.params(options))  # so that an error names the option
    path, text = options.out / "grid.yaml", _HEADER + yamlfile.dump(_grid(options))
    plan = inputs.plan(options, path, validate(yamlfile.parse(text, path), path, GridFile))
    for dataset in {cell.poisoning.dataset for cell in plan.cells}:
        if not len(dataset.split.test):
            raise InputError(f"{dataset.name} has no test node to score. Give a --split with some.")
    return run_plan(options, plan, options.out, inputs.files(options), text)


def _threats(options: Namespace) -> list[str]:
    names = [name.strip() for name in options.threats.split(",")]
    with located("--threats"):
        for name in names:
            if name not in _ATTACKS:
                raise unknown("threat", name, _ATTACKS)
    return [name for name in _ATTACKS if name in names]


def _dataset(options: Namespace) -> dict[str, Any]:
    source, split = inputs.source(options), options.split
    files = {"path": source, "labels": options.labels, "features": options.features}
    entry: dict[str, Any] = {
        key: path.absolute() for key, path in files.items() if isinstance(path, Path)
    }
    entry |= {} if isinstance(source, Path) else {"use": source}
    if split:
        entry["split"] = {"seed": int(split)} if split.isdecimal() else Path(split).absolute()
    entry |= {field.name: getattr(options, field.name) for field in fields(Columns)}
    entry["largest_component"] = options.largest_component or None
    name = source.stem if isinstance(source, Path) else source
    return {"name": name} | {key: value for key, value in entry.items() if value is not None}


def _grid(options: Namespace) -> dict[str, Any]:
    dataset, entry = _dataset(options), inputs.defense_entry(options, inputs.params(options))
    unseen = dataset | {"name": f"{dataset['name']}, unseen nodes", "inductive": True}
    label = (options.model or options.defense).rpartition(":")[2]
    baselines = {"gcn": {"use": "gcn"}, "edge_free": {"use": "edge_free"}}
    entry = {key: value for key, value in entry.items() if value not in (None, {})}
    if label in baselines and entry != baselines[label]:
        label += " (yours)"

    graphs = {"poisoning": dataset, "evasion": unseen}
    attacks: dict[str, Any] = {}
    for threat in _threats(options):
        use, its_modes = _ATTACKS[threat]
        for mode in its_modes:
            attacks[mode if threat == "edges" else f"{mode} by {threat}"] = {
                "use": use,
                "budgets": [0, *options.budgets],
                "datasets": [graphs[mode]["name"]],
                "params": {"mode": mode, "knows_labels": True, "effort": options.effort},
            }
    modes = dict.fromkeys(attack["params"]["mode"] for attack in attacks.values())
    return {
        "title": f"How robust is {label} on {dataset['name']}?",
        "verdict": label,
        "datasets": [graphs[mode] for mode in modes],
        "seeds": _SEEDS,
        "attacks": attacks,
        "defenses": {label: entry} | baselines,
    }
