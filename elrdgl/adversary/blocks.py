"""Steps on a block of candidate pairs (Geisler et al., 2021). They serve any model.

The model runs on a graph that lists the block, and the gradient is in each pair's presence. Memory
grows with the size of the block.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace

import torch
from torch import Tensor

from elrdgl.adversary.budget import Budget
from elrdgl.adversary.gradients import pair_gradient
from elrdgl.nn.graph import Graph, Nodes
from elrdgl.sparse.matrix import SparseMatrix
from elrdgl.sparse.pattern import Layout, Pattern

# From a graph and the step's number: the gradient of a loss in that graph's presence.
Gradient = Callable[[Graph, int], Tensor]

BYTES_PER_PAIR = 150
_MEMORY = 0.7
_LEAST_PROMISE = 0.05
_ANYWHERE = Budget(0)


@dataclass(frozen=True, eq=False)
class Block:
    """Every edge of ``clean`` and some other pairs; ``weights`` are 0 for those."""

    clean: Graph
    weights: SparseMatrix

    @classmethod
    def of(
        cls, clean: Graph, probabilities: SparseMatrix, others: Tensor
    ) -> tuple["Block", SparseMatrix]:
        """The block with ``others`` (k, 2) and the pairs of ``probabilities``; and those, on it."""
        edges, kept = clean.edges, len(probabilities.pattern)
        pairs = torch.cat([probabilities.pairs, edges.pairs, others[others[:, 0] != others[:, 1]]])
        pattern, place = Pattern.of_pairs(pairs, clean.nodes.size)
        odds, weights = edges.values.new_zeros(2, len(pattern))
        odds[place[:kept]] = probabilities.values
        weights[place[kept:][: len(edges.pattern)]] = edges.values
        matrix = SparseMatrix(replace(pattern, mostly_zero=True), weights, Layout.SYMMETRIC)
        return cls(clean, matrix), matrix.with_values(odds)

    @property
    def signs(self) -> Tensor:
        """What a flip adds to each pair's presence."""
        return 1 - 2 * self.weights.values.sign()

    def graph(self, probabilities: Tensor) -> Graph:
        """The graph in which each pair flips with its probability, ready for a gradient."""
        is_edge = self.weights.values.sign()
        presence = torch.addcmul(is_edge, self.signs, probabilities).requires_grad_()
        weights = self.weights.with_values(self.weights.values + (1 - is_edge))
        return Graph(weights, self.clean.nodes, presence)


def factored(loss: Callable[[Graph], Tensor]) -> Gradient:
    """For a model that only multiplies by the adjacency matrix: it never runs on the whole block."""

    def gradient(block: Graph, step: int) -> Tensor:
        present = block.detach().matrix.without_zeros()
        factors = pair_gradient(
            present, block.nodes.ones, lambda tap: loss(block.with_weights(tap))
        )
        return factors.on(block.edges) * block.edges.values

    return gradient


def _largest(values: Tensor, count: int) -> Tensor:
    return values.topk(min(count, len(values)), sorted=False).values


