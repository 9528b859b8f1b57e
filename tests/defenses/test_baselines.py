"""Each baseline against its paper's equations, written densely."""

from dataclasses import replace

import dgl
import pytest
import torch
from torch.nn.functional import cross_entropy, elu, normalize
from torch.testing import assert_close

import elrdgl
from defenses.adversarial_training import AdversarialTraining
from defenses.elastic_gnn import ElasticPropagation
from defenses.gat import Attention
from defenses.gcn_jaccard import JaccardFilter
from defenses.gcn_svd import TruncatedSVD
from defenses.simp_gcn import feature_neighbours
from elrdgl.core.graphs import to_matrix
from elrdgl.nn.messages import directed_edges
from tests import dense_elr_gnn
from tests.helpers import as_graph, dense_normalised, generator, observed_logits, random_graph


@pytest.fixture
def view(small):
    return small.view()


def gcn_logits(fitted, normalised, features):
    names = "first.weight", "first.bias", "second.weight", "second.bias"
    return dense_elr_gnn.logits(
        [fitted.weights[f"model.{name}"] for name in names], normalised, features
    )


def criterion(view):
    return lambda logits: cross_entropy(logits[view.train], view.labels[view.train])


def fit(name, view, **params):
    return elrdgl.get_defense(name, epochs=20, **params).fit(view)


def test_gcn_and_mlp(view):
    gcn, mlp = fit("gcn", view), fit("mlp", view)
    assert_close(
        gcn.logits, gcn_logits(gcn, dense_normalised(view.adjacency.to_dense()), view.features)
    )
    assert_close(mlp.logits, gcn_logits(mlp, torch.eye(120), view.features))


def test_gcn_jaccard_and_its_transform(view):
    both, sizes = view.features @ view.features.T, view.features.sum(1)
    kept = view.adjacency.to_dense() * (both / (sizes[:, None] + sizes - both) >= 0.15)
    assert 0 < kept.sum() < view.graph.num_edges()
    fitted = fit("gcn_jaccard", view, threshold=0.15)
    assert_close(fitted.logits, gcn_logits(fitted, dense_normalised(kept), view.features))
    assert_close(to_matrix(JaccardFilter(threshold=0.15)(view.graph)).to_dense(), kept)


def test_gcn_svd_and_its_transform(view):
    left, singular, right = torch.linalg.svd(view.adjacency.to_dense().double())
    low_rank = (left[:, :8] * singular[:8] @ right[:8]).float()
    fitted = fit("gcn_svd", view, rank=8)
    assert_close(fitted.logits, gcn_logits(fitted, dense_normalised(low_rank), view.features))
    cleaned = TruncatedSVD(rank=8, min_weight=0.05)(view.graph)
    assert_close(to_matrix(cleaned).to_dense(), low_rank * (low_rank.abs() >= 0.05))


def test_attention_equals_dgls(view):
    ours = Attention(40, 8, 3)
    theirs = dgl.nn.GATConv(40, 8, 3)
    theirs.fc.weight.data, theirs.attn_r.data, theirs.attn_l.data = (
        ours.weight.T,
        ours.own[None],
        ours.other[None],
    )
    features = view.features.clone().requires_grad_()
    outputs = (
        ours(directed_edges(view.model_graph, self_loops=True)[0], features),
        theirs(dgl.add_self_loop(view.graph), features).flatten(1),
    )
    assert_close(*outputs)
    assert_close(*(torch.autograd.grad(output.square().sum(), features) for output in outputs))


def test_rgcn(view):
    model = elrdgl.get_defense("rgcn", gamma=0.7, dropout=0, beta_kl=0.1, beta_l2=0.2).build_model(
        40, 3
    )
    looped = view.adjacency.to_dense() + torch.eye(120)
    degrees, means, variances, first = looped.sum(1), view.features, view.features, None
    for for_means, for_variances in zip(model.mean_weights, model.variance_weights, strict=True):
        means, variances = elu(means @ for_means), (variances @ for_variances).relu()
        first, attention = first or (means, variances), (-0.7 * variances).exp()
        means = dense_normalised(view.adjacency.to_dense()) @ (means * attention)
        variances = looped / degrees / degrees[:, None] @ (variances * attention**2)
    assert_close(model(view.model_graph), means)

    normal = torch.distributions.Normal
    divergence = torch.distributions.kl_divergence(
        normal(first[0], (first[1] + 1e-8).sqrt()), normal(0, 1)
    )
    size = model.mean_weights[0].square().sum() + model.variance_weights[0].square().sum()
    sample = means + torch.randn(means.shape, generator=generator(1)) * (variances + 1e-8).sqrt()
    error = cross_entropy(sample[view.train], view.labels[view.train])
    torch.manual_seed(1)
    assert_close(
        model.loss(view.model_graph, None, criterion(view)),
        error + 0.1 * divergence.mean(1).sum() + 0.2 * size,
    )


