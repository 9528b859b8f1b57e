"""A delimited text file as a grid of text cells, each of which knows its line."""

import csv
import io
import re
import unicodedata
from collections import Counter
from collections.abc import Callable, Collection, Iterable
from dataclasses import dataclass, replace
from itertools import islice
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from elrdgl.errors import InputError
from elrdgl.paths import read_text

MAX_BYTES = 10**9
HEADER_WITHIN = 20  # rows
_DELIMITERS = "\t;,|"
_SAMPLE_LINES = 200
# "#tag" may be an id; "# text", "%%" and a lone sign are comments. So is Excel's "sep=;".
_NOT_DATA = re.compile(r"^(?:[#%](?:[ \t#%].*)?|sep=.|```\w*)$", re.MULTILINE)
# The attributes that networkx.write_edgelist puts at the end of a line.
_ATTRIBUTES = re.compile(r"(?<=[ \t,])\{(?:.*'weight': ([^,}]+).*|'.*|)\}$", re.MULTILINE)
_TRUTH = {"true": 1.0, "false": 0.0}


def plain_name(cell: str) -> str:
    """A column name without case, spaces or punctuation."""
    return re.sub(r"[\W_]", "", cell.casefold())


@dataclass(frozen=True)
class Table:
    """``cells`` (rows, columns) are stripped text; ``lines`` (rows,) count from 1."""

    path: Path
    cells: np.ndarray
    lines: np.ndarray
    delimiter: str
    header: tuple[str, ...] = ()

    @property
    def width(self) -> int:
        return self.cells.shape[1]

    def error(self, row: int, problem: str) -> InputError:
        return InputError(f"{self.path}, line {self.lines[row]}: {problem}")

    def below(self, row: int, is_header: bool = True) -> "Table":
        """The rows after ``row``, without the columns that have neither a name nor a value."""
        cells, names = self.cells[row + 1 :], self.cells[row]
        if not len(cells):
            raise InputError(f"{self.path}: there are no rows below the header. Export it again.")
        table = replace(self, cells=cells, lines=self.lines[row + 1 :])
        if is_header:  # files that were joined end to end repeat it
            data = (cells != names).any(1)
            table = replace(table, cells=cells[data], lines=table.lines[data], header=tuple(names))
        return table.columns(np.flatnonzero((cells != "").any(0) | (is_header & (names != ""))))

    def columns(self, kept: Iterable[int]) -> "Table":
        kept = list(kept)
        header = tuple(self.header[column] for column in kept) if self.header else ()
        return replace(self, cells=self.cells[:, kept], header=header)

    def recurring(self, matters: Callable[[str], bool]) -> set[str]:
        """The plain names in the top rows that also stand in a different row, and so are data."""
        found = set()
        for cell in {cell for cell in self.cells[:HEADER_WITHIN].flat if matters(plain_name(cell))}:
            rows = self.cells[(self.cells == cell).any(1)]
            if (rows != rows[0]).any():
                found.add(plain_name(cell))
        return found

    def find_header(self, recognise: Callable[[list[str]], bool], notes: list[str]) -> "Table":
        """The table below the first row that ``recognise`` takes for its header, if any.

        Rows of one cell at the top are titles.
        """
        filled = (self.cells[:HEADER_WITHIN] != "").sum(1)
        rows = [[plain_name(cell) for cell in row] for row in self.cells[:HEADER_WITHIN]]
        found = next(
            (row for row, names in enumerate(rows) if filled[row] > 1 and recognise(names)), None
        )
        skipped = int((filled > 1).argmax()) if found is None else found
        if skipped:
            notes.append(f"{self.path.name}: rows above line {self.lines[skipped]} read as a title")
        if found is not None:
            return self.below(found)
        return self.below(skipped - 1, is_header=False) if skipped else self

    def with_first_row_as_header(self, notes: list[str]) -> "Table":
        names = ", ".join(self.cells[0][:3])
        notes.append(f"{self.path.name}: line {self.lines[0]} ({names}) read as column names")
        return self.below(0)

    def named(self, names: Collection[str]) -> list[int]:
        return [column for column, name in enumerate(self.header) if plain_name(name) in names]

    def ids(self, column: int) -> np.ndarray:
        if len(empty := np.flatnonzero(self.cells[:, column] == "")):
            raise self.error(empty[0], "a node id is missing. Fill it in, or remove the row.")
        return self.cells[:, column]

    def is_numeric(self, column: int) -> bool:
        """Whether the column is meant as numbers: some cell is one."""
        return any(_is_number(cell) for cell in pd.unique(self.cells[:, column]))

    def numbers(self, columns: list[int]) -> np.ndarray:
        """(rows, len(columns)), all finite."""
        codes, texts = pd.factorize(self.cells[:, columns].ravel())
        commas = [text for text in texts if re.fullmatch(r"[-+]?\d+,\d+(?:[eE][-+]?\d+)?", text)]
        # "1,234" alone could be either; "1,5" beside it, and no decimal point, settles it.
        decimal_comma = not all(re.fullmatch(r"[-+]?[1-9]\d{0,2},\d{3}", text) for text in commas)
        decimal_comma &= not any("." in text for text in texts)
        values = np.array(
            [_number(text.replace(",", ".") if decimal_comma else text) for text in texts]
        )
        if len(bad := np.flatnonzero(~np.isfinite(values))):
            row, column = divmod(int(np.argmax(codes == bad[0])), len(columns))
            name = self.header[columns[column]] if self.header else columns[column] + 1
            raise self.error(
                row,
                f"column {name} has '{texts[bad[0]]}', which is not a plain, finite number. "
                "Write it like 1234.5, with no thousands separator, or remove the row.",
            )
        return values[codes].reshape(-1, len(columns))


