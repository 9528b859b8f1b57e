"""One timing of DeepRobust 0.2.11: ``python -m benchmarks.peers.deeprobust CASE DATASET``.

The training of surrogates is not timed. Slow loops run for a few steps and are scaled.
"""

import sys
from itertools import islice
from pathlib import Path
from types import SimpleNamespace
from unittest.mock import patch

import numpy as np
from deeprobust.graph import data, defense, global_attack, targeted_attack, utils

from benchmarks.peers.common import EPOCHS, load, main, per_target
from benchmarks.processes import seconds


def first_steps(cls: type, count: int):
    """Cut short the loop that a class shows a progress bar for."""
    return patch.object(
        sys.modules[cls.__module__], "tqdm", lambda steps, **_: islice(steps, count)
    )


def time_defense(case: str, graph, sizes: dict) -> float:
    labels, splits = graph.labels, (graph.idx_train, graph.idx_val)
    if case == "gat":
        graph.root = str(Path.cwd())
        model, inputs = defense.GAT(nhid=8, heads=8, **sizes), data.Dpr2Pyg(graph)
        return seconds(lambda: model.fit(inputs, train_iters=EPOCHS // 5)) * 5
    if case == "pro_gnn":
        options = SimpleNamespace(
            **{"alpha": 5e-4, "beta": 1.5, "gamma": 1, "lambda_": 1e-3, "phi": 0, "epochs": 2},
            **{
                "lr": 5e-4,
                "lr_adj": 0.01,
                "weight_decay": 5e-4,
                "inner_steps": 2,
                "outer_steps": 1,
            },
            **dict.fromkeys(("symmetric", "only_gcn", "debug"), False),
        )
        adjacency, features, labels = utils.preprocess(graph.adj, graph.features, labels)
        model = defense.ProGNN(defense.GCN(nhid=16, **sizes), options, "cpu")
        return seconds(lambda: model.fit(features, adjacency, labels, *splits)) / options.epochs
    cls, settings, options = {
        "gcn": (defense.GCN, {"nhid": 16}, {}),
        "gcn_jaccard": (defense.GCNJaccard, {"nhid": 16}, {}),
        "gcn_svd": (defense.GCNSVD, {"nhid": 16}, {"k": 15}),
        "rgcn": (defense.RGCN, {"nhid": 32, "nnodes": len(labels)}, {}),
        "simp_gcn": (defense.SimPGCN, {"nhid": 16, "nnodes": len(labels)}, {}),
    }[case]
    inputs = graph.features, graph.adj, labels, *splits
    return seconds(lambda: cls(**settings, **sizes).fit(*inputs, verbose=False, **options))


def time_attack(case: str, graph, sizes: dict) -> float:
    edges, nodes, train = graph.adj.nnz // 2, len(graph.labels), graph.idx_train
    if case == "random":
        return seconds(lambda: global_attack.Random().attack(graph.adj, edges, type="add"))
    if case == "dice":
        return seconds(lambda: global_attack.DICE().attack(graph.adj, graph.labels, edges // 4))
    linear = {"with_relu": False, "with_bias": False, "dropout": 0} if "ttack" in case else {}
    model = defense.GCN(nhid=16, **sizes, **linear)
    model.fit(graph.features, graph.adj, graph.labels, train, graph.idx_val, patience=30)
    sparse = graph.features, graph.adj, graph.labels
    adjacency, features, labels = utils.preprocess(graph.adj, graph.features, graph.labels)

    if case == "nettack":

        def strike(target: int) -> None:
            targeted_attack.Nettack(model, nnodes=nodes).attack(*sparse, target, 5, verbose=False)

        return per_target(graph, strike)
    if case in ("pgd", "minmax"):
        attack = {"pgd": global_attack.PGDAttack, "minmax": global_attack.MinMax}[case](
            model, nodes
        )
        attack.random_sample = lambda *arguments: None  # the final rounding is not a step
        inputs = features, adjacency, labels, train, edges // 20
        with first_steps(type(attack), 3):
            return seconds(lambda: attack.attack(*inputs)) / 3
    inputs = graph.features, adjacency, labels, train, np.union1d(graph.idx_val, graph.idx_test)
    if case == "mettack":
        attack = global_attack.Metattack(model, nodes, features.shape, lambda_=0)
        return seconds(lambda: attack.attack(*inputs, 2, ll_constraint=False)) / 2
    attack = global_attack.MetaApprox(model, nodes, features.shape, lambda_=0, train_iters=5)
    return seconds(lambda: attack.attack(*inputs, 1, ll_constraint=False)) * 100 / 5


def time_case(case: str, dataset: str) -> float:
    is_defense = case.startswith(("gcn", "gat", "rgcn", "simp", "pro"))
    graph = load(dataset, poisoned=is_defense)
    sizes = {"nfeat": graph.features.shape[1], "nclass": int(graph.labels.max()) + 1}
    return (time_defense if is_defense else time_attack)(case, graph, sizes | {"device": "cpu"})


if __name__ == "__main__":
    main(time_case)
