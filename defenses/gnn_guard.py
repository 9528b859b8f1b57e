"""Reweights and prunes edges in each layer by how alike their ends are."""

from dataclasses import dataclass

import scipy.sparse as sp
import torch
from torch import Tensor, nn

from elrdgl.core.replay import replayable
from elrdgl.core.settings import Share
from elrdgl.nn.defense import EdgeScores
from elrdgl.nn.gcn import GCNDefense, GCNModel
from elrdgl.nn.graph import Graph, Nodes
from elrdgl.nn.model import Pipeline
from elrdgl.sparse.matrix import SparseMatrix
from elrdgl.sparse.similarity import pair_cosines, pair_dots, unit_rows

_SOFTNESS = 0.05
_TINY = 1e-6


@dataclass(frozen=True)
class Importance:
    """Row i gives ``n_i / (n_i + 1)`` to its n_i neighbours, by similarity, and keeps the rest."""

    similarity: SparseMatrix
    neighbour_scale: Tensor
    own: Tensor

    @classmethod
    def of(cls, graph: Graph, cosines: Tensor, threshold: float, smooth: bool) -> "Importance":
        """If ``smooth``, pruning has a sigmoid's gradient."""
        edges, present = graph.edges, ((cosines >= threshold) & (cosines > 0)).to(cosines)
        if smooth:
            soft = ((cosines - threshold) / _SOFTNESS).sigmoid()
            present = present + (soft - soft.detach())
        present = present if graph.presence is None else present * graph.presence
        similarity = edges.with_values(cosines * present)
        own = 1 / (edges.with_values(present).row_sums() + 1)
        scale = (1 - own + _TINY) / (similarity.row_sums() + _TINY)
        return cls(similarity, scale[:, None], own[:, None])

    def __matmul__(self, dense: Tensor) -> Tensor:
        return (self.neighbour_scale * (self.similarity @ dense)).addcmul_(self.own, dense)


@dataclass(frozen=True)
class _Remembered:
    before: Importance
    now: Importance
    memory: Tensor

    def __matmul__(self, dense: Tensor) -> Tensor:
        return torch.lerp(self.now @ dense, self.before @ dense, self.memory)


def _directions(nodes: Nodes) -> sp.csr_array:
    return unit_rows(nodes.matrix)


def _feature_cosines(graph: Graph) -> Tensor:
    if graph.nodes.requires_grad:
        return pair_cosines(graph.nodes.sparse, graph.edges.pairs)
    return pair_dots(graph.nodes.memo(_directions), graph.edges.pairs)


def _by_features(graph: Graph, threshold: float) -> Importance:
    return Importance.of(graph, graph.memo(_feature_cosines), threshold, graph.nodes.requires_grad)


@replayable
class GNNGuardModel(GCNModel):
    def __init__(self, settings: "GNNGuard", in_features: int, num_classes: int) -> None:
        super().__init__(settings, in_features, num_classes)
        self.memory, self.threshold = nn.Parameter(torch.zeros(())), settings.threshold

    def operator(self, graph: Graph) -> Importance:
        return graph.memo(_by_features, self.threshold)

    def encode(self, graph: Graph) -> tuple[Tensor, Importance]:  # type: ignore[override]
        hidden = self.embed(self.operator(graph), graph.features, noisy=False)
        # Training takes the similarities as given. An attack on a prediction may move them.
        attacked = graph.requires_grad and not self.training
        directions = nn.functional.normalize(hidden if attacked else hidden.detach())
        cosines = graph.edges.dots(directions, directions)
        return hidden, Importance.of(graph, cosines, self.threshold, smooth=attacked)

    def decode(self, graph: Graph, code: tuple[Tensor, Importance]) -> Tensor:  # type: ignore[override]
        first, (hidden, second) = self.operator(graph), code
        hidden = self.noisy_hidden(graph, hidden)
        return self.classify(graph, _Remembered(first, second, self.memory.sigmoid()), hidden)


@dataclass(frozen=True, kw_only=True)
class GNNGuard(GCNDefense):
    """A GCN whose edges are weighted by the cosine of their ends' states (Zhang and Zitnik, 2020).

    An edge below ``threshold`` is pruned. The second layer's weights are a learned mix of its own
    and the first's. Edge weights are not used.

    Attributes:
        threshold: the least cosine at which an edge stays.
    """

    needs_features = True

    threshold: Share = 0.1

    def build_model(self, in_features: int, num_classes: int) -> GNNGuardModel:
        return GNNGuardModel(self, in_features, num_classes)

    def edge_scores(self, pipeline: Pipeline, graph: Graph) -> EdgeScores:
        trust = graph.edges.with_values(graph.memo(_feature_cosines).clamp(0, 1))
        return graph.memo(_by_features, self.threshold).similarity, trust
