"""IG-JSMA on the graph's structure."""

from dataclasses import dataclass

import torch
from torch import Tensor
from torch.nn.functional import cross_entropy

from attacks.surrogates import train_gcn
from attacks.targets import State, Strike, TargetByTarget
from elrdgl.adversary.gradients import pair_gradient
from elrdgl.core.settings import Count
from elrdgl.core.view import View
from elrdgl.nn.gcn import GCNModel
from elrdgl.sparse.matrix import Features, Operator, SparseMatrix


@dataclass(frozen=True)
class _OnPath:
    """``share A + (1 - share) B``, where B is all ``baseline`` (0 or 1) off the diagonal."""

    adjacency: SparseMatrix
    share: float
    baseline: int

    def __matmul__(self, dense: Tensor) -> Tensor:
        own = self.share * (self.adjacency @ dense)
        return own + (1 - self.share) * (dense.sum(0) - dense) if self.baseline else own


@dataclass(frozen=True, kw_only=True)
class IntegratedGradients(TargetByTarget):
    """Flips a target's pairs with the largest integrated gradients of its loss (Wu et al., 2019).

    An edge is scored along the straight path from the empty graph to A, and a missing edge along
    that from the complete graph, each at ``steps`` points.
    """

    steps: Count = 20

    def prepare(self, view: View, seed: int) -> Strike:
        model, features = train_gcn(view, seed)[0], view.inputs

        def strike(state: State, target: int, count: int) -> State:
            scores = self.scores(model, state.adjacency, features, target, view.labels[target])
            scores[state.closed_to(target)] = -torch.inf
            best = scores.topk(min(count, len(scores)))
            partners = best.indices[best.values > -torch.inf]
            return state.flip_edges(torch.stack([torch.full_like(partners, target), partners], 1))

        return strike

    def scores(
        self,
        model: GCNModel,
        adjacency: SparseMatrix,
        features: Features,
        target: int,
        label: Tensor,
    ) -> Tensor:
        """The rise in the target's loss that is attributed to its flip with each node, (nodes,)."""
        node, weights = label.new_tensor([target]), adjacency.row(target)

        def loss(normalised: Operator) -> Tensor:
            return cross_entropy(model(normalised, features)[target], label)

        def mean_gradient(baseline: int) -> Tensor:
            path = (_OnPath(adjacency, k / self.steps, baseline) for k in range(1, self.steps + 1))
            rows = [pair_gradient(point, adjacency.ones(), loss).rows(node) for point in path]
            return torch.cat(rows).mean(0)

        return torch.where(weights > 0, -weights * mean_gradient(0), mean_gradient(1))
