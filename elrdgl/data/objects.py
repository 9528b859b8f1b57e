"""Graphs from DGL, PyG, SciPy and NumPy, and the files that the last two read."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

import dgl
import networkx as nx
import numpy as np
import scipy.io
import scipy.sparse as sp
import torch

from elrdgl.data.edge_roles import weight_field
from elrdgl.data.networks import FEATURE_FIELDS, MASKS, from_networkx
from elrdgl.data.options import Columns
from elrdgl.data.raw import RawGraph, numbered
from elrdgl.data.splits import splits_in
from elrdgl.data.table_files import MAX_BYTES
from elrdgl.errors import InputError, located, unknown
from elrdgl.paths import check_readable


def array(value: Any) -> Any:
    """A tensor as a NumPy or SciPy array; anything else as it is."""
    if not isinstance(value, torch.Tensor):
        return value
    if value.layout == torch.strided:
        return value.detach().cpu().numpy()
    entries = value.detach().cpu().to_sparse_coo().coalesce()
    return sp.coo_array((entries.values().numpy(), tuple(entries.indices().numpy())), value.shape)


def from_object(source: Any, options: Columns, own_labels: bool, size: int | None) -> RawGraph:
    """``size`` is the number of nodes, if an array of labels or features tells it."""
    attribute = options.label_attribute if own_labels else None
    if isinstance(source, dgl.DGLGraph):
        return _from_dgl(source, attribute, options)
    if isinstance(source, nx.Graph):
        return from_networkx(source, options, own_labels)
    if hasattr(source, "edge_index"):
        return _from_pyg(source, attribute, options)
    if sp.issparse(source := array(source)):
        return RawGraph.from_matrix(source)
    matrix = np.asarray(source)
    if matrix.ndim != 2:
        raise InputError(
            f"cannot read a graph from {type(source).__name__}. Give a name, a path, a DGL, NetworkX "
            "or PyG graph, an adjacency matrix, or an array of edges."
        )
    if matrix.shape[0] == matrix.shape[1] and size in (None, len(matrix)):
        return RawGraph.from_matrix(matrix)
    edges = matrix.T if matrix.shape[1] != 2 else matrix
    return RawGraph.from_edges(edges, size or int(edges.max(initial=-1)) + 1)


def _from_fields(fields: dict[str, Any], attribute: str | None) -> dict[str, Any]:
    if attribute and attribute not in fields:
        raise unknown("node attribute", attribute, fields)
    features = next((fields[name] for name in FEATURE_FIELDS if name in fields), None)
    labels = next(
        (fields[name] for name in (attribute, "label", "labels", "y") if name in fields), None
    )
    masks = {name: fields[name].astype(bool) for name in MASKS if name in fields}
    return {"features": features, "labels": labels, "splits": splits_in(masks)}


def _weights(fields: Mapping[str, Any], options: Columns, *others: str) -> dict[str, Any]:
    """Among the edges' fields of one number each, the weight."""
    single = [name for name, value in fields.items() if np.prod(np.shape(value)[1:]) == 1]
    name = weight_field(single, options, *others)
    unused = [other for other in fields if other != name and not other.startswith("_")]
    notes = [f"weight: {name or 'none'}" + f"; not used: {', '.join(unused)}" * bool(unused)]
    return {"weights": array(fields[name]) if name else None, "notes": notes * bool(fields)}


def _from_dgl(graph: dgl.DGLGraph, attribute: str | None, options: Columns) -> RawGraph:
    if not graph.is_homogeneous:
        raise InputError("the graph has several types of node or edge. Use dgl.to_homogeneous.")
    fields = _from_fields({name: array(value) for name, value in graph.ndata.items()}, attribute)
    edges = np.column_stack([array(end) for end in graph.edges()])
    return RawGraph.from_edges(edges, graph.num_nodes(), **fields, **_weights(graph.edata, options))


def _from_pyg(data: Any, attribute: str | None, options: Columns) -> RawGraph:
    def present(*names: Any) -> dict[str, Any]:
        found = {name: getattr(data, name, None) for name in names if isinstance(name, str)}
        return {name: array(value) for name, value in found.items() if value is not None}

    values, edges = present("x", "y", *MASKS, attribute), np.asarray(array(data.edge_index)).T
    size = next((np.shape(value)[0] for value in values.values()), int(edges.max(initial=-1)) + 1)
    on_edges = present("edge_weight", "weight", "edge_attr", options.weight_column)
    weights = _weights(on_edges, options, "edgeattr")
    return RawGraph.from_edges(edges, size, **_from_fields(values, attribute), **weights)


def read_matrix_market(path: Path) -> RawGraph:
    check_readable(path, MAX_BYTES)
    with located(path):
        try:
            size, _, entries, *_ = scipy.io.mminfo(path)
            ids = numbered(size) + 1  # the format counts from 1
            if entries > path.stat().st_size:
                raise ValueError("its header announces more entries than it holds")
            raw = RawGraph.from_matrix(scipy.io.mmread(path, spmatrix=False))
        except (ValueError, OverflowError) as error:
            raise InputError(f"cannot be read as Matrix Market: {error}") from None
    raw.node_ids = ids
    return raw


def read_npy(path: Path) -> np.ndarray:
    check_readable(path, 8 * MAX_BYTES)
    try:
        return np.array(np.lib.format.open_memmap(path, mode="r"))
    except ValueError as error:
        raise InputError(
            f"{path}: not a plain NumPy array ({error}). Pickles are never loaded."
        ) from None
