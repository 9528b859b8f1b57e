"""A graph as a reader found it, and the one set of rules that makes a ``Dataset`` of it."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import scipy.sparse as sp
from scipy.sparse.csgraph import connected_components

from elrdgl.core.dataset import Dataset, Split
from elrdgl.core.graphs import canonical
from elrdgl.core.view import HIDDEN
from elrdgl.data.splits import RandomSplit, checked_split
from elrdgl.errors import InputError

MAX_NODES = 10_000_000
MAX_CLASSES = 1_000
_LARGEST = float(np.finfo(np.float32).max)


@dataclass
class RawGraph:
    """Nodes are positions in ``node_ids``; nothing has been checked or cleaned yet.

    Attributes:
        edges: (k, 2), in any direction, with any repeats and loops.
        weights: (k,), or None.
        labels: one per node, of any type; None, NaN or a negative integer means unlabelled.
        splits: the splits that came with the graph.
        weighted: whether the weights count, unless the user says.
    """

    node_ids: np.ndarray
    edges: np.ndarray
    weights: np.ndarray | None = None
    features: Any = None
    labels: Any = None
    splits: Sequence[Split] = ()
    weighted: bool = True
    notes: list[str] = field(default_factory=list)

    @classmethod
    def from_matrix(cls, matrix: Any, **rest: Any) -> "RawGraph":
        if matrix.ndim != 2 or matrix.shape[0] != matrix.shape[1]:
            raise InputError(f"an adjacency matrix must be square, not {matrix.shape}.")
        entries = sp.coo_array(matrix)
        edges = np.column_stack([entries.row, entries.col])
        return cls(numbered(matrix.shape[0]), edges, entries.data, **rest)

    @classmethod
    def from_edges(cls, edges: np.ndarray, size: int, **rest: Any) -> "RawGraph":
        """For ``edges`` (k, 2) that are positions among ``size`` nodes."""
        if edges.ndim != 2 or edges.shape[1] != 2 or edges.dtype.kind not in "iu":
            raise InputError(f"edges must be integer pairs, not {edges.dtype} of {edges.shape}.")
        if len(edges) and not 0 <= edges.min() <= edges.max() < size:
            raise InputError(f"an edge names a node outside 0 to {size - 1}. Renumber the nodes.")
        return cls(numbered(size), edges, **rest)

    def note(self, count: Any, change: str) -> None:
        if count:
            self.notes.append(f"{change}: {count:,}")


def numbered(size: int) -> np.ndarray:
    if size > MAX_NODES:
        raise InputError(f"{size:,} nodes is over the limit of {MAX_NODES:,}.")
    return np.arange(size)


def in_order(names: Any) -> np.ndarray:
    """Distinct names in an order that does not depend on the input's: whole numbers by value."""

    def key(name: Any) -> tuple[bool, int, str]:
        text = str(name)
        return (False, len(text), text) if text.isdigit() else (True, 0, text)

    ordered = sorted(set(names), key=key)
    return np.fromiter(ordered, object, len(ordered))


def clean_adjacency(raw: RawGraph, weighted: bool | None = None) -> sp.csr_array:
    """Undirected and loop-free; a repeated edge keeps its largest weight; weight 0 is no edge."""
    size, edges = len(raw.node_ids), raw.edges.astype(np.int64)
    weights = np.ones(len(edges)) if raw.weights is None else _numbers(raw.weights, "edge weights")
    if len(bad := np.flatnonzero(~((weights >= 0) & (weights <= _LARGEST)))):
        source, target = raw.node_ids[edges[bad[0]]]
        raise InputError(
            f"the edge {source} - {target} has weight {weights[bad[0]]:g}. "
            "Weights must be finite and not negative; correct or remove that edge."
        )
    loops, absent = edges[:, 0] == edges[:, 1], weights == 0
    raw.note(loops.sum(), "self-loops dropped")
    raw.note((absent & ~loops).sum(), "edges of weight 0 dropped")
    edges, weights = edges[~loops & ~absent], weights[~loops & ~absent]
    if (weights != 1).any():
        if raw.weighted if weighted is None else weighted:
            raw.notes.append(f"edge weights kept, from {weights.min():g} to {weights.max():g}")
        else:
            raw.notes.append("edge weights ignored; set 'weighted' to keep them")
            weights = np.ones(len(edges))

    low, high = np.minimum(*edges.T), np.maximum(*edges.T)
    keys, place = np.unique(low * size + high, return_inverse=True)
    raw.note(len(edges) - len(keys), "repeated or reversed edges merged")
    largest = np.zeros(len(keys))
    np.maximum.at(largest, place, weights)
    upper = sp.coo_array((largest, np.divmod(keys, max(size, 1))), (size, size))
    return canonical(upper + upper.T)


