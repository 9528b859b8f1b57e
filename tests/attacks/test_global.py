import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from torch.testing import assert_close

import elrdgl
from attacks.sampling import sample_pairs
from elrdgl.adversary.ascent import ascend, budget_shift, no_chances, relaxed
from elrdgl.adversary.gradients import pair_gradient
from tests.helpers import dense_normalised, generator, random_graph


@given(st.integers(0, 100), st.integers(1, 30), st.sampled_from([0.01, 1, 30]))
def test_pgd_steps_equal_dense_ones(seed, budget, rate):
    edges = random_graph(80, seed, density=0.05)
    clean, signal = (
        edges.to_dense(),
        torch.randn(80, 3, generator=generator(seed), dtype=torch.float64),
    )

    def loss(normalised):
        return (normalised @ (normalised @ signal).tanh()).sin().sum()

    chances, upper = no_chances(edges), torch.zeros(80, 80).double()
    for _ in range(3):
        gradient = pair_gradient(relaxed(edges, chances), edges.ones(), loss)
        chances = ascend(edges, chances, gradient, rate, budget)
        upper.requires_grad_()
        loss(
            dense_normalised(clean + torch.where(clean > 0, -clean, 1) * (upper + upper.T))
        ).backward()
        moved = (upper.detach() + rate * upper.grad).triu(1)
        upper = (moved - budget_shift(moved.flatten(), budget)).clamp(0, 1)
        assert_close(chances.to_dense().triu(), upper, atol=2e-3, rtol=0)
        upper = chances.to_dense().triu()


@given(st.lists(st.floats(-5, 5), max_size=50), st.integers(1, 20))
def test_the_shift_is_the_least_that_meets_the_budget(values, budget):
    values = torch.tensor(values, dtype=torch.float64)
    shift = budget_shift(values, budget)
    assert (values - shift).clamp(0, 1).sum() <= budget
    assert shift == 0 or (values - shift + 1e-4).clamp(0, 1).sum() > budget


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


@pytest.mark.parametrize(
    "name", ["gcn", "gcn_jaccard", "gcn_svd", "gnn_guard", "elr_gnn", "elr_plus"]
)
def test_the_adaptive_attack_goes_through_the_defense(small, name):
    defense, view = (
        elrdgl.get_defense(name, **({"epochs": 60} if name == "elr_gnn" else {})),
        small.view(),
    )
    fitted = defense.fit(view)
    assert_close(defense.relax(view, fitted)(view.adjacency), fitted.logits, atol=2e-3, rtol=1e-3)

    def score(attack):
        attacked = small.perturbed(attack.perturb(small, 0.2)).view()
        return small.accuracy(defense.infer(view, fitted, attacked).argmax(1))

    adaptive = elrdgl.get_attack("adaptive", mode="evasion", steps=60).against(defense)
    assert adaptive.victim == defense
    assert score(adaptive) < score(elrdgl.get_attack("random")) - 5


def test_a_defense_without_gradients_gets_the_gcns_flips():
    aimed = elrdgl.get_attack("adaptive").against(elrdgl.get_defense("gat"))
    assert aimed.victim == elrdgl.get_defense("gcn")
