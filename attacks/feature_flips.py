"""A global attack on the features of existing nodes."""

from dataclasses import dataclass, replace
from functools import partial

import numpy as np
import torch
from torch import Tensor

from attacks.routes import JudgedAttack, Proposal, Route
from attacks.victims import Victim
from elrdgl.adversary.blocks import relative, weighted_draws
from elrdgl.adversary.budget import Budget
from elrdgl.core.attack import Flips
from elrdgl.core.feature_ranges import FeatureRanges
from elrdgl.core.node_attacks import FeatureAttack
from elrdgl.core.perturbation import entries
from elrdgl.core.settings import Count
from elrdgl.progress import track
from elrdgl.sparse.matrix import SparseMatrix
from elrdgl.sparse.pattern import Pattern

_LEAST_BLOCK, _BLOCK_PER_FLIP = 50_000, 20
_STEPS_PER_BLOCK = 2
_MEMORY, _LEAST_PROMISE = 0.6, 0.02


@dataclass(frozen=True, kw_only=True)
class FeatureFlips(JudgedAttack, FeatureAttack):
    """Flips binary features and shifts continuous ones, by block-wise PGD on the entries.

    Each entry has a probability of going to one end of what ``bound`` allows it, and the
    probabilities sum to the budget. A pull towards 0 and 1 grows from step to step.

    Attributes:
        steps: half as many go through a training.
    """

    steps: Count = 100

    def proposals(self, victim: Victim, count: int) -> list[Proposal]:
        return [partial(self.along, route, count) for route in self.routes(victim)]

    def along(self, route: Route, count: int) -> Flips:
        view, steps = route.victim.view, self.scaled(self.steps / (1 + route.retrains))
        search = _Search(route, self.allowance(view, count), self.bound)
        for step in track(range(steps), steps, "steps"):
            search.step(step, step / steps)
        places, rises = search.likeliest()
        assert view.feature_matrix is not None
        old, ranges = entries(view.feature_matrix, places), FeatureRanges.of(view.feature_matrix)
        lowest, highest = ranges.reach(places[:, 1], old, self.bound)
        new = np.where(rises, highest, lowest)
        return Flips(features=places[new != old], values=new[new != old], method=route.name)


class _Search:
    """A block has every entry that is not zero, and zeros from rows and columns that were steep.

    Attributes:
        odds, rises: for each entry of the block, its probability and whether it would go up.
        old, down, up: its value, and the two changes that it may make.
    """

    def __init__(self, route: Route, budget: Budget, bound: float) -> None:
        self.route, self.count, self.bound = route, budget.total, bound
        self.clean = route.graph(route.victim.view)
        self.features, self.ranges = (
            self.clean.nodes.sparse,
            FeatureRanges.of(self.clean.nodes.matrix),
        )
        self.owned = budget.owned(self.clean.nodes.ones[:, 0])
        self.promise = [self.owned.new_ones(size) for size in self.features.shape]
        self.size = max(_LEAST_BLOCK, _BLOCK_PER_FLIP * self.count)
        self.is_dense = isinstance(self.clean.features, Tensor)
        self.is_whole = self.is_dense or self.owned.sum() * self.features.shape[1] <= self.size
        self.odds = self.features.with_values(torch.zeros_like(self.features.values))
        self.rises = self.odds.values > 0

    def draw(self) -> Tensor:
        """The keys of some entries."""
        (rows, columns), width = self.promise, self.features.shape[1]
        if self.is_whole:
            nodes = self.owned.nonzero()
            return (nodes * width + torch.arange(width, device=nodes.device)).flatten()
        return weighted_draws(rows * self.owned, self.size) * width + weighted_draws(
            columns, self.size
        )

    def redraw(self) -> None:
        live, shape = self.odds.values > 0, self.features.shape
        kept = self.odds.select(live)
        parts = [
            each.pattern.rows * shape[1] + each.pattern.columns for each in (kept, self.features)
        ]
        keys, place = torch.cat([*parts, self.draw()]).unique(return_inverse=True)
        was_live, was_there = place[: len(parts[0])], place[len(parts[0]) :][: len(parts[1])]
        pattern = replace(
            Pattern.from_rows(keys // shape[1], keys % shape[1], shape), mostly_zero=True
        )
        zeros = kept.values.new_zeros(len(keys))
        self.odds = SparseMatrix(pattern, zeros.index_copy(0, was_live, kept.values))
        self.rises = (zeros > 0).index_copy(0, was_live, self.rises[live])
        self.old = zeros.index_copy(0, was_there, self.features.values)
        ends = self.ranges.reach(pattern.columns.cpu().numpy(), self.old.cpu().numpy(), self.bound)
        self.down, self.up = (
            (torch.from_numpy(end).to(zeros) - self.old) * self.owned[pattern.rows] for end in ends
        )

    def step(self, step: int, progress: float) -> None:
        if step == 0 or (not self.is_whole and step % _STEPS_PER_BLOCK == 0):
            self.redraw()
        route, odds = self.route, self.odds.values
        values = self.old.addcmul(odds, self.up.where(self.rises, self.down)).requires_grad_()
        features = self.odds.with_values(values)
        nodes = self.clean.nodes.with_features(features.to_dense() if self.is_dense else features)
        graph = replace(self.clean, nodes=nodes, source=values)
        gradient = route.gradient(route.victim.view, graph, route.margin(progress), step)

        self.rises = self.rises.where(odds > 0, gradient > 0)
        gains = relative(gradient * self.up.where(self.rises, self.down), self.count)
        moved = self.odds.with_values(route.stepped(odds, gains, progress))
        self.odds, self.gains = Budget(self.count).project(moved), gains
        if not self.is_whole:
            self.remember(gains * (self.old == 0))

    def remember(self, gains: Tensor) -> None:
        for axis, places in enumerate((self.odds.pattern.rows, self.odds.pattern.columns)):
            best = (
                torch.zeros_like(self.promise[axis]).scatter_reduce_(0, places, gains, "amax") ** 4
            )
            promise = best / best.mean().clamp(min=1e-12) + _LEAST_PROMISE
            self.promise[axis] = promise.lerp(self.promise[axis], _MEMORY)

    def likeliest(self) -> tuple[np.ndarray, np.ndarray]:
        """The entries to change, (k, 2), and whether each rises."""
        best = self.odds.values.topk(min(self.count, len(self.old)))
        chosen = best.indices[best.values > 0]
        return self.odds.pairs[chosen].cpu().numpy(), self.rises[chosen].cpu().numpy()