def test_simp_gcn(view):
    # Distinct similarities, so that the nearest neighbours are unique.
    matrix = view.feature_matrix.copy()
    matrix.data = (0.5 + torch.rand(matrix.nnz, generator=generator())).numpy()
    view = replace(view, feature_matrix=matrix)
    cosines = normalize(view.features) @ normalize(view.features).T
    others = cosines - 9 * torch.eye(120)
    nearest = cosines * (others >= others.topk(20).values[:, -1:])
    nearest = nearest / (nearest.sum(1)[:, None] * nearest.sum(1)).sqrt()
    graph, pairs = feature_neighbours(view.nodes, 20, 5)
    assert_close(graph.to_dense(), nearest)
    assert_close(pairs.values, cosines[tuple(pairs.pairs.T)])
    assert pairs.counts().min() >= 10

    model, states = (
        elrdgl.get_defense("simp_gcn", dropout=0).build_model(40, 3),
        [view.features],
    )
    for layer in (model.first, model.second):
        share, loops = (states[-1] @ layer.gates + layer.gate_bias).T
        share = share.sigmoid()[:, None]
        mixed = (
            share * dense_normalised(view.adjacency.to_dense())
            + (1 - share) * nearest
            + 0.1 * loops.diag()
        )
        states.append(mixed @ states[-1] @ layer.conv.weight + layer.conv.bias)
    first, second = pairs.pairs.T
    guesses = (states[1][first] - states[1][second]).abs() @ model.regressor[:, 0] + model.intercept
    error = cross_entropy(states[2][view.train], view.labels[view.train])
    expected = error + 5 * (guesses - cosines[first, second]).square().mean()
    assert_close(
        model.loss(view.model_graph, model.encode(view.model_graph), criterion(view)), expected
    )


def test_elastic_message_passing():
    edges, start = random_graph(25), torch.randn(25, 3, generator=generator(), dtype=torch.float64)
    smoothing = dense_normalised(edges.to_dense())
    incidence = (
        edges.values.sqrt()[:, None] * edges.incidence().to_dense() / (edges.row_sums() + 1).sqrt()
    )
    assert_close(incidence.T @ incidence, torch.eye(25) - smoothing)
    radius, gamma = 0.3, 1 / (1 + 2)
    signal, dual = start, torch.zeros(len(incidence), 3).double()
    for _ in range(6):
        mixed = gamma * start + (1 - gamma) * smoothing @ signal
        dual = dual + incidence @ (mixed - gamma * incidence.T @ dual) / (2 * gamma)
        dual = normalize(dual) * dual.norm(dim=1, keepdim=True).clamp(max=radius)
        signal = mixed - gamma * incidence.T @ dual
    assert_close(ElasticPropagation(as_graph(edges), radius, 2, 6) @ start, signal)


def test_gnn_guard(view):
    fitted = fit("gnn_guard", view, threshold=0.3)

    def importance(states):
        cosines = normalize(states) @ normalize(states).T * view.adjacency.to_dense()
        cosines = cosines * (cosines >= 0.3)
        counts = (cosines > 0).sum(1, keepdim=True)
        return normalize(cosines, p=1) * counts / (counts + 1) + torch.eye(120) / (counts + 1)

    weights, first = fitted.weights, importance(view.features)
    hidden = (
        first @ view.features @ weights["model.first.weight"] + weights["model.first.bias"]
    ).relu()
    second = weights["model.memory"].sigmoid() * first + (
        1 - weights["model.memory"].sigmoid()
    ) * importance(hidden)
    expected = second @ hidden @ weights["model.second.weight"] + weights["model.second.bias"]
    assert_close(fitted.logits, expected, atol=1e-4, rtol=1e-4)
    assert weights["model.memory"] != 0


