"""Predictions, edges and flips as tables, in the user's own ids and label names."""

import numpy as np
import pandas as pd
import torch

from elrdgl.core.dataset import Dataset
from elrdgl.core.fitted import Fitted
from elrdgl.core.perturbation import Perturbation, entries
from elrdgl.core.view import HIDDEN
from elrdgl.data.scaling import in_own_units


def _ends(dataset: Dataset, pairs: np.ndarray) -> pd.DataFrame:
    return pd.DataFrame(dataset.node_ids[pairs], columns=["source", "target"], dtype=object)


def prediction_table(dataset: Dataset, fitted: Fitted) -> pd.DataFrame:
    """node, label, confidence, runner_up, runner_up_confidence, for labelled nodes too."""
    fitted = fitted.on(dataset)
    first, probabilities = fitted.predictions[:, None], fitted.probabilities.double()
    second = probabilities.scatter(1, first, -1).argmax(1, keepdim=True)
    table = pd.DataFrame({"node": dataset.node_ids}, dtype=object)
    for label, confidence, classes in (
        ("label", "confidence", first),
        ("runner_up", "runner_up_confidence", second),
    ):
        table[label] = pd.Series(dataset.class_names[classes[:, 0].numpy()], dtype=object)
        table[confidence] = probabilities.gather(1, classes)[:, 0].numpy().round(4)
    return table


def edge_table(dataset: Dataset, fitted: Fitted) -> pd.DataFrame:
    """source, target, trust: each input edge once, the least trusted first.

    A defense with no score of its own gives the probability that both ends have the same class.
    """
    fitted = fitted.on(dataset)
    pairs, probabilities = dataset.view().adjacency.pairs, fitted.probabilities
    if fitted.trust is None:
        trust = torch.linalg.vecdot(probabilities[pairs[:, 0]], probabilities[pairs[:, 1]])
    else:
        trust = fitted.trust.to("cpu").at(pairs)
    order = trust.argsort(stable=True)
    rounded = [float(f"{value:.6g}") for value in trust[order].tolist()]
    return _ends(dataset, pairs[order].numpy()).assign(trust=rounded)


def graph_table(dataset: Dataset, fitted: Fitted) -> pd.DataFrame:
    """source, target, weight: the graph that the defense settled on, without self-loops."""
    assert fitted.adjacency is not None
    pairs, weights = fitted.adjacency.pairs.numpy(), fitted.adjacency.values.numpy()
    kept = (pairs[:, 0] != pairs[:, 1]) & (weights > 0)
    own = in_own_units(weights[kept], dataset.preparation.get("weight_unit"))
    return _ends(dataset, pairs[kept]).assign(weight=own)


def flip_table(dataset: Dataset, perturbation: Perturbation) -> pd.DataFrame:
    """source, target, change: each change in its order.

    For a feature, ``target`` is its column; for a label, the class that the node is given.
    """
    ids, flips = perturbation.changed_ids(dataset.node_ids), perturbation.flips
    had = flips[:, 1] < dataset.num_nodes
    had[had] = entries(dataset.adjacency, flips[had]) != 0
    parts = [(ids[flips[:, 0]], ids[flips[:, 1]], np.where(had, "removed", "added"))]
    if len(features := perturbation.feature_flips) and dataset.features is not None:
        old, new = entries(dataset.features, features), perturbation.feature_values
        change = np.where(old, "feature removed", "feature added")
        if new is not None:
            change = np.where((old * new == 0) & (old + new == 1), change, "feature changed")
        parts.append((ids[features[:, 0]], features[:, 1], change))
    nodes, classes = perturbation.label_flips.T
    parts.append((ids[nodes], dataset.class_names[classes], np.full(len(nodes), "label changed")))
    columns = (np.concatenate(column, dtype=object) for column in zip(*parts, strict=True))
    table = pd.DataFrame(dict(zip(("source", "target", "change"), columns, strict=True)))
    if perturbation.owners is not None:
        table["attacked_node"] = dataset.node_ids[perturbation.owners]
    return table


def homophily(dataset: Dataset) -> float:
    """Among the edges between labelled nodes, the share that stay inside a class."""
    first, second = (dataset.labels[end] for end in dataset.adjacency.nonzero())
    known = (first != HIDDEN) & (second != HIDDEN)
    return float((first == second)[known].mean()) if known.any() else float("nan")
