"""Equations 4 to 7: the pruned, normalised low-rank estimate and its distance from the input."""

from dataclasses import dataclass, replace

import torch
from torch import Tensor

from defenses.elr_gnn.kept import Kept
from defenses.elr_gnn.pruning import Pruner
from elrdgl.nn.layers import squared_lengths
from elrdgl.sparse.matrix import SparseMatrix, inverse_power
from elrdgl.sparse.primitives import gram


@dataclass(frozen=True, eq=False)
class Estimate:
    """``A_d = prune(factor factor^T)``, and ``weights``: ``diag(scale) (A_d + loop I) diag(scale)``.

    Attributes:
        factor: Lambda, (nodes, rank).
        lengths: the squared length of each of its rows, (nodes,).
        straight_through: whether pruned entries have a gradient, as if they had been kept.
        scale: ``D^-1/2`` or ones, (nodes, 1).
        scales: ``scale scale^T`` at the entries of A_d; 1 if it is not normalised.
    """

    factor: Tensor
    lengths: Tensor
    epsilon: float
    straight_through: bool
    pruned: Kept
    weights: Kept
    scale: Tensor
    scales: Tensor
    loop: float = 0.0

    @classmethod
    def of(cls, factor: Tensor, pruner: Pruner, straight_through: bool = False) -> "Estimate":
        lengths, one = squared_lengths(factor)[:, 0], factor.new_ones(())
        pruned = pruner(factor, _pruned(lengths, pruner.epsilon, straight_through))
        ones = one.expand(len(factor), 1)
        return cls(factor, lengths, pruner.epsilon, straight_through, pruned, pruned, ones, one)

    def normalised(self, self_loops: bool, degrees: Tensor | None = None) -> "Estimate":
        """``D^-1/2 (A_d + I) D^-1/2``; D is ``degrees`` (nodes, 1) or A_d's own, plus the loops."""
        loop, pruned = float(self_loops), self.pruned
        scale = inverse_power((self @ self.scale if degrees is None else degrees) + loop)
        scales = pruned.dots(scale, scale)
        values = (pruned.values * scales).index_add_(0, pruned.loops, scale[:, 0] ** 2, alpha=loop)
        return replace(
            self, weights=pruned.with_values(values), scale=scale, scales=scales, loop=loop
        )

    def unnormalised(self) -> "Estimate":
        one = self.factor.new_ones(())
        return replace(
            self, weights=self.pruned, scale=one.expand_as(self.scale), scales=one, loop=0.0
        )

    def __matmul__(self, dense: Tensor) -> Tensor:
        if not (self.straight_through and self.factor.requires_grad):
            return self.weights @ dense
        # The gradient is that of the whole of factor factor^T, so none need pass the kept entries.
        scaled, fixed = self.scale * dense, self.factor.detach()
        change, kept = self.factor - fixed, self.pruned.with_values(self.pruned.values.detach())
        nothing = torch.cat([change, fixed], 1) @ (torch.cat([fixed, change], 1).T @ scaled)
        return self.scale * (kept @ scaled + self.loop * scaled + nothing)

    def prune(self, dots: Tensor) -> Tensor:
        return _pruned(dots, self.epsilon, self.straight_through)

    def passed(self, gradients: Tensor, dots: Tensor) -> Tensor:
        """``gradients`` in ``prune(dots)``, as gradients in ``dots``."""
        return gradients if self.straight_through else gradients * (dots >= self.epsilon)

    def weights_on(self, edges: SparseMatrix) -> Tensor:
        """A_d at the stored entries of loop-free ``edges``, (edges,)."""
        return self.prune(gram(edges.pattern, self.factor))

    def squared_distance(self, adjacency: SparseMatrix) -> Tensor:
        """``||A - B||^2 = ||A||^2 - 2 <A, B> + ||B||^2`` for this B and a loop-free A."""
        on_edges = self.weights_on(adjacency) * gram(adjacency.pattern, self.scale)
        # Each stored entry of A stands for two.
        inner = adjacency.values.dot(adjacency.values.sub(on_edges, alpha=2))
        return self.weights.with_values(self.weights.values**2).row_sums().sum() + 2 * inner

    def to_matrix(self) -> SparseMatrix:
        return self.weights.to_matrix().without_zeros()


def _pruned(values: Tensor, epsilon: float, straight_through: bool) -> Tensor:
    kept = torch.where(values < epsilon, 0, values)
    if straight_through and values.requires_grad:
        return kept.detach() + (values - values.detach())
    return kept
