from dataclasses import replace

import dgl
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from torch.nn.functional import cross_entropy
from torch.testing import assert_close

import elrdgl
from defenses.elr_gnn import ELRGNN, LowRankEstimate, search
from defenses.elr_gnn.pruning import Pruner
from defenses.elr_gnn.training import Joint
from elrdgl.core.graphs import to_matrix
from elrdgl.nn.graph import Graph, Nodes
from tests import dense_elr_gnn as dense
from tests.helpers import figures, generator, observed_logits, with_weights, write

BASE = {
    **{"rank": 8, "epsilon": 0.05, "lambda_sim": 0.01, "lambda_fr": 0.02, "structure_lr": 0.01},
    **{
        "hidden": 16,
        "dropout": 0,
        "input_dropout": 0,
        "self_loops": True,
        "straight_through": False,
    },
}
VARIANTS = [
    {},
    {"use_sim": False},
    {"use_fr": False},
    {"prune": False},
    {"init": "random"},
    {"update": "joint"},
    {"self_loops": False},
    {"degrees": "input"},
    {"similarity": "unnormalised"},
    {"squared_norms": False},
    {"straight_through": True},
    {"straight_through": True, "self_loops": False},
    {"straight_through": True, "similarity": "unnormalised", "degrees": "input"},
    {"squared_norms": False, "similarity": "unnormalised"},
]


@pytest.mark.parametrize("as_on_a_gpu", [False, True])
@pytest.mark.parametrize("variant", VARIANTS, ids=str)
def test_loss_and_gradients_equal_the_dense_equations(small, variant, as_on_a_gpu, monkeypatch):
    monkeypatch.setattr(Pruner, "is_dense", lambda *arguments: as_on_a_gpu)
    settings, view = ELRGNN(**BASE | variant), with_weights(small).view()
    pipeline, features = dense.started(settings, view).double(), view.features.double()
    edges = view.adjacency.with_values(view.adjacency.values.double())
    graph = Graph(edges, Nodes(view.feature_matrix.astype(float), 120, view.device))
    vectors, roots = pipeline.transform.vectors.detach().requires_grad_(), pipeline.transform.roots
    pipeline.transform.vectors, leaves = vectors, [vectors, *pipeline.model.parameters()]
    error, gradients = Joint(settings, pipeline, view).slope(graph)

    pruned, normalised = dense.estimate(settings, vectors, roots, edges.to_dense())
    assert 0 < (pruned > 0).float().mean() < 0.9
    logits = dense.logits(leaves[1:], normalised, features)
    penalty = dense.penalty(settings, vectors, roots, edges.to_dense(), pruned, normalised)
    expected = cross_entropy(logits[view.train], view.labels[view.train])
    assert_close(error, expected)
    assert_close(gradients, torch.autograd.grad(expected + penalty, leaves))


@pytest.mark.parametrize("update", ["alternating", "joint"])
def test_training_follows_the_dense_version(small, update, monkeypatch):
    settings, view = ELRGNN(**BASE, update=update, epochs=12), small.view()
    seen = observed_logits(monkeypatch)
    settings.learn(view, seed=0)
    assert_close(seen, list(dense.train(settings, view)), atol=1e-4, rtol=1e-4)


@given(st.integers(0, 100), st.sampled_from([1e-5, 1e-3, 0.03]), st.sampled_from([0.1, 1.5]))
def test_pruning_stays_exact_while_rows_move(seed, speed, spread):
    source = generator(seed)
    lengths = (spread * torch.randn(300, 1, generator=source)).exp()
    rows = (lengths * torch.randn(300, 8, generator=source)).double()
    epsilon = float((rows @ rows.T).quantile(0.98))
    pruner = Pruner(epsilon, 10**6)
    for step in range(12):
        rows = rows + speed * torch.randn(300, 8, generator=source)
        rows[step] *= 1 + 2 * (step == 8)  # one row that jumps
        whole = (rows @ rows.T).fill_diagonal_(0)
        assert_close(pruner(rows, rows.new_zeros(300)).to_dense(), whole * (whole >= epsilon))
    if (speed, spread) == (1e-5, 0.1):
        assert pruner.scans <= 5


@given(st.integers(0, 100), st.sampled_from([1, 20, 199, 500]))
def test_landmarks_keep_the_pairs_of_the_longest_rows(seed, landmarks):
    rows = torch.randn(200, 6, generator=generator(seed), dtype=torch.float64)
    pruner = Pruner(3.0, 10**6, landmarks)
    for moved in (rows, rows * 1.001):
        whole = (moved @ moved.T).fill_diagonal_(0)
        long = (-moved.norm(dim=1)).argsort().argsort() < landmarks
        kept = pruner(moved, rows.new_zeros(200)).to_dense()
        assert_close(kept, whole * (whole >= 3) * (long | long[:, None]))


