"""Equations 4 to 7: the pruned, normalised low-rank estimate and its distance from the input."""

from dataclasses import dataclass, replace

from torch import Tensor

from defenses.elr_gnn.dense import DenseEdges
from defenses.elr_gnn.pruning import Pruner
from elrdgl.sparse.matrix import SparseMatrix, inverse_power


@dataclass(frozen=True, eq=False)
class Weights:
    """A symmetric matrix as its ``edges`` and its ``diagonal`` (nodes, 1)."""

    edges: SparseMatrix | DenseEdges
    diagonal: Tensor

    def __matmul__(self, dense: Tensor) -> Tensor:
        return (self.edges @ dense).addcmul_(self.diagonal, dense)

    def detach(self) -> "Weights":
        return Weights(self.edges.detach(), self.diagonal.detach())

    def squared_norm(self) -> Tensor:
        if isinstance(edges := self.edges, DenseEdges):
            return edges.squared_norm() + self.diagonal.square().sum()
        return 2 * edges.values.dot(edges.values) + self.diagonal.square().sum()

    def to_matrix(self) -> SparseMatrix:
        edges = self.edges.to_matrix() if isinstance(self.edges, DenseEdges) else self.edges
        return edges.with_loops(self.diagonal[:, 0]).without_zeros()


@dataclass(frozen=True, eq=False)
class Estimate:
    """``A_d = prune(factor factor^T)``, and ``weights``: that, or that normalised by ``scale``.

    Attributes:
        factor: Lambda, (nodes, rank).
        straight_through: whether pruned entries have a gradient, as if they had been kept.
        scale: ``D^-1/2``, (nodes, 1).
    """

    factor: Tensor
    epsilon: float
    straight_through: bool
    pruned: Weights
    weights: Weights
    scale: Tensor

    @classmethod
    def of(cls, factor: Tensor, pruner: Pruner, straight_through: bool = False) -> "Estimate":
        diagonal = (factor * factor).sum(1, keepdim=True)
        pruned = Weights(pruner(factor), _pruned(diagonal, pruner.epsilon, straight_through))
        ones = factor.new_ones(len(factor), 1)
        return cls(factor, pruner.epsilon, straight_through, pruned, pruned, ones)

    def normalised(self, self_loops: bool, degrees: Tensor | None = None) -> "Estimate":
        """``D^-1/2 (A_d + I) D^-1/2``; D is ``degrees`` (nodes, 1) or A_d's own, plus the loops."""
        loops = float(self_loops)
        scale = inverse_power((self @ self.scale if degrees is None else degrees) + loops)
        edges, diagonal = self.pruned.edges, self.pruned.diagonal + loops
        return replace(self, weights=Weights(edges.scaled(scale), diagonal * scale**2), scale=scale)

    def __matmul__(self, dense: Tensor) -> Tensor:
        if not self.straight_through:
            return self.weights @ dense
        # The pruned entries add nothing to the product, but do add to its gradient.
        scale = self.scale.detach()
        scaled = scale * dense.detach()
        lost = scale * (self.factor @ (self.factor.T @ scaled) - self.pruned @ scaled)
        return self.weights @ dense + (lost - lost.detach())

    def weights_on(self, edges: SparseMatrix) -> Tensor:
        """A_d at the stored entries of ``edges``, (edges,)."""
        return _pruned(edges.dots(self.factor, self.factor), self.epsilon, self.straight_through)

    def squared_distance(self, adjacency: SparseMatrix) -> Tensor:
        """``||A - B||^2 = ||A||^2 - 2 <A, B> + ||B||^2`` for this B and a loop-free A."""
        on_edges = self.weights_on(adjacency) * adjacency.dots(self.scale, self.scale)
        # Each stored entry stands for two.
        return (
            2 * adjacency.values.dot(adjacency.values - 2 * on_edges) + self.weights.squared_norm()
        )

    def to_matrix(self) -> SparseMatrix:
        return self.weights.to_matrix()


def _pruned(values: Tensor, epsilon: float, straight_through: bool) -> Tensor:
    lost = values * (values < epsilon)
    return values - (lost.detach() if straight_through else lost)
