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
from dataclasses import dataclass
from typing import NamedTuple

import torch
from torch import Tensor

from defenses.elr_gnn.estimate import Estimate
from defenses.elr_gnn.kept import Factors
from elrdgl.sparse.matrix import SparseMatrix
from elrdgl.sparse.primitives import gram

# The rest of H_d: its values at the kept entries, and the factors of each term ``L R^T + R L^T``.
_Terms = tuple[Tensor, Factors]


class Product(NamedTuple):
    """One of the GCN's: X, ``B X``, and the cross-entropy's gradient G in that."""

    operand: Tensor
    result: Tensor
    pull: Tensor


@dataclass(frozen=True, kw_only=True)
class Objective:
    lambda_sim: float
    lambda_fr: float
    compares_normalised: bool
    squared_norms: bool
    has_own_degrees: bool

    def _weights(self, compared: Estimate, adjacency: SparseMatrix) -> tuple[Tensor, Tensor]:
        """Those of the two squared norms that give the same gradient as the loss's own terms."""
        sim = compared.factor.new_full((), self.lambda_sim)
        frobenius = compared.factor.new_full((), self.lambda_fr)
        if self.squared_norms:
            return sim, frobenius
        distance, size = compared.squared_distance(adjacency), compared.lengths.sum()
        return sim / 2 * distance.rsqrt(), frobenius / 2 * size.rsqrt()

    def gradient(
        self, estimate: Estimate, products: Sequence[Product], adjacency: SparseMatrix
    ) -> Tensor:
        """(nodes, rank), for a normalised ``estimate``."""
        compared = estimate if self.compares_normalised else estimate.unnormalised()
        kept, factor = estimate.weights, estimate.factor
        sim, frobenius = self._weights(compared, adjacency)

        # A has entries of its own, so its term of H_d is a second matrix.
        dots = gram(adjacency.pattern, factor)
        on_edges = adjacency.values * gram(adjacency.pattern, compared.scale) * (-4 * sim)
        on_edges = estimate.passed(on_edges, dots)
        by_edges = adjacency.with_values(on_edges * estimate.prune(dots)).row_sums()
        sums = by_edges if self.compares_normalised else torch.zeros_like(by_edges)

        way = self._straight_through if estimate.straight_through else self._through_kept
        values, low_rank = way(estimate, products, 4 * sim, sums)
        diagonal = estimate.passed(values.index_select(0, kept.loops), estimate.lengths)
        values.index_copy_(0, kept.loops, diagonal.add(frobenius, alpha=2))
        gradient = kept.with_values(values) @ factor
        gradient += adjacency.with_values(on_edges) @ factor
        for left, right in low_rank:
            gradient.addmm_(left, right.T @ factor).addmm_(right, left.T @ factor)
        return gradient

    def _by_degrees(self, estimate: Estimate, sums: Tensor) -> tuple[Tensor, Tensor]:
        """t and 1, (nodes, 1), from ``rowsum(H_B * B)``."""
        slopes = sums[:, None] * estimate.scale.square() * (-0.5 * self.has_own_degrees)
        return slopes, torch.ones_like(slopes)

    def _through_kept(
        self, estimate: Estimate, products: Sequence[Product], sim: Tensor, sums: Tensor
    ) -> _Terms:
        """``sim`` is 4 lambda_sim, and ``sums`` is A's part of ``rowsum(H_B * B)``."""
        kept = estimate.weights
        pull = kept.outer_sum((each.pull, each.operand) for each in products)
        if self.compares_normalised:
            pull.addcmul_(kept.values, sim)
        sums = sums + kept.with_values(pull * kept.values).row_sums()
        values = kept.outer_sum([self._by_degrees(estimate, sums)]).addcmul_(pull, estimate.scales)
        if not self.compares_normalised:
            values.addcmul_(estimate.pruned.values, sim)
        return values, []

    def _straight_through(
        self, estimate: Estimate, products: Sequence[Product], sim: Tensor, sums: Tensor
    ) -> _Terms:
        """H_d then acts at every entry, and so its terms of low rank stay in their factors."""
        kept, factors = estimate.weights, []
        for operand, result, pull in products:
            sums = sums + (pull * result).addcmul_(operand, estimate @ pull).sum(1)
            factors.append((estimate.scale * pull, estimate.scale * operand))
        if self.compares_normalised:
            sums = sums + sim * kept.with_values(kept.values.square()).row_sums()
            values = kept.values * estimate.scales
        else:
            values = estimate.pruned.values
        return sim * values, [*factors, self._by_degrees(estimate, sums)]
