"""``elrdgl attack``."""

import json
from argparse import Namespace
from pathlib import Path
from typing import Any

import numpy as np

from elrdgl.cli import inputs, machine
from elrdgl.cli.display import showing_loops
from elrdgl.cli.outputs import Outputs
from elrdgl.core.dataset import Dataset
from elrdgl.core.perturbation import Perturbation
from elrdgl.data.npz import write_npz
from elrdgl.data.splits import RandomSplit
from elrdgl.errors import InputError, located
from elrdgl.grid.plan import Poisoning
from elrdgl.grid.tasks import AttackTask
from elrdgl.paths import write_text
from elrdgl.registry import attack_class, get_attack
from elrdgl.report.change_tables import feature_table, label_table, new_node_table
from elrdgl.report.formats import write_csv
from elrdgl.report.graph_tables import flip_table, homophily

_FLIPS, _GRAPH, _SPLIT, _PERTURBATION = "flips.csv", "graph.npz", "split.json", "perturbation.npz"
_NODES, _FEATURES, _LABELS = "new_nodes.csv", "feature_changes.csv", "label_changes.csv"
_MARKS = {
    _FLIPS: rb"^source,target,change",
    _GRAPH: rb"elrdgl_node_ids",
    "graph_[0-9]*.npz": rb"elrdgl_node_ids",
    _SPLIT: rb'"budget": [^,]*, "seed": -?\d+}$',
    _PERTURBATION: rb"kind\.npy",
    _NODES: rb"^node(,feature,value)?\n(injected_|$)",
    _FEATURES: rb"^node,feature,old,new\n",
    _LABELS: rb"^node,old,new\n",
}


def run(options: Namespace) -> int:
    params, victim = inputs.params(options), inputs.defense(options, {})
    with located("--attack"):
        if victim and "victim" not in attack_class(options.attack).__dataclass_fields__:
            raise InputError(
                f"{options.attack} takes no victim. Choose one that does, such as adaptive."
            )
        attack = get_attack(options.attack, **params | ({"victim": victim} if victim else {}))
    device = machine.device(options)
    budget = options.budget if options.budget is not None else 5 if attack.targeted else 0.05
    outputs = Outputs(options.out, _MARKS, inputs.files(options, attack))
    dataset = inputs.dataset(options, RandomSplit())
    with showing_loops(options.attack), located(options.attack):
        attack.validate(dataset, budget)
        outputs.spare(inputs.stored_graph(attack, dataset, budget))
        (made,) = AttackTask.of(
            [Poisoning(dataset, options.attack, attack, budget, options.seed, device)]
        )()

    with outputs.replacing() as out:
        _write(out, dataset, made, {"attack": repr(attack), "budget": budget, "seed": options.seed})
    print(f"{options.attack}, budget {budget:g}, seed {options.seed}: {made.seconds:.1f} s")
    if model := attack.surrogate:
        print(f"  attacked through {getattr(model, 'display_name', model)}")
    print(
        *(f"  {line}" for line in (*_summary(dataset, made), made.method, made.warnings) if line),
        f"Wrote the flips, graph and split in {options.out}",
        sep="\n",
    )
    return 0


def _write(out: Path, dataset: Dataset, made: Perturbation, about: dict[str, Any]) -> None:
    write_csv(out / _FLIPS, flip_table(dataset, made))
    if made.new_nodes:
        write_csv(out / _NODES, new_node_table(dataset, made))
    if made.feature_values is not None:
        write_csv(out / _FEATURES, feature_table(dataset, made))
    if len(made.label_flips):
        write_csv(out / _LABELS, label_table(dataset, made))
    made.save(out / _PERTURBATION)
    for graph in made.graphs():
        apart = made.owners is not None
        name = f"graph_{graph.targets[0]}.npz" if apart and graph.targets is not None else _GRAPH
        write_npz(out / name, dataset.perturbed(graph), **about)
    lists = {f"idx_{name}": nodes.tolist() for name, nodes in dataset.split._asdict().items()}
    if made.targets is not None:
        lists["attacked_test_nodes"] = made.targets.tolist()
    write_text(out / _SPLIT, json.dumps(lists | about))


def _summary(dataset: Dataset, made: Perturbation) -> list[str]:
    changes = flip_table(dataset, made).change.value_counts().to_dict()
    if len(made.flips) == len(made):
        changes = {"added": 0, "removed": 0} | changes
    lines = [", ".join(f"{count:,} {change}" for change, count in changes.items())]
    if made.new_nodes:
        return [f"{made.new_nodes:,} new nodes with {len(made.flips):,} edges"]
    if len(made) and not len(made.flips):
        return lines
    if len(made.flips):
        edges = np.column_stack(dataset.adjacency.nonzero())
        flips, clean = (
            np.isin(pairs, dataset.split.train).any(1).mean() for pairs in (made.flips, edges)
        )
        lines.append(
            f"{flips:.1%} of the flips touch a training node, as do {clean:.1%} of the edges"
        )
    if made.owners is None:
        lines.append(
            f"homophily: {homophily(dataset):.3f} -> {homophily(dataset.perturbed(made)):.3f}"
        )
    return lines
