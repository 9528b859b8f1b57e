"""Sweeps, metrics, and attacks on a part of the grid."""

from pathlib import Path

import pandas as pd
import pytest
from sklearn.metrics import f1_score, roc_auc_score

import elrdgl
from elrdgl.report.sweeps import Sweep
from tests.helpers import write

DATA = {"nodes": 90, "classes": 3, "degree": 6, "features": 20}
GRID = f"""
datasets:
  - {{name: tiny, synthetic: {DATA}, splits: [0, 1]}}
attacks:
  random: {{use: random, budgets: [0, 0.5]}}
defenses:
  GCN: {{use: gcn, params: {{epochs: 5}}}}
"""


def run(cli, grid):
    status, output = cli("grid", write("grid.yaml", grid))
    assert status == 0, output
    return pd.read_csv("results/grid/results.csv"), output


def test_an_attack_meets_only_its_defenses_and_splits(cli):
    limits = "budgets: [0.5], defenses: [GCN, B], splits: {B: [1]}"
    grid = GRID.replace("budgets: [0, 0.5]", limits) + "  B: {like: GCN}\n  C: {like: GCN}\n"
    rows, output = run(cli, grid)
    assert rows.groupby("defense").split.agg(list).to_dict() == {"GCN": [0, 1], "B": [1]}
    assert "[1 split]" in output
    fewer = write("fewer.yaml", "include: grid.yaml\ndefenses: {B: false}")
    assert "2 cells" in cli("grid", fewer, "--dry-run")[1]


def test_metrics_are_scikit_learns_also_after_a_run_without_them(cli):
    run(cli, GRID)
    rows, output = run(cli, GRID + "metrics: [accuracy, macro_f1, auroc]")
    dataset = elrdgl.load(elrdgl.Synthetic(**DATA), split={"seed": 0})
    fitted, test = elrdgl.get_defense("gcn", epochs=5).fit(dataset), dataset.split.test
    f1 = f1_score(dataset.labels[test], fitted.predictions[test], average="macro")
    auroc = roc_auc_score(dataset.labels[test], fitted.probabilities[test], multi_class="ovr")
    assert [rows.test_macro_f1[0], rows.test_auroc[0]] == pytest.approx(
        [100 * f1, 100 * auroc], abs=1e-3
    )
    assert "random, AUROC" in output


def test_a_sweep_tables_the_setting_that_validates_best(cli):
    grid = GRID.replace("{epochs: 5}", "{hidden: 9}, sweep: {epochs: [1, 30], hidden: [2, 16]}")
    rows, output = run(cli, grid + "  Short: {like: GCN, params: {epochs: 1, hidden: 2}}")
    tried, chosen = rows[rows.defense.str.startswith("GCN (")], rows[rows.defense == "GCN"]
    best = tried.loc[tried.groupby(["split", "budget"]).val_accuracy.idxmax()]
    assert (len(tried), len(rows)) == (16, 24)
    assert [f"GCN ({text})" for text in chosen.chosen] == best.defense.tolist()
    assert chosen.test_accuracy.tolist() == best.test_accuracy.tolist()
    assert "GCN (" not in output
    assert Path("results/grid/plot_random_gcn_by_epochs.pdf").exists()


@pytest.mark.parametrize(
    ("evasions", "expected"), [((), "k=1 k=2 k=2 k=2"), (["a"], "k=1 k=1 k=2 k=2")]
)
def test_the_choice_sees_one_splits_validation_nodes_before_any_evasion(evasions, expected):
    validation = {(0, 0): (80, 70), (0, 0.1): (50, 60), (1, 0): (70, 71), (1, 0.1): (None, 10)}
    common = {"dataset": "d", "attack": "a", "attack_seed": 0, "attacked_through": "", "chosen": ""}
    rows = pd.DataFrame(
        common
        | {"split": split, "budget": budget, "defense": name}
        | {"val_accuracy": value, "test_accuracy": 100 - (value or 0)}
        for (split, budget), values in validation.items()
        for name, value in zip(("one", "two"), values, strict=True)
    )
    sweep = Sweep("D", {"one": {"k": 1}, "two": {"k": 2}}, evasions=evasions)
    assert " ".join(sweep.choose(rows).chosen) == expected


SWEPT = GRID.replace("{epochs: 5}", "{}, sweep: {hidden: [2, 4]}")


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("[0, 0.5]", "[0], defenses: [GNC]", "line 4: unknown defense 'GNC'. Did you mean 'GCN'"),
        ("[0, 0.5]", "[0], splits: {GCN: [7]}", "line 4: unknown split '7'"),
        ("hidden:", "hiden:", "line 6: GCN: unknown parameter 'hiden'"),
        ("[2, 4]", "[2, -4]", "hidden is -4"),
        ("[2, 4]", "[2, 2]", "listed twice"),
        ("[2, 4]", f"{[*range(1, 41)]}, epochs: {[*range(1, 41)]}", "sweeps 1,600 settings"),
        ("random, budgets: [0,", "adaptive, params: {mode: evasion}, budgets: [", "Add 0 to"),
        ("use: random", "use: adaptive, params: {victim: GCN}", "has a sweep"),
        ("attacks:", "metrics: [f1]\nattacks:", "'macro_f1'"),
    ],
    ids=lambda text: text[:20],
)
def test_bad_input_is_refused(cli, old, new, message):
    status, output = cli("grid", write("grid.yaml", SWEPT.replace(old, new)))
    assert (status, output[:16]) == (2, "error: grid.yaml")
    assert message in output
