"""Reads a graph, its labels and its features, and joins them: tables, then roles, then ids."""

import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from elrdgl.data import cells
from elrdgl.data.edge_lists import graph_from_table
from elrdgl.data.headers import HEADER_WITHIN
from elrdgl.data.joining import join, own_ids, unprefixed
from elrdgl.data.library_datasets import unwrapped
from elrdgl.data.networks import read_markup
from elrdgl.data.node_roles import offered_ids
from elrdgl.data.node_sources import NodeReader
from elrdgl.data.node_tables import Nodes
from elrdgl.data.npz import read_matrix, read_npz
from elrdgl.data.objects import array, from_object, read_matrix_market, read_npy
from elrdgl.data.ogb import read_ogb
from elrdgl.data.options import Columns
from elrdgl.data.preparation import Recipe
from elrdgl.data.raw import RawGraph
from elrdgl.data.table import Table
from elrdgl.data.table_files import WORKBOOKS, read_table
from elrdgl.errors import InputError
from elrdgl.paths import format_of
from elrdgl.progress import track

_REFUSED = {
    **dict.fromkeys(
        (".pkl", ".pickle", ".gpickle", ".pt", ".pth"), "a pickle, which could run code"
    ),
    **dict.fromkeys((".bin", ".tar", ".7z", ".mat"), "packed or binary"),
}
_GRAPH_FILES = ".npz", ".mtx", ".gml", ".graphml", ".xml"


def is_path(value: Any) -> bool:
    return isinstance(value, str | os.PathLike)


def read_source(
    source: Any,
    labels: Any,
    features: Any,
    options: Columns,
    recipe: Recipe | None = None,
    labelled: bool = True,
) -> RawGraph:
    """``recipe`` is that of a fitted model. Unless ``labelled``, no labels are looked for."""
    source, beside, splits = unwrapped(source)
    labels = beside if labels is None and labelled and not options.label_attribute else labels
    one_table = _are_one_table(labels, features)
    given = {"edges": source, "labels": labels, "features": None if one_table else features}
    steps = track(given.items(), len(given), "files")
    source, labels, features = (_opened(value, role) for role, value in steps)
    features = labels if one_table else features
    if isinstance(source, Table) and labels is None and {"_id", "_start"} <= {*source.row(0)}:
        labels, features = (
            (source, features) if labelled else (None, source if features is None else features)
        )  # APOC
    raw = _read_graph(source, labels, features, options, labelled)
    raw.splits = splits or raw.splits
    if labelled and labels is None and raw.labels is None and isinstance(features, Table):
        labels = features
    if labels is None and features is None and raw.ordered:
        return raw
    own = own_ids(raw)
    reader = NodeReader(Nodes(unprefixed(own, raw.sides), raw.ordered), options, recipe, raw.notes)
    tables = reader.read(labels, features, has_features=raw.features is not None)
    if isinstance(source, Table):
        reader.check_names(
            {cell for column in source.columns for cell in column.head[:HEADER_WITHIN]}
        )
    if tables[1] is not None and raw.prepared:
        raw.prepared = raw.prepared._replace(features=None)
    join(raw, own, *tables)
    return raw


def _are_one_table(labels: Any, features: Any) -> bool:
    if not (is_path(labels) and is_path(features)):
        return labels is features
    # A workbook may have a sheet for each.
    return (
        Path(labels).resolve() == Path(features).resolve()
        and format_of(Path(labels)) not in WORKBOOKS
    )


def _opened(value: Any, role: str) -> Any:
    """A table or an array; the path of a graph's own format, or of JSON, stays a path."""
    if isinstance(value, pd.DataFrame):
        return read_table(value, role)
    if isinstance(value, pd.Series):
        if role != "labels":
            return read_table(value.to_frame(), role)
        return value.astype(object).where(value.notna(), None).to_dict()
    if not is_path(value):
        return array(value)
    path = Path(value)
    suffix = format_of(path)
    if kind := _REFUSED.get(suffix):
        raise InputError(f"{path}: this is {kind}. Save it as CSV text or as a plain .npz.")
    if suffix == ".npy":
        return read_npy(path)
    if role == "edges":
        return path if suffix in _GRAPH_FILES or path.is_dir() else read_table(path, role)
    if role == "features" and suffix in (".json", ".npz"):
        return path if suffix == ".json" else read_matrix(path)
    return read_table(path, role)


def _read_graph(
    source: Any, labels: Any, features: Any, options: Columns, labelled: bool
) -> RawGraph:
    if isinstance(source, Table):
        offered = [offered_ids(table) for table in (labels, features) if isinstance(table, Table)]
        offered.append(cells.texts(labels if isinstance(labels, Mapping) else ()))
        return graph_from_table(source, pc.unique(pa.concat_arrays(offered)), options)
    if options.source_column or options.target_column:
        raise InputError("--source-column and --target-column need a table of edges.")
    own_labels = labelled and labels is None
    if not isinstance(source, Path):
        rows = features if labels is None else labels
        size = None if isinstance(rows, Table | Mapping | Path | None) else np.shape(rows)[0]
        return from_object(source, options, own_labels, size)
    if source.is_dir():
        return read_ogb(source)
    match format_of(source):
        case ".npz":
            return read_npz(source)
        case ".mtx":
            return read_matrix_market(source)
    return read_markup(source, options, own_labels)
