"""Time every method, reader and command through Python, the command line and a grid.

The graphs are synthetic, and of a shape that no default was chosen on. The slowest methods are cut
short, by the parameters below. A defense's command is an audit of two folds, which fits it six times,
so on all but the first graph only the default defense has one. Prints Markdown.
"""

import argparse
import json
import math
from collections.abc import Iterator
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import networkx as nx
import pandas as pd
import scipy.io
import torch
from torch_geometric.nn import GCN

import elrdgl
from benchmarks.processes import command, print_row, seconds
from elrdgl.data.npz import write_npz
from elrdgl.registry import attack_class, registered

SHAPE: dict[str, Any] = {"classes": 6, "features": 600, "degree": 8, "homophily": 0.7, "seed": 5}
CUT_SHORT: dict[str, dict[str, Any]] = {
    "elr_gnn": {"epochs": 50},
    "gat": {"epochs": 50},
    "grand": {"epochs": 50},
    **{name: {"epochs": 1} for name in ("adversarial_training", "gpr_gnn_adversarial")},
    **{name: {"epochs": 2} for name in ("pro_gnn", "pro_gnn_fs")},
    **{name: {"steps": 5} for name in ("pgd", "minmax", "adaptive", "meta_pgd")},
    **{
        name: {"epochs": 50}
        for name in ("elastic_gnn", "simp_gcn", "rung", "sage", "appnp", "rgcn")
    },
    **{name: {"effort": 0.05} for name in ("evolutionary", "worst_case")},
    **{name: {"effort": 0.2} for name in ("node_injection", "feature_flips", "label_flips")},
}
DENSE, DENSE_UP_TO = ("pro_gnn", "pro_gnn_fs", "soft_median"), 5_000
METTACK_FLIPS, TARGETS = 3, 10


def cases(dataset: elrdgl.Dataset) -> Iterator[tuple[str, dict[str, Any], float | None]]:
    """Each method's name and parameters, and an attack's budget."""
    for name in registered("defense"):
        if name not in DENSE or dataset.num_nodes <= DENSE_UP_TO:
            yield name, CUT_SHORT.get(name, {}), None
    for name in registered("attack"):
        if attack_class(name).stored:
            continue
        if elrdgl.get_attack(name).targeted:
            yield name, {"targets": dataset.split.test[:TARGETS].tolist()}, 5
        else:
            few = (METTACK_FLIPS + 0.5) / dataset.num_edges
            yield name, CUT_SHORT.get(name, {}), few if name == "mettack" else 0.05


def time_methods(dataset: elrdgl.Dataset, folder: Path, audits_all: bool) -> dict[str, list[float]]:
    """For each method: a call in Python, its whole command, and its cell in a grid."""
    times, attacks, defenses = {}, {"clean": {"use": "random", "budgets": [0]}}, {}
    for name, params, budget in cases(dataset):
        flags = [f"--param={key}={value}" for key, value in params.items()]
        if budget is None:
            call = partial(elrdgl.get_defense(name, **params).fit, dataset)
            flags = ["defend", "--folds", "2", "--defense", name, *flags]
            defenses[name] = {"use": name, "params": params}
        else:
            call = partial(elrdgl.get_attack(name, **params).perturb, dataset, budget)
            flags = ["attack", "--attack", name, "--budget", str(budget), *flags]
            attacks[name] = {"use": name, "params": params, "budgets": [budget]}
        has_command = audits_all or budget is not None or name == "elr_plus"
        whole = command(folder, *flags, "--graph", "graph.npz") if has_command else math.nan
        times[name] = [seconds(call), whole]

    grid = {"datasets": [{"name": "graph", "path": "graph.npz"}], "seeds": [0]}
    for key, column, own in (
        (
            "defense",
            "fit_seconds",
            {"attacks": {"clean": attacks.pop("clean")}, "defenses": defenses},
        ),
        ("attack", "attack_seconds", {"attacks": attacks, "defenses": {"gcn": defenses["gcn"]}}),
    ):
        (folder / "grid.yaml").write_text(json.dumps(grid | own))
        command(folder, "grid", "grid.yaml", "--jobs", 1)
        for name, cell in pd.read_csv(folder / "out/results.csv", index_col=key)[column].items():
            times[name].append(cell)
    return times


