"""Joins labels and features to a graph by node id, never by row."""

import re
from decimal import Decimal

import numpy as np
import pandas as pd
import scipy.sparse as sp

from elrdgl.data.node_tables import ByNode, look_alike
from elrdgl.data.raw import RawGraph, in_order
from elrdgl.errors import InputError

_DECIMAL = re.compile(r"-?\d+(\.0+|(\.\d+)?[eE]\+\d\d?)", re.ASCII)
_REFORMATTED = re.compile(r"\d+([.,]\d+)?[eE]\+\d+|\d{1,3}([,.\s]\d{3})+|\d+")
# From here up, a spreadsheet shows a number in exponent notation and drops its last digits.
_EXACT_BELOW = 10**11


def _whole(text: str) -> str | None:
    """12 for "12.0" or "1.2e+01", as pandas and NumPy write it."""
    if not _DECIMAL.fullmatch(text):
        return None
    value = Decimal(text)
    exact = value == int(value) and (value < _EXACT_BELOW or value.as_tuple().exponent <= 0)  # type: ignore[operator]
    return str(int(value)) if exact else None


def _spellings(groups: list[np.ndarray]) -> list[np.ndarray]:
    """Among whole numbers, 12.0 is the node 12; any other way to write one is refused."""
    ids = pd.unique(np.concatenate(groups))
    odd = [text for text in ids if not (text.isascii() and text.isdigit())]
    if len(odd) == len(ids) or not odd:
        return groups
    same = {text: whole for text in odd if (whole := _whole(text))}
    if len(same) == len(odd):
        return [np.array([same.get(text, text) for text in ids], dtype=object) for ids in groups]
    if all(text in same or _REFORMATTED.fullmatch(text) for text in odd):
        example = next(text for text in odd if text not in same)
        raise InputError(
            f"the id '{example}' looks like a whole number that a spreadsheet has reformatted. "
            "Export the ids as text."
        )
    return groups


def _check_ids(table: ByNode, ids: np.ndarray, known: set[str], notes: list[str]) -> None:
    if len(set(ids)) < len(ids):
        raise InputError(f"{table.path}: a node is listed as both 12 and 12.0, say. Keep one row.")
    if not (strangers := sorted(set(ids) - known)):
        return
    if 2 * (len(ids) - len(strangers)) < min(len(ids), len(known)):
        raise InputError(
            f"{table.path}: most of its ids, such as '{strangers[0]}', are not nodes of the graph, "
            f"whose ids look like '{min(known)}'. Write the ids alike in both."
        )
    if all(map(str.isdigit, known)) and (odd := [name for name in strangers if not name.isdigit()]):
        raise InputError(
            f"{table.path}: '{odd[0]}' is in no edge and, unlike the graph's ids, is not a whole "
            "number. Correct or remove that row."
        )
    notes.append(f"{table.path.name}: nodes in no edge: {len(strangers):,}, such as {strangers[0]}")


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
        _check_ids(table, ids, known, raw.notes)
    extra = in_order(set().union(*listed) - known)
    every = in_order([*known, *extra]) if sort else np.concatenate([own, extra])
    index = pd.Index(every, dtype=object)
    if not index.is_unique:
        raise InputError("two nodes have ids that read the same as text. Rename one.")

    if twins := look_alike(every):
        raw.notes.append(
            "the ids '{}' and '{}' look alike, but are kept as two nodes".format(*twins)
        )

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
