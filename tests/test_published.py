"""On the real graphs, if they are at hand."""

from dataclasses import replace

import numpy as np
import pytest
from scipy.stats import mannwhitneyu

import elrdgl
from elrdgl.grid.plan import make_plan
from elrdgl.grid.schema import GridFile, parse
from elrdgl.paths import shipped_folder

pytestmark = pytest.mark.usefixtures("real_data")


@pytest.mark.parametrize(
    ("name", "nodes", "edges", "targets"),
    [
        ("cora", 2485, 5069, 83),
        ("citeseer", 2110, 3668, 63),
        ("polblogs", 1222, 16714, 540),
        ("pubmed", 19717, 44324, 186),
    ],
)
def test_the_published_graphs_fit_their_datasets(name, nodes, edges, targets):
    clean = elrdgl.load(name)
    assert (clean.num_nodes, clean.num_edges) == (nodes, edges)
    for percent in range(5, 30, 5):
        assert (
            len(elrdgl.get_attack("published_mettack").perturb(clean, percent / 100))
            == edges * percent // 100
        )
    made = elrdgl.get_attack("published_nettack").perturb(clean, 5)
    assert len(made.targets) == targets
    assert 0.99 * 5 * targets < len(made) <= 5 * targets


@pytest.mark.parametrize(
    ("name", "quoted"), [("cora", 83.5), ("citeseer", 71.9), ("polblogs", 95.6)]
)
def test_the_gcn_reproduces_on_clean_graphs(name, quoted):
    clean, gcn = elrdgl.load(name), elrdgl.get_defense("gcn")
    assert np.mean(
        [clean.accuracy(gcn.fit(clean, seed=seed).predictions) for seed in range(5)]
    ) == pytest.approx(quoted, abs=1.5)


def test_pubmeds_labels_and_features_are_in_the_graphs_order():
    clean = elrdgl.load("pubmed")
    assert (
        clean.accuracy(elrdgl.get_defense("gcn").fit(clean).predictions, np.arange(18717, 19717))
        > 83
    )


@pytest.mark.parametrize("name", ["cora", "citeseer", "polblogs"])
def test_elr_gnn_defends_with_its_shipped_settings(name, real_data):
    path = shipped_folder() / "table1.yaml"
    only = f"dataset={name},budget=0.25,defense=ELR-GNN,seed=0"
    (cell,) = make_plan(path, parse(path, GridFile), real_data, "cpu", only).cells
    poisoned = cell.poisoning.dataset.perturbed(cell.poisoning.ready)
    assert poisoned.accuracy(replace(cell.defense, epochs=400).fit(poisoned).predictions) > 68


@pytest.mark.parametrize(("name", "least"), [("cora", 0.92), ("citeseer", 0.94)])
def test_trust_finds_the_injected_edges(name, least):
    clean = elrdgl.load(name)
    poisoned = clean.perturbed(elrdgl.get_attack("published_mettack").perturb(clean, 0.25))
    edges = elrdgl.edge_table(poisoned, elrdgl.get_defense("elr_plus").fit(poisoned))
    position = {node: number for number, node in enumerate(clean.node_ids)}
    genuine = clean.adjacency[edges.source.map(position), edges.target.map(position)] > 0
    wins = mannwhitneyu(edges.trust[genuine], edges.trust[~genuine]).statistic
    assert wins / genuine.sum() / (~genuine).sum() >= least
