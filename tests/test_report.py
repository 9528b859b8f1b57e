import re
import shutil
import subprocess
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import scipy.stats
from hypothesis import given
from hypothesis import strategies as st

from elrdgl.grid.results import COLUMNS
from elrdgl.report.files import write_page, write_tables
from elrdgl.report.findings import gaps, headline
from elrdgl.report.latex import escaped, latex
from elrdgl.report.statistics import Score, area, lead, rauc
from elrdgl.report.summary import Report
from elrdgl.report.tables import tables
from elrdgl.report.verdict import verdict


def report(scores, **options):
    """Each entry is a list of fits, or such lists by split. None is a failure, and text a reason."""

    def outcome(value):
        if value is None or isinstance(value, str):
            return {"status": "n/a" if value else "failed", "note": value or "it diverged."}
        return {"status": "ok", "test_accuracy": value, "fit_seconds": 3.0, "train_seconds": 2.0}

    rows = [
        {"dataset": "d", "attack": attack, "budget": budget, "defense": defense, "split": split}
        | {"note": "", "won_by": ""}
        | outcome(value)
        for (attack, budget, defense), fits in scores.items()
        for split, values in (fits if isinstance(fits, dict) else {None: fits}).items()
        for value in values
    ]
    return Report("Title", pd.DataFrame(rows, columns=COLUMNS), ["Protocol."], **options)


def cells(table):
    return [
        [entry.text + entry.mark for entry in row[1:]] for block in table.blocks for row in block
    ]


samples = st.lists(st.integers(0, 1000), min_size=2, max_size=6, unique=True)


@given(samples, samples, st.integers(0, 1500))
def test_a_lead_on_one_split_is_welchs_test(first, second, gap):
    second = [value + gap for value in second]
    expected = scipy.stats.ttest_ind(first, second, equal_var=False)
    found = lead(Score(tuple(first)), Score(tuple(second)))
    assert (found.p, found.points + found.margin) == pytest.approx(
        (expected.pvalue, expected.confidence_interval().high)
    )


def test_over_splits_the_unit_is_a_splits_mean_and_the_test_is_paired():
    random = np.random.default_rng(0)
    first = 70 + random.normal(0, 5, (5, 1)) + random.normal(0, 0.3, (5, 3))
    second = first - 1 + random.normal(0, 0.3, (5, 3))
    ours, theirs = (
        Score(tuple(x.flat), splits=tuple(np.repeat(range(5), 3))) for x in (first, second)
    )
    interval = scipy.stats.ttest_1samp(first.mean(1), 0).confidence_interval()
    assert (ours.mean - ours.margin, ours.mean + ours.margin) == pytest.approx(interval)
    expected, found = scipy.stats.ttest_rel(first.mean(1), second.mean(1)), lead(ours, theirs)
    assert (found.p, found.points - found.margin) == pytest.approx(
        (expected.pvalue, expected.confidence_interval().low)
    )
    assert found.is_clear and scipy.stats.ttest_ind(first.flat, second.flat).pvalue > 0.05


@pytest.mark.parametrize(
    ("runs", "mark", "finding"),
    [(1, "", "too few runs"), (2, "", "too few runs"), (3, "tied", "no defense is clearly ahead")],
)
def test_too_few_splits_claim_no_tie(runs, mark, finding):
    means = {"A": [80, 82, 84], "B": [79, 81, 85.5]}
    made = report(
        {("one", 0.1, name): {s: [own[s]] for s in range(runs)} for name, own in means.items()}
    )
    assert [entry.mark for entry in [*tables(made)][1].blocks[0][0][2:]] == ["best", mark]
    assert finding in headline(made)


def test_fewer_splits_and_attacks_are_marked_and_win_nothing():
    full = {0: [90], 1: [70], 2: [71]}
    scores = {
        ("weak", 0.1, "A"): full,
        ("weak", 0.1, "Costly"): full,
        ("weak", 0.1, "Spared"): {0: [99], 1: [98], 2: [97]},
        ("strong", 0.1, "A"): {0: [89], 1: [69], 2: [70]},
        ("strong", 0.1, "Costly"): {0: [85]},  # a higher mean, but on the easy split alone
    }
    found = {table.title: cells(table)[0] for table in tables(report(scores))}
    assert found["strong"] == ["10%", "76.0 ± 28.0best", "85.0 [1 split]"]
    assert found["worst case"][2:] == ["85.0 [1 split] strong", "≤ 98.0 ± 2.5 weak"]


def test_the_report_opens_with_the_result_and_explains_what_is_missing(tmp_path):
    scores = {}
    for attack in ("one", "two"):
        scores |= {(attack, 0, "A"): [80, 81, 82], (attack, 0, "B"): [80, 80, 82]}
    scores |= {("one", 0.1, "A"): [50, 51, 52], ("one", 0.1, "B"): [70, 71, 72]}
    scores |= {("one", 0.1, "C"): [40], ("two", 0.1, "C"): ["it has no gradient."]}
    scores[("one", 0.1, "C")] *= 3
    write_tables(made := report(scores), tmp_path)
    opening = (tmp_path / "tables.md").read_text().split("\n\n")[1]
    assert opening.startswith("B is clearly the best on d, one 10%, by 20.0 points of accuracy.")
    assert "On 1 of 2 graphs no defense is clearly ahead" in opening
    assert gaps(made) == ["C is n/a on d, under two: it has no gradient."]


