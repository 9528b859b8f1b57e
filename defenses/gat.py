"""The graph attention network."""

from dataclasses import dataclass

import torch
from torch import Tensor, nn
from torch.nn.functional import elu, leaky_relu

from elrdgl.core.memory import require_memory
from elrdgl.core.settings import Count
from elrdgl.core.view import View
from elrdgl.nn.layers import Dropout, glorot
from elrdgl.nn.training import Classifier, NeuralDefense
from elrdgl.sparse.matrix import Features, SparseMatrix
from elrdgl.sparse.pattern import Pattern

_BYTES_PER_EDGE_AND_HEAD = 70


class Attention(nn.Module):
    """``h_i = sum_j softmax_j(LeakyReLU(a . W x_i + b . W x_j)) W x_j`` for each head, side by side.

    (nodes, inputs) to (nodes, heads x outputs). The heads are disjoint copies of the graph, with
    row ``i heads + h`` for node i in head h, so that one sparse product serves them all.
    """

    def __init__(
        self, edges: Pattern, inputs: int, outputs: int, heads: int, generator: torch.Generator
    ) -> None:
        super().__init__()
        self.weight = glorot(inputs, heads * outputs, generator)
        self.own, self.other = (glorot(heads, outputs, generator) for _ in range(2))
        self.bias = nn.Parameter(torch.zeros(heads * outputs, device=generator.device))
        rows = torch.arange(edges.shape[0] * heads, device=generator.device)
        copies = edges.take_rows(rows // heads)[0]
        columns = copies.columns * heads + copies.rows % heads
        self.edges = SparseMatrix(
            Pattern(copies.offsets, columns, (len(rows),) * 2), torch.empty(0)
        )

    def forward(self, features: Features, dropout: Dropout | None) -> Tensor:
        heads, outputs = self.own.shape
        values = (dropout.features(features) if dropout else features) @ self.weight
        own, other = ((values @ torch.block_diag(*a).T).flatten() for a in (self.own, self.other))
        rows, columns = self.edges.pattern.rows, self.edges.pattern.columns
        scores = leaky_relu(own.gather(0, rows) + other.gather(0, columns), 0.2)
        peaks = torch.zeros_like(own).scatter_reduce_(
            0, rows, scores.detach(), "amax", include_self=False
        )
        weights = self.edges.with_values((scores - peaks.index_select(0, rows)).exp_())
        kept = dropout.features(weights) if dropout else weights
        mixed = (kept @ values.view(-1, outputs)) / weights.row_sums()[:, None]
        return mixed.view(-1, heads * outputs) + self.bias


class GATModel(Classifier):
    def __init__(self, settings: "GAT", view: View, generator: torch.Generator) -> None:
        super().__init__()
        edges, self.features = view.adjacency.with_loops().compressed().pattern, view.inputs
        self.first = Attention(
            edges, self.features.shape[1], settings.hidden, settings.heads, generator
        )
        self.second = Attention(
            edges, settings.heads * settings.hidden, view.num_classes, 1, generator
        )
        self.dropout = Dropout(settings.dropout, generator)

    def forward(self, code: None, noisy: bool) -> Tensor:
        dropout = self.dropout if noisy else None
        return self.second(elu(self.first(self.features, dropout)), dropout)


@dataclass(frozen=True, kw_only=True)
class GAT(NeuralDefense):
    """Two layers of attention over each node's neighbours (Veličković et al., 2018).

    ``hidden`` is per head. Dropout acts on inputs and attention. Edge weights are not used.
    """

    hidden: Count = 8
    heads: Count = 8
    epochs: Count = 1000
    patience: Count | None = 100

    def check(self, view: View) -> None:
        entries = self.heads * (view.graph.num_edges() + view.num_nodes)
        require_memory(_BYTES_PER_EDGE_AND_HEAD * entries, self, "gcn", view.device)

    def build(self, view: View, generator: torch.Generator) -> Classifier:
        return GATModel(self, view, generator)