def _numbers(values: Any, what: str) -> np.ndarray:
    try:
        return np.asarray(values).astype(np.float64, casting="same_kind")
    except (TypeError, ValueError):
        raise InputError(f"the {what} are not all real numbers. Convert them.") from None


def _clean_features(raw: RawGraph) -> sp.csr_array | None:
    if raw.features is None:
        return None
    features = raw.features if sp.issparse(raw.features) else np.asarray(raw.features)
    if features.ndim == 1:
        features = features.reshape(-1, 1)
    if features.ndim != 2 or features.shape[0] != len(raw.node_ids):
        raise InputError(
            f"the features have shape {features.shape}, but there are {len(raw.node_ids):,} nodes. "
            "Give one row per node."
        )
    if features.dtype.kind not in "biuf" or features.dtype == np.float16:
        features = _numbers(features, "features")
    entries = sp.coo_array(features)
    if len(bad := np.flatnonzero(~(np.abs(entries.data) <= _LARGEST))):
        node, value = raw.node_ids[entries.row[bad[0]]], entries.data[bad[0]]
        raise InputError(
            f"node {node} has the feature value {value:g}, in column {entries.col[bad[0]] + 1}. "
            "Features must be finite; fill it in."
        )
    matrix = canonical(entries)
    if not matrix.nnz:
        raw.notes.append("every feature is 0, so the graph counts as having none")
        return None
    raw.note((np.diff(matrix.indptr) == 0).sum(), "nodes whose features are all 0 or missing")
    return matrix


def _is_unlabelled(label: Any) -> bool:
    if isinstance(label, int | float):
        return not label >= 0
    return label is None or label == ""


def _encode_labels(raw: RawGraph) -> tuple[np.ndarray, np.ndarray]:
    if raw.labels is None:
        hint = "".join(f" ({note})" for note in raw.notes if "attributes" in note)
        raise InputError(f"there are no labels{hint}. Give --labels, or --label-attribute.")
    given = raw.labels if isinstance(raw.labels, list) else np.asarray(raw.labels).tolist()
    given = [row[0] if isinstance(row, list) and len(row) == 1 else row for row in given]
    if len(given) != len(raw.node_ids) or any(isinstance(label, list | dict) for label in given):
        raise InputError(f"expected one label for each of the {len(raw.node_ids):,} nodes.")
    names = in_order(label for label in given if not _is_unlabelled(label))
    if names.tolist() == [1] and -1 in given:  # the two classes of a signed label
        names = np.array([-1, 1], dtype=object)
    if len(names) < 2:
        found = f"only the class '{names[0]}'" if len(names) else "no labelled node"
        raise InputError(f"there is {found}. Label nodes of at least two classes.")
    if len(names) > MAX_CLASSES:
        raise InputError(
            f"there are {len(names):,} different labels, over the limit of {MAX_CLASSES:,}. "
            "Is that the column of classes?"
        )
    codes = {name: code for code, name in enumerate(names)}
    return np.array([codes.get(label, HIDDEN) for label in given]), names


def assemble(
    name: str,
    raw: RawGraph,
    split: RandomSplit | Split | int,
    largest_component: bool = False,
    weighted: bool | None = None,
) -> Dataset:
    """``split`` is a rule, positions among the nodes that are kept, or one of ``raw.splits``."""
    adjacency = clean_adjacency(raw, weighted)
    if not adjacency.nnz:
        raise InputError("the graph has no edges. Check that this is the file of edges.")
    features, (labels, class_names) = _clean_features(raw), _encode_labels(raw)
    kept = np.arange(len(labels))
    if largest_component:
        component = connected_components(adjacency)[1]
        kept = np.flatnonzero(component == np.bincount(component).argmax())
        raw.note(len(labels) - len(kept), "nodes outside the largest component dropped")
        adjacency, labels = canonical(adjacency[kept][:, kept]), labels[kept]
        features = None if features is None else features[kept]
    raw.note((np.diff(adjacency.indptr) == 0).sum(), "isolated nodes kept")
    raw.note((labels == HIDDEN).sum(), "unlabelled nodes")
    sizes = np.bincount(labels[labels != HIDDEN])
    raw.note(
        ((sizes > 0) & (sizes < 3)).sum(), "classes with under 3 nodes, too few for every split"
    )

    if isinstance(split, RandomSplit):
        split = split.draw(labels)
    elif isinstance(split, int):
        if not 0 <= split < len(raw.splits):
            raise InputError(
                f"split {split} does not exist: the graph has {len(raw.splits)}, from 0."
            )
        split = Split(*(np.flatnonzero(np.isin(kept, nodes)) for nodes in raw.splits[split]))
    node_ids = raw.node_ids[kept]
    split = checked_split(split, labels, node_ids)
    return Dataset(
        name, adjacency, features, labels, split, node_ids, class_names, tuple(raw.notes)
    )
