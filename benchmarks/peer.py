"""One timing of DeepRobust 0.2.11: ``python -m benchmarks.peer CASE DATASET``.

It runs in an environment of its own, without elrdgl, and reads ``$ELRDGL_DATA``. Imports, loading
and the training of surrogates are not timed. Slow loops run for a few steps and are scaled.
"""

import contextlib
import importlib.util
import json
import os
import sys
import tempfile
import warnings
from functools import partial
from itertools import islice
from pathlib import Path
from types import SimpleNamespace
from unittest.mock import MagicMock, patch

import numpy as np
import scipy.sparse as sp
import torch
import torch_geometric  # noqa: F401  (before the stand-ins below, which it must not find)

from benchmarks.processes import answer, seconds

# DeepRobust imports these compiled packages, though nothing timed here calls them.
for absent in ("torch_sparse", "torch_scatter"):
    if not importlib.util.find_spec(absent):
        sys.modules[absent] = MagicMock()

from deeprobust.graph import data, defense, global_attack, targeted_attack, utils  # noqa: E402

FOLDER = Path(os.environ["ELRDGL_DATA"]).absolute()


def first_steps(cls: type, count: int):
    """Cut short the loop that a class shows a progress bar for."""
    return patch.object(
        sys.modules[cls.__module__], "tqdm", lambda steps, **_: islice(steps, count)
    )


def time_defense(case: str, graph, sizes: dict) -> float:
    graph.adj = sp.load_npz(FOLDER / f"{graph.name}_meta_adj_0.25.npz")
    labels, splits = graph.labels, (graph.idx_train, graph.idx_val)
    if case == "gat":
        graph.root = str(Path.cwd())
        return seconds(lambda: defense.GAT(nhid=8, heads=8, **sizes).fit(data.Dpr2Pyg(graph)))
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
        listed = json.loads((FOLDER / f"{graph.name}_nettacked_nodes.json").read_text())
        targets = listed["attacked_test_nodes"][:6]

        def strike(target: int) -> None:
            targeted_attack.Nettack(model, nnodes=nodes).attack(*sparse, target, 5, verbose=False)

        times = [seconds(partial(strike, target)) for target in targets]
        return float(np.mean(times[1:]))  # the first compiles its kernels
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
    if not (FOLDER / f"{dataset}.npz").exists():  # DeepRobust would download it, unchecked
        raise SystemExit(f"{FOLDER} lacks {dataset}.npz")
    graph = data.Dataset(str(FOLDER), dataset, setting="prognn")
    sizes = {
        "nfeat": graph.features.shape[1],
        "nclass": int(graph.labels.max()) + 1,
        "device": "cpu",
    }
    torch.optim.Adam([torch.zeros(1, requires_grad=True)]).step()  # imports on first use
    torch.manual_seed(0)
    np.random.seed(0)
    is_defense = case.startswith(("gcn", "gat", "rgcn", "simp", "pro"))
    return (time_defense if is_defense else time_attack)(case, graph, sizes)


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    # Some of its models write caches into the working folder.
    with tempfile.TemporaryDirectory() as scratch, contextlib.chdir(scratch):
        answer(seconds=time_case(*sys.argv[1:]))
