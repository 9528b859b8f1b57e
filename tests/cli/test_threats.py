"""Nodes, features and labels in grids and on the command line."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import elrdgl
from tests.helpers import TINY, figures, write

GRAPH = "--edges", "edges.csv", "--labels", "people.csv", "--features", "people.csv"
QUICK = "--param", "effort=0.1", "--budget", 0.2, "--out", "out"


@pytest.fixture
def people(small):
    names, random = np.array([f"u{node}" for node in range(120)]), np.random.default_rng(0)
    edges = names[np.column_stack(small.adjacency.nonzero())]
    pd.DataFrame(edges, columns=["source", "target"]).to_csv("edges.csv", index=False)
    table = pd.DataFrame({"id": names, "label": np.array(["red", "green", "blue"])[small.labels]})
    table["income"] = random.normal(3000 + 900 * small.labels, 500).round()
    table["city"] = random.choice(["oslo", "rome"], 120)
    table.to_csv("people.csv", index=False)
    return table.set_index("id")


def test_changed_features_come_in_the_users_names_and_units(cli, people):
    write("ours.txt", "\n".join(people.index[::2]))
    confined = "--param", "controlled=ours.txt"
    status, output = cli("attack", *GRAPH, "--attack", "feature_flips", *confined, *QUICK)
    assert status == 0, output
    changes = pd.read_csv("out/feature_changes.csv")
    assert set(changes.node) <= set(people.index[::2])
    assert set(changes.feature) <= {"income", "city is oslo", "city is rome"}
    incomes = changes[changes.feature == "income"]
    assert incomes.old.tolist() == pytest.approx(people.income[incomes.node].tolist())
    assert (incomes.new - incomes.old).abs().max() == pytest.approx(people.income.std(ddof=0), 1e-3)


def test_new_nodes_and_labels_come_in_the_users_ids(cli, people):
    assert cli("attack", *GRAPH, "--attack", "node_injection", *QUICK)[0] == 0
    flips, nodes = pd.read_csv("out/flips.csv"), pd.read_csv("out/new_nodes.csv")
    assert set(flips.source) <= set(people.index)
    assert set(flips.target) == set(nodes.node) == {f"injected_{n}" for n in range(1, 25)}
    incomes = nodes.value[nodes.feature == "income"]
    assert incomes.between(people.income.min() - 0.01, people.income.max() + 0.01).all()
    assert elrdgl.load("out/graph.npz").node_ids[-1] == "injected_24"

    assert cli("attack", *GRAPH, "--attack", "label_flips", *QUICK)[0] == 0
    assert not Path("out/new_nodes.csv").exists()
    labels, saved = pd.read_csv("out/label_changes.csv"), elrdgl.load("out/graph.npz")
    assert labels.old.tolist() == people.label[labels.node].tolist()
    given = pd.Series(saved.class_names[saved.labels], saved.node_ids)
    assert given[labels.node].tolist() == labels.new.tolist() != labels.old.tolist()


def test_a_grid_keeps_threats_apart_and_says_what_does_not_apply(cli, people):
    grid = f"""
        datasets: [{TINY}, {{name: bare, edges: edges.csv, labels: labels.csv}}]
        seeds: [0]
        attacks:
          edges: {{use: random, budgets: &budgets [0, 0.2]}}
          nodes: {{use: node_injection, budgets: *budgets, params: {{steps: 2, mode: evasion}}}}
          features: {{use: feature_flips, budgets: *budgets, params: {{steps: 2}}}}
          labels: {{use: label_flips, budgets: *budgets, params: {{steps: 2, validation: true}}}}
        defenses:
          GCN: {{use: gcn, params: {{epochs: 20}}}}
    """
    people.label.to_csv("labels.csv")
    assert cli("grid", write("grid.yaml", grid))[0] == 0
    rows = figures("results/grid")
    skipped = rows[rows.status != "ok"]
    assert set(zip(skipped.dataset, skipped.attack, skipped.status, skipped.note, strict=True)) == {
        ("bare", "features", "n/a", "there are no node features to change.")
    }
    assert (rows.query("status == 'ok' and attack != 'edges'").attacked_through == "GCN").all()
    page = Path("results/grid/report.html").read_text()
    assert "injects nodes after training" in page
    assert "worst case" not in page  # their budgets are shares of different things


def test_a_result_belongs_to_the_content_of_the_controlled_file(cli):
    attacks = "{own: {use: random, budgets: [0.05], params: {controlled: ours.txt}}}"
    grid = f"datasets: [{TINY}]\nseeds: [0]\nattacks: {attacks}\ndefenses: {{gcn: {{use: gcn}}}}"
    for nodes in ([1, 2], [3, 4]):
        write("mine/ours.txt", "\n".join(map(str, nodes)))
        assert cli("grid", write("mine/grid.yaml", grid))[0] == 0
    stored = [np.load(path)["flips"] for path in Path("cache").glob("*/perturbation/*/*.npz")]
    assert sorted(np.isin(flips, [3, 4]).any(1).all() for flips in stored) == [False, True]


def test_evaluate_takes_threats(cli, people, monkeypatch):
    monkeypatch.setattr("elrdgl.cli.evaluate._SEEDS", [0])
    options = *GRAPH, "--defense", "gcn", "--effort", 0.02, "--budgets", 0.2, "--out", "out"
    status, output = cli("evaluate", *options, "--threats", "labels, nodes")
    assert status == 0, output
    assert [*dict.fromkeys(figures("out").attack)] == [
        "poisoning by nodes",
        "poisoning by labels",
        "evasion by nodes",
    ]
    assert "poisoning by labels at 20% takes it" in output
    assert "Did you mean 'features'" in cli("evaluate", *options, "--threats", "feature")[1]