def _number(text: str) -> float:
    try:
        return float(unicodedata.normalize("NFKC", text).replace("\N{MINUS SIGN}", "-"))
    except ValueError:
        return _TRUTH.get(text.casefold(), np.nan)


def _is_number(text: str) -> bool:
    return bool(np.isfinite(_number(text.replace(",", "."))))


def _rows(text: str, delimiter: str) -> Any:
    return csv.reader(io.StringIO(text), delimiter=delimiter, skipinitialspace=True)


def _delimiter(text: str) -> str:
    """The one that splits most rows into the same number of cells; else spaces."""
    sample = "".join(islice((line for line in io.StringIO(text) if line.strip()), _SAMPLE_LINES))

    def regular_rows(delimiter: str) -> int:
        widths = Counter(len(row) for row in _rows(sample, delimiter) if len(row) > 1)
        return max(widths.values(), default=0)

    best = max(_DELIMITERS, key=regular_rows)
    rows = sample.count("\n")
    return best if 2 * regular_rows(best) >= min(rows, max(1, regular_rows(" "))) else " "


def read_table(path: Path) -> Table:
    text = unicodedata.normalize("NFC", read_text(path, MAX_BYTES))
    text = _NOT_DATA.sub("", text)
    if "}" in text:
        text = _ATTRIBUTES.sub(lambda found: found[1] or "1", text)
    if "\0" in text:
        line = text.count("\n", 0, text.index("\0")) + 1
        raise InputError(f"{path}, line {line}: it has a NUL character. Save it as UTF-8 text.")
    rows, lines, line = [], [], 0
    try:
        delimiter = _delimiter(text)
        reader = _rows(text.replace("\t", " ") if delimiter == " " else text, delimiter)
        for row in reader:
            if reader.line_num - line > HEADER_WITHIN:
                raise csv.Error("a quote opens here and does not close")
            cells = list(map(str.strip, row))
            while cells and not cells[-1]:
                cells.pop()
            if cells:
                rows.append(cells)
                lines.append(line + 1)
            line = reader.line_num
    except csv.Error as error:
        raise InputError(f"{path}, line {line + 1}: {error}. Check its quotes.") from None
    if not rows:
        raise InputError(f"{path}: the file is empty. Export it again.")
    return Table(path, _rectangle(path, rows, lines), np.array(lines), delimiter)


def _rectangle(path: Path, rows: list[list[str]], lines: list[int]) -> np.ndarray:
    """Short rows are filled with empty cells. A row that is longer than the first ones is an error."""
    widths = np.fromiter(map(len, rows), int, len(rows))
    width = max(widths[0], np.bincount(widths).argmax(), widths[:3].max() if widths[0] == 1 else 0)
    if len(long := np.flatnonzero(widths > width)) and len(long) * 10 < len(rows) + 10:
        raise InputError(
            f"{path}, line {lines[long[0]]}: {widths[long[0]]} cells, where other rows have {width}. "
            "Put text that holds the separator in quotes."
        )
    if len(rows) * widths.max() > 4 * widths.sum() + 1000:
        raise InputError(f"{path}: its rows differ widely in length. Give each the same columns.")
    for row in np.flatnonzero(widths < widths.max()):
        rows[row] += [""] * (widths.max() - widths[row])
    return np.array(rows, dtype=object)
