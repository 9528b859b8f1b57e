"""Projected gradient ascent on the probabilities of flips (Xu et al., 2019).

Every gradient attack is this loop. They differ in the pairs that a step looks at, and in its length.
"""

from collections.abc import Callable

import torch
from torch import Tensor

from elrdgl.adversary.budget import Budget
from elrdgl.progress import track
from elrdgl.sparse.matrix import SparseMatrix

# From the probabilities and the step's number, from 0: candidates with theirs, and the gradient.
Search = Callable[[SparseMatrix, int], tuple[SparseMatrix, Tensor]]
# From the candidates' gradient, their probabilities and the step's number: how far each moves.
Stride = Callable[[Tensor, Tensor, int], Tensor]


def certain(pairs: Tensor, like: SparseMatrix) -> SparseMatrix:
    """The probabilities under which just ``pairs`` (k, 2) flip."""
    return SparseMatrix.symmetric(pairs, like.values.new_ones(len(pairs)), like.shape[0])


def new_edges(pairs: Tensor, edges: SparseMatrix) -> Tensor:
    """Those of ``pairs`` (k, 2) that are no loop, not in ``edges``, and listed only once."""
    is_single = certain(pairs, edges).at(pairs) == 1
    return pairs[(pairs[:, 0] != pairs[:, 1]) & (edges.at(pairs) == 0) & is_single]


def flip_changes(weights: Tensor) -> Tensor:
    """What a flip adds to each weight: an edge goes, and a new one weighs 1."""
    return torch.where(weights > 0, -weights, 1.0)


def flipped(adjacency: SparseMatrix, pairs: Tensor) -> SparseMatrix:
    return adjacency.plus(pairs, flip_changes(adjacency.at(pairs))).without_zeros()


def ascend(
    start: SparseMatrix, search: Search, stride: Stride, budget: Budget, steps: int
) -> SparseMatrix:
    """The probabilities that are not 0, after ``steps`` from ``start``."""
    probabilities = start
    for step in track(range(steps), steps, "steps"):
        probabilities, gradient = search(probabilities, step)
        moved = probabilities.values + stride(gradient, probabilities.values, step)
        probabilities = budget.project(probabilities.with_values(moved))
    return probabilities.without_zeros()


def likeliest(probabilities: SparseMatrix, budget: Budget) -> Tensor:
    order = probabilities.values.argsort(descending=True, stable=True)
    return budget.take(probabilities.pairs[order])


def rounded(
    probabilities: SparseMatrix, budget: Budget, loss: Callable[[Tensor], float], draws: int
) -> Tensor:
    """The flips (k, 2) of highest ``loss``, among the likeliest and so many random ``draws``."""
    odds, order = probabilities.values.sort(descending=True, stable=True)
    pairs = probabilities.pairs[order]
    options = [pairs, *(pairs[torch.bernoulli(odds) > 0] for _ in range(draws))]
    return max(map(budget.take, options), key=loss)
