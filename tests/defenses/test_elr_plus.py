from dataclasses import replace

import numpy as np
import pytest
import scipy.sparse as sp
import torch
from hypothesis import given
from hypothesis import strategies as st
from sklearn.metrics import roc_auc_score
from torch.nn.functional import cosine_similarity, cross_entropy, normalize, one_hot
from torch.testing import assert_close

import elrdgl
from defenses.elr_plus import TrustWeights
from defenses.elr_plus.self_training import logistic_regression
from defenses.elr_plus.student import Ridge, design
from defenses.elr_plus.teacher import FILTERS, smoothed
from defenses.elr_plus.trust import agreement
from defenses.elr_plus.validation import first_accurate, likeliest
from defenses.elr_plus.verdict import verdict
from elrdgl.core.graphs import to_matrix
from tests.helpers import generator, random_graph


def test_agreement_leaves_each_edge_out():
    edges = random_graph(15, density=0.4)
    embedding, expected = (
        normalize(torch.randn(15, 3, generator=generator(), dtype=torch.float64)),
        [],
    )
    for first, second in edges.pairs:
        without = edges.to_dense()
        without[first, second] = without[second, first] = 0
        around = 2 * embedding + without @ embedding
        expected.append(cosine_similarity(around[first], around[second], dim=0))
    assert_close(
        agreement(edges, embedding, torch.arange(len(embedding)))[0], torch.stack(expected)
    )


def test_logistic_regression_reaches_the_optimum():
    source = generator()
    inputs, labels = (
        normalize(torch.randn(80, 5, generator=source)),
        torch.randint(3, (80,), generator=source),
    )
    weights = torch.rand(80, generator=source)
    solution = logistic_regression(inputs, one_hot(labels).float(), weights, 0.01).requires_grad_()
    loss = cross_entropy(inputs @ solution, labels, reduction="none") @ weights / weights.sum()
    (gradient,) = torch.autograd.grad(loss + 0.01 * solution.square().sum() / 2, solution)
    assert gradient.abs().max() < 1e-5


def test_the_filter_is_personalised_pagerank():
    edges = random_graph(20)
    embedding = torch.randn(20, 3, generator=generator(), dtype=torch.float64)
    looped = edges.to_dense() + torch.eye(20)
    walk = 0.6 * looped / looped.sum(1, keepdim=True)
    series = walk.matrix_power(4) + 0.4 * sum(walk.matrix_power(power) for power in range(4))
    assert_close(smoothed(edges, FILTERS.index((0.4, 4)), embedding), normalize(series @ embedding))


def test_the_student_is_kernel_ridge_regression_without_the_node_itself():
    source = generator()
    rows = normalize(torch.randn(30, 8, generator=source, dtype=torch.float64))
    targets = torch.rand(30, 3, generator=source, dtype=torch.float64)
    kernel = 1 + rows @ rows.T + 3 * torch.cdist(rows, rows).square().neg().exp()
    weights, fitted, left_out = Ridge.of(rows, rows).fit(targets)
    assert_close(design(rows, rows) @ weights, fitted)
    for node in range(30):
        others = torch.arange(30) != node
        dual = torch.linalg.solve(kernel[others][:, others] + 2 * torch.eye(29), targets[others])
        assert_close(left_out[node], kernel[node, others] @ dual, atol=2e-3, rtol=0)


@given(st.integers(0, 1000), st.floats(0.1, 10))
def test_no_teacher_moves_the_log_odds_by_more_than_the_reach(seed, reach):
    student, teacher = 20 * torch.randn(2, 50, 4, generator=torch.Generator().manual_seed(seed))
    change = verdict(student, teacher, reach) - student
    assert (change.amax(1) - change.amin(1)).max() <= reach + 1e-3
    assert_close(verdict(student, teacher, 1e5).softmax(1), teacher.softmax(1), atol=1e-3, rtol=0)


def test_a_default_stands_until_it_is_clearly_beaten():
    labels = torch.arange(200) % 2
    right = one_hot(labels).float()

    def with_mistakes(count):
        return torch.cat([1 - right[:count], right[count:]])

    assert likeliest([with_mistakes(22), with_mistakes(20)], labels, standard_errors=2) == 0
    assert likeliest([with_mistakes(22), with_mistakes(20)], labels, standard_errors=0) == 1
    assert first_accurate([*map(with_mistakes, (60, 25, 20))], labels, standard_errors=3) == 1


def test_edges_cannot_overrule_features_that_are_sure_enough(small):
    fitted = elrdgl.get_defense("elr_plus", reach=1.0).fit(small)
    rewired = small.perturbed(elrdgl.get_attack("dice").perturb(small, 1))
    change = (fitted.predict(rewired) - fitted.logits) / fitted.model.scale
    assert 0.5 < (change.amax(1) - change.amin(1)).max() <= 2


def test_a_known_node_is_judged_by_its_present_edges_alone():
    """Its own target is taken out of the student, which would remember the clean graph by it."""
    graph = elrdgl.load(elrdgl.Synthetic(nodes=400, homophily=0.95, features=300, signal=0.001))
    fitted = elrdgl.get_defense("elr_plus", reach=0.001).fit(graph)
    assert graph.accuracy(fitted.predictions) < 35


def test_the_transform_weighs_injected_edges_down():
    clean = elrdgl.load(elrdgl.Synthetic(nodes=400, homophily=0.95, signal=0.6))
    flips = elrdgl.get_attack("dice", removal_share=0).perturb(clean, 0.2)
    view = clean.perturbed(flips).view()
    trust = to_matrix(TrustWeights()(view.graph))
    injected, original = trust.at(torch.tensor(flips.flips)), trust.at(clean.view().adjacency.pairs)
    assert injected.mean() < 0.3
    assert original.mean() > 0.8


