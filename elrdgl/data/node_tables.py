"""Labels and features that are listed by node id."""

import re
import unicodedata
from collections.abc import Collection, Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import scipy.sparse as sp

from elrdgl.data.raw import in_order
from elrdgl.data.splits import read_json
from elrdgl.data.table import Table, plain_name, read_table
from elrdgl.errors import InputError, located, unknown

_ID_NAMES = (
    "nodeid",
    "node",
    "id",
    "vertex",
    "vertexid",
    "userid",
    "paperid",
    "user",
    "name",
    "index",
)
LABEL_NAMES = (
    *("label", "labels", "class", "category", "target", "y", "type", "group", "community"),
    *("department", "subject", "topic", "club"),
)
_FEATURE_NAMES = "feature", "featureid", "feat", "word", "wordid", "token", "term", "attribute"
_VALUE_NAMES = "value", "val", "weight", "count"
_MISSING = {"na", "n/a", "nan", "null", "none", "?", "#n/a", "<na>"}
_FOOTER = re.compile(r"(grand )?totals?:?|sum", re.IGNORECASE)


@dataclass
class ByNode:
    """``values[k]``, a label or a row of features, belongs to the node ``ids[k]``."""

    path: Path
    ids: np.ndarray
    values: Any
    column: str = ""


def look_alike(names: Iterable[str]) -> tuple[str, str] | None:
    """Two different words that differ only in case, the width of their letters or a full stop."""
    seen: dict[str, str] = {}
    for name in names:
        key = unicodedata.normalize("NFKC", name).casefold().removesuffix(".")
        if len(key) > 1 and seen.setdefault(key, name) != name:
            return seen[key], name
    return None


def _id_column(table: Table) -> int:
    return next((found[0] for name in _ID_NAMES if (found := table.named([name]))), 0)


def _read(path: Path, known: Collection[str], notes: list[str]) -> Table:
    """A table with its header found. ``known`` are the ids that the graph has."""

    table = read_table(path)
    if table.width < 2:
        raise InputError(f"{path}: it has one column, but needs node ids and their values.")
    # "user" may be a class as well as the name of a column; a class recurs.
    names = {*_ID_NAMES} - table.recurring(_ID_NAMES.__contains__)
    if table.cells[0, 0] not in known or table.cells[0, 0] in names:
        table = table.find_header(lambda row: not names.isdisjoint(row), notes)
    first, rest = table.cells[0], table.cells[1:]
    if not table.header and len(rest) and first[0] not in known and first[-1] not in rest[:, -1]:
        is_data = re.fullmatch(r"[-+\d.]+", first[0]) and re.fullmatch(r"[-+\d.]+", rest[0, 0])
        table = table if is_data else table.with_first_row_as_header(notes)
    ids = table.ids(_id_column(table))
    if _FOOTER.fullmatch(ids[-1]) and ids[-1] not in known:
        raise table.error(-1, f"'{ids[-1]}' looks like a row of totals, not a node. Remove it.")
    return table


def _label_column(table: Table, attribute: str | None) -> int:
    others = [column for column in range(table.width) if column != _id_column(table)]
    if attribute is not None:
        with located(table.path):
            if not (found := table.named([plain_name(attribute)])):
                raise unknown("column", attribute, table.header)
        return found[0]
    if not table.header or len(others) == 1:
        return others[-1]
    names = {column: plain_name(table.header[column]) for column in others}
    for matches in (
        [column for column in others if names[column] in ("label", "class")],
        [column for column in others if names[column] in LABEL_NAMES],
        [
            column
            for column in others
            if names[column].endswith(("label", "class", "type", "category"))
        ],
    ):
        if len(matches) == 1:
            return matches[0]
    raise InputError(
        f"{table.path}: which of the columns {', '.join(table.header[:12])} holds the labels? "
        "Name it with --label-attribute (label_attribute in a grid or in Python)."
    )


def _once_each(table: Table, ids: np.ndarray, values: np.ndarray) -> np.ndarray:
    """The rows to keep: a node may be listed again only with the same values."""
    codes = pd.factorize(ids)[0]
    first = np.unique(codes, return_index=True)[1]
    again = np.setdiff1d(np.arange(len(ids)), first)
    if (
        len(again)
        and (
            differs := (values[again] != values[first[codes[again]]]).reshape(len(again), -1).any(1)
        ).any()
    ):
        row = again[differs.argmax()]
        earlier = table.lines[first[codes[row]]]
        raise table.error(row, f"node {ids[row]} has other values on line {earlier}. Keep one row.")
    return first


def _classes(texts: np.ndarray, unlabelled: str | None, notes: list[str]) -> np.ndarray:
    """Labels, with "" for an unlabelled node."""
    names = set(texts) - {""}
    missing = {name for name in names if name.casefold() in _MISSING}
    whole = {name: re.fullmatch(r"(-?\d+)(\.0+)?", name) for name in names - missing}
    renamed = {}
    if unlabelled is not None:
        renamed[unlabelled] = ""
    elif all(whole.values()):
        values = {name: match[1] for name, match in whole.items() if match}
        if len(set(values.values())) < len(values):  # "1" beside "1.0"
            renamed = dict(values)
        if set(values.values()) != {"-1", "1"}:
            missing |= {name for name, value in values.items() if value == "-1"}
        renamed |= dict.fromkeys(missing, "")
        notes += [f"the label '{name}' read as unlabelled" for name in sorted(missing)]
    else:
        notes += [
            f"the label '{name}' read as a class; see --unlabelled" for name in sorted(missing)
        ]
    return np.array([renamed.get(text, text) for text in texts], dtype=object)


