"""Tables for a two-column paper. They need booktabs alone, and are ASCII, so any engine reads them."""

import unicodedata
from collections.abc import Iterable, Iterator
from dataclasses import replace
from itertools import pairwise
from math import ceil

from elrdgl.report.findings import gaps
from elrdgl.report.names import Slugs
from elrdgl.report.summary import Report
from elrdgl.report.tables import Entry, Table, tables

# In points: a column and a page of the narrowest usual style, and the room between two cells.
_COLUMN, _PAGE, _GAP = 215, 455, 6
_WIDEST_CELL = 110  # longer text wraps
_WIDTHS = {
    ".,:;'il": 2.4,
    " -fj": 2.85,
    "()[]Irst": 3.35,
    "0123456789acegoz": 4.25,
    "bdhknpquvxyJS": 4.75,
    "mMW%": 8.0,
}
_ROWS_PER_PAGE = 48
_FLOATS_AT_ONCE = 30  # LaTeX holds 52

_MATHEMATICS = {
    **{"±": "pm", "≤": "leq", "≥": "geq", "≠": "neq", "≈": "approx", "∞": "infty", "·": "cdot"},
    **{"→": "rightarrow", "←": "leftarrow", "†": "dagger", "‡": "ddagger", "°": "circ"},
    **{"\N{MULTIPLICATION SIGN}": "times", "\N{SCRIPT SMALL L}": "ell", "‖": "Vert"},
}
_LETTERS = {"ß": "ss", "ø": "o", "Ø": "O", "æ": "ae", "Æ": "AE", "œ": "oe", "ł": "l", "Ł": "L"}
_GREEK = (
    "alpha beta gamma delta epsilon zeta eta theta iota kappa lambda mu nu xi o pi rho varsigma "
    "sigma tau upsilon phi chi psi omega"
)
_CAPITAL_GREEK = (
    "A B Gamma Delta E Z H Theta I K Lambda M N Xi O Pi P - Sigma T Upsilon Phi X Psi Omega"
)
_SYMBOLS = {
    **{symbol: f"\\{symbol}" for symbol in "&%$#_{}"},
    "\\": r"\textbackslash{}",
    "~": r"\textasciitilde{}",
    "^": r"\textasciicircum{}",
    "<": r"\textless{}",
    ">": r"\textgreater{}",
    "|": r"\textbar{}",
    '"': "''",
    # After a row's end, these would be read as its options.
    "[": "{[}",
    "*": "{*}",
    **{letter: rf"{{\{name}}}" for letter, name in _LETTERS.items()},
    **{"\N{EN DASH}": "--", "\N{EM DASH}": "---", "\N{MINUS SIGN}": "$-$"},
    **{"\u2018": "`", "\u2019": "'", "“": "``", "”": "''"},  # quotation marks
    **{symbol: f"$\\{name}$" for symbol, name in _MATHEMATICS.items()},
    **{
        chr(code): name if len(name) == 1 else f"$\\{name}$"
        for first, names in ((0x3B1, _GREEK), (0x391, _CAPITAL_GREEK))
        for code, name in enumerate(names.split(), first)
    },
}
_ACCENTS = dict(
    zip(
        "\u0300\u0301\u0302\u0303\u0304\u0306\u0307\u0308\u030a\u030b\u030c\u0327",
        "`'^~=u.\"rHvc",
        strict=True,
    )
)


def _character(character: str) -> str:
    """One that LaTeX's own fonts lack is given by its code point."""
    if character in _SYMBOLS or " " <= character <= "~":
        return _SYMBOLS.get(character, character)
    parts = unicodedata.normalize("NFKD", character)
    if parts[1:] in _ACCENTS and parts[0].isascii():
        return f"\\{_ACCENTS[parts[1]]}{{{_character(parts[0])}}}"
    if parts == character:
        return f"{{[}}U+{ord(character):04X}]"
    plain = "".join(map(_character, parts))
    script = {"<super>": "textsuperscript", "<sub>": "textsubscript"}
    command = script.get(unicodedata.decomposition(character).partition(" ")[0])
    return f"\\{command}{{{plain}}}" if command else plain


def escaped(text: str) -> str:
    return "".join(map(_character, unicodedata.normalize("NFC", " ".join(text.split()))))


