"""NetworkX graphs, GraphML and GML. Their nodes' attributes are a table like any other."""

import io
import re
from collections import Counter
from pathlib import Path
from typing import Any

import networkx as nx
import numpy as np
import pandas as pd

from elrdgl.data import cells
from elrdgl.data.edge_roles import weight_field
from elrdgl.data.headers import below_header
from elrdgl.data.node_roles import LABEL_NAMES
from elrdgl.data.options import Columns
from elrdgl.data.raw import RawGraph
from elrdgl.data.splits import splits_in
from elrdgl.data.table import Table
from elrdgl.data.table_files import from_frame
from elrdgl.errors import InputError, located, unknown
from elrdgl.paths import format_of, read_bytes, read_text

MASKS = "train_mask", "val_mask", "valid_mask", "test_mask"
FEATURE_FIELDS = "feat", "features", "feature", "x"
_DRAWING = {"graphics", "viz", "pos", "color", "colour", "shape_type"}
_GEPHI_DRAWING = {"r", "g", "b", "x", "y", "z", "size"}
_MAX_MARKUP_BYTES = 200_000_000
_UNREADABLE = nx.NetworkXError, SyntaxError, ValueError, KeyError, TypeError, RecursionError

Data = list[dict[Any, Any]]


def from_networkx(
    graph: nx.Graph, options: Columns, own_labels: bool, *weight_names: str
) -> RawGraph:
    """``own_labels`` says whether to look for the labels among the attributes."""
    default = graph.graph.get("node_default", {})
    nodes = [{**default, **data} for _, data in graph.nodes(data=True)]
    present, notes = list(dict.fromkeys(name for data in nodes for name in data)), []
    attribute, labels = _label_attribute(nodes, present, options) if own_labels else None, None
    if attribute is not None:
        notes.append(f"label: the attribute {attribute}")
        labels = [np.asarray(data.get(attribute)).tolist() for data in nodes]
        if options.unlabelled is not None:
            labels = [None if str(label) == options.unlabelled else label for label in labels]
    elif own_labels and present:
        notes.append(f"node attributes: {', '.join(map(str, present))}")
    not_features = {attribute, options.label_attribute, *MASKS}
    features = _features(graph, nodes, [n for n in present if n not in not_features], options)

    position = {node: number for number, node in enumerate(graph)}
    links = list(graph.edges(data=True))
    edges = np.array([(position[one], position[other]) for one, other, _ in links], int)
    weights = _weights([data for *_, data in links], graph, options, weight_names, notes)
    masks = {
        name: np.array([bool(data.get(name)) for data in nodes])
        for name in MASKS
        if name in present
    }
    ids = np.fromiter(graph, object, len(graph))
    return RawGraph(
        ids, edges.reshape(-1, 2), weights, features, labels, splits_in(masks), notes=notes
    )


def _label_attribute(nodes: Data, present: list[Any], options: Columns) -> Any:
    if (given := options.label_attribute) is not None:
        if given not in present:
            raise unknown("node attribute", given, map(str, present))
        return given

    def could_be_classes(name: str) -> bool:
        sizes = Counter(str(data[name]) for data in nodes if name in data)
        recurring = [size for size in sizes.values() if size > 1]
        return len(recurring) >= 2 and 2 * sum(recurring) >= sizes.total()

    likely = [name for name in present if str(name).lower() in (*LABEL_NAMES, "value")]
    likely = [name for name in likely if could_be_classes(name)]
    likely = [name for name in likely if name.lower() in ("label", "class")] or likely
    return likely[0] if len(likely) == 1 else None


def _features(graph: nx.Graph, nodes: Data, names: list[Any], options: Columns) -> Any:
    """A vector under one of the usual names, or else every attribute that is not for drawing."""
    for field in (name for name in FEATURE_FIELDS if name in names and not options.features):
        rows = [np.asarray(_detached(data.get(field, ()))) for data in nodes]
        if any(row.ndim and row.size and row.dtype.kind in "biuf" for row in rows):
            return _stacked(graph, rows, field)
    for name in {*map(str, options.features)} - {*map(str, names)}:
        raise unknown("node attribute", name, map(str, names))
    unused = {*_DRAWING, *(_GEPHI_DRAWING if {"r", "g", "b"} <= {*names} else ())}
    unused |= {*map(str, options.ignored), "label", "class", "target"}
    wanted = {*map(str, options.features)} or {*map(str, names)} - unused
    columns = {
        str(name): pd.Series([_detached(data.get(name)) for data in nodes])
        for name in names
        if str(name) in wanted
    }
    if not columns:
        return None
    table: Table = below_header(from_frame(pd.DataFrame(columns), "the node attributes", False))
    return table.without(
        column for column in table.columns if column.is_counter and not options.features
    )


def _detached(value: Any) -> Any:
    return value.detach().cpu().numpy()[()] if hasattr(value, "detach") else value


def _stacked(graph: nx.Graph, rows: list[np.ndarray], field: str) -> np.ndarray:
    width = max(row.size for row in rows)
    for node, row in zip(graph, rows, strict=True):
        if row.size not in (0, width):
            raise InputError(
                f"node {node} has {row.size} values in '{field}', and others have {width}."
            )
    return np.stack([row.ravel() if row.size else np.zeros(width) for row in rows])


def _weights(
    links: Data, graph: nx.Graph, options: Columns, others: tuple[str, ...], notes: list[str]
) -> np.ndarray | None:
    default = graph.graph.get("edge_default", {})
    present = [*dict.fromkeys(str(name) for data in (default, *links) for name in data)]
    name = weight_field(present, options, *others)
    if unused := [other for other in present if other not in (name, "id")]:
        notes.append(f"edge attributes not used: {', '.join(unused)}")
    if name is None or options.weighted is False:
        return None
    notes.append(f"weight: the attribute {name}")
    values = [data.get(name, default.get(name)) for data in links]
    given = np.array([value is not None for value in values], bool)
    weights = np.ones(len(values))  # as NetworkX counts an edge without one
    weights[given] = cells.numbers(cells.texts(_detached(v) for v in values if v is not None))
    return weights


def read_markup(path: Path, options: Columns, own_labels: bool) -> RawGraph:
    """GraphML or GML."""
    is_gml = format_of(path) == ".gml"
    content: Any = (read_text if is_gml else read_bytes)(path, _MAX_MARKUP_BYTES)
    with located(path):
        try:
            graph = _parse_gml(content, options) if is_gml else nx.read_graphml(io.BytesIO(content))
        except _UNREADABLE as error:
            raise InputError(
                f"cannot be read as {format_of(path)[1:]}: {error}. Export it again."
            ) from None
        return from_networkx(graph, options, own_labels, *["value"] * is_gml)


def _parse_gml(text: str, options: Columns) -> nx.Graph:
    # NetworkX refuses a repeated edge unless the file calls itself a multigraph.
    graph = nx.parse_gml(
        re.sub(r"\bgraph\s*\[", "graph [ multigraph 1 ", text, count=1), label="id"
    )
    names = nx.get_node_attributes(graph, "label")
    # NetworkX's own files number the nodes from 0 and keep their names in "label".
    renamed = list(graph) == list(range(len(set(names.values()))))
    return (
        nx.relabel_nodes(graph, names) if renamed and options.label_attribute != "label" else graph
    )
