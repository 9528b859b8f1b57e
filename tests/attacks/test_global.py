import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from torch.testing import assert_close

import elrdgl
from attacks.sampling import sample_pairs
from elrdgl.adversary.all_pairs import AllPairs
from elrdgl.adversary.ascent import ascend, certain
from elrdgl.adversary.blocks import OneBlock
from elrdgl.adversary.budget import Budget
from elrdgl.sparse.primitives import budget_shift
from tests.helpers import as_graph, dense_normalised, generator, random_graph


@given(st.integers(0, 100), st.integers(1, 30), st.sampled_from([0.01, 1, 30]), st.booleans())
def test_pgd_steps_equal_dense_ones(seed, budget, rate, edge_by_edge):
    edges = random_graph(80, seed, density=0.05)
    clean, signal = (
        edges.to_dense(),
        torch.randn(80, 3, generator=generator(seed), dtype=torch.float64),
    )

    def loss(normalised):
        return (normalised @ (normalised @ signal).tanh()).sin().sum()

    def gradient(graph, step):
        return torch.autograd.grad(loss(graph.normalised()), graph.presence)[0]

    graph, allowed = as_graph(edges), Budget(budget)
    exact = AllPairs(graph, lambda graph: loss(graph.normalised()), lambda step: rate, allowed)
    flips, upper = certain(edges.pairs[:0], edges), torch.zeros(80, 80).double()
    for _ in range(3):
        search = OneBlock(graph, gradient) if edge_by_edge else exact
        flips = ascend(flips, search, exact.stride, allowed, steps=1)
        upper.requires_grad_()
        loss(
            dense_normalised(clean + torch.where(clean > 0, -clean, 1) * (upper + upper.T))
        ).backward()
        moved = (upper.detach() + rate * upper.grad).triu(1)
        upper = (moved - budget_shift(moved.flatten(), budget)).clamp(0, 1)
        assert_close(flips.to_dense().triu(), upper, atol=2e-3, rtol=0)
        upper = flips.to_dense().triu()


@pytest.mark.parametrize(("mode", "sign"), [("add", 1), ("remove", -1)])
def test_random_adds_or_removes(small, mode, sign):
    made = elrdgl.get_attack("random", mode=mode).perturb(small, 0.5)
    assert small.perturbed(made).num_edges == small.num_edges + sign * (small.num_edges // 2)


def test_sampled_pairs_are_uniform_and_can_exhaust_the_graph():
    random, excluded = np.random.default_rng(0), np.array([[1, 0], [2, 3]])
    assert sorted(sample_pairs(4, 4, random, excluded).tolist()) == [[0, 2], [0, 3], [1, 2], [1, 3]]
    draws = np.concatenate([sample_pairs(4, 1, random, excluded) for _ in range(2000)])
    assert np.unique(draws, axis=0, return_counts=True)[1].tolist() == pytest.approx(
        [500] * 4, abs=70
    )


def test_dice_removes_inside_classes_and_adds_between():
    graph = elrdgl.load("synthetic", split={"train": 0.5, "val": 0.5})
    flips = elrdgl.get_attack("dice").perturb(graph, 0.2).flips
    removed = graph.adjacency[tuple(flips.T)] > 0
    assert np.array_equal(removed, np.equal(*graph.labels[flips].T))
    assert removed.mean() == pytest.approx(0.5, abs=0.06)


@given(st.integers(0, 100), st.integers(1, 40))
def test_the_projection_under_limits_keeps_to_them_and_spends_what_it_can(seed, total):
    moved, limits = random_graph(30, seed, 0.3), np.random.default_rng(seed).integers(0, 4, 30)
    projected = Budget(total, limits).project(moved)
    room = torch.tensor(limits) - projected.row_sums()
    assert (room >= -1e-5).all()
    assert ((projected.values >= 0) & (projected.values <= moved.values.clamp(max=1) + 1e-6)).all()
    assert projected.values.sum() <= total + 1e-4
    could_grow = (room[moved.pairs] > 1e-3).all(1) & (
        projected.values < moved.values.clamp(max=1) - 1e-3
    )
    assert projected.values.sum() > total - 1e-2 or not could_grow.any()


def test_an_attack_that_cannot_move_fails(small):
    fitted = elrdgl.get_defense("gcn").fit(small)
    fitted.model.second.weight.mul_(
        1e9
    )  # every tanh saturates, as with features that are too large
    with pytest.raises(elrdgl.FitError, match="could not move"):
        elrdgl.get_attack("prbcd", victim=fitted, steps=3).perturb(small, 0.1)
    assert len(
        elrdgl.get_attack("adaptive", victim=fitted, mode="evasion", steps=9).perturb(small, 0.1)
    )


def test_minmax_leaves_a_given_model_as_it_was(small):
    fitted = elrdgl.get_defense("gcn").fit(small)
    elrdgl.get_attack("minmax", victim=fitted, steps=5).perturb(small, 0.1)
    assert_close(fitted.predict(small), fitted.logits)


@pytest.mark.parametrize("name", ["pgd", "minmax", "prbcd", "grbcd", "evolutionary"])
@pytest.mark.parametrize("victim", ["gat", "gcn_jaccard", "gcn_svd"])
def test_an_attack_takes_a_victim_that_works_edge_by_edge(small, name, victim):
    fitted = elrdgl.get_defense(victim, epochs=60).fit(small)
    attack = elrdgl.get_attack(name, victim=fitted, mode="evasion", knows_labels=True, steps=15)
    seeds = range(3 if name == "minmax" else 1)  # its game makes points out of rounding errors
    made = [attack.perturb(small, 0.2, seed=seed) for seed in seeds]
    left = [small.accuracy(fitted.predict(small.perturbed(each)).argmax(1)) for each in made]
    assert (made[0].evasion, made[0].method) == (True, "")
    assert sum(left) / len(left) < small.accuracy(fitted.predictions) - 5
