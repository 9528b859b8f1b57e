"""What holds for every registered attack and defense."""

import random
from dataclasses import FrozenInstanceError, replace
from functools import cache

import networkx as nx
import numpy as np
import pytest
import scipy.sparse as sp
import torch
from torch.testing import assert_close

import elrdgl
from elrdgl.adversary.ascent import certain
from elrdgl.adversary.blocks import Block
from elrdgl.core.dataset import Split
from elrdgl.core.threats import EDGES
from elrdgl.data.splits import RandomSplit
from elrdgl.nn.training import Trainer
from elrdgl.registry import attack_class, defense_class, registered
from tests.helpers import limited, with_other_test_labels, with_weights

MADE = [name for name in registered("attack") if not attack_class(name).stored]
ATTACKS = [name for name in MADE if attack_class(name).threat == EDGES]
OTHER_THREATS = [name for name in MADE if name not in ATTACKS]
DEFENSES = list(registered("defense"))
GLOBAL = [name for name in ATTACKS if not elrdgl.get_attack(name).targeted]
READ_EDGES = [name for name in DEFENSES if defense_class(name).uses_edges]


def quick(get, name, **params):
    """The method with its defaults, but for fewer steps."""
    method = get(name, **params | ({"lr": 0.01} if name.startswith("pro_gnn") else {}))
    if isinstance(method, elrdgl.Defense):
        limits = {"epochs": 100, "attack_steps": 2}
    else:
        limits = {"effort": 0.03} if name == "worst_case" else {"steps": 10, "draws": 3}
    return limited(method, **limits)


@cache
def fitted_to(dataset, name):
    return quick(elrdgl.get_defense, name).fit(dataset)


def budget_for(attack):
    return 2 if attack.targeted else 0.05


def global_state():
    return random.getstate(), np.random.get_state()[1].tolist(), torch.get_rng_state().tolist()


def awkward_graphs(small):
    lonely = sp.block_diag([small.adjacency, sp.csr_array((6, 6))])
    features = sp.vstack([small.features, sp.csr_array((6, 40))])
    labels = [*small.labels, 0, 1, 2, -1, -1, -1]
    yield elrdgl.load(lonely, labels=labels, features=features)
    yield elrdgl.load(small.adjacency, labels=small.labels)
    yield with_weights(small)
    dense = np.random.default_rng(0).normal(small.labels[:, None], size=(120, 3))
    yield elrdgl.load(small.adjacency, labels=small.labels, features=dense)
    yield elrdgl.load(nx.karate_club_graph())


@pytest.mark.parametrize("name", ATTACKS)
def test_an_attack_keeps_its_contract(small, name, device):
    attack = quick(elrdgl.get_attack, name)
    budget, before, state = budget_for(attack), replace(small).fingerprint, global_state()
    made = attack.perturb(small, budget, seed=1, device=device)
    assert (replace(small).fingerprint, global_state()) == (before, state)

    allowed = 2 * len(made.targets) if attack.targeted else int(0.05 * small.num_edges)
    assert allowed / 2 <= len(made) <= allowed
    poisoned = small.perturbed(made).adjacency
    assert (poisoned != poisoned.T).nnz == 0
    assert not poisoned.diagonal().any()
    assert (poisoned != small.adjacency).nnz == 2 * len(made)

    shuffled = with_other_test_labels(small, spared=made.targets if attack.targeted else ())
    assert np.array_equal(attack.perturb(shuffled, budget, seed=1, device=device).flips, made.flips)
    assert not np.array_equal(
        attack.perturb(small, budget, seed=2, device=device).flips, made.flips
    )
    assert len(attack.perturb(small, 0)) == 0
    with pytest.raises(FrozenInstanceError):
        setattr(attack, next(iter(attack.params)), None)


@pytest.mark.parametrize("name", ATTACKS)
def test_an_attack_copes_with_awkward_graphs(small, name):
    briefer = {"effort": 0.01} if name == "worst_case" else {"steps": 4}
    attack = limited(quick(elrdgl.get_attack, name), **briefer)
    for graph in awkward_graphs(small):
        assert len(attack.perturb(graph, budget_for(attack))) > 0


