"""What an attack did to nodes, features and labels, in the user's own ids, names and units."""

import numpy as np
import pandas as pd
import scipy.sparse as sp

from elrdgl.core.dataset import Dataset
from elrdgl.core.perturbation import Perturbation, entries
from elrdgl.data.scaling import unscaled


def feature_names(dataset: Dataset) -> np.ndarray:
    """One for each column of the prepared features."""
    assert dataset.features is not None
    if not (recipe := dataset.preparation.get("features")):
        return np.array([f"column {at + 1}" for at in range(dataset.features.shape[1])], object)
    names = [*recipe["numbers"], *(f"{name} is missing" for name in recipe["gaps"])]
    names += [f"{name} is {each}" for name, kinds in recipe["categories"].items() for each in kinds]
    names += [
        f"{name} has {word}" for name, text in recipe["texts"].items() for word in text["words"]
    ]
    return np.array(names, object)


def _in_own_units(dataset: Dataset, rows: sp.csr_array) -> sp.csr_array:
    recipe = dataset.preparation.get("features")
    return unscaled(rows, recipe["numbers"], recipe) if recipe else rows


def _short(values: np.ndarray) -> list[float]:
    """Without the digits that single precision has made up."""
    return [float(f"{value:.7g}") for value in values.tolist()]


def feature_table(dataset: Dataset, made: Perturbation) -> pd.DataFrame:
    """node, feature, old, new: each changed feature."""
    nodes, columns = made.feature_flips.T
    rows, row_of = np.unique(nodes, return_inverse=True)
    old, new = (
        _short(entries(_in_own_units(dataset, matrix[rows]), np.column_stack([row_of, columns])))
        for matrix in (dataset.features, made.changed_features(dataset.features))
        if matrix is not None
    )
    names = {"node": dataset.node_ids[nodes], "feature": feature_names(dataset)[columns]}
    return pd.DataFrame(names, dtype=object).assign(old=old, new=new)


def label_table(dataset: Dataset, made: Perturbation) -> pd.DataFrame:
    """node, old, new: each flipped label."""
    nodes, classes = made.label_flips.T
    old, new = dataset.class_names[dataset.labels[nodes]], dataset.class_names[classes]
    return pd.DataFrame({"node": dataset.node_ids[nodes], "old": old, "new": new}, dtype=object)


def new_node_table(dataset: Dataset, made: Perturbation) -> pd.DataFrame:
    """node, feature, value: each feature of a new node that is not 0; or only the nodes."""
    ids = made.changed_ids(dataset.node_ids)[dataset.num_nodes :]
    if dataset.features is None or made.injected is None:
        return pd.DataFrame({"node": ids}, dtype=object)
    own = _in_own_units(dataset, made.injected).tocoo()
    names = {"node": ids[own.row], "feature": feature_names(dataset)[own.col]}
    return pd.DataFrame(names, dtype=object).assign(value=_short(own.data))
