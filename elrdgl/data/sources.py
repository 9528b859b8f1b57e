"""Picks the reader for a graph, its labels and its features."""

import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from elrdgl.data.edge_lists import read_edge_list
from elrdgl.data.joining import join
from elrdgl.data.node_tables import ByNode, read_features, read_labels
from elrdgl.data.npz import read_matrix, read_npz
from elrdgl.data.objects import array, from_object, read_markup, read_matrix_market, read_npy
from elrdgl.data.raw import RawGraph
from elrdgl.data.table import read_table
from elrdgl.errors import InputError

_REFUSED = {
    **dict.fromkeys(
        (".pkl", ".pickle", ".gpickle", ".pt", ".pth"), "a pickle, which could run code"
    ),
    **dict.fromkeys((".xlsx", ".xls", ".ods"), "a workbook"),
    **dict.fromkeys((".gz", ".zip", ".bz2", ".parquet", ".bin"), "packed or binary"),
}


def is_path(value: Any) -> bool:
    return isinstance(value, str | os.PathLike)


def _opened(value: Any) -> Any:
    """Arrays are loaded from their files; any other path stays a path."""
    if not is_path(value):
        return array(value)
    path = Path(value)
    if kind := _REFUSED.get(path.suffix.lower()):
        raise InputError(f"{path}: this is {kind}. Save it as CSV text or as a plain .npz.")
    return read_npy(path) if path.suffix.lower() == ".npy" else path


def _read_graph(source: Any, labels: Any, attribute: str | None) -> tuple[RawGraph, bool]:
    """The graph, and whether it is an edge list, whose nodes have no order of their own."""
    own_attribute = attribute if labels is None else None
    if not isinstance(source, Path):
        by_row = labels is not None and not isinstance(labels, Path | Mapping)
        return from_object(source, own_attribute, len(labels) if by_row else None), False
    match source.suffix.lower():
        case ".npz":
            return read_npz(source), False
        case ".mtx":
            return read_matrix_market(source), False
        case ".gml" | ".graphml" | ".xml":
            return read_markup(source, own_attribute), False
    listed = set(map(str, labels)) if isinstance(labels, Mapping) else set()
    if isinstance(labels, Path):
        listed = set(read_table(labels).cells[1:, 0])
    return read_edge_list(source, listed, []), True


def read_source(
    source: Any, labels: Any, features: Any, attribute: str | None, unlabelled: str | None
) -> RawGraph:
    source, labels, features = map(_opened, (source, labels, features))
    if isinstance(labels, pd.Series):
        labels = labels.to_dict()
    if isinstance(features, Path) and features.suffix.lower() == ".npz":
        features = read_matrix(features)
    raw, is_list = _read_graph(source, labels, attribute)
    known, labels_file = set(map(str, raw.node_ids)), labels if isinstance(labels, Path) else None

    def by_node(values: Any) -> ByNode | None:
        """Row i of an array belongs to the node with id i, where nodes have no order."""
        ids = np.arange(np.shape(values)[0])
        if is_list and not known <= set(map(str, ids)):
            raise InputError(
                f"an array has {len(ids):,} rows, so the edges must use the ids 0 to {len(ids) - 1}. "
                "Or give a table with a column of ids."
            )
        return ByNode(Path("array"), ids, values) if is_list else None

    label_table = feature_table = None
    if labels_file:
        label_table, feature_table = read_labels(
            labels_file, known, attribute, unlabelled, raw.notes
        )
    elif isinstance(labels, Mapping):
        ids = np.fromiter(labels, object, len(labels))
        label_table = ByNode(
            Path("labels"), ids, [np.asarray(label).tolist() for label in labels.values()]
        )
    elif labels is not None and not (label_table := by_node(np.asarray(labels).ravel().tolist())):
        raw.labels = labels
    if isinstance(features, Path):
        if not (feature_table and labels_file and labels_file.samefile(features)):
            column = label_table.column if label_table else attribute or ""
            feature_table = read_features(features, known, column, raw.notes)
    elif features is not None and not (feature_table := by_node(features)):
        raw.features = features
    if is_list or label_table or feature_table:
        join(raw, label_table, feature_table, sort=is_list)
    return raw
