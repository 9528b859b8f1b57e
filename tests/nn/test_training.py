import pytest
import torch
from torch.nn.functional import one_hot
from torch.testing import assert_close

import elrdgl
from defenses.elr_plus.network import Network
from elrdgl.nn.graph import Graph
from elrdgl.nn.training import EarlyStopping


def test_the_best_epoch_is_by_accuracy_then_loss_and_patience_stops(small):
    view, weight = small.view(), torch.zeros(())
    right = one_hot(view.labels.clamp(min=0), 3).float()
    nearly = 9 * right.index_fill(0, view.val[:1], 0).index_put(
        (view.val[:1], torch.tensor(0)), torch.tensor(0.0)
    )
    nearly[view.val[0], (view.labels[view.val[0]] + 1) % 3] = 0.1  # a lower loss, but one miss
    script = [-right, right, 2 * right, nearly, right, right, 5 * right]
    stopping, seen = EarlyStopping(view, {"weight": weight}), []
    for epoch in stopping.epochs(len(script), patience=3):
        weight.fill_(epoch)
        seen.append(stopping.observe(script[epoch - 1], torch.ones(())))
    assert seen == [True, True, True, False, False, False]
    assert (stopping.best().epoch, stopping.best().weights["weight"]) == (3, 3)


@pytest.mark.parametrize(
    ("name", "params"),
    [("gcn", {"lr": 1e30}), ("gcn", {"lr": 1e6}), ("elr_gnn", {"structure_lr": 1e6, "epochs": 50})],
)
def test_a_diverged_fit_has_no_result(small, name, params):
    with pytest.raises(elrdgl.FitError, match="diverged"):
        elrdgl.get_defense(name, **params).fit(small)


@pytest.mark.parametrize("name", ["gcn", "mlp", "gat", "sage", "gcn_jaccard", "network"])
def test_a_focus_gives_the_logits_and_gradients_of_its_nodes(small, name):
    view, nodes = small.view(), torch.tensor([77, 3, 119, 40])
    defense = Network() if name == "network" else elrdgl.get_defense(name)
    pipeline = defense.untrained(view).eval()
    graph, model = pipeline.transformed(view.model_graph), pipeline.model
    code = model.encode(graph)
    results = model.decode(graph.focused(nodes), code), model.decode(graph, code)[nodes]
    assert_close(*results)
    weights = [*model.parameters()]
    assert_close(
        *(torch.autograd.grad(each.sin().sum(), weights, retain_graph=True) for each in results)
    )


@pytest.mark.parametrize("name", ["gcn", "sage"])
def test_a_focus_changes_no_fit(small, name, monkeypatch):
    focused = elrdgl.get_defense(name, epochs=20).fit(small)
    monkeypatch.setattr(Graph, "focused", lambda self, nodes: self)
    assert_close(focused.logits, focused.defense.fit(small).logits, atol=1e-4, rtol=1e-4)
