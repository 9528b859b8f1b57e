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
from elrdgl.registry import attack_class, registered
from elrdgl.sparse import torch_kernels
from tests.helpers import with_other_test_labels, with_weights

ATTACKS = [name for name in registered("attack") if not attack_class(name).stored]
DEFENSES = list(registered("defense"))


def quick(get, name):
    """The method with its defaults, but for fewer steps."""
    method = get(name, lr=0.01) if name.startswith("pro_gnn") else get(name)
    limits = {"epochs": 100} if isinstance(method, elrdgl.Defense) else {"steps": 10}
    return replace(method, **{key: limit for key, limit in limits.items() if key in method.params})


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
    attack = quick(elrdgl.get_attack, name)
    for graph in awkward_graphs(small):
        assert len(attack.perturb(graph, budget_for(attack))) > 0


@pytest.mark.parametrize("name", ATTACKS)
def test_too_few_candidates_give_fewer_flips_or_a_clear_error(name):
    attack, graph = (
        quick(elrdgl.get_attack, name),
        elrdgl.load(nx.complete_graph(12), labels=[0, 1] * 6),
    )
    try:
        assert len(attack.perturb(graph, 50 if attack.targeted else 1)) <= 66
    except elrdgl.InputError as error:
        assert "Lower the budget" in str(error)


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
    attack = elrdgl.get_attack(name)
    made = attack.perturb(arena(), 5 if attack.targeted else 0.15)
    noise = elrdgl.get_attack("random").perturb(arena(), len(made) / arena().num_edges)
    assert gcn_score(made, made.targets) < gcn_score(noise, made.targets) - 2


@pytest.mark.parametrize("name", DEFENSES)
def test_a_defense_keeps_its_contract(small, name, device, tmp_path):
    defense = quick(elrdgl.get_defense, name)
    view, state = small.view(device), global_state()
    inputs = (
        view.labels,
        view.adjacency.values,
        view.sparse_features.values,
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
    if not name.startswith("pro_gnn"):
        assert_close(defense.infer(view, fitted, view).cpu(), fitted.logits, atol=1e-4, rtol=1e-4)


@pytest.mark.parametrize("name", DEFENSES)
def test_a_defense_copes_with_awkward_graphs(small, name):
    defense = quick(elrdgl.get_defense, name)
    for graph in awkward_graphs(small):
        if graph.features is None and name in ("mlp", "gcn_jaccard", "gnn_guard", "pro_gnn"):
            with pytest.raises(elrdgl.NotApplicableError, match="features"):
                defense.fit(graph)
        else:
            assert defense.fit(graph).logits.isfinite().all()


@pytest.mark.parametrize("name", ATTACKS + DEFENSES)
def test_a_method_stays_on_its_views_device(small, name, monkeypatch):
    """What can be checked of the GPU path without one.

    It takes the portable kernels, and a tensor made without a device lands on "meta" and fails.
    """
    monkeypatch.setattr("elrdgl.sparse.primitives._kernels", lambda *operands: torch_kernels)
    method = quick(elrdgl.get_attack if name in ATTACKS else elrdgl.get_defense, name)
    view = small.view(granted=small.split.test)
    with torch.device("meta"):
        if name in DEFENSES:
            assert small.accuracy(method.learn(view, 0).predictions) > 50
        else:
            chosen = method.choose_flips(replace(view, test=view.test[:3]), 5, 0)
            assert len(getattr(chosen, "edges", chosen)) > 0
