from pathlib import Path

import pandas as pd
import pytest
import yaml

import elrdgl
from elrdgl.data.npz import write_npz
from tests.helpers import with_other_test_labels, write

SEARCH = """
datasets: [{name: mine, path: mine.npz}]
seeds: [0, 1]
attacks:
  random: {use: random, budgets: [0, 0.3]}
defenses:
  GCN: {use: gcn, params: {epochs: 15, lr: 1e-7}}
search:
  trials: 10
  repeats: 1
  spaces:
    GCN:
      start: {mine: [{lr: 1e30}]}
      params:
        lr: {low: 1e-4, high: 1e30, log: true}
        hidden: [4, 16]
"""
GENTLE = SEARCH.replace("1e30", "0.1")


@pytest.fixture(autouse=True)
def files(isolated, small, tmp_path):
    write_npz(tmp_path / "mine.npz", small)
    write("search.yaml", GENTLE)


def test_test_labels_and_workers_change_no_tuned_setting(cli, small, tmp_path, monkeypatch):
    assert cli("tune", "search.yaml", "--out", "first.yaml")[0] == 0
    write_npz(tmp_path / "mine.npz", with_other_test_labels(small))
    monkeypatch.setenv("ELRDGL_CACHE", str(tmp_path / "other"))
    assert cli("tune", "search.yaml", "--out", "second.yaml", "--jobs", 3)[0] == 0
    for suffix in ("yaml", "trials.csv"):
        assert Path(f"first.{suffix}").read_text() == Path(f"second.{suffix}").read_text()


def test_a_search_prunes_improves_resumes_and_feeds_a_grid(cli, monkeypatch):
    cli("tune", "search.yaml", "--out", "settings.yaml")
    trials, text = pd.read_csv("settings.trials.csv"), Path("settings.yaml").read_text()
    winner = trials[trials.state == "winner"].iloc[0]
    assert (trials[trials.state == "pruned"].fits < 4).any()
    assert winner.cross_validated == trials.cross_validated.max()
    assert winner.val_accuracy > trials.val_accuracy[0]
    assert "elrdgl tune search.yaml" in text

    with monkeypatch.context() as patch:
        patch.setattr(elrdgl.Defense, "fit", None)  # any new fit would fail
        assert cli("tune", "search.yaml", "--out", "settings.yaml")[0] == 0
    assert Path("settings.yaml").read_text() == text

    assert (
        cli("grid", write("grid.yaml", "include: settings.yaml" + GENTLE.split("defenses")[0]))[0]
        == 0
    )
    used = yaml.safe_load(Path("results/grid/config.yaml").read_text())["defenses"]["GCN"][0][
        "params"
    ]
    assert (used["lr"], used["hidden"], used["epochs"]) == (winner.lr, winner.hidden, 15)


def test_parts_of_a_search_per_graph_add_up(cli):
    write("search.yaml", GENTLE.replace("trials: 10", "trials: 2\n  per: graph"))
    for budget in (0, 0.3):
        cli("tune", "search.yaml", "--out", "settings.yaml", "--only", f"budget={budget}")
    found = yaml.safe_load(Path("settings.yaml").read_text())["defenses"]["GCN"]["per_graph"]
    assert found["mine"]["random"].keys() == {0, 0.3}


def test_a_diverging_trial_never_wins(cli):
    assert cli("tune", write("search.yaml", SEARCH), "--out", "settings.yaml")[0] == 0
    trials = pd.read_csv("settings.trials.csv")
    assert (trials.state[1], trials.fits[1]) == ("failed", 1)


def test_bad_searches_are_refused(cli):
    for old, new, message in [
        ("hidden:", "hiden:", "Did you mean 'hidden'"),
        ("[4, 16]", "[0, 16]", "hidden is 0"),
        ("low: 1e-4", "low: 0", "must start above 0"),
        ("{lr: 0.1}", "{lr: 5}", "outside the space"),
    ]:
        status, output = cli("tune", write("bad.yaml", GENTLE.replace(old, new)))
        assert (status, message in output) == (2, True), output
    assert "would be lost" in cli("tune", "search.yaml", "--out", "search.yaml")[1]


def test_a_search_optimises_the_first_metric(cli):
    grid = GENTLE.replace("trials: 10", "trials: 2") + "metrics: [auroc, accuracy]"
    assert cli("tune", write("search.yaml", grid), "--out", "settings.yaml")[0] == 0
    assert cli("grid", write("grid.yaml", grid.split("search:")[0] + "metrics: auroc"))[0] == 0
    first = pd.read_csv("settings.trials.csv").iloc[0]
    fits = pd.read_csv("results/grid/results.csv").sort_values(["seed", "budget"])[: first.fits]
    assert first.val_auroc == pytest.approx(fits.val_auroc.mean(), abs=1e-3)
    assert Path("settings.yaml").read_text().startswith("# Found on validation AUROC by")
