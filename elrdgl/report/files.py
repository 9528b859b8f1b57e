"""Writes a report's files."""

import base64
import shutil
import warnings
from pathlib import Path
from typing import Any

from elrdgl.core.hashing import fingerprint
from elrdgl.paths import replacing, write_text
from elrdgl.report import formats, verdict
from elrdgl.report.findings import gaps, headline
from elrdgl.report.latex import latex
from elrdgl.report.names import Slugs
from elrdgl.report.summary import Report
from elrdgl.report.tables import tables

_HERE = Path(__file__).parent
# What shows that a file of each name is one that we wrote.
REPORT_MARKS = {
    "results.csv": rb"^dataset,.*,defense,",
    "tables.md": rb"(?s)^# .*(%s|Test accuracy in percent: mean)" % formats.MARKDOWN_MARK.encode(),
    "tables.tex": rb"^% Needs \\usepackage\{booktabs\}",
    "report.html": rb'<link rel="icon" href="data:,">',
    "plot_*.png": rb"Subject\0[0-9a-f]{32}",
    "plot_*.pdf": rb"/Subject \([0-9a-f]{32}\)",
}


def write_tables(report: Report, out: Path) -> None:
    """The quick part, which a run also writes on its way."""
    formats.write_csv(out / "results.csv", report.rows)
    write_text(out / "tables.md", formats.markdown(report))
    write_text(out / "tables.tex", latex(report))


def write_page(report: Report, out: Path, earlier: Path | None = None) -> None:
    """The plots, as PNG and PDF, and the page. A plot in ``earlier`` is reused if it is current."""
    import jinja2

    defenses = list(dict.fromkeys(report.compared.defense))
    plots: dict[str, tuple[Any, ...]] = {
        panels[0].title: (
            "against_budget",
            panels,
            defenses,
            sorted(report.floors),
            report.baseline,
        )
        for metric in report.metrics
        for panels in report.sections(metric)
        if any(len(panel.budgets) > 1 for panel in panels)
    }
    plots |= {each.title: ("against_parameter", each) for each in report.sensitivities()}
    slug = Slugs("_")
    images = {
        title: base64.b64encode(_draw(out / f"plot_{slug(title)}", earlier, *plot)).decode()
        for title, plot in plots.items()
    }
    template = jinja2.Template((_HERE / "page.html").read_text(encoding="utf-8"), autoescape=True)
    findings = {"verdict": verdict.verdict(report), "warnings": verdict.warnings(report)}
    findings |= {"headline": headline(report), "gaps": gaps(report)}
    page = template.render(report=report, tables=list(tables(report)), images=images, **findings)
    write_text(out / "report.html", page)


def _draw(stem: Path, earlier: Path | None, function: str, *arguments: Any) -> bytes:
    """Write the figure of a ``function`` in ``plots``, and give its PNG."""
    png, pdf = stem.with_suffix(".png"), stem.with_suffix(".pdf")
    # Drawing takes longer than all else in a finished grid, so a picture records its input.
    stamp = fingerprint(repr(arguments), (_HERE / "plots.py").read_text(encoding="utf-8"))
    drawn = [earlier / path.name for path in (png, pdf)] if earlier else []
    if drawn and all(path.is_file() and stamp.encode() in path.read_bytes() for path in drawn):
        for path in drawn:
            shutil.copy2(path, stem.parent)
        return png.read_bytes()

    from matplotlib import rc_context

    from elrdgl.report import plots

    figure = getattr(plots, function)(*arguments)
    for path in (pdf, png):
        fonts = rc_context({"pdf.fonttype": 42})  # publishers refuse Matplotlib's usual Type 3
        with replacing(path) as scratch, fonts, warnings.catch_warnings():
            warnings.filterwarnings("ignore", "Glyph .* missing")
            figure.savefig(scratch, dpi=130, metadata={"Subject": stamp})
    return png.read_bytes()
