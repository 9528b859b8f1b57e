"""What cells of text stand for: ids, numbers, dates or nothing. Arrow keeps long columns cheap."""

import re
import unicodedata
from collections.abc import Iterable
from contextlib import suppress
from decimal import Decimal
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

type Texts = pa.LargeStringArray

# A spreadsheet runs a cell that starts like this, unless it is just a number.
FORMULA = re.compile(r"(?!-\d+(\.\d+)?$)'*[=+\-@\t\r]")

MISSING = "", "na", "n/a", "n.a.", "nan", "nat", "null", "none", "?", "#n/a", "<na>", "\\n"
_NO_VALUE = *MISSING, "-", "--", ".", "\N{EN DASH}", "\N{EM DASH}", "unknown", "missing"
_TRUTHS = {"true": 1.0, "false": 0.0, "yes": 1.0, "no": 0.0}
_DECORATION = re.compile(r"[$€£¥%]|(?<=\d)[ '\N{RIGHT SINGLE QUOTATION MARK}](?=\d{3}\b)")
_NUMBER_LIKE = r"(?i)^[^\pL]*\p{Nd}[^\pL]*(e[-+]?\d+)?$|^(true|false|yes|no|[-+]?inf(inity)?)$"
_WHOLE = r"^-?\d+(\.0+|(\.\d+)?[eE]\+\d\d?)?$"
# From here up, a spreadsheet shows a number in exponent notation and drops its last digits.
_EXACT_BELOW = 10**11
_DATE_LIKE = (
    r"(?i)^(\d{4}[-/]\d\d?[-/]\d\d?|\d{4}-\d\d|\d\d?[-/.]\d\d?[-/.]\d{2,4}"
    r"|\d\d?[ -][a-z]{3,9}[ ,-]+\d{2,4}|[a-z]{3,9}\.? \d\d?,? \d{4})([T ,]+\d\d?:.*)?$"
)
_DAY_AND_MONTH = r"^(\d\d?)[-/.](\d\d?)[-/.]\d{2,4}"


def texts(values: Iterable[Any]) -> Texts:
    return pa.array([str(value) for value in values], pa.large_string())


def array(values: Any) -> np.ndarray:
    return values.to_numpy(zero_copy_only=False)


def lengths(cells: Texts) -> np.ndarray:
    return array(pc.binary_length(cells))


def matches(cells: Texts, pattern: str) -> np.ndarray:
    return array(pc.match_substring_regex(cells, pattern))


def among(cells: Texts, others: Texts) -> np.ndarray:
    return array(pc.is_in(cells, others))


def positions(cells: Texts, others: Texts) -> np.ndarray:
    """Where each cell first stands among ``others``, or -1."""
    return array(pc.index_in(cells, others).fill_null(-1)).astype(np.int64)


def factorize(cells: Texts) -> tuple[np.ndarray, Texts]:
    encoded = cells.dictionary_encode()
    return array(encoded.indices), encoded.dictionary


def all_digits(cells: Texts) -> bool:
    return bool(pc.all(pc.ascii_is_decimal(cells)).as_py())


def is_missing(cells: Texts) -> np.ndarray:
    return among(pc.utf8_lower(cells), texts(_NO_VALUE))


def as_ids(cells: Texts) -> Texts:
    """Among whole numbers, "12.0" and "1.2e+01" are 12: pandas, R and NumPy write it so."""
    if all_digits(cells) or not matches(cells[:100], _WHOLE).all():
        return cells
    codes, distinct = factorize(cells)
    if not matches(distinct, _WHOLE).all():
        return cells
    return texts(map(_whole, distinct.to_pylist())).take(codes)


def _whole(text: str) -> str:
    if text.isdigit():
        return text
    value: Any = Decimal(text)
    exact = value == int(value) and (value < _EXACT_BELOW or value.as_tuple().exponent <= 0)
    return str(int(value)) if exact else text


def numbers(cells: Texts) -> np.ndarray:
    """NaN for a cell that is no number, or that could be two, as "1,234" alone can."""
    with suppress(pa.ArrowInvalid):
        # A failed cast costs many times a good one, so a few cells go first.
        cells[:100].cast(pa.float64())
        return array(cells.cast(pa.float64()))
    codes, distinct = factorize(cells)
    values, likely = np.full(len(distinct), np.nan), matches(distinct, _NUMBER_LIKE)
    written = [_undecorated(text) for text in distinct.filter(likely).to_pylist()]
    separators = _separators(written)
    values[likely] = [_number(text, *separators) for text in written]
    return values[codes]


