"""An exact step over all pairs of nodes, with no N x N array.

After projection few pairs have any probability. For a model that only multiplies by the adjacency
matrix, the gradient has low rank. A pair outside the support then matters only if its step exceeds
the projection's shift, and a scan finds those.
"""

from collections.abc import Callable
from dataclasses import dataclass

import torch
from torch import Tensor

from elrdgl.adversary.ascent import flip_changes
from elrdgl.adversary.budget import Budget
from elrdgl.adversary.gradients import pair_gradient
from elrdgl.nn.graph import Graph
from elrdgl.sparse.matrix import SparseMatrix, Sum
from elrdgl.sparse.primitives import budget_shift

_PROBED_ROWS = 64
_CAUTION = 0.9


def all_pairs_bytes(nodes: int) -> int:
    """The most that a step needs: while the budget is slack, half of all pairs are kept."""
    return 10 * nodes**2


def expected_graph(clean: Graph, probabilities: SparseMatrix) -> Graph:
    """The mean graph when each pair flips with its probability. It does not list its edges."""
    changes = probabilities.values * flip_changes(clean.edges.at(probabilities.pairs))
    return clean.with_weights(Sum(clean.edges, probabilities.with_values(changes)))


@dataclass(frozen=True)
class AllPairs:
    """A ``Search`` for steps of ``rate(step)`` times the gradient of ``loss``; and their ``stride``."""

    clean: Graph
    loss: Callable[[Graph], Tensor]
    rate: Callable[[int], float]
    budget: Budget

    def stride(self, gradient: Tensor, probabilities: Tensor, step: int) -> Tensor:
        return self.rate(step) * gradient

    def __call__(self, probabilities: SparseMatrix, step: int) -> tuple[SparseMatrix, Tensor]:
        edges, size = self.clean.edges, self.clean.nodes.size
        budget, rate = self.budget, self.rate(step)
        support = probabilities.without_zeros()
        current = expected_graph(self.clean, support)
        gradient = pair_gradient(
            current.weights, current.nodes.ones, lambda tap: self.loss(current.with_weights(tap))
        )
        known = support.plus(edges.pairs, torch.zeros_like(edges.values))
        slopes = flip_changes(edges.at(known.pairs)) * gradient.on(known)
        marks = known.with_values(torch.ones_like(slopes))

        def with_others(pairs: Tensor, values: Tensor) -> tuple[Tensor, Tensor, Tensor, float]:
            """The known pairs and these: each one's probability and slope, and the shift."""
            new = (marks.at(pairs) == 0).nonzero()[:, 0]
            pairs, values = torch.cat([known.pairs, pairs[new]]), torch.cat([slopes, values[new]])
            odds = torch.cat([known.values, values.new_zeros(len(values) - len(slopes))])
            return pairs, odds, values, budget.shift(pairs, odds + rate * values)

        # More pairs can only raise the shift, so any subset of them gives a floor for the scan.
        nodes = gradient.bounds().topk(min(_PROBED_ROWS, size)).indices
        probe = gradient.rows(nodes).index_fill_(1, nodes, 0).flatten()
        top = probe.topk(min(len(probe), 4 * budget.total))
        ends = torch.stack([nodes[top.indices // size], top.indices % size], dim=1)
        floor = with_others(ends, top.values)[-1]

        # An even sample of rows suggests a higher floor. The shift that results shows if it was safe.
        sample = gradient.rows(
            torch.arange(0, size, max(1, size // _PROBED_ROWS), device=nodes.device)
        )
        share = 2 * budget.total * len(sample) / size
        guess = _CAUTION * float(budget_shift(rate * sample.flatten(), share))
        while True:
            tried = max(floor, guess)
            found = gradient.above(max(tried / rate, torch.finfo(slopes.dtype).tiny), size * size)
            assert found is not None
            pairs, odds, values, shift = with_others(found.pairs, found.values)
            if shift >= tried or tried == floor:
                break
            floor, guess = max(floor, shift), 0.0
        kept = (odds + rate * values > shift).nonzero()[:, 0]
        order = SparseMatrix.symmetric(pairs[kept], kept, size)
        return order.with_values(odds[order.values]), values[order.values]