def time_files(dataset: elrdgl.Dataset, folder: Path) -> dict[str, list[float]]:
    """For each reader and report: a call in Python and, for a reader, a grid's dry run."""
    graph = nx.from_scipy_sparse_array(dataset.adjacency)
    nx.set_node_attributes(graph, dict(enumerate(dataset.labels.tolist())), "class")
    nx.write_graphml(graph, folder / "graph.graphml")
    nx.write_gml(graph, folder / "graph.gml")
    nx.to_pandas_edgelist(graph)[["source", "target"]].to_csv(folder / "edges.csv", index=False)
    pd.Series(dataset.labels, name="label").to_csv(folder / "labels.csv", index_label="id")
    scipy.io.mmwrite(folder / "graph.mtx", dataset.adjacency)
    shifted = pd.Series(dataset.labels, range(1, dataset.num_nodes + 1), name="label")
    shifted.to_csv(folder / "labels_from_1.csv", index_label="id")
    wide = pd.DataFrame(dataset.features.toarray().astype(int)).add_prefix("word ")
    wide.to_csv(folder / "wide.csv", index_label="id")
    wide.rename_axis("id").reset_index().to_parquet(folder / "wide.parquet")
    links = pd.read_csv(folder / "edges.csv")
    links.to_csv(folder / "edges.csv.gz", index=False)
    links.to_excel(folder / "edges.xlsx", index=False)
    words = dict(enumerate(dataset.features.tolil().rows))
    (folder / "lists.json").write_text(json.dumps(words))

    tables = {"path": "edges.csv", "labels": "labels.csv"}
    readers = {
        "read `.npz`": {"path": "graph.npz"},
        "read edges and labels": tables,
        "with features as a wide table": tables | {"features": "wide.csv"},
        "with features as Parquet": tables | {"features": "wide.parquet"},
        "read compressed edges": tables | {"path": "edges.csv.gz"},
        "read Excel": tables | {"path": "edges.xlsx"},
        "with features as JSON lists": tables | {"features": "lists.json"},
        "read GraphML": {"path": "graph.graphml"},
        "read GML": {"path": "graph.gml"},
        "read Matrix Market": {"path": "graph.mtx", "labels": "labels_from_1.csv"},
    }
    times = {}
    for title, files in readers.items():
        paths = {key: folder / name for key, name in files.items()}
        grid = {"datasets": [{"name": "graph", **files}], "seeds": [0]}
        grid |= {"attacks": {"clean": {"use": "random", "budgets": [0]}}}
        (folder / "grid.yaml").write_text(json.dumps(grid | {"defenses": {"GCN": {"use": "gcn"}}}))
        times[title] = [
            seconds(partial(elrdgl.load, paths.pop("path"), **paths)),
            command(folder, "grid", "grid.yaml", "--dry-run"),
        ]
    fitted = elrdgl.get_defense("gcn", epochs=5).fit(dataset)
    for table in (elrdgl.prediction_table, elrdgl.edge_table):
        times[table.__name__] = [seconds(partial(table, dataset, fitted))]
    return times


def time_uses(dataset: elrdgl.Dataset, folder: Path) -> dict[str, list[float]]:
    """A user's own module, a saved model, the audit and `evaluate`."""
    sizes = {"in_channels": "$features", "hidden_channels": 16, "num_layers": 2}
    sizes |= {"out_channels": "$classes"}
    flags = [f"--model-param={key}={value}" for key, value in sizes.items()]
    own = "--graph", "graph.npz", "--model", "torch_geometric.nn:GCN", *flags
    (fitted := elrdgl.get_defense("elr_plus").fit(dataset)).save(folder / "model.npz")
    brief = "--graph", "graph.npz", "--defense", "gcn", "--budgets", 0.05, "--effort", 0.02
    return {
        "a PyG module": [
            seconds(partial(elrdgl.from_model(GCN, **sizes).fit, dataset)),
            command(folder, "defend", "--folds", 2, *own),
        ],
        "predict": [
            seconds(partial(fitted.predict, dataset.perturbed(_random_flips(dataset)))),
            command(folder, "predict", "--fitted", "model.npz", "--graph", "graph.npz"),
        ],
        "Audit": [seconds(elrdgl.Audit(dataset, folds=2).report)],
        "evaluate": [math.nan, command(folder, "evaluate", *brief)],
    }


def _random_flips(dataset: elrdgl.Dataset) -> elrdgl.Perturbation:
    return elrdgl.get_attack("random").perturb(dataset, 0.05)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("sizes", nargs="*", type=int, default=[1_500, 15_000], metavar="NODES")
    sizes, columns = parser.parse_args().sizes, []
    for nodes in sizes:
        dataset = elrdgl.load(elrdgl.Synthetic(nodes=nodes, **SHAPE))
        with TemporaryDirectory() as name:
            write_npz((folder := Path(name)) / "graph.npz", dataset)
            times = time_files(dataset, folder) | time_uses(dataset, folder)
            columns.append(times | time_methods(dataset, folder, audits_all=not columns))
    ways = "Python", "command", "grid cell"
    print(f"Seconds, with {torch.get_num_threads()} threads; a grid's cell has one.\n")
    print_row("", *(f"{nodes:,} nodes: {way}" for nodes in sizes for way in ways))
    print_row("---", *["--:"] * (len(ways) * len(sizes)))
    for name in columns[0]:
        rows = (
            [f"{time:.2f}".replace("nan", "") for time in column.get(name, [])]
            for column in columns
        )
        title = name if " " in name else f"`{name}`"
        print_row(title, *(cell for row in rows for cell in row + [""] * (len(ways) - len(row))))


if __name__ == "__main__":
    main()