@pytest.mark.parametrize("name", ATTACKS)
def test_on_a_complete_graph_an_attack_removes_edges_or_says_why_not(name):
    # The gradients here are tiny, so prbcd needs all of its steps.
    attack = elrdgl.get_attack(name) if name == "prbcd" else quick(elrdgl.get_attack, name)
    graph = elrdgl.load(nx.complete_graph(12), labels=[0, 1] * 6)
    budget = 50 if attack.targeted else 1
    if name in ("random", "dice", "mettack"):  # these spend their whole budget
        with pytest.raises(elrdgl.InputError, match="Lower the budget"):
            attack.perturb(graph, budget)
    else:
        made = attack.perturb(graph, budget, seed=1)  # with 0, rounding decides whether pgd moves
        assert graph.perturbed(made).num_edges == 66 - len(made) < 66


@pytest.mark.parametrize("name", GLOBAL)
def test_a_global_attack_keeps_to_a_degree_limit(small, name):
    made = quick(elrdgl.get_attack, name, degree_limit=0.3).perturb(small, 0.1)
    flips_at = np.bincount(made.flips.ravel(), minlength=120)
    assert (flips_at <= 0.3 * np.diff(small.adjacency.indptr)).all()
    assert len(made) > 0.05 * small.num_edges


@pytest.mark.parametrize("degree_limit", [None, 1])
@pytest.mark.parametrize("name", ATTACKS)
def test_an_attack_spends_its_budget_at_the_controlled_nodes(small, name, degree_limit):
    nodes = range(3, 120, 15)
    limit = {"degree_limit": degree_limit} if name in GLOBAL else {}
    attack = quick(elrdgl.get_attack, name, controlled=[*nodes], **limit)
    made = attack.perturb(small, budget_for(attack))
    assert np.isin(made.flips, nodes).any(1).all()
    assert len(made) >= (len(made.targets) if attack.targeted else 0.025 * small.num_edges)


@pytest.mark.parametrize("name", [name for name in GLOBAL if name != "random"])
def test_granted_labels_reach_the_attack_and_none_of_its_fits(small, name, monkeypatch):
    seen, start = [], Trainer.__init__

    def spy(self, settings, pipeline, view):
        seen.append(view.labels[small.split.test])
        start(self, settings, pipeline, view)

    monkeypatch.setattr(Trainer, "__init__", spy)
    attack = quick(elrdgl.get_attack, name, knows_labels=True)
    flips = [attack.perturb(graph, 0.05).flips for graph in (small, with_other_test_labels(small))]
    assert not np.array_equal(*flips)
    assert seen or name == "dice"  # which, given every label, fits nothing
    assert all((labels == -1).all() for labels in seen)


@pytest.mark.parametrize("name", OTHER_THREATS)
def test_an_attack_on_nodes_keeps_its_contract(small, name, device):
    attack = elrdgl.get_attack(name, victim=elrdgl.get_defense("gcn", epochs=20), effort=0.06)
    before, state = replace(small).fingerprint, global_state()
    made = attack.perturb(small, 0.2, seed=1, device=device)
    assert (replace(small).fingerprint, global_state()) == (before, state)
    spent = made.new_nodes or len(made)
    assert 0.9 * attack.count(small, 0.2) <= spent <= attack.count(small, 0.2)
    assert np.array_equal(
        small.perturbed(made).labels[small.split.test], small.labels[small.split.test]
    )

    shuffled = with_other_test_labels(small)
    assert attack.perturb(shuffled, 0.2, seed=1, device=device).effect == made.effect
    knowing = replace(attack, knows_labels=True)
    assert knowing.perturb(shuffled, 0.2, seed=1, device=device).effect != made.effect
    assert small.perturbed(attack.perturb(small, 0)).fingerprint == before
    made.save("made.npz")
    assert elrdgl.Perturbation.load("made.npz").effect == made.effect


@pytest.mark.parametrize("name", OTHER_THREATS)
def test_an_attack_on_nodes_copes_with_awkward_graphs(small, name):
    attack = elrdgl.get_attack(name, victim=elrdgl.get_defense("gcn", epochs=20), effort=0.04)
    unseen = RandomSplit(train=0.3, test=0.3).applied(small, inductive=True)
    for graph in (*awkward_graphs(small), unseen):
        if graph.features is None and name == "feature_flips":
            with pytest.raises(elrdgl.NotApplicableError, match="no node features"):
                attack.perturb(graph, 0.3)
        else:
            assert len(attack.perturb(graph, 0.3)) > 0


