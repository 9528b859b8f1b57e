"""The best flip under a gradient, found exactly while looking at few of the pairs."""

import torch
from torch import Tensor

from attacks.constraints import DegreeTest, keeps_connected
from elrdgl.adversary.gradients import PairGradient
from elrdgl.sparse.matrix import SparseMatrix

_FIRST_BLOCK, _LARGEST_BLOCK = 16, 256


def best_flip(
    gradient: PairGradient,
    adjacency: SparseMatrix,
    done: Tensor,
    test: DegreeTest | None,
    full: Tensor | None = None,
    controlled: Tensor | None = None,
) -> tuple[int, int] | None:
    """The flip that raises the loss most to first order, or None if none is allowed.

    No flip isolates a node, fails ``test``, is among ``done`` (k, 2), or touches a node where the
    mask ``full`` (nodes,) is true. Each has an end in the mask ``controlled`` (nodes,).
    """
    degrees, edges = adjacency.counts(), adjacency.pairs
    closed = adjacency.with_values(torch.zeros_like(adjacency.values))
    closed = closed.plus(done, adjacency.values.new_ones(len(done)))

    ends = degrees[edges[:, 0]], degrees[edges[:, 1]]
    allowed = keeps_connected(*ends) & (closed.at(edges) == 0)
    if test:
        allowed &= test.allows(degrees, *ends, -1)
    if full is not None:
        allowed &= ~full[edges].any(1)
    if controlled is not None:
        allowed &= controlled[edges].any(1)
    best, pair = -torch.inf, None
    if allowed.any():
        score, place = torch.where(allowed, -adjacency.values * gradient.on(adjacency), best).max(0)
        best, pair = float(score), (int(edges[place, 0]), int(edges[place, 1]))

    # Additions, a block of rows at a time, most promising first. A pair that neither of its rows
    # has covered scores at most the sum of their bounds.
    bounds = gradient.bounds() if full is None else gradient.bounds().masked_fill(full, -torch.inf)
    bounds, order = bounds.sort(descending=True, stable=True)
    closed = closed.with_loops().compressed()
    kinds, kind_of = degrees.unique(return_inverse=True)
    passes = test.allows(degrees, kinds[:, None], kinds[None, :], 1) if test else None
    start, size = 0, _FIRST_BLOCK
    while start < len(order) and 2 * bounds[start] > best:
        nodes = order[start : start + size]
        scores, taken = gradient.rows(nodes), closed.take_rows(nodes).pattern
        scores[taken.rows, taken.columns] = -torch.inf
        if full is not None:
            scores.masked_fill_(full[nodes, None] | full, -torch.inf)
        if controlled is not None:
            scores.masked_fill_(~(controlled[nodes, None] | controlled), -torch.inf)
        if passes is not None:
            scores.masked_fill_(~passes[kind_of[nodes]][:, kind_of], -torch.inf)
        score, row = scores.amax(1).max(0)
        if score > best:
            best, pair = float(score), (int(nodes[row]), int(scores[row].argmax()))
        start, size = start + size, min(size + size // 2, _LARGEST_BLOCK)
    return pair
