"""Gradient ascent on a random block of pairs at a time (Geisler et al., 2021)."""

import math
from collections.abc import Callable
from dataclasses import dataclass

import torch
from torch import Tensor

from elrdgl.adversary.ascent import budget_shift, flip_changes, no_chances
from elrdgl.core.attack import Attack
from elrdgl.core.dataset import Dataset
from elrdgl.core.memory import require_memory
from elrdgl.progress import track
from elrdgl.sparse.matrix import SparseMatrix
from elrdgl.sparse.pattern import Layout, Pattern

_BYTES_PER_PAIR = 150


def block_size(wanted: int | None, count: int, nodes: int) -> int:
    """By default 20 pairs per flip, and at least 100,000 if the graph has so many."""
    return wanted or min(max(100_000, 20 * count), nodes**2)


def require_block_memory(
    attack: Attack, wanted: int | None, dataset: Dataset, budget: float
) -> None:
    pairs = block_size(wanted, attack.count(dataset, budget), dataset.num_nodes) + dataset.num_edges
    require_memory(_BYTES_PER_PAIR * pairs, attack, "a smaller block_size, or dice")


@dataclass(frozen=True)
class BlockAscent:
    """Memory grows with ``size``, the number of pairs in a block.

    Attributes:
        steps: in all; the block stays fixed for the last fifth, while the step shrinks.
    """

    adjacency: SparseMatrix
    budget: int
    size: int
    steps: int
    generator: torch.Generator

    def run(
        self, loss: Callable[[SparseMatrix], Tensor], stride: Callable[[Tensor], Tensor]
    ) -> SparseMatrix:
        """Flip probabilities that raise ``loss``, a function of the relaxed adjacency matrix.

        ``stride`` turns a gradient into a step.
        """
        searching = self.steps * 4 // 5
        chances, clean = self._refill(no_chances(self.adjacency))
        for step in track(range(self.steps), self.steps, "steps"):
            odds = chances.values.detach().requires_grad_()
            relaxed = chances.with_values(torch.addcmul(clean, odds, flip_changes(clean)))
            (gradient,) = torch.autograd.grad(loss(relaxed), odds)
            moved = odds.detach() + stride(gradient) / math.sqrt(max(1, step - searching + 1))
            chances = chances.with_values((moved - budget_shift(moved, self.budget)).clamp_(0, 1))
            if step < searching - 1:
                chances, clean = self._refill(chances)
        return chances

    def _refill(self, chances: SparseMatrix) -> tuple[SparseMatrix, Tensor]:
        """The likeliest half at most, every edge, and new pairs; and the clean weight of each."""
        kept, nodes = chances.select(chances.values > 0), self.adjacency.shape[0]
        if len(kept.pattern) > self.size // 2:
            kept = kept.select(
                kept.values > kept.values.kthvalue(len(kept.pattern) - self.size // 2).values
            )
        shape, device = (self.size - len(kept.pattern), 2), self.generator.device
        drawn = torch.randint(nodes, shape, generator=self.generator, device=device)
        pairs = torch.cat([kept.pairs, self.adjacency.pairs, drawn[drawn[:, 0] != drawn[:, 1]]])
        pattern, place = Pattern.of_pairs(pairs, nodes)
        odds, clean = kept.values.new_zeros(2, len(pattern))
        odds[place[: len(kept.pattern)]] = kept.values
        clean[place[len(kept.pattern) :][: len(self.adjacency.pattern)]] = self.adjacency.values
        return SparseMatrix(pattern, odds, Layout.SYMMETRIC), clean
