"""Reweights and prunes edges in each layer by how alike their ends are."""

from dataclasses import dataclass, replace

import torch
from torch import Tensor, nn

from elrdgl.core.defense import Relaxation
from elrdgl.core.fitted import Fitted
from elrdgl.core.settings import Share
from elrdgl.core.view import View
from elrdgl.nn.gcn import GCNDefense, GCNModel
from elrdgl.nn.training import Classifier
from elrdgl.sparse.matrix import SparseMatrix
from elrdgl.sparse.similarity import pair_dots, unit_rows

_SOFTNESS = 0.05
_TINY = 1e-6


@dataclass(frozen=True)
class Importance:
    """Row i gives ``n_i / (n_i + 1)`` to its n_i neighbours, by similarity, and keeps the rest."""

    similarity: SparseMatrix
    neighbour_scale: Tensor
    own: Tensor

    @classmethod
    def of(cls, edges: SparseMatrix, cosines: Tensor, present: Tensor) -> "Importance":
        """``present`` (edges,) is 1 for an edge that survives pruning and 0 otherwise."""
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


class GNNGuardModel(Classifier):
    def __init__(self, settings: "GNNGuard", view: View, generator: torch.Generator) -> None:
        super().__init__()
        self.model, self.features = GCNModel(settings, view, generator), view.inputs
        self.memory = nn.Parameter(torch.zeros((), device=view.device))
        self.edges, self.threshold = view.adjacency, settings.threshold
        self.cosines = pair_dots(unit_rows(view.feature_matrix), self.edges.pairs)
        self.first = self.importance(self.cosines)

    def importance(self, cosines: Tensor) -> Importance:
        present = (cosines >= self.threshold) & (cosines > 0)
        return Importance.of(self.edges, cosines, present.to(cosines))

    def encode(self) -> tuple[Tensor, Importance]:
        hidden = self.model.embed(self.first, self.features)
        directions = nn.functional.normalize(hidden.detach())
        return hidden, self.importance(self.edges.dots(directions, directions))

    def forward(self, code: tuple[Tensor, Importance], noisy: bool) -> Tensor:
        hidden, importance = code
        if noisy and self.model.input_dropout.dropped_codes:
            hidden = self.model.embed(self.first, self.features, noisy)
        return self.model.classify(
            _Remembered(self.first, importance, self.memory.sigmoid()), hidden, noisy
        )


@dataclass(frozen=True, kw_only=True)
class GNNGuard(GCNDefense):
    """A GCN whose edges are weighted by the cosine of their ends' states (Zhang and Zitnik, 2020).

    An edge below ``threshold`` is pruned. The second layer's weights are a learned mix of its own
    and the first's. Edge weights are not used.
    """

    needs_features = True

    threshold: Share = 0.1

    def build(self, view: View, generator: torch.Generator) -> GNNGuardModel:  # type: ignore[override]
        return GNNGuardModel(self, view, generator)

    def learn(self, view: View, seed: int) -> Fitted:
        model = self.build(view, torch.Generator(view.device).manual_seed(seed))
        trust = view.adjacency.with_values(model.cosines.clamp(0, 1))
        return replace(self.train(model, view), adjacency=model.first.similarity, trust=trust)

    def relax(self, view: View, fitted: Fitted, retrain: bool = False) -> Relaxation:
        """An edge counts by its weight, and the second layer's threshold has a sigmoid's gradient.

        Through training, both layers have the first one's weights, which training does not move.
        """
        guard, features = self.restore(view, fitted), unit_rows(view.feature_matrix)
        unit = view.adjacency.values.mean()
        retrained = self.response(view, fitted, retrain) if retrain else None

        def importance(edges: SparseMatrix, cosines: Tensor) -> Importance:
            soft = ((cosines - self.threshold) / _SOFTNESS).sigmoid()
            passes = (cosines >= self.threshold) + (soft - soft.detach())
            return Importance.of(edges, cosines, passes * edges.values / unit)

        def logits(edges: SparseMatrix) -> Tensor:
            first = importance(edges, pair_dots(features, edges.pairs))
            if retrained:
                return retrained(first)
            hidden = guard.model.embed(first, view.inputs)
            directions = nn.functional.normalize(hidden)
            second = importance(edges, edges.dots(directions, directions))
            return guard.model.classify(_Remembered(first, second, guard.memory.sigmoid()), hidden)

        return logits
