"""The gradient of equation 9 in Lambda, in closed form.

For a symmetric matrix, let H be the loss's gradient in it plus that gradient's transpose. With
``B = diag(s) (A_d + I) diag(s)`` and ``s = degrees^-1/2``,

    H_B = sum(G X^T + X G^T) + 4 lambda_sim (B - A)
    t = -s^2 / 2 * rowsum(H_B * B)
    H_d = H_B * s s^T + t 1^T + 1 t^T

where the sum is over the GCN's products ``B X``, and G is the gradient in one. The gradient in Lambda
is ``(H_d + 2 lambda_fr I) Lambda``, with H_d at the entries that were kept. Autograd finds the same in
more passes over them. An attack differentiates these steps in turn.
"""

from collections.abc import Sequence
from dataclasses import dataclass, field

import torch
from torch import Tensor

from defenses.elr_gnn.estimate import Estimate
from elrdgl.sparse.matrix import SparseMatrix
from elrdgl.sparse.primitives import gram


@dataclass(frozen=True, eq=False)
class Watched:
    """An estimate that keeps the operand and the result of each product with it."""

    pruned: Estimate
    normalised: Estimate
    operands: list[Tensor] = field(default_factory=list)
    results: list[Tensor] = field(default_factory=list)

    def __matmul__(self, dense: Tensor) -> Tensor:
        self.operands.append(dense)
        self.results.append((self.normalised @ dense).requires_grad_())
        return self.results[-1]


@dataclass(frozen=True, kw_only=True)
class Objective:
    lambda_sim: float
    lambda_fr: float
    compares_normalised: bool
    squared_norms: bool
    has_own_degrees: bool

    def _weights(self, compared: Estimate, adjacency: SparseMatrix) -> tuple[Tensor, Tensor]:
        """Those of the two squared norms that give the same gradient as the loss's own terms."""
        sim, frobenius = (
            compared.factor.new_full((), x) for x in (self.lambda_sim, self.lambda_fr)
        )
        if self.squared_norms:
            return sim, frobenius
        distance, size = compared.squared_distance(adjacency), compared.lengths.sum()
        return sim / 2 * distance.rsqrt(), frobenius / 2 * size.rsqrt()

    def gradient(self, seen: Watched, pulls: Sequence[Tensor], adjacency: SparseMatrix) -> Tensor:
        """(nodes, rank), from the cross-entropy's gradient in each of ``seen.results``."""
        estimate, factors = seen.normalised, [*zip(pulls, seen.operands, strict=True)]
        compared = estimate if self.compares_normalised else seen.pruned
        kept, scale, factor = estimate.weights, estimate.scale, estimate.factor
        sim, frobenius = self._weights(compared, adjacency)

        # A has entries of its own, so its term of H_d is a second matrix.
        on_edges = adjacency.values * gram(adjacency.pattern, compared.scale) * (-4 * sim)
        dots = gram(adjacency.pattern, factor)
        on_kept_edges = on_edges * (dots >= estimate.epsilon)
        pull = kept.outer_sum(factors)
        if self.compares_normalised:
            pull.addcmul_(kept.values, sim, value=4)
        sums = kept.with_values(pull * kept.values).row_sums()
        if self.compares_normalised:
            sums += adjacency.with_values(on_kept_edges * dots).row_sums()
        by_degree = sums[:, None] * scale.square() * (-0.5 * self.has_own_degrees)
        by_degrees = by_degree, torch.ones_like(by_degree)

        if estimate.straight_through:  # only the similarity's terms are not of low rank
            values = compared.weights.values * compared.scales * (4 * sim)
            diagonal = values.index_select(0, kept.loops)
        else:
            values = kept.outer_sum([by_degrees]).addcmul_(pull, estimate.scales)
            if not self.compares_normalised:
                values.addcmul_(compared.weights.values, sim, value=4)
            diagonal = values.index_select(0, kept.loops) * (estimate.lengths >= estimate.epsilon)
            on_edges = on_kept_edges
        values.index_copy_(0, kept.loops, diagonal.add(frobenius, alpha=2))
        gradient = (kept.with_values(values) @ factor).add_(
            adjacency.with_values(on_edges) @ factor
        )
        if estimate.straight_through:
            for left, right in [by_degrees, *((scale * g, scale * x) for g, x in factors)]:
                gradient.addmm_(left, right.T @ factor).addmm_(right, left.T @ factor)
        return gradient