def test_latex_is_ascii():
    assert escaped("τ=Δ² é ß 中") == r"$\tau$=$\Delta$\textsuperscript{2} \'{e} {\ss} {[}U+4E2D]"


def wide_and_long():
    names = [f"Défense τ_{number} & more ≥" for number in range(14)] + ["A long label " * 8]
    splits = {0: [50, 52], 1: [60, 62]}
    return report({("a", b / 100, name): splits for b in range(55) for name in names})


def test_latex_splits_a_large_table_and_loses_nothing():
    text = latex(wide_and_long())
    labels = re.findall(r"\\label\{(.*)\}", text)
    assert len(set(labels)) == len(labels) == text.count(r"\caption") > 3
    assert text.count(r"\textbf{56.0 $\pm$") == 15 * (55 + 1)  # and the areas
    assert text.isascii()


@pytest.mark.skipif(not shutil.which("pdflatex"), reason="needs LaTeX")
def test_latex_compiles_in_two_columns_without_overflow(tmp_path):
    start = r"\documentclass[twocolumn]{article}\usepackage{booktabs}\begin{document}"
    (tmp_path / "paper.tex").write_text(f"{start}\n{latex(wide_and_long())}\n\\end{{document}}")
    command = ["pdflatex", "-halt-on-error", "-interaction=nonstopmode", "paper.tex"]
    log = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, check=True).stdout
    assert not re.findall("Overfull.*|Float too large.*|.*multiply defined", log)


def test_the_area_is_a_mean_over_the_range():
    assert area([0.25, 0, 0.05], [60, 80, 60]) == pytest.approx(62)


def test_marks_quotes_worst_case_and_times():
    scores = {
        ("one", 0.1, "A"): [80, 82, 84],
        ("one", 0.1, "B"): [79, 81, 83],
        ("one", 0.1, "C"): [50, 51, 52],
        ("two", 0.1, "A"): [70, 70, None],
        ("two", 0.1, "B"): [90],
        ("two", 0.1, "C"): [None],
        ("two", 0.1, "Slow"): [10],
    }
    options = {
        "quoted": {"one": {"d": {"A": {0.1: 83.5}}}},
        "source": "a paper",
        "stretch": {"Slow": 100},
    }
    _, one, quoted, two, worst, times = tables(report(scores, timing=True, **options))
    assert cells(one) == [["10%", "82.0 (2.0)best", "81.0 (2.0)tied", "51.0 (1.0)"]]
    assert ("quoted from a paper" in quoted.title, cells(quoted)) == (
        True,
        [["10%", "82.0 / 83.5 (-1.5)"]],
    )
    assert cells(two) == [["10%", "70.0 (0.0), 1 failed", "90.0best", "failed", "-"]]
    assert cells(worst) == [
        ["10%", "70.0 (0.0) two, 1 failed", "81.0 (2.0) onebest", "failed", "-"]
    ]
    assert cells(times)[-1] == ["Slow", "200.00 (extrapolated)", "201.00 (extrapolated)"]


def test_users_text_stays_text(tmp_path):
    names = "=1+1", "<b>", "a_b%", "$\\input{x}$|", "_hidden"
    made = report({("../up", budget, name): [50, 60] for budget in (0, 0.1) for name in names})
    write_tables(made, tmp_path / "out")
    write_page(made, tmp_path / "out")
    text = {path.suffix: path.read_text(errors="replace") for path in Path("out").iterdir()}
    assert ",'=1+1," in text[".csv"]
    assert ("&lt;b&gt;" in text[".html"], "<b>" in text[".html"]) == (True, False)
    assert r"\textless{}b\textgreater{} & a\_b\% & \$\textbackslash{}input\{x\}\$" in text[".tex"]
    assert r"| \<b\> | a\_b% | \$\\input{x}\$\| |" in text[".md"]
    assert ("/CIDFontType2" in text[".pdf"], "/Type3" in text[".pdf"]) == (True, False)
    assert Path("out/plot_up.pdf").exists()
    assert 'src="http' not in text[".html"]


def test_rauc_counts_only_what_is_above_the_floor():
    assert rauc([0, 0.1], [80, 80], 60) == pytest.approx(0.5)
    assert rauc([0.1, 0], [40, 80], 60) == pytest.approx(0.125, abs=1e-4)


@pytest.mark.parametrize(
    ("left", "finding"), [(75, "Mine holds"), (50, "Mine is not robust"), (None, "no verdict")]
)
def test_the_verdict_turns_on_the_model_without_edges(left, finding):
    scores = {"Mine": (85, left), "GCN": (84, 49.5), "Floor": (70, 70)}
    fits = {
        ("poisoning", budget, name): [pair[budget > 0]]
        for name, pair in scores.items()
        for budget in (0, 0.1)
    }
    sentence = verdict(report(fits, subject="Mine", baseline="Floor"))
    assert finding in sentence
    if left == 50:
        assert sentence.endswith(
            "from 85.0% to 50.0%, level with GCN (49.5%) and below a model without edges (70.0%)."
        )
