from dataclasses import replace

import numpy as np
import pytest
import torch
from torch.nn.functional import cross_entropy
from torch.testing import assert_close

from attacks.constraints import DegreeTest
from attacks.mettack import Mettack
from attacks.mettack.choice import best_flip
from attacks.surrogates import outside_training
from elrdgl.core import records
from tests.attacks.references import degree_ratio
from tests.helpers import dense_normalised, generator, with_weights


def setting(dataset, attack, seed=0):
    view, source = dataset.view(), generator(seed)
    edges, features = (
        view.adjacency.with_values(view.adjacency.values.double()),
        view.features.double(),
    )
    sizes = (features.shape[1], 16), (16, 3)
    start = tuple(0.3 * torch.randn(size, generator=source).double() for size in sizes)
    labels = view.self_labels(torch.rand(120, 3, generator=source))
    targets = attack.targets(view, labels).double()
    descent = attack.descent(view, targets)
    nodes = view.nodes.with_matrix(view.feature_matrix.astype(float))
    gradient = attack.meta_gradient(view, edges, nodes, targets, start, descent)
    return view, edges, features, start, labels, gradient


def dense_meta_gradient(attack, view, edges, features, start, labels):
    adjacency = edges.to_dense().requires_grad_()
    inputs = dense_normalised(adjacency) @ dense_normalised(adjacency) @ features
    weights = [weight.clone().requires_grad_() for weight in start]
    share, total = {"self": 0, "train": 1, "both": 0.5}[attack.variant], 0

    def error(first, second, nodes, rows=inputs):
        return cross_entropy((rows @ first @ second)[nodes], labels[nodes])

    def attack_loss(*weights):
        return share * error(*weights, view.train) + (1 - share) * error(
            *weights, outside_training(view)
        )

    if attack.approximate:
        adam = torch.optim.Adam(weights, 0.01)
        for _ in range(attack.steps):
            total = total + attack_loss(*(weight.detach().clone() for weight in weights))
            adam.zero_grad()
            error(*weights, view.train, inputs.detach()).backward()
            adam.step()
    else:
        speeds = [0, 0]
        for _ in range(attack.steps):
            grads = torch.autograd.grad(error(*weights, view.train), weights, create_graph=True)
            speeds = [0.9 * speed + grad for speed, grad in zip(speeds, grads, strict=True)]
            weights = [weight - 0.1 * speed for weight, speed in zip(weights, speeds, strict=True)]
        total = attack_loss(*weights)
    (gradient,) = torch.autograd.grad(total, adjacency)
    return gradient + gradient.T


@pytest.mark.parametrize("approximate", [False, True])
@pytest.mark.parametrize(
    ("variant", "weighted", "width"),
    [("self", False, 40), ("self", True, 5), ("train", False, 10), ("both", True, 40)],
)
def test_the_meta_gradient_equals_unrolled_autograd(
    small, variant, weighted, width, approximate, monkeypatch
):
    """Fewer features than the 12 training nodes take other paths; and the tiles here are narrow."""
    monkeypatch.setattr("attacks.mettack.rows._tile_width", lambda *arguments: 5)
    small = replace(small, features=small.features[:, :width])
    attack = Mettack(variant=variant, approximate=approximate, steps=30)
    *inputs, gradient = setting(with_weights(small) if weighted else small, attack)
    expected, edges = dense_meta_gradient(attack, *inputs), inputs[1]
    assert_close(gradient.rows(torch.arange(120)), expected, atol=1e-6, rtol=1e-5)
    assert_close(gradient.on(edges), expected[tuple(edges.pairs.T)], atol=1e-6, rtol=1e-5)
    assert (expected <= gradient.bounds()[:, None] + gradient.bounds() + 1e-6).all()


@pytest.mark.parametrize("degree_test", [False, True])
@pytest.mark.parametrize("seed", range(3))
def test_the_chosen_flips_are_the_best_allowed_ones(small, seed, degree_test, monkeypatch):
    monkeypatch.setattr("attacks.constraints._CUTOFF", cutoff := 0.0005)
    monkeypatch.setattr(
        "attacks.mettack.choice._PAIRS_AT_ONCE", 0
    )  # so that there are several blocks
    _, edges, *_, gradient = setting(with_weights(small), Mettack(steps=20), seed)
    weights, degrees, done = edges.to_dense(), edges.counts(), torch.empty(0, 2, dtype=torch.long)
    scores = gradient.rows(torch.arange(120)) * torch.where(weights > 0, -weights, 1)
    for place in scores.triu(1).flatten().argsort(descending=True).tolist():
        pair, after = list(divmod(place, 120)), degrees.clone()
        after[pair] += -1 if weights[tuple(pair)] else 1
        if after[pair].min() < 1 or (degree_test and degree_ratio(degrees, after) >= cutoff):
            continue
        test = DegreeTest(degrees) if degree_test else None
        assert sorted(best_flip(gradient, edges, done, test).tolist()) == pair
        done = torch.cat([done, torch.tensor([pair])])
        if len(done) == 40:
            break
    assert len(done) == 40


def test_the_degree_test_binds_and_holds(small):
    degrees = small.view().adjacency.counts()
    ratios = [
        degree_ratio(degrees, small.perturbed(attack.perturb(small, 0.3)).view().adjacency.counts())
        for attack in (Mettack(steps=10, degree_test=True), Mettack(steps=10))
    ]
    assert ratios[0] < 0.004 < ratios[1]


@pytest.mark.parametrize("redraw", [False, True])
def test_one_run_serves_smaller_budgets_and_resumes(small, tmp_path, redraw, monkeypatch):
    attack, journal = Mettack(steps=10, redraw=redraw), tmp_path / "journal.npz"
    whole = attack.perturb(small, 0.1)
    (part,) = attack.perturb_many(small, [0.05], journal=journal)
    assert np.array_equal(part.flips, whole.flips[: len(part)])

    calls, original = [], Mettack.meta_gradient
    monkeypatch.setattr(Mettack, "meta_gradient", lambda *args: calls.append(1) or original(*args))
    shorter, resumed = attack.perturb_many(small, [0.02, 0.1], journal=journal)
    assert np.array_equal(resumed.flips, whole.flips)
    assert len(calls) == len(whole) - len(part)
    assert shorter.seconds < part.seconds < resumed.seconds
    assert len(records.read(journal, "journal")["flips"]) == len(whole)