def _undecorated(text: str) -> str:
    text = unicodedata.normalize("NFKC", text).replace("\N{MINUS SIGN}", "-")
    return re.sub(r"^\((.*)\)$", r"-\1", _DECORATION.sub("", text).strip())


def _separators(written: list[str]) -> tuple[str, str]:
    """The thousands separator, if the column shows that it has one, and the decimal mark."""
    commas = [text for text in written if "," in text]
    if not commas:
        return "", "."
    if any(not re.fullmatch(r"[-+]?[1-9]\d{0,2}(,\d{3})+(\.\d+)?", text) for text in commas):
        grouped = any(re.search(r"\.\d{3}[.,]", text) for text in written)
        return "." * grouped, ","
    return "," * any("." in text or text.count(",") > 1 for text in written), "."


def _number(text: str, thousands: str, mark: str) -> float:
    if thousands:
        text = re.sub(rf"(?<=\d)[{thousands}](?=\d{{3}}\b)", "", text)
    try:
        # With a decimal comma, a point is a mistake.
        return float(text.replace(".", "?").replace(",", ".") if mark == "," else text)
    except ValueError:
        return _TRUTHS.get(text.casefold(), np.nan)


def are_dates(cells: Texts) -> bool:
    given = cells.filter(~is_missing(cells))[:1000]
    return len(given) > 0 and matches(given, _DATE_LIKE).mean() >= 0.9


def day_first(cells: Texts) -> bool | None:
    """Whether dates are written like 31/12/2024. None if that matters and no date shows it."""
    written = pd.Series(pc.unique(cells).filter(matches(pc.unique(cells), _DAY_AND_MONTH)))
    if written.empty:
        return False
    first, second = written.astype(object).str.extract(_DAY_AND_MONTH).astype(int).max()
    if max(first, second) > 12:
        return bool(first > 12)
    return True if "." in written[0][:3] else None


def days(cells: Texts, dayfirst: bool) -> np.ndarray:
    """Days since 1970; NaN for a cell that is no date."""
    codes, distinct = factorize(cells)
    written = pd.Series(array(distinct), dtype=object)
    moments = np.full(len(written), np.nan)
    iso = matches(distinct, r"^\d{4}-\d\d(-\d\d([T ]\d\d:[\d:.+Z-]+)?)?$")
    swapped = matches(distinct, _DAY_AND_MONTH) & dayfirst
    others = matches(distinct, _DATE_LIKE) & ~iso & ~swapped
    for rows, form in ((iso, "ISO8601"), (swapped, "mixed"), (others, "mixed")):
        found = pd.to_datetime(
            written[rows], errors="coerce", utc=True, format=form, dayfirst=rows is swapped
        )
        moments[rows] = (found - pd.Timestamp(0, tz="UTC")) / pd.Timedelta(days=1)
    return moments[codes]


def look_alike(names: Iterable[str]) -> tuple[str, str] | None:
    """Two different words that differ only in case, the width of their letters or a full stop."""
    seen: dict[str, str] = {}
    for name in names:
        key = unicodedata.normalize("NFKC", name).casefold().removesuffix(".")
        if len(key) > 1 and seen.setdefault(key, name) != name:
            return seen[key], name
    return None


def in_order(names: Texts) -> Texts:
    """Distinct names in an order that does not depend on the input's: whole numbers by value."""
    names = pc.unique(names)
    size = np.where(array(pc.utf8_is_digit(names)), array(pc.utf8_length(names)), 2**62)
    keys = pa.table({"size": size, "name": names})
    return names.take(pc.sort_indices(keys, [("size", "ascending"), ("name", "ascending")]))


def unescaped(names: Texts, listed: Texts, only_if_better: bool = False) -> Texts:
    """Without the apostrophe that our own CSV files put before a would-be formula.

    ``listed`` are the same names from another table, which show whether it belongs to them.
    """
    if not pc.any(pc.starts_with(names, "'")).as_py():
        return names
    written = names.to_pylist()
    if any(FORMULA.match(name) and name[0] != "'" for name in written):  # not written by us
        return names
    plain = texts(name[1:] if name[:1] == "'" and FORMULA.match(name) else name for name in written)
    gain = among(plain, listed).sum() - among(names, listed).sum()
    return plain if gain >= only_if_better else names
