"""Equations 4 to 7: the pruned, normalised low-rank estimate and its distance from the input."""

from dataclasses import dataclass, replace

import torch
from torch import Tensor

from defenses.elr_gnn.dense import DenseEdges
from defenses.elr_gnn.pruning import Pruner
from elrdgl.nn.layers import squared_lengths
from elrdgl.sparse.matrix import SparseMatrix, inverse_power
from elrdgl.sparse.primitives import gram


@dataclass(frozen=True, eq=False)
class Weights:
    """A symmetric matrix as its ``edges`` and its ``diagonal`` (nodes, 1)."""

    edges: SparseMatrix | DenseEdges
    diagonal: Tensor

    def __matmul__(self, dense: Tensor) -> Tensor:
        return (self.edges @ dense).addcmul_(self.diagonal, dense)

    def detach(self) -> "Weights":
        return Weights(self.edges.detach(), self.diagonal.detach())

    def plus(self, loops: float) -> "Weights":
        return Weights(self.edges, self.diagonal + loops)

    def scaled(self, scale: Tensor) -> "Weights":
        if isinstance(edges := self.edges, DenseEdges):
            return Weights(edges.scaled(scale), self.diagonal * scale * scale)
        values = edges.values * gram(edges.pattern, scale)
        return Weights(edges.with_values(values), self.diagonal * scale * scale)

    def squared_norm(self) -> Tensor:
        if isinstance(edges := self.edges, DenseEdges):
            return edges.squared_norm() + self.diagonal.square().sum()
        return 2 * squared_lengths(edges.values) + squared_lengths(self.diagonal[:, 0])

    def to_matrix(self) -> SparseMatrix:
        edges = self.edges.to_matrix() if isinstance(self.edges, DenseEdges) else self.edges
        return edges.with_loops(self.diagonal[:, 0]).without_zeros()


@dataclass(frozen=True, eq=False)
class Estimate:
    """``A_d = prune(factor factor^T)``, and ``weights``: ``diag(scale) (A_d + loops I) diag(scale)``.

    Attributes:
        factor: Lambda, (nodes, rank).
        lengths: the squared length of each of its rows, (nodes, 1).
        straight_through: whether pruned entries have a gradient, as if they had been kept.
        scale: ``D^-1/2`` or ones, (nodes, 1).
    """

    factor: Tensor
    lengths: Tensor
    epsilon: float
    straight_through: bool
    pruned: Weights
    weights: Weights
    scale: Tensor
    loops: float = 0.0

    @classmethod
    def of(cls, factor: Tensor, pruner: Pruner, straight_through: bool = False) -> "Estimate":
        lengths = squared_lengths(factor)
        pruned = Weights(pruner(factor), _pruned(lengths, pruner.epsilon, straight_through))
        ones = factor.new_ones(len(factor), 1)
        return cls(factor, lengths, pruner.epsilon, straight_through, pruned, pruned, ones)

    def normalised(self, self_loops: bool, degrees: Tensor | None = None) -> "Estimate":
        """``D^-1/2 (A_d + I) D^-1/2``; D is ``degrees`` (nodes, 1) or A_d's own, plus the loops."""
        loops = float(self_loops)
        scale = inverse_power((self @ self.scale if degrees is None else degrees) + loops)
        return replace(
            self, weights=self.pruned.plus(loops).scaled(scale), scale=scale, loops=loops
        )

    def __matmul__(self, dense: Tensor) -> Tensor:
        if not self.straight_through:
            return self.weights @ dense
        # The gradient is that of the whole of factor factor^T, so none need pass the kept entries.
        scaled, fixed = self.scale * dense, self.factor.detach()
        change = self.factor - fixed
        nothing = torch.cat([change, fixed], 1) @ (torch.cat([fixed, change], 1).T @ scaled)
        return self.scale * (self.pruned.detach().plus(self.loops) @ scaled + nothing)

    def weights_on(self, edges: SparseMatrix) -> Tensor:
        """A_d at the stored entries of loop-free ``edges``, (edges,)."""
        return _pruned(gram(edges.pattern, self.factor), self.epsilon, self.straight_through)

    def squared_distance(self, adjacency: SparseMatrix) -> Tensor:
        """``||A - B||^2 = ||A||^2 - 2 <A, B> + ||B||^2`` for this B and a loop-free A."""
        on_edges = self.weights_on(adjacency) * gram(adjacency.pattern, self.scale)
        # Each stored entry stands for two.
        inner = adjacency.values.dot(adjacency.values.sub(on_edges, alpha=2))
        return self.weights.squared_norm().add(inner, alpha=2)

    def to_matrix(self) -> SparseMatrix:
        return self.weights.to_matrix()


def _pruned(values: Tensor, epsilon: float, straight_through: bool) -> Tensor:
    kept = torch.where(values < epsilon, 0, values)
    return kept.detach() + (values - values.detach()) if straight_through else kept
