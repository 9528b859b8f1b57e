"""A GCN that mixes the graph with a graph of similar features."""

from dataclasses import dataclass

import torch
from pydantic import FiniteFloat
from torch import Tensor, nn

from elrdgl.core.settings import Count, NonNegative
from elrdgl.core.view import View
from elrdgl.nn.gcn import gcn_normalised
from elrdgl.nn.layers import Dropout, MessageGraph, glorot, graph_conv
from elrdgl.nn.training import Classifier, NeuralDefense, Supervisor
from elrdgl.sparse.matrix import Features, SparseMatrix, inverse_power
from elrdgl.sparse.pattern import Pattern
from elrdgl.sparse.similarity import similarity_tiles, unit_rows

_TIE_NOISE = 1e-7


def feature_neighbours(
    view: View, neighbours: int, extremes: int, generator: torch.Generator
) -> tuple[SparseMatrix, SparseMatrix]:
    """The normalised graph of nearest neighbours, and the pairs that self-supervision regresses.

    Both hold cosine similarities; the pairs are each node's most and least similar.
    """
    rows = view.sparse_features
    if view.has_features:
        rows = SparseMatrix.from_scipy(unit_rows(view.feature_matrix)).to(view.device)
    size, tiles = view.num_nodes, []
    neighbours, extremes = min(neighbours, size - 1), min(extremes, size - 1)
    for nodes, tile in similarity_tiles(rows):
        near = tile.scatter_(1, nodes[:, None], -torch.inf).topk(max(neighbours, extremes))
        # Most pairs share no feature. Without noise, the same few nodes would win every such tie.
        noise = tile.new_empty(size + len(nodes)).uniform_(0, _TIE_NOISE, generator=generator)
        noisy = tile.scatter_(1, nodes[:, None], torch.inf) + noise.unfold(0, size, 1)[1:]
        far = noisy.topk(extremes, largest=False).indices
        tiles.append((*near, tile.gather(1, far), far))
    near_values, near_nodes, far_values, far_nodes = map(torch.cat, zip(*tiles, strict=True))

    weights, columns = near_values[:, :neighbours].clamp(min=0), near_nodes[:, :neighbours]
    scale, nodes = inverse_power(weights.sum(1)), torch.arange(size + 1, device=view.device)
    pattern = Pattern(nodes * neighbours, columns.flatten(), (size, size))
    graph = SparseMatrix(pattern, (scale[:, None] * weights * scale[columns]).flatten())

    partners = torch.cat([near_nodes[:, :extremes], far_nodes], dim=1)
    pairs = torch.stack([nodes[:-1, None].expand_as(partners), partners], dim=2).view(-1, 2)
    values = torch.cat([near_values[:, :extremes], far_values], dim=1).flatten()
    sums, counts = (
        SparseMatrix.symmetric(pairs, part, size) for part in (values, torch.ones_like(values))
    )
    return graph, sums.with_values(sums.values / counts.values)


@dataclass(frozen=True)
class _Mixture:
    """``diag(share) A + diag(1 - share) A_f + diag(loops)``."""

    graphs: tuple[SparseMatrix, SparseMatrix]
    share: Tensor
    loops: Tensor

    def __matmul__(self, dense: Tensor) -> Tensor:
        by_edges, by_features = (graph @ dense for graph in self.graphs)
        return torch.addcmul(by_features, self.share, by_edges - by_features).addcmul_(
            self.loops, dense
        )


class _Layer(nn.Module):
    def __init__(
        self, inputs: int, outputs: int, settings: "SimPGCN", generator: torch.Generator
    ) -> None:
        super().__init__()
        self.conv, self.gamma = graph_conv(inputs, outputs, generator), settings.gamma
        self.gates = glorot(inputs, 2, generator)
        self.gate_bias = nn.Parameter(
            torch.tensor([settings.gate_bias, 0.0], device=generator.device)
        )

    def forward(self, graphs: tuple[SparseMatrix, SparseMatrix], features: Features) -> Tensor:
        share, loops = (features @ self.gates + self.gate_bias).T.contiguous()[:, :, None]
        return self.conv(
            MessageGraph(_Mixture(graphs, share.sigmoid(), self.gamma * loops)), features
        )


class SimPGCNModel(Classifier):
    def __init__(self, settings: "SimPGCN", view: View, generator: torch.Generator) -> None:
        super().__init__()
        similar, self.pairs = feature_neighbours(
            view, settings.neighbours, settings.extremes, generator
        )
        self.graphs, self.features = (gcn_normalised(view.adjacency), similar), view.inputs
        self.first = _Layer(self.features.shape[1], settings.hidden, settings, generator)
        self.second = _Layer(settings.hidden, view.num_classes, settings, generator)
        self.regressor = glorot(settings.hidden, 1, generator)
        self.intercept = nn.Parameter(torch.zeros((), device=generator.device))
        self.differences, self.lambda_ssl = self.pairs.incidence(), settings.lambda_ssl
        self.dropout = Dropout(settings.dropout, generator)

    def encode(self) -> Tensor:
        return self.first(self.graphs, self.features)

    def forward(self, code: Tensor, noisy: bool) -> Tensor:
        return self.second(self.graphs, code)

    def loss(self, code: Tensor, supervisor: Supervisor) -> Tensor:
        hidden = self.dropout(code)
        # With a slope of -1 this is the absolute value, and its backward pass is far faster.
        gaps = nn.functional.leaky_relu(self.differences @ hidden, -1)
        guesses = (gaps @ self.regressor).flatten() + self.intercept
        error = nn.functional.mse_loss(guesses, self.pairs.values)
        return supervisor.loss(self(hidden, True)) + self.lambda_ssl * error


@dataclass(frozen=True, kw_only=True)
class SimPGCN(NeuralDefense):
    """Each node weighs the graph against its nearest neighbours by features (Jin et al., 2021).

    A layer is ``(s A + (1 - s) A_f + gamma K) H W``, with s and K (nodes,) learned from H. A linear
    head on ``|h_i - h_j|`` must also predict the feature similarity of chosen pairs. The bias of s
    starts at ``gate_bias``: below 0, a node starts out trusting its features more than its edges.
    """

    lambda_ssl: NonNegative = 5.0
    gamma: NonNegative = 0.1
    gate_bias: FiniteFloat = -1.0
    neighbours: Count = 20
    extremes: Count = 5

    def build(self, view: View, generator: torch.Generator) -> Classifier:
        return SimPGCNModel(self, view, generator)
