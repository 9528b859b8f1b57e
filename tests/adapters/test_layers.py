"""Stock layers on a relaxed graph: against the real graph, and against finite differences."""

from dataclasses import replace

import dgl
import dgl.function as fn
import pytest
import scipy.sparse as sp
import torch
from dgl import nn as dglnn
from torch import nn
from torch.autograd import gradcheck, gradgradcheck
from torch.func import functional_call
from torch.testing import assert_close

from elrdgl.adapters.module import ModuleModel
from elrdgl.nn.graph import Graph, Nodes
from tests.helpers import generator, random_graph

pyg, pyg_utils = map(pytest.importorskip, ("torch_geometric.nn", "torch_geometric.utils"))
SIZE, WIDTH = 12, 30


class OnDGL(nn.Module):
    def __init__(self, layer, prepare=lambda graph: graph):
        super().__init__()
        self.layer, self.prepare = layer, prepare

    def forward(self, graph, features):
        return self.layer(self.prepare(graph), features).flatten(1)[:, :3]


class OnDGLWithWeights(OnDGL):
    def forward(self, graph, features, edge_weight):
        return self.layer(graph, features, edge_weight=edge_weight)[:, :3]


class OnPyG(OnDGL):
    def forward(self, x, edge_index):
        return self.layer(x, edge_index)[:, :3]


class OnPyGWithWeights(OnDGL):
    def forward(self, x, edge_index, edge_weight):
        return self.layer(x, edge_index, edge_weight)[:, :3]


class OwnMessages(nn.Module):
    def forward(self, graph, features):
        graph.ndata["h"] = features
        graph.update_all(lambda e: {"m": (e.src["h"] - e.dst["h"]).tanh()}, fn.mean("m", "h"))
        return graph.ndata["h"]


class TutorialGCN(pyg.MessagePassing):
    def forward(self, x, edge_index):
        edge_index, _ = pyg_utils.add_self_loops(edge_index, num_nodes=len(x))
        row, col = edge_index
        scale = pyg_utils.degree(col, len(x), dtype=x.dtype).pow(-0.5)
        return self.propagate(edge_index, x=x, norm=scale[row] * scale[col])

    def message(self, x_j, norm):
        return norm.view(-1, 1) * x_j