@pytest.mark.parametrize("name", DEFENSES)
def test_new_nodes_and_features_reach_a_defense_through_itself(small, name):
    fitted = fitted_to(small, name)

    def left_by(attack, **params):
        params |= {"victim": fitted, "mode": "evasion", "knows_labels": True, "steps": 16}
        made = elrdgl.get_attack(attack, **params).perturb(small, 0.1)
        assert made.warnings == ""
        return small.accuracy(fitted.predict(small.perturbed(made)).argmax(1))

    clean = small.accuracy(fitted.predictions)
    assert left_by("feature_flips") < clean - 5
    if name in READ_EDGES:
        assert left_by("node_injection", degree=8, hao=False) < clean - 5


@cache
def arena():
    return elrdgl.load(elrdgl.Synthetic(nodes=400, degree=6, homophily=0.8))


def gcn_score(perturbation, nodes=None):
    poisoned, gcn = arena().perturbed(perturbation), elrdgl.get_defense("gcn")
    return np.mean(
        [poisoned.accuracy(gcn.fit(poisoned, seed=seed).predictions, nodes) for seed in range(3)]
    )


@pytest.mark.parametrize("name", [name for name in ATTACKS if name not in ("random", "dice")])
def test_an_attack_hurts_more_than_as_many_random_flips(name):
    effort = {
        "worst_case": {"effort": 0.1},
        "meta_pgd": {"effort": 0.2},
        "adaptive": {"effort": 0.3},
    }
    attack = elrdgl.get_attack(name, **effort.get(name, {}))

    def lead(seed):
        made = attack.perturb(arena(), 5 if attack.targeted else 0.15, seed=seed)
        noise = elrdgl.get_attack("random").perturb(arena(), len(made) / arena().num_edges)
        return gcn_score(noise, made.targets) - gcn_score(made, made.targets)

    # MinMax is a game between two players: rounding alone moves its lead by 0 to 30 points.
    assert np.mean([lead(seed) for seed in range(3 if name == "minmax" else 1)]) > 2


@pytest.mark.parametrize("name", DEFENSES)
def test_a_defense_keeps_its_contract(small, name, device, tmp_path):
    defense = quick(elrdgl.get_defense, name)
    view, state = small.view(device), global_state()
    inputs = (
        view.labels,
        view.adjacency.values,
        view.nodes.sparse.values,
        view.graph.edata["weight"],
    )
    before = [tensor.clone() for tensor in inputs]
    fitted = defense.fit(view, seed=1)
    assert global_state() == state
    assert_close(list(inputs), before, atol=0, rtol=0)
    assert small.accuracy(fitted.predictions) > 50  # of three classes

    again = defense.fit(with_other_test_labels(small), seed=1, device=device)
    assert torch.equal(again.logits, fitted.logits)
    assert not torch.equal(defense.fit(view, seed=2).logits, fitted.logits)

    assert fitted.graph.num_nodes() == 120
    assert elrdgl.edge_table(small, fitted).trust.between(0, 1).sum() == small.num_edges
    fitted.save(tmp_path / "model.npz")
    loaded = elrdgl.Fitted.load(tmp_path / "model.npz")
    assert_close(dict(loaded.weights), dict(fitted.weights), check_device=False, atol=0, rtol=0)
    assert elrdgl.edge_table(small, loaded).equals(elrdgl.edge_table(small, fitted))
    assert elrdgl.prediction_table(small, loaded).equals(elrdgl.prediction_table(small, fitted))
    assert torch.equal(loaded.adjacency.to_dense(), fitted.adjacency.to_dense())
    assert_close(fitted.predict(small), fitted.logits, atol=1e-4, rtol=1e-4)
    noisy = small.perturbed(elrdgl.get_attack("random").perturb(small, 0.3))
    assert_close(loaded.predict(noisy), fitted.predict(noisy), atol=1e-4, rtol=1e-4)


