"""The graph attention network."""

from dataclasses import dataclass

import torch
from torch import Tensor, nn
from torch.nn.functional import elu, leaky_relu

from elrdgl.core.memory import require_memory
from elrdgl.core.replay import replayable
from elrdgl.core.settings import BelowOne, Count
from elrdgl.core.view import View
from elrdgl.nn.defense import GradientDefense
from elrdgl.nn.graph import Graph
from elrdgl.nn.layers import dropout, glorot, linear
from elrdgl.nn.messages import EdgeList, directed_edges
from elrdgl.nn.model import Model
from elrdgl.sparse.matrix import Features

_BYTES_PER_EDGE_AND_HEAD = 70


def _copies(graph: Graph, heads: int) -> EdgeList:
    return directed_edges(graph, self_loops=True)[0].copies(heads)


class Attention(nn.Module):
    """``h_i = sum_j softmax_j(LeakyReLU(a . W x_i + b . W x_j)) W x_j`` for each head, side by side.

    (nodes, inputs) to (nodes, heads x outputs).
    """

    def __init__(self, inputs: int, outputs: int, heads: int) -> None:
        super().__init__()
        self.weight = glorot(inputs, heads * outputs)
        self.own, self.other = glorot(heads, outputs), glorot(heads, outputs)
        self.bias = nn.Parameter(torch.zeros(heads * outputs))

    def forward(self, graph: Graph, features: Features, rate: float = 0.0) -> Tensor:
        """``rate`` is that of dropout, on the inputs and on the attention."""
        heads, outputs = self.own.shape
        edges, values = (
            graph.memo(_copies, heads),
            linear(dropout(features, rate, True), self.weight),
        )
        own, other = (
            linear(values, torch.block_diag(*a).T).flatten() for a in (self.own, self.other)
        )
        scores = own.index_select(0, edges.targets) + other.index_select(0, edges.sources)
        weights = edges.exponentials(leaky_relu(scores, 0.2))
        totals = edges.propagate(values.new_ones(edges.size, 1), weights)
        sums = edges.propagate(values.view(-1, outputs), dropout(weights, rate, True))
        return (sums * totals.reciprocal()).view(-1, heads * outputs) + self.bias


@replayable
class GATModel(Model):
    def __init__(self, settings: "GAT", in_features: int, num_classes: int) -> None:
        super().__init__()
        self.first = Attention(in_features, settings.hidden, settings.heads)
        self.second = Attention(settings.heads * settings.hidden, num_classes, 1)
        self.dropout = settings.dropout

    def decode(self, graph: Graph, code: None) -> Tensor:
        rate = self.dropout * self.training
        return self.second(graph, elu(self.first(graph, graph.features, rate)), rate)


@dataclass(frozen=True, kw_only=True)
class GAT(GradientDefense):
    """Two layers of attention over each node's neighbours (Veličković et al., 2018).

    ``hidden`` is per head. Dropout acts on inputs and attention. Edge weights are not used.

    Attributes:
        hidden: the width of each head.
        heads: the attention heads of the first layer.
        dropout: the share of inputs and of attention weights that training drops.
    """

    hidden: Count = 8
    heads: Count = 8
    dropout: BelowOne = 0.5
    epochs: Count = 1000
    patience: Count | None = 100

    def check(self, view: View) -> None:
        entries = self.heads * (view.adjacency_matrix.nnz + view.num_nodes)
        require_memory(_BYTES_PER_EDGE_AND_HEAD * entries, self, "gcn", view.device)

    def build_model(self, in_features: int, num_classes: int) -> Model:
        return GATModel(self, in_features, num_classes)