def test_without_features_new_edges_at_most_training_nodes_do_not_swap_the_classes():
    clean = elrdgl.load(elrdgl.Synthetic(nodes=600, classes=2, degree=20, homophily=0.95))
    source, degrees = np.random.default_rng(0), np.diff(clean.adjacency.indptr)
    small_ones = sorted(clean.split.train, key=degrees.take)[:45]
    leaves = degrees < np.median(degrees)
    added = [
        (node, partner)
        for node in small_ones
        for partner in source.choice(
            np.flatnonzero(leaves & (clean.labels != clean.labels[node])), 3 * degrees[node]
        )
    ]
    edges = np.concatenate([np.column_stack(clean.adjacency.nonzero()), added])
    poisoned = elrdgl.load(edges, labels=clean.labels, split=clean.split)
    defense = elrdgl.get_defense("elr_plus")
    by_nodes = replace(defense, start_without_edges=False).fit(poisoned)
    assert poisoned.accuracy(defense.fit(poisoned).predictions) > 90
    assert poisoned.accuracy(by_nodes.predictions) < 50


def test_labels_are_learned_without_the_edges_that_an_attack_gave_their_nodes():
    clean = elrdgl.load(elrdgl.Synthetic(nodes=600, seed=3))
    source, train = np.random.default_rng(0), clean.split.train
    added = [
        (node, partner)
        for node in train
        for partner in source.choice(
            np.flatnonzero(clean.labels == (clean.labels[node] + 1) % 4), 15
        )
    ]
    edges = np.concatenate([np.column_stack(clean.adjacency.nonzero()), added])
    poisoned = elrdgl.load(edges, labels=clean.labels, features=clean.features, split=clean.split)
    scores = [
        poisoned.accuracy(
            elrdgl.get_defense("elr_plus", start_without_edges=on).fit(poisoned).predictions
        )
        for on in (True, False)
    ]
    assert scores[0] > scores[1] + 10


@pytest.mark.parametrize("features", [True, False])
def test_a_saved_model_takes_no_svd_again(small, features, monkeypatch, tmp_path):
    """Its signs and order could differ on another machine."""
    dataset = small if features else elrdgl.load(small.adjacency, labels=small.labels)
    elrdgl.get_defense("elr_plus").fit(dataset).save(tmp_path / "model.npz")
    monkeypatch.setattr("defenses.elr_plus.embedding.FeatureAxes.of", None)
    monkeypatch.setattr("defenses.elr_plus.inputs.structure_basis", None)
    fitted = elrdgl.Fitted.load(tmp_path / "model.npz")
    assert_close(fitted.predict(dataset), fitted.logits)


def test_classes_that_only_degrees_tell_apart():
    source, labels = np.random.default_rng(0), np.arange(600) % 2
    ends = source.choice(600, (4000, 2), p=(1 + 5 * labels) / (1 + 5 * labels).sum())
    dataset = elrdgl.load(ends, labels=labels, features=source.random((600, 30)) < 0.3)
    fitted = elrdgl.get_defense("elr_plus").fit(dataset)
    gcn = elrdgl.get_defense("gcn").fit(dataset)
    assert dataset.accuracy(fitted.predictions) > max(80, dataset.accuracy(gcn.predictions))
    assert fitted.trust.values.std() > 0


def test_a_class_that_the_neighbours_features_tell():
    """As in Minesweeper: a node shows how many of its neighbours are of the rare class."""
    line = sp.diags_array([1.0, 1.0, 1.0], offsets=[-1, 0, 1], shape=(30, 30))
    grid, labels = (
        sp.kron(line, line) - sp.eye_array(900),
        np.random.default_rng(0).random(900) < 0.2,
    )
    features = np.eye(9)[(grid @ labels).astype(int)]
    split = {"seed": 0, "train": 0.5, "val": 0.25}
    dataset = elrdgl.load(grid, labels=labels.astype(int), features=features, split=split)
    fits = [elrdgl.get_defense("elr_plus", use_network=on).fit(dataset) for on in (True, False)]
    test = dataset.split.test
    scores = [roc_auc_score(labels[test], fitted.probabilities[test, 1]) for fitted in fits]
    assert scores[0] > max(0.9, scores[1] + 0.1)


def test_a_refit_learns_from_more_labels_and_chooses_nothing_anew(small):
    defense, view = elrdgl.get_defense("elr_plus"), small.view()
    fitted = defense.fit(view)
    more = replace(view, train=torch.cat([view.train, view.val]))
    again = defense.refit(more, fitted, seed=0)
    assert_close(again.model.solution[3:], fitted.model.solution[3:], atol=0, rtol=0)
    assert not torch.equal(again.model.weights, fitted.model.weights)
    assert_close(again.predict(small), again.logits, atol=1e-4, rtol=1e-4)
    assert_close(fitted.predict(small), fitted.logits, atol=1e-4, rtol=1e-4)


def test_a_model_of_an_earlier_form_opens_but_does_not_predict(small, tmp_path):
    fitted = elrdgl.get_defense("elr_plus").fit(small)
    earlier = {"defense": "elr_plus", "params": {"allow_reversal": True}}
    replace(fitted, defense=None, stored_settings=earlier).save(tmp_path / "model.npz")
    opened = elrdgl.Fitted.load(tmp_path / "model.npz")
    assert torch.equal(opened.logits, fitted.logits)
    with pytest.raises(elrdgl.NotApplicableError, match="earlier form of elr_plus"):
        opened.predict(small)
