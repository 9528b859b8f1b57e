"""Injected nodes, changed features and flipped labels."""

from dataclasses import replace
from functools import cache

import numpy as np
import pytest
import scipy.sparse as sp
import torch
from hypothesis import given
from hypothesis import strategies as st
from torch import nn
from torch.nn.functional import normalize, one_hot
from torch.testing import assert_close

import elrdgl
from attacks.injection.nodes import NewNodes, Relaxation, within_quota
from attacks.label_flips import LinearModel
from attacks.routes import Route
from attacks.victims import Victim
from elrdgl.core.attack import Flips
from elrdgl.sparse.similarity import pair_cosines
from tests import models
from tests.helpers import dense_normalised, generator

GCN = elrdgl.get_defense("gcn", epochs=40)


@cache
def fitted_to(dataset):
    return GCN.fit(dataset)


@pytest.fixture(scope="module")
def mixed(small):
    """Words, and three numbers in units of their own."""
    numbers = np.random.default_rng(0).normal(small.labels[:, None], size=(120, 3)) * [1, 50, 9] + 7
    features = np.hstack([small.features.toarray(), numbers])
    return elrdgl.load(small.adjacency, labels=small.labels, features=features)


def evasion(name, victim, **params):
    return elrdgl.get_attack(name, victim=victim, mode="evasion", knows_labels=True, **params)


def left(dataset, fitted, made):
    return dataset.accuracy(fitted.predict(dataset.perturbed(made)).argmax(1))


@given(st.integers(0, 99), st.integers(1, 6))
def test_the_projection_shifts_each_row_to_its_quota(seed, quota):
    values = torch.randn(4, 6, generator=generator(seed))
    odds = within_quota(values, quota)
    assert_close(odds.sum(1), torch.full((4,), float(quota)), atol=0.01, rtol=0)
    for row, shifts in zip(odds, values - odds, strict=True):
        inner = shifts[(row > 0) & (row < 1)]
        assert_close(inner, inner[:1].expand_as(inner))


@pytest.mark.parametrize("featureless", [False, True])
def test_the_relaxed_injection_is_the_real_graph_at_whole_values(small, featureless):
    dataset = replace(small, features=None) if featureless else small
    fitted, view = fitted_to(dataset), dataset.view()
    relaxed = Relaxation(Route("", Victim.of(fitted, view, "test", 0)), 2, homophily=0)
    shares = relaxed.profiles.rounded(torch.rand(2, len(relaxed.profiles.start)))
    new = NewNodes(
        torch.tensor([[3, 8, 9], [3, 4, 50]]), torch.tensor([[1.0, 0, 1], [1, 1, 0]]), shares
    )
    flips = Flips([[3, 120], [9, 120], [3, 121], [4, 121]], injected=shares.numpy())
    real = fitted.predict(dataset.perturbed(flips.perturbation(dataset.fingerprint)))
    assert_close(fitted.pipeline(relaxed.graph(new)), real)


def test_new_nodes_look_like_the_data(mixed):
    made = evasion("node_injection", fitted_to(mixed), degree=5, steps=20).perturb(mixed, 0.1)
    attacked, old = mixed.perturbed(made), mixed.features.toarray()
    new = attacked.features[120:].toarray()
    assert np.diff(attacked.adjacency.indptr)[120:].tolist() == [5] * 12
    assert (attacked.adjacency[:120, :120] != mixed.adjacency).nnz == 0
    assert np.isin(new[:, :40], (0, 1)).all()
    assert (new[:, :40].sum(1) == round(old[:, :40].sum(1).mean())).all()
    assert ((old.min(0) <= new) & (new <= old.max(0))).all()
    assert (attacked.labels[120:] == -1).all()
    again = attacked.perturbed(
        elrdgl.get_attack("node_injection", method="random").perturb(attacked, 0.01)
    )
    assert again.node_ids[-2:].tolist() == ["injected_12", "injected_13"]


def test_each_stage_of_the_injection_adds_harm(small):
    fitted = fitted_to(small)
    random, tdgia, rewired = (
        left(small, fitted, evasion("node_injection", fitted, **params).perturb(small, 0.1))
        for params in ({"method": "random"}, {"rewire": False}, {})
    )
    assert rewired < tdgia - 3 < random - 6


