"""Joins labels and features to a graph by node id, never by row."""

import re

import numpy as np
import pandas as pd
import scipy.sparse as sp

from elrdgl.data.node_tables import ByNode
from elrdgl.data.raw import RawGraph, in_order
from elrdgl.errors import InputError

_WHOLE = re.compile(r"(-?\d+)\.0+")
_REFORMATTED = re.compile(r"\d+([.,]\d+)?[eE][-+]\d+|\d{1,3}([,. \xa0\u202f]\d{3})+|[０-９]+")  # noqa: RUF001


def _spellings(groups: list[np.ndarray]) -> list[np.ndarray]:
    """Among whole numbers, 12.0 is the node 12; any other way to write one is refused."""
    ids = pd.unique(np.concatenate(groups))
    odd = [text for text in ids if not (text.isascii() and text.isdigit())]
    if len(odd) == len(ids) or not odd:
        return groups
    same = {text: match[1] for text in odd if (match := _WHOLE.fullmatch(text))}
    if len(same) == len(odd):
        return [
            np.array([same.get(text, text) for text in group], dtype=object) for group in groups
        ]
    if all(text in same or _REFORMATTED.fullmatch(text) for text in odd):
        example = next(text for text in odd if text not in same)
        raise InputError(
            f"the id '{example}' looks like a whole number that a spreadsheet has reformatted. "
            "Export the ids as text."
        )
    return groups


def join(raw: RawGraph, labels: ByNode | None, features: ByNode | None, sort: bool) -> None:
    """Put both into ``raw``. An id that the graph lacks becomes an isolated node.

    With ``sort`` the nodes are put in order of their ids, so that the order of rows has no effect.
    """
    tables = [table for table in (labels, features) if table is not None]
    texts = [
        np.array([str(name) for name in ids], dtype=object)
        for ids in (raw.node_ids, *(t.ids for t in tables))
    ]
    own, *listed = _spellings(texts)
    known = set(own)
    for table, ids in zip(tables, listed, strict=True):
        strangers = [name for name in ids if name not in known]
        if 2 * (len(ids) - len(strangers)) < min(len(ids), len(known)):
            raise InputError(
                f"{table.path}: most of its ids, such as '{strangers[0]}', are not nodes of the graph, "
                f"whose ids look like '{own[0]}'. Write the ids alike in both."
            )
        if len(set(ids)) < len(ids):
            raise InputError(
                f"{table.path}: a node is listed as both 12 and 12.0, say. Keep one row."
            )
        if strangers:
            raw.notes.append(
                f"{table.path.name}: nodes that are in no edge: {len(strangers):,}, such as {min(strangers)}"
            )
    extra = in_order(set().union(*listed) - known)
    every = in_order([*known, *extra]) if sort else np.concatenate([own, extra])
    index = pd.Index(every, dtype=object)
    if not index.is_unique:
        raise InputError("two nodes have ids that read the same as text. Rename one.")

    def spread(ids: np.ndarray, rows: sp.sparray) -> sp.sparray:
        places = index.get_indexer(ids), np.arange(len(ids))
        return sp.csr_array((np.ones(len(ids)), places), (len(every), len(ids))) @ rows

    ids_of = dict(zip(map(id, tables), listed, strict=True))
    if labels is not None or (raw.labels is not None and len(extra)):
        ids, values = (ids_of[id(labels)], labels.values) if labels else (own, raw.labels)
        column = np.full(len(every), None)
        column[index.get_indexer(ids)] = values
        raw.labels = column.tolist()
    if features is not None:
        raw.features = spread(ids_of[id(features)], features.values)
    elif raw.features is not None and len(extra):
        raw.features = spread(own, sp.csr_array(raw.features))
    raw.edges = index.get_indexer(own)[raw.edges]
    raw.node_ids = every if sort else np.concatenate([raw.node_ids.astype(object), extra])
