"""Edge lists: two columns of node ids, and perhaps one of weights."""

import re
from pathlib import Path

import numpy as np
import pandas as pd

from elrdgl.data.raw import RawGraph
from elrdgl.data.table import HEADER_WITHIN, Table, plain_name, read_table
from elrdgl.errors import InputError

_SOURCE = "source|src|from|start|head|citing|sender|follower|origin|user|u"
_TARGET = (
    "target|dst|dest|destination|to|end|tail|cited|receiver|recipient|follow(ee|ed|ing)|friend|v"
)
_ENDS = [re.compile(f"({names})(node)?(paper)?(id)?") for names in (_SOURCE, _TARGET)]
_NUMBERED = re.compile(
    r"((?:node|id|user|vertex|person|protein|gene|page|name)(?:id)?)([12ab])(?:id)?"
)
_WEIGHT_NAMES = "weight", "weights", "w", "edgeweight", "strength"


def _end_columns(names: list[str]) -> list[int]:
    """The columns whose names say that they are the source and the target, if both are there."""
    found = [[column for column, name in enumerate(names) if end.fullmatch(name)] for end in _ENDS]
    if all(found):
        return [found[0][0], found[1][0]]
    numbered = [column for column, name in enumerate(names) if _NUMBERED.fullmatch(name)]
    return numbered if len(numbered) == 2 else []


def _is_header(table: Table, listed: set[str]) -> bool:
    """Whether the first row, which has no telling names, is a header all the same."""
    first, rest = table.cells[0], table.cells[1:, :2].ravel()
    if set(first[:2]) & (listed | set(rest)) or not len(rest):
        return False

    def shape(text: str) -> str:
        return re.sub(r"\d+", "0", text)

    shapes = {shape(text) for text in pd.unique(rest)[:10_000]}
    if any(shape(cell) in shapes or cell.isdigit() for cell in first[:2]):
        return False
    if all("0" in each for each in shapes) or {*map(plain_name, first)} & {*_WEIGHT_NAMES}:
        return True
    raise table.error(
        0,
        f"is '{first[0]}', '{first[1]}' an edge or the header? Neither name occurs elsewhere. "
        "Make the first line source,target.",
    )


def read_edge_list(path: Path, listed: set[str], notes: list[str]) -> RawGraph:
    """``listed`` is all the text in the other files, which helps to tell an edge from a header."""
    whole = read_table(path)
    if whole.width < 2:
        raise InputError(f"{path}: it has one column, but an edge needs two node ids.")
    # Nodes may themselves be called u and v, or node1 and node2.
    nodes = whole.recurring(lambda name: any(end.fullmatch(name) for end in (*_ENDS, _NUMBERED)))
    nodes |= {plain_name(name) for name in listed.intersection(whole.cells[:HEADER_WITHIN].flat)}
    table = whole.find_header(
        lambda names: any(names[end] not in nodes for end in _end_columns(names)), notes
    )
    if not table.header and _is_header(table, listed):
        table = table.with_first_row_as_header(notes)

    weight = table.named(_WEIGHT_NAMES)[:1]
    rest = [column for column in range(table.width) if column not in weight]
    named = [column for column in rest if not table.header or table.header[column]]
    ends = _end_columns([*map(plain_name, table.header)]) or named[:2]
    if len(ends) < 2:
        raise InputError(
            f"{path}: an edge needs two columns of node ids, such as source and target."
        )
    if not table.header and table.width > 2 and table.is_numeric(2):
        weight = [2]
        notes.append(f"{path.name}: column 3 read as the weight")
    if unused := [column for column in range(table.width) if column not in (*ends, *weight)]:
        names = ", ".join(
            table.header[column] if table.header else str(column + 1) for column in unused
        )
        notes.append(f"{path.name}: columns not used: {names}")

    weights = table.numbers(weight)[:, 0] if weight else None
    if weights is not None and len(negative := np.flatnonzero(weights < 0)):
        raise table.error(negative[0], "the weight is negative. Correct it, or remove the row.")
    codes, ids = pd.factorize(np.column_stack([table.ids(end) for end in ends]).ravel())
    return RawGraph(ids, codes.reshape(-1, 2), weights, notes=notes)
