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
from elrdgl.sparse.matrix import Features, take_rows

_BYTES_PER_EDGE_AND_HEAD = 70


def _layer_inputs(graph: Graph, focus: Tensor | None) -> tuple[Features, EdgeList, EdgeList]:
    """The features, and the edges of each layer, that the logits of ``focus`` depend on."""
    edges = directed_edges(graph, self_loops=True)[0]
    if focus is None:
        return graph.features, edges, edges
    second, near = edges.block(focus)
    first, far = edges.block(near)
    return take_rows(graph.features, far), first, second


class Attention(nn.Module):
    """``h_i = sum_j softmax_j(LeakyReLU(a . W x_i + b . W x_j)) W x_j`` for each head, side by side.

    (sources, inputs) to (targets, heads x outputs).
    """

    def __init__(self, inputs: int, outputs: int, heads: int) -> None:
        super().__init__()
        self.weight = glorot(inputs, heads * outputs)
        self.own, self.other = glorot(heads, outputs), glorot(heads, outputs)
        self.bias = nn.Parameter(torch.zeros(heads * outputs))

    def forward(self, edges: EdgeList, features: Features, rate: float = 0.0) -> Tensor:
        """``rate`` is that of dropout, on the inputs and on the attention."""
        heads, outputs = self.own.shape
        values = linear(dropout(features, rate, True), self.weight)
        # One product gives a . W x and b . W x of all heads.
        by_head = torch.eye(heads, device=values.device)[:, None, None]
        attention = torch.stack([self.own, self.other], 2)[..., None] * by_head
        ends = linear(values, attention.view(-1, 2 * heads)).view(-1, 2, heads)
        weights = edges.exponentials(leaky_relu(edges.add_ends(ends), 0.2))
        totals = edges.propagate(values.new_ones(len(values), heads, 1), weights)
        sums = edges.propagate(values.view(-1, heads, outputs), dropout(weights, rate, True))
        return (sums * totals.reciprocal()).flatten(1) + self.bias


@replayable
class GATModel(Model):
    def __init__(self, settings: "GAT", in_features: int, num_classes: int) -> None:
        super().__init__()
        self.first = Attention(in_features, settings.hidden, settings.heads)
        self.second = Attention(settings.heads * settings.hidden, num_classes, 1)
        self.dropout = settings.dropout

    def decode(self, graph: Graph, code: None) -> Tensor:
        rate = self.dropout * self.training
        features, first, second = graph.memo(_layer_inputs, graph.focus)
        return self.second(second, elu(self.first(first, features, rate)), rate)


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
