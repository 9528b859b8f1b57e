"""A file that lists some nodes of a graph by their ids."""

import re
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from elrdgl.data import cells
from elrdgl.data.table import Column, Table, plain_name
from elrdgl.data.table_files import read_table

_HEADING = re.compile(r"(\w*ids?|(controlled)?(node|vertex|account|user|name)?s?|x|v1)")


def read_ids(path: Path, node_ids: np.ndarray) -> np.ndarray:
    """The positions in ``node_ids`` of the ids in a column, with or without a header; or in a row."""
    table, known = read_table(path, "labels"), cells.texts(node_ids.astype(str).tolist())
    if len(table) == 1:
        row = Column(1, cells.texts(table.row(0)))
        table = Table(table.place, [row], table.lines.repeat(len(row)))
    column = _id_column(table, known)
    skipped = table.header_first or _is_heading(column, known)
    table = table.only([column]).rows(np.flatnonzero(column.filled[skipped:]) + skipped)
    places = cells.positions(table.columns[0].ids, known)
    if (places < 0).any():
        row_number = places.argmin()
        raise table.error(
            row_number,
            f"'{table.columns[0][row_number]:.40}' is not a node of the graph. List one id on "
            "each line, as the edges spell it.",
        )
    return places


def _id_column(table: Table, known: cells.Texts) -> Column:
    """The one whose heading says so; else the first, but for the row numbers that pandas writes."""
    first, *others = table.columns
    if not others:
        return first
    space = pa.scalar(" ", pa.large_string())
    lines = pc.binary_join_element_wise(*(column.cells for column in table.columns), space)
    whole = Column(1, pc.utf8_trim_whitespace(lines))
    if cells.among(whole.cells[1:], known).all():  # ids with spaces in them
        return whole
    headed = [column for column in table.columns if column[0] and _is_heading(column, known, True)]
    return headed[0] if headed else first if first[0] else others[0]


def _is_heading(column: Column, known: cells.Texts, by_name: bool = False) -> bool:
    """A mistyped first id must not pass for one."""
    if cells.among(cells.as_ids(column.cells[:1]), known)[0]:
        return False
    is_word_over_numbers = cells.all_digits(known) and not re.search(r"^\d|\d$", column[0])
    return bool(_HEADING.fullmatch(plain_name(column[0]))) or (is_word_over_numbers and not by_name)