def _width(entry: Entry) -> float:
    """That of Computer Modern at 8 points, which is wider than Times, or a little more."""

    def points(character: str) -> float:
        if _character(character).startswith("{[}U+"):
            return 40
        return next((width for group, width in _WIDTHS.items() if character in group), 6.6)

    return sum(map(points, entry.text)) * (1.16 if entry.mark == "best" else 1)


def _widths(table: Table) -> list[float]:
    rows = [[*map(Entry, table.header)], *(row for block in table.blocks for row in block)]
    return [max(map(_width, column)) for column in zip(*rows, strict=True)]


def _total(widths: Iterable[float]) -> float:
    return sum(min(width, _WIDEST_CELL) + _GAP for width in widths)


def _side_by_side(table: Table) -> list[Table]:
    """The fewest parts, of about as many columns each, that fit the page."""
    widths, size = _widths(table), len(table.header) - 2
    for number in range(1, size + 1):
        edges = [2 - (-size * part // number) for part in range(number + 1)]
        spans = list(pairwise(edges))
        if all(_total(widths[:2] + widths[first:last]) <= _PAGE for first, last in spans):
            break
    return [table.columns(*span) for span in spans]


def _height(row: list[Entry]) -> int:
    return max(ceil(_width(entry) / _WIDEST_CELL) for entry in row)


def _pages(table: Table) -> list[list[Table]]:
    """For each float, the parts that it stacks."""
    pages: list[list[Table]] = []
    room = 0
    for part in _side_by_side(table):
        current = None
        for block in part.blocks:
            for index, row in enumerate(block):
                # A block starts a new page rather than break, if that keeps it whole.
                ahead = block if index == 0 else [row]
                if room < min(sum(map(_height, ahead)), _ROWS_PER_PAGE - 2) + 2 * (not current):
                    pages.append([])
                    room, current = _ROWS_PER_PAGE, None
                if current is None:
                    pages[-1].append(current := replace(part, blocks=[[]]))
                    room -= 2
                elif index == 0:
                    current.blocks.append([])
                current.blocks[-1].append(row)
                room -= _height(row)
    return pages


def _tabular(table: Table) -> Iterator[str]:
    forms = {"": "%s", "best": r"\textbf{%s}", "tied": r"\underline{%s}"}

    def line(row: Iterable[Entry]) -> str:
        return " & ".join(forms[entry.mark] % escaped(entry.text) for entry in row) + r" \\"

    columns = (
        f"p{{{_WIDEST_CELL}pt}}" if width > _WIDEST_CELL else "l" if index < 2 else "r"
        for index, width in enumerate(_widths(table))
    )
    yield from (rf"\begin{{tabular}}{{{''.join(columns)}}}", r"\toprule")
    yield line(map(Entry, table.header))
    for block in table.blocks:
        yield from (r"\midrule", *map(line, block))
    yield from (r"\bottomrule", r"\end{tabular}\par\smallskip")


def _float(parts: list[Table], caption: str, label: str) -> Iterator[str]:
    kind = "table" if all(_total(_widths(part)) <= _COLUMN for part in parts) else "table*"
    yield rf"\begin{{{kind}}}[tp]"
    yield rf"\caption{{{escaped(caption)}}}\label{{{label}}}"
    yield rf"\smallskip\centering\footnotesize\setlength{{\tabcolsep}}{{{_GAP // 2}pt}}"
    for part in parts:
        yield from _tabular(part)
    yield from (rf"\end{{{kind}}}", "")


def latex(report: Report) -> str:
    lines, slug = [r"% Needs \usepackage{booktabs}."], Slugs("-")
    lines += [f"% {escaped(sentence)}" for sentence in (*report.protocol, *gaps(report))]
    floats = (page for table in tables(report) for page in enumerate(_pages(table)))
    for count, (page, parts) in enumerate(floats, 1):
        title = f"{report.title}: {parts[0].title}"
        caption = f"{title}, continued." if page else f"{title}. {parts[0].legend}"
        lines += _float(parts, caption, "tab:" + slug(f"{report.title[:30]} {parts[0].title}"))
        if count % _FLOATS_AT_ONCE == 0:
            lines.append(r"\clearpage")
    return "\n".join(lines)
