"""The best flip under a gradient, found exactly while looking at few of the pairs."""

import torch
from torch import Tensor
from torch.nn.functional import pad

from attacks.constraints import DegreeTest, keeps_connected
from elrdgl.adversary.gradients import PairGradient
from elrdgl.sparse.matrix import SparseMatrix

# A GPU scores its pairs in the time that it takes to ask it whether to stop.
_PAIRS_AT_ONCE, _PAIRS_AT_ONCE_ON_A_GPU = 2**18, 2**24


def best_flip(
    gradient: PairGradient,
    adjacency: SparseMatrix,
    done: Tensor,
    test: DegreeTest | None,
    full: Tensor | None = None,
    controlled: Tensor | None = None,
) -> Tensor | None:
    """The flip (2,) that raises the loss most to first order, or None if none is allowed.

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
    gains = torch.where(allowed, -adjacency.values * gradient.on(adjacency), -torch.inf)
    # The first place stands for no flip, so that a graph without edges has a best one too.
    best, place = pad(gains, (1, 0), value=-torch.inf).max(0, keepdim=True)
    pair = pad(edges, (0, 0, 1, 0))[place][0]

    # Additions, a block of rows at a time, most promising first. A pair that neither of its rows
    # has covered scores at most the sum of their bounds.
    bounds = gradient.bounds() if full is None else gradient.bounds().masked_fill(full, -torch.inf)
    bounds, order = bounds.sort(descending=True, stable=True)
    closed = closed.with_loops().compressed()
    if test:
        kinds, kind_of = degrees.unique(return_inverse=True)
        passes = test.allows(degrees, kinds[:, None], kinds[None, :], 1)
    at_once = _PAIRS_AT_ONCE if order.is_cpu else _PAIRS_AT_ONCE_ON_A_GPU
    size = 32 * max(1, at_once // 32 // len(order))
    for start in range(0, len(order), size):
        if start and not 2 * bounds[start] > best:
            break
        nodes = order[start : start + size]
        scores, taken = gradient.rows(nodes), closed.take_rows(nodes).pattern
        scores.view(-1).index_fill_(0, taken.rows * len(order) + taken.columns, -torch.inf)
        if full is not None:
            scores.masked_fill_(full[nodes, None] | full, -torch.inf)
        if controlled is not None:
            scores.masked_fill_(~(controlled[nodes, None] | controlled), -torch.inf)
        if test:
            scores.masked_fill_(~passes[kind_of[nodes]][:, kind_of], -torch.inf)
        score, row = scores.amax(1).max(0, keepdim=True)
        pair = torch.where(score > best, torch.cat([nodes[row], scores[row].argmax(1)]), pair)
        best = best.fmax(score)
    return pair if best > -torch.inf else None