def test_hao_makes_new_nodes_like_their_neighbours(small):
    def likeness(hao):
        attack = evasion("node_injection", fitted_to(small), hao=hao, steps=20)
        attacked = small.perturbed(attack.perturb(small, 0.1))
        own, around = attacked.features[120:], attacked.adjacency[120:] @ attacked.features
        return torch.cosine_similarity(*(torch.tensor(m.toarray()) for m in (own, around))).mean()

    assert likeness(True) > likeness(False) + 0.15


def test_an_injection_keeps_to_the_limits_of_the_old_nodes(small):
    for method in ("tdgia", "random"):
        limits = {"controlled": [*range(0, 120, 4)], "degree_limit": 0.5, "method": method}
        made = evasion("node_injection", fitted_to(small), steps=10, **limits).perturb(small, 0.05)
        added = np.bincount(made.flips[:, 0], minlength=120)
        assert (made.flips[:, 0] % 4 == 0).all()
        assert (added <= np.diff(small.adjacency.indptr) / 2).all()
        assert len(made) > 20


def test_features_flip_or_move_by_their_bound(mixed):
    attack = evasion(
        "feature_flips", fitted_to(mixed), bound=0.5, controlled=[*range(60)], steps=20
    )
    made = attack.perturb(mixed, 0.1)
    old, new = (each.features.toarray() for each in (mixed, mixed.perturbed(made)))
    assert (old != new).sum() == len(made) == mixed.features.nnz // 10
    assert (old == new)[60:].all()
    assert np.isin(new[:, :40], (0, 1)).all()
    assert (np.abs(new - old) / old.std(0))[:, 40:].max() == pytest.approx(0.5, rel=1e-3)


def test_dense_features_move_either_way(mixed):
    dataset = replace(mixed, features=mixed.features[:, 40:])
    made = evasion("feature_flips", fitted := fitted_to(dataset), steps=20).perturb(dataset, 0.2)
    assert set(np.sign((dataset.perturbed(made).features - dataset.features).data)) == {-1, 1}
    assert left(dataset, fitted, made) < dataset.accuracy(fitted.predictions) - 10


def test_blocks_of_features_do_about_as_well_as_all_at_once(monkeypatch):
    dataset = elrdgl.load(elrdgl.Synthetic(nodes=200, degree=4, homophily=0.8))
    fitted, accuracies = fitted_to(dataset), []
    for size in (10**6, 3000):
        monkeypatch.setattr("attacks.feature_flips._LEAST_BLOCK", size)
        made = evasion("feature_flips", fitted, steps=60).perturb(dataset, 0.05)
        accuracies.append(left(dataset, fitted, made))
    assert accuracies[1] < accuracies[0] + 4 < dataset.accuracy(fitted.predictions) - 10


@pytest.mark.parametrize("name", ["feature_flips", "node_injection"])
def test_a_module_trained_elsewhere_is_attacked_in_its_own_units(mixed, name):
    trained = elrdgl.from_trained(models.SAGE(43, 3).eval(), mixed)
    victim = Victim.of(trained, mixed.view(), "test", 0)
    assert_close(victim.predict(victim.no_flips)[0], trained.logits)
    attack = elrdgl.get_attack(name, victim=trained, mode="evasion", steps=10)
    changed = trained.predict(mixed.perturbed(made := attack.perturb(mixed, 0.1))).argmax(1)
    assert (changed[:120] != trained.predictions).any()
    assert made.warnings == ""
    with pytest.raises(elrdgl.InputError, match="cannot be trained again"):
        replace(attack, mode="poisoning").perturb(mixed, 0.1)


class Rounding(models.SAGE):
    def forward(self, graph, features):
        return super().forward(graph, features.round())


class PerNode(models.SAGE):
    def __init__(self, in_features, num_classes):
        super().__init__(in_features, num_classes)
        self.offsets = nn.Parameter(torch.zeros(120, num_classes))

    def forward(self, graph, features):
        return super().forward(graph, features) + self.offsets


@pytest.mark.parametrize(
    ("name", "model", "lack"),
    [("feature_flips", Rounding, "in these changes"), ("node_injection", models.Median, "edges")],
)
def test_a_missing_gradient_is_made_up_for_and_reported(small, name, model, lack):
    fitted = elrdgl.from_model(model, training={"epochs": 30}).fit(small)
    made = evasion(name, fitted, steps=10).perturb(small, 0.2)
    assert lack in made.warnings
    assert left(small, fitted, made) < small.accuracy(fitted.predictions) - 5


