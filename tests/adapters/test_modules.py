"""A user's module as a defense, a victim and a saved model."""

import sys
from copy import deepcopy
from dataclasses import replace

import dgl
import numpy as np
import pytest
import torch
from torch.nn.functional import cross_entropy
from torch.testing import assert_close

import elrdgl
from elrdgl.core.hashing import role_seed
from tests.helpers import with_weights
from tests.models import SAGE, DropHubs, Median, Weighted

pyg = pytest.importorskip("torch_geometric.nn")
GAT, GCN, GraphSAGE = pyg.GAT, pyg.GCN, pyg.GraphSAGE
SIZES = {"in_size": "$features", "hid_size": 16, "out_size": "$classes"}
PYG = {
    "in_channels": "$features",
    "hidden_channels": 16,
    "num_layers": 2,
    "out_channels": "$classes",
}
QUICK = {"epochs": 40}


def plain_loop(module, inputs, view, epochs=40):
    """The logits of the best epoch, as a user would get them with no help from us."""
    optimiser, best = torch.optim.Adam(module.parameters(), 0.01, weight_decay=5e-4), []
    for _ in range(epochs):
        optimiser.zero_grad()
        cross_entropy(module.train()(*inputs)[view.train], view.labels[view.train]).backward()
        optimiser.step()
        logits = module.eval()(*inputs).detach()
        chosen, labels = logits[view.val], view.labels[view.val]
        best.append(
            (int((chosen.argmax(1) == labels).sum()), -float(cross_entropy(chosen, labels)), logits)
        )
    return max(best, key=lambda entry: entry[:2])[2]


@pytest.mark.parametrize("library", ["dgl", "pyg"])
def test_a_module_learns_what_it_learns_in_a_plain_loop(library):
    dataset = elrdgl.load(elrdgl.Synthetic(nodes=200))
    view, seed = dataset.view(), role_seed("defense", 0)
    if library == "dgl":
        defense = elrdgl.from_model(SAGE, training=QUICK)
        torch.manual_seed(seed)
        expected = plain_loop(SAGE(200, 4), (dgl.add_self_loop(view.graph), view.features), view)
    else:
        defense = elrdgl.from_model(GraphSAGE, training=QUICK, dropout=0.5, **PYG)
        torch.manual_seed(seed)
        module = GraphSAGE(200, 16, 2, 4, dropout=0.5)
        expected = plain_loop(module, (view.features, torch.stack(view.graph.edges())), view)
    fitted = defense.fit(dataset)
    assert fitted.model._is_relaxed
    assert_close(fitted.logits, expected, atol=0.02, rtol=0.02)
    assert_close(fitted.predict(dataset), fitted.logits)


class TakesGraph(SAGE):
    def forward(self, graph):
        return super().forward(graph, graph.ndata["feat"])


class TakesData(GCN):
    def forward(self, data):
        return super().forward(data.x, data.edge_index, data.edge_weight)


class NamesItOtherwise(GCN):
    def forward(self, x, adj_t):
        return super().forward(x, adj_t)


@pytest.mark.parametrize(
    ("model", "params"), [(TakesGraph, {}), (TakesData, PYG), (NamesItOtherwise, PYG)]
)
def test_another_form_of_forward_is_fitted_and_attacked_alike(small, model, params):
    usual, other = (
        elrdgl.from_model(each, training=QUICK, **params).fit(small)
        for each in (model.__base__, model)
    )
    assert_close(other.logits, usual.logits, atol=1e-3, rtol=1e-3)
    made = [
        elrdgl.get_attack("grbcd", victim=fitted, mode="evasion").perturb(small, 0.02)
        for fitted in (usual, other)
    ]
    assert made[1].method == ""
    assert np.array_equal(made[0].flips, made[1].flips)


@pytest.mark.parametrize("mode", ["poisoning", "evasion"])
@pytest.mark.parametrize(("model", "params"), [(SAGE, {}), (GCN, PYG), (GAT, PYG)])
def test_a_module_is_attacked_through_itself(small, model, params, mode):
    defense = elrdgl.from_model(model, training=QUICK, **params)
    fitted = defense.fit(small)
    victim = fitted if mode == "evasion" else defense
    attack = elrdgl.get_attack(
        "adaptive", victim=victim, mode=mode, knows_labels=True, steps=20, epochs=10
    )

    def left_by(made):
        attacked = small.perturbed(made)
        return small.accuracy(
            (fitted if made.evasion else defense.fit(attacked)).predict(attacked).argmax(1)
        )

    made = attack.perturb(small, 0.15)
    assert made.method == ""
    noise = replace(elrdgl.get_attack("random").perturb(small, 0.15), evasion=made.evasion)
    assert left_by(made) < left_by(noise) - 10


def test_a_module_without_a_gradient_is_attacked_without_one(small):
    fitted = elrdgl.from_model(Median, training=QUICK).fit(small)
    attack = elrdgl.get_attack(
        "prbcd", victim=fitted, mode="evasion", knows_labels=True, effort=0.2
    )
    made = attack.perturb(small, 0.15)
    assert (made.method, "no usable gradient" in made.warnings) == ("evolutionary", True)
    left = small.accuracy(fitted.predict(small.perturbed(made)).argmax(1))
    assert left < small.accuracy(fitted.predictions) - 10


