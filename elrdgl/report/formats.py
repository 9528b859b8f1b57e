"""Tables as Markdown, terminal output and CSV. Users' text stays text in each."""

import re
from pathlib import Path

import pandas as pd
import rich.box
import rich.table
import rich.text

from elrdgl.data.cells import FORMULA
from elrdgl.paths import write_text
from elrdgl.report.findings import gaps, headline
from elrdgl.report.summary import Report
from elrdgl.report.tables import Table, tables
from elrdgl.report.verdict import verdict, warnings

MARKDOWN_MARK = "<!-- Written by elrdgl. -->"


def _markdown(text: str) -> str:
    return re.sub(r"([\\`*_\[\]<>|&~$#])", r"\\\1", " ".join(text.split()))


def markdown_table(table: Table) -> str:
    forms = {"": "{}", "best": "**{}**", "tied": "<u>{}</u>"}
    lines = [map(_markdown, table.header), ["---"] * 2 + ["--:"] * (len(table.header) - 2)]
    for block in table.blocks:
        lines += [
            [forms[entry.mark].format(_markdown(entry.text)) for entry in row] for row in block
        ]
    return "\n".join(f"| {' | '.join(line)} |" for line in lines)


def markdown(report: Report) -> str:
    opening = filter(None, [verdict(report), headline(report)])
    parts = [f"# {_markdown(report.title)}", *map(_markdown, opening)]
    for table in tables(report):
        parts += [f"## {_markdown(table.title)}", markdown_table(table), _markdown(table.legend)]
    lists = {
        "Missing figures": gaps(report),
        "Signs of a weak evaluation": warnings(report),
        "Protocol": report.protocol,
    }
    for title, sentences in lists.items():
        if sentences:
            parts += [f"## {title}", "\n".join(f"- {_markdown(each)}" for each in sentences)]
    return "\n\n".join([*filter(None, parts), MARKDOWN_MARK]) + "\n"


def terminal_table(table: Table) -> rich.table.Table:
    styles = {"": "", "best": "bold", "tied": "underline"}
    drawn = rich.table.Table(
        title=rich.text.Text(table.title), box=rich.box.SIMPLE_HEAD, padding=(0, 1, 0, 0)
    )
    for index, name in enumerate(table.header):
        drawn.add_column(rich.text.Text(name), justify="left" if index < 2 else "right")
    for block in table.blocks:
        for row in block:
            drawn.add_row(*(rich.text.Text(entry.text, styles[entry.mark]) for entry in row))
        drawn.add_section()
    return drawn


def write_csv(path: Path, rows: pd.DataFrame) -> None:
    """Text that a spreadsheet would run as a formula gets a leading apostrophe."""

    def inert(value: object) -> object:
        return f"'{value}" if isinstance(value, str) and FORMULA.match(value) else value

    texts = {name: rows[name].map(inert) for name in rows if rows[name].dtype.kind == "O"}
    write_text(path, rows.assign(**texts).to_csv(index=False, lineterminator="\n"))