def test_a_model_with_weights_for_each_node_cannot_meet_new_ones(small):
    with pytest.raises(elrdgl.NotApplicableError, match="with one more node, PerNode"):
        elrdgl.get_attack("node_injection", victim=elrdgl.from_model(PerNode)).perturb(small, 0.1)


@pytest.mark.parametrize("name", ["feature_flips", "node_injection", "label_flips"])
def test_poisoning_lowers_the_accuracy_of_a_new_fit(small, name):
    attack = elrdgl.get_attack(name, victim=GCN, knows_labels=True, effort=0.2)
    fitted = GCN.fit(small.perturbed(attack.perturb(small, 0.2)))
    assert small.accuracy(fitted.predictions) < small.accuracy(fitted_to(small).predictions) - 15


def test_the_linear_model_is_kernel_ridge_regression(small):
    view = small.view()
    model, labels = LinearModel.of(view, 2, 0.5), one_hot(view.labels[view.train]).float()
    adjacency = dense_normalised(view.adjacency.to_dense())
    rows = normalize(adjacency @ adjacency @ view.features * (view.features.sum(0) + 1) ** -0.25)
    kernel = rows @ rows[view.train].T
    exact = kernel @ torch.linalg.solve(kernel[view.train] + 0.5 * torch.eye(len(labels)), labels)
    # A row's length within the span of the training rows is not quite its whole length.
    assert_close(normalize(model.rows @ model.solver @ labels), normalize(exact), atol=1e-3, rtol=0)


def test_validation_labels_flip_only_on_request_and_only_where_controlled(small):
    train, val, _ = small.split
    controlled = [*train[::2].tolist(), *val[::2].tolist()]
    for validation in (False, True):
        params = {"validation": validation, "controlled": controlled, "steps": 10}
        made = elrdgl.get_attack("label_flips", victim=GCN, **params).perturb(small, 0.25)
        changed = np.flatnonzero(small.perturbed(made).labels != small.labels)
        assert set(changed) <= set(controlled)
        assert [np.isin(changed, part).sum() for part in (train, val)] == [3, 3 * validation]


def test_settings_that_make_no_sense_are_refused(small):
    for name, params, message in (
        ("label_flips", {"mode": "evasion"}, "only poisons"),
        ("label_flips", {"controlled": small.split.test.tolist()}, "no label to flip"),
        ("feature_flips", {"degree_limit": 1}, "degree_limit is for edges"),
        ("node_injection", {"degree_limit": 0}, "no node may take"),
    ):
        with pytest.raises(elrdgl.InputError, match=message):
            elrdgl.get_attack(name, **params).perturb(small, 0.2)


@pytest.mark.parametrize("kind", ["sparse", "dense"])
def test_the_gradient_in_features_is_that_of_the_real_prediction(small, kind):
    fitted, graph = fitted_to(small), small.view().model_graph
    values = graph.nodes.sparse.values.clone().requires_grad_()
    features = graph.nodes.sparse.with_values(values)
    nodes = graph.nodes.with_features(features.to_dense() if kind == "dense" else features)
    fitted.pipeline(replace(graph, nodes=nodes)).square().mean().backward()
    assert (nodes.matrix != small.features).nnz == 0

    def loss(step):
        moved = sp.csr_array(small.features, copy=True)
        moved.data += step * values.grad.sign().numpy()
        return fitted.predict(replace(small, features=moved)).square().mean()

    assert_close((loss(1e-3) - loss(-1e-3)) / 2e-3, values.grad.abs().sum(), rtol=0.02, atol=0)


def test_cosines_of_features_have_the_dense_gradient(small):
    view = small.view()
    values, (first, second) = view.nodes.sparse.values.requires_grad_(), view.adjacency.pairs.T
    features = view.nodes.sparse.with_values(values)
    ours = pair_cosines(features, view.adjacency.pairs)
    exact = torch.cosine_similarity(features.to_dense()[first], features.to_dense()[second])
    assert_close(ours, exact)
    assert_close(*(torch.autograd.grad(each.square().sum(), values) for each in (ours, exact)))
