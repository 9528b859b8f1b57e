"""A GCN that mixes the graph with a graph of similar features."""

from dataclasses import dataclass

import torch
from pydantic import FiniteFloat
from torch import Tensor, nn

from elrdgl.core.replay import replayable
from elrdgl.core.settings import BelowOne, Count, NonNegative
from elrdgl.nn.defense import GradientDefense
from elrdgl.nn.graph import Graph, Nodes
from elrdgl.nn.layers import OperatorGraph, dropout, glorot, graph_conv, linear
from elrdgl.nn.model import Criterion, Model
from elrdgl.sparse.matrix import Features, Operator, SparseMatrix, inverse_power
from elrdgl.sparse.pattern import Pattern
from elrdgl.sparse.similarity import similarity_tiles, unit_rows

_TIE_NOISE = 1e-7


def feature_neighbours(
    among: Nodes, neighbours: int, extremes: int
) -> tuple[SparseMatrix, SparseMatrix]:
    """The normalised graph of nearest neighbours, and the pairs that self-supervision regresses.

    Both hold cosine similarities; the pairs are each node's most and least similar.
    """
    rows, size, tiles = among.sparse, among.size, []
    if among.matrix is not None:
        rows = SparseMatrix.from_scipy(unit_rows(among.matrix)).to(among.device)
    generator = torch.Generator(among.device).manual_seed(0)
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
    scale, nodes = inverse_power(weights.sum(1)), torch.arange(size + 1, device=among.device)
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

    graphs: tuple[Operator, Operator]
    share: Tensor
    loops: Tensor

    def __matmul__(self, dense: Tensor) -> Tensor:
        by_edges, by_features = (graph @ dense for graph in self.graphs)
        return torch.addcmul(by_features, self.share, by_edges - by_features).addcmul_(
            self.loops, dense
        )


class _Layer(nn.Module):
    def __init__(self, inputs: int, outputs: int, settings: "SimPGCN") -> None:
        super().__init__()
        self.conv, self.gamma = graph_conv(inputs, outputs), settings.gamma
        self.gates = glorot(inputs, 2)
        self.gate_bias = nn.Parameter(torch.tensor([settings.gate_bias, 0.0]))

    def forward(self, graphs: tuple[Operator, Operator], features: Features) -> Tensor:
        share, loops = (linear(features, self.gates) + self.gate_bias).T.contiguous()[:, :, None]
        mixture = _Mixture(graphs, share.sigmoid(), self.gamma * loops)
        return self.conv(OperatorGraph(mixture), features)


@replayable
class SimPGCNModel(Model):
    def __init__(self, settings: "SimPGCN", in_features: int, num_classes: int) -> None:
        super().__init__()
        self.settings, self._sizes = settings, (settings.neighbours, settings.extremes)
        self.first = _Layer(in_features, settings.hidden, settings)
        self.second = _Layer(settings.hidden, num_classes, settings)
        self.regressor = glorot(settings.hidden, 1)
        self.intercept = nn.Parameter(torch.zeros(()))

    def _graphs(self, graph: Graph) -> tuple[Operator, Operator]:
        return graph.normalised(), graph.nodes.memo(feature_neighbours, *self._sizes)[0]

    def encode(self, graph: Graph) -> Tensor:
        return self.first(self._graphs(graph), graph.features)

    def decode(self, graph: Graph, code: Tensor) -> Tensor:
        return self.second(self._graphs(graph), code)

    def loss(self, graph: Graph, code: Tensor, criterion: Criterion) -> Tensor:
        hidden = dropout(code, self.settings.dropout, self.training)
        differences, similarities = graph.nodes.memo(_pretext_task, *self._sizes)
        # With a slope of -1 this is the absolute value, and its backward pass is far faster.
        gaps = nn.functional.leaky_relu(differences @ hidden, -1)
        guesses = (gaps @ self.regressor).flatten() + self.intercept
        error = nn.functional.mse_loss(guesses, similarities)
        return criterion(self.decode(graph, hidden)) + self.settings.lambda_ssl * error


def _pretext_task(among: Nodes, neighbours: int, extremes: int) -> tuple[SparseMatrix, Tensor]:
    pairs = among.memo(feature_neighbours, neighbours, extremes)[1]
    return pairs.incidence(), pairs.values


@dataclass(frozen=True, kw_only=True)
class SimPGCN(GradientDefense):
    """Each node weighs the graph against its nearest neighbours by features (Jin et al., 2021).

    A layer is ``(s A + (1 - s) A_f + gamma K) H W``, with s and K (nodes,) learned from H. A linear
    head on ``|h_i - h_j|`` must also predict the feature similarity of chosen pairs. The bias of s
    starts at ``gate_bias``: below 0, a node starts out trusting its features more than its edges.

    Attributes:
        hidden: the width of the hidden layer.
        dropout: the share of a layer's inputs that training drops.
        lambda_ssl: the weight of the loss on feature similarities.
        gamma: the weight of the learned self-loops, K.
        gate_bias: the first bias of s; below 0 favours the features' graph.
        neighbours: of each node in the features' graph, A_f.
        extremes: the most and the least similar nodes, so many each, that a node is paired with.
    """

    hidden: Count = 16
    dropout: BelowOne = 0.5
    lambda_ssl: NonNegative = 5.0
    gamma: NonNegative = 0.1
    gate_bias: FiniteFloat = -1.0
    neighbours: Count = 20
    extremes: Count = 5

    def build_model(self, in_features: int, num_classes: int) -> Model:
        return SimPGCNModel(self, in_features, num_classes)
