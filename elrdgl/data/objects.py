"""Graphs from other libraries, and the file formats that those libraries read."""

import re
from collections import Counter
from pathlib import Path
from typing import Any

import dgl
import networkx as nx
import numpy as np
import scipy.io
import scipy.sparse as sp
import torch

from elrdgl.core.graphs import edge_list
from elrdgl.data.node_tables import LABEL_NAMES
from elrdgl.data.raw import RawGraph, numbered
from elrdgl.data.splits import splits_in
from elrdgl.data.table import MAX_BYTES
from elrdgl.errors import InputError, located, unknown
from elrdgl.paths import check_readable, read_text

_MASKS = "train_mask", "val_mask", "test_mask"
_FEATURE_FIELDS = "feat", "features", "feature", "x"
_MAX_MARKUP_BYTES = 200_000_000


def array(value: Any) -> Any:
    """A tensor as a NumPy or SciPy array; anything else as it is."""
    if not isinstance(value, torch.Tensor):
        return value
    if value.layout == torch.strided:
        return value.detach().cpu().numpy()
    entries = value.detach().cpu().to_sparse_coo().coalesce()
    return sp.coo_array((entries.values().numpy(), tuple(entries.indices().numpy())), value.shape)


def from_object(source: Any, attribute: str | None, size: int | None) -> RawGraph:
    """``size`` is the number of nodes, if the labels tell it."""
    if isinstance(source, dgl.DGLGraph):
        return _from_dgl(source, attribute)
    if isinstance(source, nx.Graph):
        return _from_networkx(source, attribute)
    if hasattr(source, "edge_index"):
        return _from_pyg(source, attribute)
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
    features = next((fields[name] for name in _FEATURE_FIELDS if name in fields), None)
    labels = next(
        (fields[name] for name in (attribute, "label", "labels", "y") if name in fields), None
    )
    masks = {name: fields[name].astype(bool) for name in _MASKS if name in fields}
    return {"features": features, "labels": labels, "splits": splits_in(masks)}


def _from_dgl(graph: dgl.DGLGraph, attribute: str | None) -> RawGraph:
    if not graph.is_homogeneous:
        raise InputError("the graph has several types of node or edge. Use dgl.to_homogeneous.")
    sources, targets, weights = edge_list(graph)
    fields = _from_fields({name: array(value) for name, value in graph.ndata.items()}, attribute)
    edges = np.column_stack([sources, targets])
    return RawGraph.from_edges(edges, graph.num_nodes(), weights=weights, **fields)


def _from_pyg(data: Any, attribute: str | None) -> RawGraph:
    names = "x", "y", *_MASKS, attribute or "y"
    values = {
        name: array(value) for name in names if (value := getattr(data, name, None)) is not None
    }
    edges, weights = np.asarray(array(data.edge_index)).T, array(getattr(data, "edge_weight", None))
    size = next((np.shape(value)[0] for value in values.values()), int(edges.max(initial=-1)) + 1)
    return RawGraph.from_edges(edges, size, weights=weights, **_from_fields(values, attribute))


def _from_networkx(graph: nx.Graph, attribute: str | None) -> RawGraph:
    nodes = [{**graph.graph.get("node_default", {}), **data} for _, data in graph.nodes(data=True)]
    present = Counter(name for data in nodes for name in data)
    notes = []

    def could_be_classes(name: str) -> bool:
        sizes = Counter(str(data[name]) for data in nodes if name in data)
        return sum(size > 1 for size in sizes.values()) >= 2

    if attribute is None:
        likely = [name for name in present if str(name).lower() in (*LABEL_NAMES, "value")]
        if len(likely := [name for name in likely if could_be_classes(name)]) == 1:
            attribute = likely[0]
            notes.append(f"labels taken from the attribute {attribute}")
    elif attribute not in present:
        raise unknown("node attribute", attribute, map(str, present))
    labels = (
        [np.asarray(array(data.get(attribute))).tolist() for data in nodes] if attribute else None
    )

    field = next((name for name in _FEATURE_FIELDS if name in present and name != attribute), None)
    rows = [np.asarray(array(data.get(field, ()))) for data in nodes]
    # A lone x is a position in a drawing.
    features = (
        _stacked(graph, rows, field)
        if field and any(row.ndim and row.size for row in rows)
        else None
    )
    unused = [
        str(name) for name in present if name != attribute and (features is None or name != field)
    ]
    if unused:
        notes.append(f"node attributes not used: {', '.join(unused)}")

    position = {node: number for number, node in enumerate(graph)}
    links = list(graph.edges(data="weight", default=1))
    edges = np.array([(position[one], position[other]) for one, other, _ in links], int).reshape(
        -1, 2
    )
    masks = {
        name: np.array([bool(data.get(name)) for data in nodes])
        for name in _MASKS
        if name in present
    }
    ids, weights = np.fromiter(graph, object, len(graph)), np.array([link[2] for link in links])
    return RawGraph(ids, edges, weights, features, labels, splits_in(masks), notes=notes)


def _stacked(graph: nx.Graph, rows: list[np.ndarray], field: str) -> np.ndarray:
    width = max(row.size for row in rows)
    for node, row in zip(graph, rows, strict=True):
        if row.size not in (0, width):
            raise InputError(
                f"node {node} has {row.size} values in '{field}', and others have {width}."
            )
    return np.stack([row.ravel() if row.size else np.zeros(width) for row in rows])


def read_markup(path: Path, attribute: str | None) -> RawGraph:
    """GraphML or GML."""
    check_readable(path, _MAX_MARKUP_BYTES)
    is_gml = path.suffix.lower() == ".gml"
    text = read_text(path, _MAX_MARKUP_BYTES) if is_gml else ""
    with located(path):
        try:
            graph = _parse_gml(text, attribute) if is_gml else nx.read_graphml(path)
        except (
            nx.NetworkXError,
            SyntaxError,
            ValueError,
            KeyError,
            TypeError,
            RecursionError,
        ) as error:
            raise InputError(
                f"cannot be read as {path.suffix[1:]}: {error}. Export it again."
            ) from None
        return _from_networkx(graph, attribute)


def _parse_gml(text: str, attribute: str | None) -> nx.Graph:
    # NetworkX refuses a repeated edge unless the file calls itself a multigraph.
    graph = nx.parse_gml(
        re.sub(r"\bgraph\s*\[", "graph [ multigraph 1 ", text, count=1), label="id"
    )
    names = nx.get_node_attributes(graph, "label")
    # NetworkX's own files number the nodes from 0 and keep their names in "label".
    renamed = list(graph) == list(range(len(set(names.values())))) and attribute != "label"
    return nx.relabel_nodes(graph, names) if renamed else graph


def read_matrix_market(path: Path) -> RawGraph:
    check_readable(path, MAX_BYTES)
    with located(path):
        try:
            size, _, entries, *_ = scipy.io.mminfo(path)
            ids = numbered(size) + 1  # the format counts from 1
            if entries > path.stat().st_size:
                raise ValueError("its header announces more entries than it holds")
            raw = RawGraph.from_matrix(scipy.io.mmread(path))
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
