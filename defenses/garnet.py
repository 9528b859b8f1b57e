"""Replaces the graph by the nearest neighbours in its spectral embedding."""

from dataclasses import dataclass, replace
from itertools import pairwise
from typing import Self

import torch
from torch import Tensor, nn

from elrdgl.core.memory import require_memory
from elrdgl.core.replay import replayable
from elrdgl.core.settings import BelowOne, Count, NonNegative
from elrdgl.core.view import View
from elrdgl.nn.defense import GradientDefense
from elrdgl.nn.graph import Graph
from elrdgl.nn.layers import OperatorGraph, dropout, graph_conv
from elrdgl.nn.model import Model
from elrdgl.nn.transform import Transform, WeightKind
from elrdgl.sparse.differentiable_svd import Eigenspace
from elrdgl.sparse.matrix import SparseMatrix, inverse_power
from elrdgl.sparse.pattern import Layout, Pattern
from elrdgl.sparse.spectral import resolve_rank

_DEFAULT_RANK = 50
_BYTES_PER_NODE_AND_COLUMN = 24
_TILE = 2**22
# Under attack, this many times the neighbours have a gradient in whether they are one.
_CONTENDERS = 4


def nearest(points: Tensor, count: int) -> Tensor:
    """For each of ``points`` (nodes, k), the nearest others in order, (nodes, count)."""
    halves, found = torch.linalg.vecdot(points, points) / 2, []
    for nodes in torch.arange(len(points), device=points.device).split(_TILE // len(points) + 1):
        tile = torch.addmm(halves, points[nodes], points.T, alpha=-1)
        found.append(tile.scatter_(1, nodes[:, None], torch.inf).topk(count, largest=False).indices)
    return torch.cat(found)


def _membership_change(squares: Tensor, count: int) -> Tensor:
    """Zeros with the gradient of a sigmoid in place of "among the first ``count``".

    ``squares`` (nodes, contenders) are ascending squared distances. The sigmoid's midpoint moves
    with them so that each node keeps ``count`` neighbours.
    """
    fixed = squares.detach()
    width = fixed.std(1, correction=0, keepdim=True).clamp(min=1e-6)
    soft = ((fixed[:, count - 1 : count] - fixed) / width).sigmoid()
    slopes, change = soft * (1 - soft) / width, squares - fixed
    return slopes * ((slopes * change).sum(1, keepdim=True) / slopes.sum(1, keepdim=True) - change)


@dataclass(frozen=True, kw_only=True)
class SpectralNeighbours(Transform):
    """Joins each node to its nearest ``neighbours`` in ``[U |S|^1/2, Y]``.

    ``U S U^T`` is the part of ``A = D^-1/2 A D^-1/2`` of that ``rank``, and ``Y = A^2 X / 2`` if
    there are features. An edge weighs its entry of ``U S U^T + Y Y^T``, if above ``threshold``.
    """

    rank: Count | None = None
    neighbours: Count = 30
    threshold: NonNegative = 3e-4
    use_features: bool = True

    @property
    def weight_kind(self) -> WeightKind:
        return "plain"

    def transform(self, graph: Graph) -> Graph:
        size, ones = graph.nodes.size, graph.nodes.ones
        adjacency = graph.matrix.scaled(inverse_power(graph.matrix @ ones))
        space = Eigenspace.of(adjacency, resolve_rank(self.rank, _DEFAULT_RANK, size))
        root, smoothed = space.root(), torch.zeros_like(ones)
        if self.use_features and graph.nodes.matrix is not None:
            smoothed = adjacency @ (adjacency @ graph.nodes.dense) / 2
        points, count = torch.cat([root, smoothed], dim=1), min(self.neighbours, size - 1)
        # As many are found with an attack as without, so that a tie falls the same way.
        others = nearest(points.detach(), min(count * _CONTENDERS, size - 1))
        others = others if graph.requires_grad else others[:, :count]
        nodes = torch.arange(size, device=others.device)[:, None].expand_as(others)
        pattern, place = Pattern.of_pairs(torch.stack([nodes, others], dim=2).view(-1, 2), size)
        chosen = (torch.arange(others.shape[1], device=others.device) < count).to(ones).repeat(size)
        votes = ones.new_zeros(len(pattern)).index_add(0, place, chosen)
        edges = SparseMatrix(pattern, votes.clamp(max=1), Layout.SYMMETRIC)
        alike, exists = edges.dots(smoothed, smoothed), edges.values
        if graph.requires_grad:
            dots = (alike + edges.dots(root, root))[place].view_as(others)
            lengths = torch.linalg.vecdot(points, points)
            change = _membership_change(lengths[others] - 2 * dots, count).flatten()
            # An end's choice matters only if the other end has not chosen the pair too.
            exists = exists.index_add(0, place, change * (votes[place] == chosen))
        weights = alike + edges.dots(space.vectors @ space.core, space.vectors)
        kept = edges.with_values(exists * weights).select(weights > self.threshold)
        return graph.with_weights(kept)


@replayable
class DeepGCN(Model):
    """Three layers ``A H W + b``, with ReLU and dropout between them."""

    def __init__(self, settings: "GARNET", in_features: int, num_classes: int) -> None:
        super().__init__()
        sizes = in_features, settings.hidden, settings.hidden, num_classes
        self.first, *later = (graph_conv(*pair) for pair in pairwise(sizes))
        self.later, self.dropout = nn.ModuleList(later), settings.dropout

    def encode(self, graph: Graph) -> Tensor:
        return self.first(OperatorGraph(graph.normalised()), graph.features)

    def decode(self, graph: Graph, code: Tensor) -> Tensor:
        for layer in self.later:
            hidden = dropout(code.relu(), self.dropout, self.training)
            code = layer(OperatorGraph(graph.normalised()), hidden)
        return code


@dataclass(frozen=True, kw_only=True)
class GARNET(GradientDefense):
    """A GCN of three layers on the graph of ``SpectralNeighbours`` (Deng et al., 2022).

    Attributes:
        rank: the eigenvectors that embed the nodes; by default 50, or fewer on a small graph.
        neighbours: how many of the nearest nodes each is joined to.
        threshold: the weight that such an edge must exceed to stay.
        use_features: whether the features are part of the embedding.
        hidden: the width of the hidden layers.
        dropout: the share of a layer's inputs that training drops.
    """

    rank: Count | None = None
    neighbours: Count = 30
    threshold: NonNegative = 3e-4
    use_features: bool = True
    hidden: Count = 64
    dropout: BelowOne = 0.5
    weight_decay: NonNegative = 0.0
    epochs: Count = 50

    def resolved(self, view: View) -> Self:
        return replace(self, rank=resolve_rank(self.rank, _DEFAULT_RANK, view.num_nodes))

    def check(self, view: View) -> None:
        columns = (self.resolved(view).rank or 1) + 4 * self.neighbours
        if self.use_features and view.has_features:
            columns += view.nodes.sparse.shape[1]
        needed = _BYTES_PER_NODE_AND_COLUMN * view.num_nodes * columns
        require_memory(needed, self, "gcn_jaccard", view.device)

    def build_transform(self) -> SpectralNeighbours:
        names = SpectralNeighbours().params
        return SpectralNeighbours(**{name: getattr(self, name) for name in names})

    def build_model(self, in_features: int, num_classes: int) -> Model:
        return DeepGCN(self, in_features, num_classes)
