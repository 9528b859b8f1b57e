"""A file that lists some nodes of a graph by their ids."""

import re
from dataclasses import replace
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from elrdgl.data import cells
from elrdgl.data.cells import Texts
from elrdgl.data.table import Column, Table, plain_name
from elrdgl.data.table_files import read_table

_HEADING = re.compile(
    r"((node|vertex|account|user)?ids?|(controlled)?(node|vertex|account|user|name)?s?|x|v1)"
)


def read_ids(path: Path, node_ids: np.ndarray) -> np.ndarray:
    """The positions in ``node_ids`` of the ids in a column, with or without a header; or in a row."""
    known = cells.texts(node_ids.astype(str).tolist())
    table = _one_column(read_table(path, "labels"), known)
    skipped = int(table.header_first or _has_heading(table.columns[0], known))
    table = table.rows(np.flatnonzero(table.columns[0].filled[skipped:]) + skipped)
    places = cells.positions(table.columns[0].ids, known)
    if (places < 0).any():
        raise table.error(
            places.argmin(),
            f"'{table.columns[0][places.argmin()]:.40}' is not a node of the graph. List one id "
            "on each line, as the edges spell it.",
        )
    return places


def _one_column(table: Table, known: Texts) -> Table:
    """Of several, the one whose heading says so; else the first that is not pandas' row numbers."""
    first, *others = table.columns
    if not others:
        return table
    space = pa.scalar(" ", pa.large_string())
    lines = pc.binary_join_element_wise(*(column.cells for column in table.columns), space)
    whole = Column(1, pc.utf8_trim_whitespace(lines))
    if cells.among(whole.cells[min(1, len(table) - 1) :], known).all():  # ids with spaces in them
        return table.only([whole])
    if len(table) == 1:
        row = Column(1, cells.texts(table.row(0)))
        return Table(table.place, [row], table.lines.repeat(len(row)))
    named = [each for each in table.columns if each[0] and _HEADING.fullmatch(plain_name(each[0]))]
    column = named[0] if named else first if first[0] else others[0]
    return replace(table.only([column]), header_first=table.header_first or not first[0])


def _has_heading(column: Column, known: Texts) -> bool:
    """A mistyped first id must not pass for one."""
    if cells.among(column.cells[:1], known)[0]:
        return False
    is_word_over_numbers = cells.all_digits(known) and not re.search(r"^\d|\d$", column[0])
    return is_word_over_numbers or bool(_HEADING.fullmatch(plain_name(column[0])))