def read_labels(
    path: Path,
    known: Collection[str],
    attribute: str | None,
    unlabelled: str | None,
    notes: list[str],
) -> tuple[ByNode, ByNode | None]:
    """The labels; and the features, if the file has them between id and label as LINQS's do."""
    table = _read(path, known, notes)
    column, ids = _label_column(table, attribute), table.ids(_id_column(table))
    if table.header and table.width > 2:
        notes.append(f"{path.name}: labels taken from the column {table.header[column]}")
    classes = _classes(table.cells[:, column], unlabelled, notes)
    if twins := look_alike(pd.unique(classes)):
        raise table.error(
            int(np.argmax(classes == twins[1])),
            f"is the label '{twins[1]}' the same as '{twins[0]}'? Spell them alike, or further apart.",
        )
    rows = _once_each(table, ids, classes)
    has_features = not table.header and table.width > 2
    if has_features:
        notes.append(f"{path.name}: read as an id, then features, then a label in the last column")
    features = _wide(table.columns(range(table.width - 1)), notes) if has_features else None
    return ByNode(
        path, ids[rows], classes[rows], table.header[column] if table.header else ""
    ), features


def read_features(
    path: Path, known: Collection[str], label_column: str, notes: list[str]
) -> ByNode:
    """``label_column`` is the name of the labels in their own file; they are no feature."""
    if path.suffix.lower() == ".json":
        return _from_json(path)
    table = _read(path, known, notes)
    if labels := table.named({plain_name(label_column), "label", "class", "target"} - {""}):
        notes.append(f"{path.name}: its column of labels is not used as a feature")
        table = table.columns(column for column in range(table.width) if column not in labels)
    node, names = _id_column(table), table.named(_FEATURE_NAMES)
    repeats = len(set(table.cells[:, node])) < len(table.cells)
    if len(names) == 1 and (repeats or table.named(_VALUE_NAMES)):
        return _triples(table, node, names[0], table.named(_VALUE_NAMES)[:1])
    if (
        not table.header
        and table.width <= 3
        and 2 * len(set(table.cells[:, 0])) <= len(table.cells)
    ):
        return _triples(table, 0, 1, [2][: table.width - 2])
    return _wide(table, notes)


def _wide(table: Table, notes: list[str]) -> ByNode:
    node = _id_column(table)
    others = [column for column in range(table.width) if column != node]
    if table.header:  # by name, so that the order of the columns does not matter
        rank = {name: place for place, name in enumerate(in_order(map(plain_name, table.header)))}
        # A column without a name is the row number that pandas and R write.
        others = [column for column in others if table.header[column]]
        others.sort(key=lambda column: rank[plain_name(table.header[column])])
    numeric = [column for column in others if table.is_numeric(column)]
    if not numeric:
        raise InputError(f"{table.path}: no column holds numbers. Encode the features as numbers.")
    if text := sorted(set(others) - set(numeric)):
        names = ", ".join(
            table.header[column] if table.header else str(column + 1) for column in text
        )
        notes.append(
            f"{table.path.name}: columns without numbers are not used as features: {names}"
        )
    ids, values = table.ids(node), table.numbers(numeric)
    rows = _once_each(table, ids, values)
    return ByNode(table.path, ids[rows], sp.csr_array(values[rows]))


def _triples(table: Table, node: int, feature: int, value: list[int]) -> ByNode:
    values = table.numbers(value)[:, 0] if value else np.ones(len(table.cells))
    nodes, features = table.ids(node), table.ids(feature)
    rows = _once_each(table, nodes + ", feature " + features, values)
    return _from_entries(table.path, pd.unique(nodes), nodes[rows], features[rows], values[rows])


def _from_entries(path: Path, ids: np.ndarray, nodes: Any, features: Any, values: Any) -> ByNode:
    """Only the features that occur become columns, so a huge feature id costs nothing."""
    names = in_order(features)
    places = pd.Index(ids).get_indexer(nodes), pd.Index(names).get_indexer(features)
    return ByNode(
        path, ids, sp.csr_array((values, places), (len(ids), max(len(names), 1)), dtype=float)
    )


def _from_json(path: Path) -> ByNode:
    content = read_json(path)
    with located(path):
        if not isinstance(content, dict) or not all(
            isinstance(v, list | dict) for v in content.values()
        ):
            raise InputError('expected {"node id": [features], ...}.')
        ids, rows = np.array(list(content), dtype=object), list(content.values())
        kinds = {
            type(item) for row in rows for item in (row.values() if isinstance(row, dict) else row)
        }
        if not kinds <= {int, float, bool} and not (
            kinds <= {int, str} and {*map(type, rows)} == {list}
        ):
            raise InputError("a node's features must be numbers, or names of features.")
        if (
            all(isinstance(row, list) for row in rows)
            and len({*map(len, rows)}) == 1
            and str not in kinds
        ):
            if kinds == {int} and all(len(set(row)) == len(row) for row in rows):
                raise InputError(
                    "its lists could be values or feature ids. Write values with a decimal point, "
                    "or ids in quotes."
                )
            return ByNode(path, ids, sp.csr_array(np.array(rows, dtype=float)))
        if float in kinds and any(isinstance(row, list) for row in rows):
            raise InputError(
                "its lists of values differ in length. Give each node the same number."
            )
    entries = [row if isinstance(row, dict) else dict.fromkeys(row, 1) for row in rows]
    nodes = np.repeat(ids, [len(row) for row in entries])
    values = [value for row in entries for value in row.values()]
    return _from_entries(path, ids, nodes, [name for row in entries for name in row], values)
