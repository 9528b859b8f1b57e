"""Projected gradient ascent on the probabilities of flips (Xu et al., 2019), with no N x N array.

After projection few pairs have any probability, and the gradient has low rank. A pair outside
that support matters only if its step exceeds the projection's shift, and a scan finds those.
"""

from dataclasses import dataclass

import torch
from torch import Tensor

from elrdgl.adversary.gradients import PairGradient
from elrdgl.sparse.matrix import Operator, SparseMatrix

_PROBED_ROWS = 64
_CAUTION = 0.9


def ascent_bytes(nodes: int) -> int:
    """The most that ``ascend`` needs: while the budget is slack, half of all pairs are kept."""
    return 10 * nodes**2


def no_chances(adjacency: SparseMatrix) -> SparseMatrix:
    return adjacency.select(torch.zeros_like(adjacency.values, dtype=torch.bool))


def flip_changes(weights: Tensor) -> Tensor:
    """What a flip adds to each weight: an edge goes, and a new one weighs 1."""
    return torch.where(weights > 0, -weights, 1.0)


def flipped(adjacency: SparseMatrix, pairs: Tensor) -> SparseMatrix:
    changed = adjacency.plus(pairs, flip_changes(adjacency.at(pairs)))
    return changed.select(changed.values != 0)


@dataclass(frozen=True)
class Sum:
    first: Operator
    second: Operator

    def __matmul__(self, dense: Tensor) -> Tensor:
        return self.first @ dense + self.second @ dense


def relaxed(adjacency: SparseMatrix, chances: SparseMatrix) -> Operator:
    """The expected adjacency matrix, when each pair flips with its probability in ``chances``."""
    changes = flip_changes(adjacency.at(chances.pairs))
    return Sum(adjacency, chances.with_values(chances.values * changes))


def budget_shift(values: Tensor, budget: float) -> float:
    """The least mu >= 0 with ``sum(clip(values - mu, 0, 1)) <= budget``, by bisection.

    ``clip(values - mu, 0, 1)`` is then the nearest point to ``values`` within the budget.
    """
    if not len(values) or values.clamp(0, 1).sum() <= budget:
        return 0.0
    low, high = 0.0, float(values.max())
    for step in range(60):
        if high - low <= 1e-6 * high:
            break
        middle = (low + high) / 2
        if (values - middle).clamp_(0, 1).sum() <= budget:
            high = middle
        else:
            low = middle
            values = values[values > low] if step % 4 == 3 else values
    return high


def ascend(
    adjacency: SparseMatrix, chances: SparseMatrix, gradient: PairGradient, rate: float, budget: int
) -> SparseMatrix:
    """``project(s + rate dL/ds)`` for the flip probabilities s of all pairs."""
    size = adjacency.shape[0]
    known = chances.plus(adjacency.pairs, torch.zeros_like(adjacency.values))
    slopes = flip_changes(adjacency.at(known.pairs)) * gradient.on(known)
    values = known.values + rate * slopes

    def unknown(pairs: Tensor) -> Tensor:
        return known.with_values(torch.ones_like(values)).at(pairs) == 0

    # More pairs can only raise the shift, so any subset of them gives a floor for the scan.
    nodes = gradient.bounds().topk(min(_PROBED_ROWS, size)).indices
    probe = gradient.rows(nodes).index_fill_(1, nodes, 0).flatten()
    top = probe.topk(min(len(probe), 4 * budget))
    pairs = torch.stack([nodes[top.indices // size], top.indices % size], dim=1)
    floor = budget_shift(torch.cat([values, rate * top.values[unknown(pairs)]]), budget)

    # An even sample of rows suggests a higher floor. The shift that results shows if it was safe.
    sample = gradient.rows(torch.arange(0, size, max(1, size // _PROBED_ROWS), device=nodes.device))
    guess = _CAUTION * budget_shift(rate * sample.flatten(), 2 * budget * len(sample) / size)
    while True:
        tried = max(floor, guess)
        found = gradient.above(max(tried / rate, torch.finfo(values.dtype).tiny), size * size)
        assert found is not None
        found = found.select(unknown(found.pairs))
        moved = torch.cat([values, rate * found.values])
        if (shift := budget_shift(moved, budget)) >= tried or tried == floor:
            break
        floor, guess = max(floor, shift), 0.0
    moved = (moved - shift).clamp_(0, 1)
    kept = moved > 0
    return SparseMatrix.symmetric(torch.cat([known.pairs, found.pairs])[kept], moved[kept], size)