def test_too_small_an_epsilon_suggests_one_that_works(small):
    with pytest.raises(elrdgl.FitError, match="Try epsilon") as caught:
        ELRGNN(rank=8, epsilon=1e-6, max_edges=400).fit(small)
    suggestion = float(str(caught.value).split()[-1].rstrip("."))
    assert (
        50
        < ELRGNN(rank=8, epsilon=suggestion, max_edges=400, epochs=1).fit(small).graph.num_edges()
        / 2
        < 400
    )


def test_the_learned_graph_is_that_of_the_chosen_epoch(small):
    settings = ELRGNN(**BASE, epochs=30)
    fitted = settings.fit(small)
    pruned, normalised = dense.estimate(
        settings, fitted.weights["transform.vectors"], fitted.weights["transform.roots"], None
    )
    assert_close(to_matrix(fitted.graph).to_dense(), pruned)
    names = "first.weight", "first.bias", "second.weight", "second.bias"
    weights = [fitted.weights[f"model.{name}"] for name in names]
    assert_close(fitted.logits, dense.logits(weights, normalised, small.view().features))


def test_the_transform_is_equations_3_to_5(small):
    graph = small.graph
    graph.ndata["feat"] = torch.ones(120, 2)
    cleaned = dgl.Compose([LowRankEstimate(rank=8, epsilon=0.05, normalise=False)])(graph)
    left, singular, _ = torch.linalg.svd(to_matrix(graph).to_dense().double())
    estimate = left[:, :8] * singular[:8] @ left[:, :8].T
    assert_close(to_matrix(cleaned).to_dense(), (estimate * (estimate >= 0.05)).float())
    assert "feat" in cleaned.ndata
    assert graph.num_edges() == 2 * small.num_edges


def test_without_a_rank_validation_chooses_and_the_fit_records_it(small, monkeypatch, tmp_path):
    epochs = observed_logits(monkeypatch)
    fitted = ELRGNN(epochs=40, lambda_fr=0.01, hidden=8).fit(small, seed=1)
    chosen = fitted.defense
    assert 30 < len(epochs) <= 2 * 40
    assert (chosen.lambda_fr, chosen.hidden, chosen.epochs) == (0.01, 8, 40)
    assert torch.equal(chosen.fit(small, seed=1).logits, fitted.logits)
    fitted.save(tmp_path / "model.npz")
    assert elrdgl.Fitted.load(tmp_path / "model.npz").defense == chosen
    retrainer = ELRGNN(epochs=3).retrainer(small.view(), fitted)
    assert retrainer.settings == replace(chosen, epochs=3)


def test_a_growing_estimate_ends_the_fit_if_asked(small, monkeypatch):
    growing, epochs = BASE | {"lambda_sim": 0.3, "lambda_fr": 0}, observed_logits(monkeypatch)
    first = len(ELRGNN(**growing, epochs=1).fit(small).adjacency.pattern)
    with pytest.raises(elrdgl.FitError, match="grew dense"):
        ELRGNN(**growing, max_edges=first + 50).fit(small)
    epochs.clear()
    ELRGNN(**growing, stop_at_edges=first + 50).fit(small)
    assert 1 < len(epochs) < 50


def test_a_large_graph_gets_short_rounds_and_a_bounded_estimate(small, monkeypatch):
    monkeypatch.setattr(search, "_LARGE_ABOVE", 12)
    monkeypatch.setattr(search, "_MOST_PAIRS", 600)
    fitted = ELRGNN().fit(small)
    assert (fitted.defense.patience, fitted.defense.structure_lr) == (30, 0.003)
    assert 100 < len(fitted.adjacency.pattern) < 1000


def test_an_estimate_that_the_user_wants_dense_is_not_cut_short(small, monkeypatch):
    monkeypatch.setattr(search, "_MOST_PAIRS", 600)
    fitted = ELRGNN(prune=False, epochs=40).fit(small)
    assert fitted.defense.stop_at_edges is None
    assert fitted.epoch > 1


def test_the_search_finds_the_low_rank_that_communities_need(cli):
    grid = """
        datasets: [{name: blocks, synthetic: {nodes: 2000}}]
        attacks: {random: {use: random, budgets: 0.5}}
        defenses:
          Free: {use: elr_gnn, params: {epochs: 40}}
          Fixed: {like: Free, params: {rank: 64}}
        """
    assert cli("grid", write("grid.yaml", grid))[0] == 0
    free, fixed = figures("results/grid").itertuples()
    assert ("rank=4," in free.chosen, fixed.chosen) == (True, "")
    assert free.test_accuracy > fixed.test_accuracy
