from dataclasses import replace

import networkx as nx
import numpy as np
import pytest
import scipy.sparse as sp
from sklearn.metrics import roc_auc_score

import elrdgl
from elrdgl.audit.edges import walks
from elrdgl.audit.edges.evidence import Evidence


def audited(dataset):
    return elrdgl.Audit(dataset, "gcn")


def test_short_paths_are_those_of_the_graph_without_the_edge(small):
    dense = small.adjacency.toarray().astype(float)
    pairs = np.array([*np.argwhere(dense)[::9], (0, 1), (5, 90)])
    inverse = np.diag(1 / (dense.sum(1) + 1))
    found = walks.short_paths(small.adjacency, pairs, dense[tuple(pairs.T)].astype(np.float32))
    for (i, j), own in zip(pairs, found, strict=True):
        rest = dense.copy()
        rest[i, j] = rest[j, i] = 0
        products = rest @ rest, rest @ inverse @ rest, rest @ inverse @ rest @ inverse @ rest
        assert own == pytest.approx([product[i, j] for product in products], abs=1e-6)


def test_weights_and_their_unit_change_nothing(small):
    heavy = replace(small, adjacency=small.adjacency * np.float32(1000))
    assert audited(heavy).edge_table().equals(audited(small).edge_table())


def test_a_reason_gives_the_facts_of_its_own_edge():
    graph = nx.karate_club_graph()
    table = audited(
        elrdgl.load(graph, label_attribute="club", split={"train": 0.5, "val": 0.5})
    ).edge_table()
    for first, second, _, reason in table.itertuples(index=False):
        same = graph.nodes[first]["club"] == graph.nodes[second]["club"]
        shared = len([*nx.common_neighbors(graph, first, second)]) or "no"
        opening = "the same label" if same else "different labels"
        assert reason.startswith(f"{opening}; {shared} shared neighbour")


@pytest.mark.parametrize("homophily", [0.0, 0.5, 0.9])
def test_an_untouched_graph_is_not_accused(homophily):
    graph = elrdgl.Synthetic(nodes=500, homophily=homophily, seed=7)
    judgement = audited(elrdgl.load(graph, split={"train": 0.4})).judgement
    assert np.mean(judgement.trust < 0.5) < 0.05
    assert judgement.verdict in (("cannot_tell", "no_sign") if homophily else ("cannot_tell",))


@pytest.mark.parametrize("graph", [nx.complete_graph(6), nx.star_graph(2500), nx.path_graph(2)])
def test_odd_shapes_have_finite_evidence(graph):
    adjacency = sp.csr_array(nx.to_scipy_sparse_array(graph), dtype=np.float32)
    assert np.isfinite(Evidence(adjacency, np.arange(len(graph)) % 2, None).inputs()).all()


@pytest.mark.parametrize("name", ["cora", "polblogs"])
def test_a_published_attack_is_found(real_data, name):
    clean = elrdgl.load(name)
    audit = audited(clean.perturbed(elrdgl.get_attack("published_mettack").perturb(clean, 0.1)))
    planted, trust = clean.adjacency[tuple(audit.evidence.edges.T)] == 0, audit.judgement.trust
    assert (audit.judgement.verdict, audited(clean).judgement.verdict) == ("tampered", "no_sign")
    assert np.mean(trust[planted] < 0.5) > 0.5
    assert roc_auc_score(~planted, trust) > 0.9