@pytest.mark.parametrize("name", READ_EDGES)
def test_the_differentiable_form_is_the_real_prediction_on_a_perturbed_graph(small, name):
    fitted, view = fitted_to(small, name), small.view()
    made = elrdgl.get_attack("dice").perturb(small, 0.3)
    absent = torch.tensor(elrdgl.get_attack("random").perturb(small, 1).flips)
    block, odds = Block.of(
        view.model_graph, certain(torch.tensor(made.flips), view.adjacency), absent
    )
    logits = fitted.pipeline(graph := block.graph(odds.values))
    real = fitted.predict(small.perturbed(made))
    assert_close(logits, real, atol=2e-3, rtol=1e-3)
    assert (real - fitted.logits).abs().max() > 0.05
    (gradient,) = torch.autograd.grad(logits.square().sum(), graph.presence)
    assert gradient.isfinite().all()
    assert gradient[graph.presence == 0].any()
    assert gradient[graph.presence == 1].any()


@pytest.mark.parametrize("name", READ_EDGES)
def test_a_defense_is_attacked_through_itself(small, name):
    defense, fitted = quick(elrdgl.get_defense, name), fitted_to(small, name)
    poisoning = elrdgl.get_attack("adaptive", steps=2, epochs=4).against(defense)
    made = poisoning.perturb(small, 0.1)
    assert (poisoning.surrogate, made.method, len(made) > 0) == (defense, "", True)

    def left_by(attack):
        return small.accuracy(fitted.predict(small.perturbed(attack.perturb(small, 0.2))).argmax(1))

    evasion = elrdgl.get_attack(
        "adaptive", victim=fitted, mode="evasion", knows_labels=True, steps=30
    )
    assert left_by(evasion) < left_by(elrdgl.get_attack("random")) - 10


@pytest.mark.parametrize("name", DEFENSES)
def test_a_fit_predicts_on_other_features_and_other_nodes(small, name):
    fitted, order = fitted_to(small, name), np.random.default_rng(0).permutation(120)
    shuffled = replace(small, features=small.features[order])
    assert (fitted.predict(shuffled).argmax(1) != fitted.predictions).float().mean() > 0.1

    def among(nodes, ids):
        adjacency = sp.csr_array(small.adjacency[nodes][:, nodes])
        return replace(
            small,
            adjacency=adjacency,
            features=small.features[nodes],
            labels=small.labels[nodes],
            node_ids=ids,
            split=Split(*np.empty((3, 0), int)),
        )

    assert_close(fitted.predict(among(order, order)), fitted.logits[order], atol=1e-4, rtol=1e-4)
    # The first 20 nodes go, and 40 new ones are copies of the last.
    nodes = np.r_[20:120, 80:120]
    guesses = fitted.predict(among(nodes, np.arange(20, 160))).argmax(1).numpy()
    assert (guesses == small.labels[nodes])[100:].mean() > 0.5


@pytest.mark.parametrize("name", DEFENSES)
def test_an_inductive_fit_never_sees_the_test_nodes(small, name):
    unseen = RandomSplit(train=0.3, test=0.3).applied(small, inductive=True)
    defense, test = quick(elrdgl.get_defense, name), unseen.split.test
    features = small.features.tolil()
    features[test] = 1
    pairs = np.column_stack([test[1:], test[:-1]])
    other = replace(
        unseen.perturbed(elrdgl.Perturbation(pairs, unseen.fingerprint)), features=features.tocsr()
    )
    fitted = defense.fit(unseen)
    assert_close(dict(fitted.weights), dict(defense.fit(other).weights), atol=0, rtol=0)
    assert_close(fitted.predict(unseen), fitted.logits, atol=1e-4, rtol=1e-4)
    assert unseen.accuracy(fitted.predictions) > 50


@pytest.mark.parametrize("name", DEFENSES)
def test_a_defense_copes_with_awkward_graphs(small, name):
    defense = limited(quick(elrdgl.get_defense, name), epochs=30)  # enough to be replayed
    for graph in awkward_graphs(small):
        if graph.features is None and name in ("mlp", "gcn_jaccard", "gnn_guard", "pro_gnn"):
            with pytest.raises(elrdgl.NotApplicableError, match="features"):
                defense.fit(graph)
        else:
            fitted = defense.fit(graph)
            assert_close(fitted.predict(graph), fitted.logits, atol=1e-3, rtol=1e-3)
