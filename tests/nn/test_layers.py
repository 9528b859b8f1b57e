import pytest
import torch
from torch.nn import functional
from torch.testing import assert_close

from elrdgl.core.graphs import to_graph
from elrdgl.nn.graph import Normalised, normalised_matrix
from elrdgl.nn.layers import (
    OperatorGraph,
    cross_entropy,
    dropout,
    graph_conv,
    linear,
    squared_lengths,
)
from elrdgl.nn.optim import Adam, Momentum
from tests.helpers import dense_normalised, generator, random_graph


@pytest.mark.parametrize(("inputs", "outputs"), [(16, 3), (3, 16)])
def test_graph_conv_is_the_same_on_a_real_dgl_graph(inputs, outputs):
    matrix = normalised_matrix(random_graph(20))
    matrix, graph = matrix.with_values(matrix.values.float()), to_graph(matrix.to_scipy())
    layer = graph_conv(inputs, outputs)
    features = torch.randn(20, inputs, generator=generator(), requires_grad=True)
    ours, theirs = (
        layer(OperatorGraph(matrix), features),
        layer(graph, features, edge_weight=graph.edata["weight"]),
    )
    assert_close(ours, theirs)
    leaves = [features, *layer.parameters()]
    assert_close(*(torch.autograd.grad(output.square().sum(), leaves) for output in (ours, theirs)))


def test_both_normalisations_agree():
    matrix, identity = random_graph(16), torch.eye(16).double()
    assert_close(Normalised(matrix, matrix.ones()) @ identity, normalised_matrix(matrix).to_dense())
    assert_close(normalised_matrix(matrix).to_dense(), dense_normalised(matrix.to_dense()))


@pytest.mark.parametrize("rate", [0, 0.1, 0.5, 0.6])
def test_dropout_drops_its_rate_and_keeps_the_mean(rate):
    dropped = dropout(torch.ones(50_001, 4), rate, training=True)
    assert (dropped == 0).float().mean(0).tolist() == pytest.approx([rate] * 4, abs=0.01)
    assert float(dropped.mean()) == pytest.approx(1, abs=0.01)


def test_optimisers_match_torch():
    ours, theirs = (torch.randn(2, 5, 3, generator=generator()).unbind() for _ in range(2))
    ours, theirs = ([tensor.clone().requires_grad_() for tensor in both] for both in (ours, theirs))
    adam, sgd = Adam(ours[:1], 0.01, 0.1), Momentum(ours[1:], 0.05)
    twins = (
        torch.optim.Adam(theirs[:1], 0.01, weight_decay=0.1),
        torch.optim.SGD(theirs[1:], 0.05, 0.9),
    )
    for _ in range(20):
        adam.minimise(ours[0].sin().sum())
        sgd.step([ours[1].detach().cos()])
        for twin, tensor in zip(twins, theirs, strict=True):
            twin.zero_grad()
            tensor.sin().sum().backward()
            twin.step()
    assert_close(ours, theirs)


@pytest.mark.parametrize("columns", [1, 7, 40])
def test_the_fast_forms_equal_torchs_to_the_second_order(columns):
    rows = torch.randn(9, 5, generator=generator(), dtype=torch.float64).requires_grad_()
    weights, labels = torch.randn(5, columns, generator=generator(1)).double(), torch.arange(9) % 5
    for fast, plain in (
        (lambda x: linear(x, weights), lambda x: x @ weights),
        (squared_lengths, lambda x: x.square().sum(1, keepdim=True)),
        (lambda x: cross_entropy(x, labels), lambda x: functional.cross_entropy(x, labels)),
    ):
        assert_close(fast(rows), plain(rows))
        assert torch.autograd.gradcheck(fast, rows)
        assert torch.autograd.gradgradcheck(fast, rows)