def test_a_trained_module_gets_its_own_units_and_is_left_alone(small):
    weights = 7 * with_weights(small).adjacency
    features = np.random.default_rng(0).normal(50 + small.labels[:, None], size=(120, 3))
    dataset = elrdgl.load(weights, labels=small.labels, features=features)
    module, entries = GCN(3, 8, 2, 3, cached=True), weights.tocoo()
    inputs = (
        torch.tensor(features).float(),
        torch.tensor(np.array(entries.coords)).long(),
        torch.tensor(entries.data),
    )
    expected = deepcopy(module).eval()(*inputs)
    fitted = elrdgl.from_trained(module, dataset)
    assert_close(fitted.logits, expected, atol=1e-3, rtol=1e-4)
    assert module.training
    assert all(weight.requires_grad for weight in module.parameters())
    assert len(
        elrdgl.get_attack("adaptive", victim=fitted, mode="evasion", steps=5).perturb(dataset, 0.1)
    )
    with pytest.raises(elrdgl.InputError, match="Set mode to evasion"):
        elrdgl.get_attack("meta_pgd", victim=fitted).perturb(dataset, 0.1)
    fitted.save("model.npz")
    assert_close(
        elrdgl.Fitted.load("model.npz", model=GCN(3, 8, 2, 3)).predict(dataset), fitted.logits
    )


def test_features_are_scaled_as_they_were_in_the_fit(small):
    features = np.random.default_rng(0).normal(50 + small.labels[:, None], size=(120, 3))
    before, after = (
        elrdgl.load(small.adjacency, labels=small.labels, features=rows)
        for rows in (features, np.vstack([features[:60], 9 * features[60:]]))
    )
    fitted = elrdgl.get_defense("mlp").fit(before)
    assert_close(fitted.predict(after)[:60], fitted.logits[:60], atol=1e-3, rtol=1e-3)


@pytest.mark.parametrize(
    ("model", "params", "transform"),
    [
        (SAGE, {}, "jaccard"),
        (SAGE, {}, DropHubs()),
        (SAGE, {}, {"use": "dgl:DropEdge", "params": {"p": 0.1}}),
        (Weighted, SIZES, {"use": "low_rank", "params": {"rank": 12}}),
        (Weighted, SIZES, {"use": "svd", "params": {"rank": 12}}),
        (Weighted, SIZES | {"norm": "both"}, "trust"),
        (GCN, PYG, {"use": "low_rank", "params": {"rank": 12, "normalise": False}}),
    ],
)
def test_a_transform_goes_in_front_of_a_module_that_it_suits(small, model, params, transform):
    defense = elrdgl.from_model(model, transform=transform, training=QUICK, **params)
    fitted = defense.fit(small)
    assert small.accuracy(fitted.predictions) > 55
    assert not torch.equal(fitted.logits, replace(defense, transform=None).fit(small).logits)
    made = elrdgl.get_attack("adaptive", victim=defense, steps=3, epochs=3, effort=0.5).perturb(
        small, 0.1
    )
    assert (made.method == "") == (not isinstance(defense.transform, DropHubs | dgl.DropEdge))


@pytest.mark.parametrize(
    ("model", "params", "transform", "message"),
    [
        (SAGE, {}, "trust", "SAGE ignores them"),
        (GAT, PYG, "low_rank", "GAT ignores them"),
        (Weighted, SIZES | {"norm": "both"}, "low_rank", "would normalise them again"),
        (GCN, PYG, "low_rank", "would normalise them again"),
        (GCN, PYG, "svd", "negative weights"),
        (SAGE, {"width": 3}, None, "cannot build SAGE: TypeError"),
        (Weighted, SIZES | {"out_size": 9}, None, r"shape \(120, 3\), not \(120, 9\)"),
        (torch.nn.Linear, {}, None, "must take .graph, features."),
    ],
)
def test_what_does_not_suit_is_refused_with_the_reason(small, model, params, transform, message):
    with pytest.raises(elrdgl.InputError, match=message):
        elrdgl.from_model(model, transform=transform, **params).fit(small)


def test_lazy_layers_take_their_sizes(small):
    defense = elrdgl.from_model(GraphSAGE, training=QUICK, **PYG | {"in_channels": -1})
    (fitted := defense.fit(small)).save("model.npz")
    assert_close(elrdgl.Fitted.load("model.npz", model=GraphSAGE).predict(small), fitted.logits)


def test_a_file_imports_nothing_that_it_names(small, monkeypatch):
    fitted = elrdgl.from_model(SAGE, transform=DropHubs(), training=QUICK, hidden=8).fit(small)
    fitted.save("model.npz")
    monkeypatch.delitem(sys.modules, "tests.models")
    bare = elrdgl.Fitted.load("model.npz")
    assert torch.equal(bare.logits, fitted.logits)
    with pytest.raises(elrdgl.InputError, match=r"give --model tests\.models:SAGE"):
        bare.predict(small)
    with pytest.raises(elrdgl.InputError, match=r"give --transform tests\.models:DropHubs"):
        elrdgl.Fitted.load("model.npz", model=SAGE).predict(small)
    assert "tests.models" not in sys.modules
    whole = elrdgl.Fitted.load("model.npz", model=SAGE, transform=DropHubs())
    assert_close(whole.predict(small), fitted.logits)
    with pytest.raises(elrdgl.InputError, match="not those of this model"):
        elrdgl.Fitted.load(
            "model.npz", model=lambda *sizes, hidden: Median(*sizes), transform=DropHubs()
        )