class Blocks:
    """A ``Search``. For its first ``redraws`` steps, pairs without a chance make way for new ones."""

    def __init__(
        self, clean: Graph, gradient: Gradient, size: int, redraws: int, budget: Budget = _ANYWHERE
    ) -> None:
        self.clean, self.gradient, self.size, self.redraws = clean, gradient, size, redraws
        self.budget, self.owned = budget, budget.owned(clean.nodes.ones[:, 0])
        self.block: Block | None = None

    def draw(self, count: int) -> Tensor:
        pairs = torch.randint(self.clean.nodes.size, (count, 2), device=self.clean.nodes.device)
        if self.budget.controlled is not None:
            pairs[:, 0] = weighted_draws(self.owned, count)
        return pairs

    def __call__(self, probabilities: SparseMatrix, step: int) -> tuple[SparseMatrix, Tensor]:
        if self.block is None or step < self.redraws:
            kept = probabilities.without_zeros()
            if len(kept.pattern) > (half := max(1, self.size // 2)):  # the likeliest half at most
                kept = kept.select(kept.values >= _largest(kept.values, half).min())
            others = self.draw(max(self.size - len(kept.pattern), self.size // 2))
            self.block, probabilities = Block.of(self.clean, kept, others)
        gradient = self.gradient(self.block.graph(probabilities.values), step)
        if self.budget.controlled is not None:
            gradient = gradient * self.budget.allows(probabilities.pairs)
        return probabilities, gradient.nan_to_num(0, 0, 0) * self.block.signs


class OneBlock(Blocks):
    """All allowed pairs at once, for a model that works edge by edge."""

    def __init__(self, clean: Graph, gradient: Gradient, budget: Budget = _ANYWHERE) -> None:
        super().__init__(clean, gradient, clean.nodes.size**2, 0, budget)

    def draw(self, count: int) -> Tensor:
        size = self.clean.nodes.size
        if self.budget.controlled is not None:
            every = torch.arange(size, device=self.clean.nodes.device)
            return torch.cartesian_prod(every[self.owned > 0], every)
        return torch.triu_indices(size, size, 1, device=self.clean.nodes.device).T


def random_entries(matrix: SparseMatrix, rows: Tensor) -> Tensor:
    """For each of ``rows`` (k,) of a plain matrix, one of its columns; any, for an empty row."""
    starts, columns = matrix.pattern.offsets[rows], matrix.pattern.columns
    counts = matrix.pattern.offsets[rows + 1] - starts
    places = starts + (torch.rand(len(rows), device=rows.device) * counts).long()
    return columns[places.clamp_(max=len(columns) - 1)]


def _by_feature(nodes: Nodes) -> SparseMatrix:
    return nodes.sparse.T.compressed()


def similar_nodes(nodes: Nodes, to: Tensor) -> Tensor:
    """For each node in ``to`` (k,), one that shares a feature, or any if there are no features.

    Many defenses drop an edge between nodes that have nothing in common.
    """
    if nodes.matrix is None:
        return torch.randint_like(to, nodes.size)
    return random_entries(nodes.memo(_by_feature), random_entries(nodes.sparse, to))


def weighted_draws(weights: Tensor, count: int) -> Tensor:
    """``count`` positions in ``weights`` (k,), with repeats, in random order."""
    bounds = weights.double().cumsum(0)
    # Evenly spaced points are sorted, which makes the search several times faster.
    points = torch.arange(count, device=bounds.device) + torch.rand((), device=bounds.device)
    drawn = torch.searchsorted(bounds, points * (bounds[-1] / count)).clamp_(max=len(bounds) - 1)
    return drawn[torch.randperm(count, device=bounds.device)]


class GuidedBlocks(Blocks):
    """Draws its pairs at the nodes whose earlier pairs had the steepest gradients."""

    def __init__(
        self, clean: Graph, gradient: Gradient, size: int, redraws: int, budget: Budget
    ) -> None:
        super().__init__(clean, gradient, size, redraws, budget)
        self.open = self.promise = clean.nodes.ones[:, 0]
        if budget.limits is not None and budget.limits.any():
            self.open = torch.tensor(budget.limits > 0).to(self.promise)

    def draw(self, count: int) -> Tensor:
        first, third = weighted_draws(self.promise * self.open * self.owned, count), count // 3
        second = (
            weighted_draws(self.promise * self.open, third),
            weighted_draws(self.open, third),
            similar_nodes(self.clean.nodes, first[2 * third :]),
        )
        return torch.stack([first, torch.cat(second)], dim=1)

    def __call__(self, probabilities: SparseMatrix, step: int) -> tuple[SparseMatrix, Tensor]:
        probabilities, gradient = super().__call__(probabilities, step)
        assert self.block is not None
        gains = relative(gradient, self.budget.total) * (self.block.signs > 0)
        best = torch.zeros_like(self.promise)
        for ends in (probabilities.pattern.rows, probabilities.pattern.columns):
            best.scatter_reduce_(0, ends, gains, "amax")
        promise = best.square() / best.square().mean().clamp(min=1e-12) + _LEAST_PROMISE
        self.promise = torch.lerp(promise, self.promise, _MEMORY)
        return probabilities, gradient


STEEPEST = 4


def relative(gradient: Tensor, count: int) -> Tensor:
    """``gradient`` in units of its ``count``-th largest entry, and cut off at ``STEEPEST`` of those.

    Models differ in the size of their gradients by orders of magnitude.
    """
    top = _largest(gradient, count)
    unit = top.min().maximum(top.max() * 1e-3).clamp(min=torch.finfo(top.dtype).tiny)
    return (gradient / unit).clamp_(-STEEPEST, STEEPEST)