SMOOTH = {
    "dgl GraphConv": lambda: OnDGL(dglnn.GraphConv(WIDTH, 3)),
    "dgl GraphConv, weighted": lambda: OnDGLWithWeights(dglnn.GraphConv(WIDTH, 40, "right")),
    "dgl SAGEConv mean": lambda: OnDGL(dglnn.SAGEConv(WIDTH, 3, "mean")),
    "dgl SAGEConv gcn": lambda: OnDGL(dglnn.SAGEConv(WIDTH, 40, "gcn")),
    "dgl GINConv": lambda: OnDGL(dglnn.GINConv(nn.Linear(WIDTH, 3), learn_eps=True)),
    "dgl SGConv, cached": lambda: OnDGL(dglnn.SGConv(WIDTH, 3, k=2, cached=True)),
    "dgl TAGConv": lambda: OnDGL(dglnn.TAGConv(WIDTH, 3)),
    "dgl APPNPConv": lambda: OnDGL(dglnn.APPNPConv(3, 0.2)),
    "dgl APPNPConv, weighted": lambda: OnDGLWithWeights(dglnn.APPNPConv(3, 0.2)),
    "dgl ChebConv": lambda: OnDGL(dglnn.ChebConv(WIDTH, 3, 3, activation=torch.tanh)),
    "dgl GATConv": lambda: OnDGL(dglnn.GATConv(WIDTH, 2, 2)),
    "dgl GATv2Conv": lambda: OnDGL(dglnn.GATv2Conv(WIDTH, 2, 2)),
    "dgl DotGatConv": lambda: OnDGL(dglnn.DotGatConv(WIDTH, 2, 2)),
    "dgl AGNNConv": lambda: OnDGL(dglnn.AGNNConv()),
    "dgl own messages": lambda: OnDGL(OwnMessages()),
    "dgl new graph": lambda: OnDGL(
        dglnn.GATConv(WIDTH, 2, 2), lambda graph: dgl.add_self_loop(dgl.remove_self_loop(graph))
    ),
    "pyg GCNConv, cached": lambda: OnPyG(pyg.GCNConv(WIDTH, 3, cached=True)),
    "pyg GCNConv, weighted": lambda: OnPyGWithWeights(pyg.GCNConv(WIDTH, 3)),
    "pyg GCNConv, improved": lambda: OnPyGWithWeights(pyg.GCNConv(WIDTH, 3, improved=True)),
    "pyg SAGEConv": lambda: OnPyG(pyg.SAGEConv(WIDTH, 3)),
    "pyg GraphConv": lambda: OnPyGWithWeights(pyg.GraphConv(WIDTH, 3)),
    "pyg GINConv": lambda: OnPyG(pyg.GINConv(nn.Linear(WIDTH, 3), train_eps=True)),
    "pyg SGConv": lambda: OnPyG(pyg.SGConv(WIDTH, 3, K=2)),
    "pyg TAGConv": lambda: OnPyG(pyg.TAGConv(WIDTH, 3)),
    "pyg APPNP": lambda: OnPyG(pyg.APPNP(3, 0.2)),
    "pyg GATConv": lambda: OnPyG(pyg.GATConv(WIDTH, 2, heads=2)),
    "pyg GATv2Conv": lambda: OnPyG(pyg.GATv2Conv(WIDTH, 2, heads=2)),
    "pyg TransformerConv": lambda: OnPyG(pyg.TransformerConv(WIDTH, 2, heads=2)),
    "pyg AGNNConv": lambda: OnPyG(pyg.AGNNConv()),
    "pyg own layer": lambda: OnPyG(TutorialGCN()),
}
MAXIMA = {
    "dgl SAGEConv pool": lambda: OnDGL(dglnn.SAGEConv(WIDTH, 3, "pool")),
    "dgl EdgeConv": lambda: OnDGL(dglnn.EdgeConv(WIDTH, 3)),
    "pyg SAGEConv max": lambda: OnPyG(pyg.SAGEConv(WIDTH, 3, aggr="max")),
}
pytestmark = pytest.mark.filterwarnings("ignore:lambda_max")


@pytest.fixture(autouse=True)
def double_precision():
    torch.set_default_dtype(torch.float64)
    with torch.random.fork_rng():
        torch.manual_seed(0)
        yield
    torch.set_default_dtype(torch.float32)


def graph_with(presence):
    """Sparse features, so that the layers meet them in their lazy form."""
    edges = random_graph(SIZE, density=0.6)
    features = sp.random_array((SIZE, WIDTH), density=0.19, rng=0, format="csr")
    draws = torch.rand(len(edges.pattern), generator=generator())
    edges = replace(edges, pattern=replace(edges.pattern, mostly_zero=True))
    return Graph(edges, Nodes(features, SIZE, torch.device("cpu")), presence(draws))


@pytest.mark.parametrize("name", SMOOTH | MAXIMA)
def test_whole_presences_give_the_real_graphs_outputs_and_gradients(name):
    model = ModuleModel((SMOOTH | MAXIMA)[name](), 3).double().train(False)
    graph = graph_with(lambda draws: (draws < 0.3).double().requires_grad_())
    ours, real = (model.call(graph, relaxed) for relaxed in (True, False))
    assert_close(ours, real)
    weights = [*model.parameters()]
    *gradients, in_presence = torch.autograd.grad(
        ours.square().sum(), [*weights, graph.presence], materialize_grads=True
    )
    if weights:
        assert_close(gradients, torch.autograd.grad(real.square().sum(), weights))
    assert in_presence.isfinite().all()
    assert in_presence[graph.presence == 0].abs().max() > 0


@pytest.mark.parametrize("name", SMOOTH)
def test_first_and_second_derivatives_equal_finite_differences(name):
    model = ModuleModel(SMOOTH[name](), 3).double().train(False)
    graph = graph_with(lambda draws: (0.3 + 0.6 * draws).requires_grad_())
    model.try_out(graph)
    weights = dict(model.named_parameters())

    def logits(presence, *values):
        return functional_call(
            model, dict(zip(weights, values, strict=True)), replace(graph, presence=presence)
        )

    inputs = graph.presence, *weights.values()
    assert gradcheck(logits, inputs, fast_mode=True)
    assert gradgradcheck(logits, inputs, fast_mode=True)
