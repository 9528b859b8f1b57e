"""Equations 4 to 7: the pruned, normalised low-rank estimate and its distance from the input."""

from dataclasses import dataclass, replace

from torch import Tensor

from defenses.elr_gnn.pruning import Pruner
from elrdgl.sparse.matrix import SparseMatrix, inverse_power


@dataclass(frozen=True, eq=False)
class Estimate:
    """``diag(scale) (A_d + self_loops I) diag(scale)``, where ``A_d = prune(factor factor^T)``.

    Attributes:
        factor: Lambda, (nodes, rank).
        kept: the entries of A_d off the diagonal.
        diagonal: that of A_d, (nodes, 1).
        scale: ``D^-1/2``, (nodes, 1).
        straight_through: whether pruned entries have a gradient, as if they had been kept.
    """

    factor: Tensor
    kept: SparseMatrix
    diagonal: Tensor
    scale: Tensor
    epsilon: float
    self_loops: float
    straight_through: bool

    @classmethod
    def of(
        cls,
        factor: Tensor,
        pruner: Pruner,
        self_loops: float,
        straight_through: bool = False,
        degrees: Tensor | None = None,
    ) -> "Estimate":
        """The estimate, normalised by ``degrees`` (nodes, 1) or else by its own row sums."""
        diagonal = _pruned(factor.square().sum(1, keepdim=True), pruner.epsilon, straight_through)
        ones = factor.new_ones(len(factor), 1)
        raw = cls(factor, pruner(factor), diagonal, ones, pruner.epsilon, self_loops, straight_through)
        degrees = raw._unscaled(ones) if degrees is None else degrees + self_loops
        return replace(raw, scale=inverse_power(degrees))

    def __matmul__(self, dense: Tensor) -> Tensor:
        return self.scale * self._unscaled(self.scale * dense)

    def _unscaled(self, dense: Tensor) -> Tensor:
        if not (self.straight_through and self.factor.requires_grad):
            return (self.kept @ dense).addcmul(self.diagonal + self.self_loops, dense)
        unpruned = self.factor @ (self.factor.T @ dense.detach())
        return self.detach()._unscaled(dense) + (unpruned - unpruned.detach())

    def detach(self) -> "Estimate":
        return replace(
            self,
            factor=self.factor.detach(),
            kept=self.kept.detach(),
            diagonal=self.diagonal.detach(),
            scale=self.scale.detach(),
        )

    def unnormalised(self) -> "Estimate":
        return replace(self, scale=self.scale.new_ones(self.scale.shape), self_loops=0.0)

    def weights_on(self, edges: SparseMatrix) -> Tensor:
        """A_d at the stored entries of ``edges``, (edges,)."""
        return _pruned(edges.dots(self.factor, self.factor), self.epsilon, self.straight_through)

    def squared_distance(self, adjacency: SparseMatrix) -> Tensor:
        """``||A - B||^2 = ||A||^2 - 2 <A, B> + ||B||^2`` for this B and a loop-free A."""
        on_edges = self.weights_on(adjacency) * adjacency.dots(self.scale, self.scale)
        # Each stored entry stands for two.
        cross = 2 * adjacency.values.dot(adjacency.values - 2 * on_edges)
        squared_scale = self.scale.square()
        squares = self.kept.with_values(self.kept.values * self.kept.values) @ squared_scale
        diagonal = (self.diagonal + self.self_loops) * squared_scale
        return cross + (squared_scale * squares + diagonal.square()).sum()

    def matrix(self) -> SparseMatrix:
        """A_d, before self-loops and normalisation."""
        whole = self.kept.detach().with_loops(self.diagonal.detach()[:, 0])
        return whole.select(whole.values != 0)


def _pruned(values: Tensor, epsilon: float, straight_through: bool) -> Tensor:
    weak = values * (values < epsilon)
    return values - (weak.detach() if straight_through else weak)