@pytest.mark.parametrize(("name", "every"), [("pro_gnn", 1), ("pro_gnn_fs", 1), ("pro_gnn", 2)])
def test_pro_gnn(view, name, every, monkeypatch):
    settings = elrdgl.get_defense(
        name, epochs=4, dropout=0, lr=0.01, structure_lr=0.05, alpha=0.1, nuclear_every=every
    )
    seen = observed_logits(monkeypatch)
    settings.learn(view, seed=0)

    torch.manual_seed(0)
    gcn, observed = settings.build_model(40, 3), view.adjacency.to_dense()

    def model(normalised, features):
        return dense_elr_gnn.logits([*gcn.parameters()], normalised, features)

    structure, features = observed.clone().requires_grad_(), view.features
    adam = torch.optim.Adam(gcn.parameters(), 0.01, weight_decay=5e-4)
    sgd = torch.optim.SGD([structure], 0.05, momentum=0.9)

    def error(graph):
        return cross_entropy(
            model(dense_normalised(graph), features)[view.train], view.labels[view.train]
        )

    for epoch in range(1, 5):
        graph = (structure + structure.T) / 2
        scaled = features * (graph.sum(1, keepdim=True) + 1e-3).rsqrt()
        roughness = (scaled.T @ (graph.sum(1).diag() - graph) @ scaled).trace()
        sgd.zero_grad()
        ((graph - observed).norm() + error(graph) + settings.lambda_smooth * roughness).backward()
        sgd.step()
        if epoch % every == 0:
            left, singular, right = torch.linalg.svd(structure.data)
            structure.data = left * (singular - every * 0.05 * 1.5).clamp(min=0) @ right
        structure.data = torch.nn.functional.softshrink(structure.data, 0.05 * 0.1).clamp(0, 1)
        for _ in range(2):
            adam.zero_grad()
            error(structure.detach()).backward()
            adam.step()
    assert_close(seen[-1], model(dense_normalised(structure), features), atol=2e-4, rtol=1e-3)


def test_adversarial_training_lengthens_only_its_default_step_on_a_large_graph():
    assert [AdversarialTraining().first_step(nodes) for nodes in (100, 2500, 5000)] == [
        200,
        200,
        800,
    ]
    assert AdversarialTraining(attack_lr=50).first_step(5000) == 50


def test_adversarial_training_takes_its_loss_on_the_attacked_graph(view):
    settings, clean = (
        AdversarialTraining(dropout=0, attack_steps=5, epochs=5),
        view.adjacency.to_dense(),
    )
    trainer = settings.build_trainer(settings.untrained(view), view)
    trainer.start(view.model_graph)
    (update,) = trainer.updates(1)
    attacked, weights = (
        clean + (1 - 2 * clean) * trainer.flips.to_dense(),
        [*trainer.model.parameters()],
    )
    errors = [
        cross_entropy(
            dense_elr_gnn.logits(weights, dense_normalised(graph), view.features), trainer.labels
        )
        for graph in (attacked, clean)
    ]
    assert_close(update.slope(view.model_graph)[0], errors[0])
    assert errors[0] > errors[1]
    assert trainer.flips.values.sum() <= 0.05 * len(view.adjacency.pattern)


def test_edge_free_ignores_the_edges_and_beats_an_mlp():
    graph = elrdgl.load("synthetic")
    fitted = elrdgl.get_defense("edge_free").fit(graph)
    noisy = graph.perturbed(elrdgl.get_attack("random").perturb(graph, 1))
    assert torch.equal(elrdgl.get_defense("edge_free").fit(noisy).logits, fitted.logits)
    assert graph.accuracy(fitted.predictions) > graph.accuracy(
        elrdgl.get_defense("mlp").fit(graph).predictions
    )


def test_edge_free_without_features_is_the_majority_class(small):
    graph = elrdgl.load(small.adjacency, labels=(small.labels > 0).astype(int))
    assert elrdgl.get_defense("edge_free").fit(graph).predictions.tolist() == [1] * 120
