"""A global attack on the features of existing nodes."""

from dataclasses import dataclass, replace
from functools import partial

import numpy as np
import torch
from torch import Tensor

from attacks.routes import Proposal, Route, RoutedAttack, promised
from attacks.victims import Victim
from elrdgl.adversary.blocks import BYTES_PER_PAIR, relative, weighted_draws
from elrdgl.adversary.budget import Budget
from elrdgl.core.attack import Flips
from elrdgl.core.dataset import Dataset
from elrdgl.core.feature_ranges import FeatureRanges
from elrdgl.core.memory import require_memory
from elrdgl.core.node_attacks import FeatureAttack
from elrdgl.core.perturbation import entries
from elrdgl.nn.graph import Graph
from elrdgl.progress import track
from elrdgl.sparse.matrix import Features, SparseMatrix, dense
from elrdgl.sparse.pattern import Pattern

_LEAST_BLOCK, _BLOCK_PER_FLIP = 50_000, 20
_STEPS_PER_BLOCK = 2
_CHOOSINESS = 4  # few columns are worth changing


def _block_size(count: int) -> int:
    return max(_LEAST_BLOCK, _BLOCK_PER_FLIP * count)


@dataclass(frozen=True, kw_only=True)
class FeatureFlips(RoutedAttack, FeatureAttack):
    """Flips binary features and shifts continuous ones, by block-wise PGD on the entries.

    Each entry has a probability of going to one end of what ``bound`` allows it, and the
    probabilities sum to the budget. A pull towards 0 and 1 grows from step to step.
    """

    def check(self, dataset: Dataset, budget: float) -> None:
        super().check(dataset, budget)
        assert dataset.features is not None
        listed = dataset.features.nnz + _block_size(self.count(dataset, budget))
        require_memory(BYTES_PER_PAIR * listed, self, "a lower budget, or fewer features")

    def proposals(self, victim: Victim, count: int) -> list[Proposal]:
        return [partial(self.along, route, count) for route in self.routes(victim)]

    def along(self, route: Route, count: int) -> Flips:
        view, steps = route.victim.view, self.steps_along(route)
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
        self.features, self.owned = (
            self.clean.nodes.sparse,
            budget.owned(self.clean.nodes.ones[:, 0]),
        )
        self.ranges = FeatureRanges.of(self.clean.nodes.matrix)
        self.rows, self.columns = (self.owned.new_ones(size) for size in self.features.shape)
        self.size, self.is_dense = _block_size(self.count), isinstance(self.clean.features, Tensor)
        self.is_whole = self.is_dense or int(self.owned.sum()) * len(self.columns) <= self.size
        self.odds = self.features.with_values(torch.zeros_like(self.features.values))
        self.rises = self.odds.values > 0

    def draw(self) -> Tensor:
        """Some entries, each as ``row * width + column``."""
        width = len(self.columns)
        if self.is_whole:
            every = torch.arange(width, device=self.owned.device)
            return (self.owned.nonzero() * width + every).flatten()
        rows = weighted_draws(self.rows * self.owned, self.size)
        return rows * width + weighted_draws(self.columns, self.size)

    def redraw(self) -> None:
        live, shape, width = self.odds.values > 0, self.features.shape, len(self.columns)
        kept, drawn = self.odds.select(live), self.draw()
        parts = [each.pattern.rows * width + each.pattern.columns for each in (kept, self.features)]
        keys, place = torch.cat([*parts, drawn]).unique(return_inverse=True)
        was_live, was_there, _ = place.split([*map(len, parts), len(drawn)])
        pattern = replace(Pattern.from_rows(keys // width, keys % width, shape), mostly_zero=True)
        zeros = kept.values.new_zeros(len(keys))
        self.odds = SparseMatrix(pattern, zeros.index_copy(0, was_live, kept.values))
        self.rises = (zeros > 0).index_copy(0, was_live, self.rises[live])
        self.old = zeros.index_copy(0, was_there, self.features.values)
        ends = self.ranges.reach(pattern.columns.cpu().numpy(), self.old.cpu().numpy(), self.bound)
        self.down, self.up = (
            (torch.from_numpy(end).to(zeros) - self.old) * self.owned[pattern.rows] for end in ends
        )

    def graph(self) -> Graph:
        """With the expected features, whose listed entries are its variable."""
        values = self.old.addcmul(self.odds.values, self.up.where(self.rises, self.down))
        features: Features = self.odds.with_values(values.requires_grad_())
        if self.is_dense:
            is_full = len(values) == len(self.rows) * len(self.columns)
            features = values.view(features.shape) if is_full else dense(features)
        return replace(self.clean, nodes=self.clean.nodes.with_features(features), source=values)

    def step(self, step: int, progress: float) -> None:
        if step == 0 or (not self.is_whole and step % _STEPS_PER_BLOCK == 0):
            self.redraw()
        route, odds, pattern = self.route, self.odds.values, self.odds.pattern
        gradient = route.gradient(route.victim.view, self.graph(), route.margin(progress), step)
        self.rises = self.rises.where(odds > 0, gradient > 0)
        gains = relative(gradient * self.up.where(self.rises, self.down), self.count)
        moved = self.odds.with_values(route.stepped(odds, gains, progress))
        self.odds = Budget(self.count).project(moved)
        if not self.is_whole:
            gains = gains * (self.old == 0)
            self.rows = promised(self.rows, pattern.rows, gains, _CHOOSINESS)
            self.columns = promised(self.columns, pattern.columns, gains, _CHOOSINESS)

    def likeliest(self) -> tuple[np.ndarray, np.ndarray]:
        """The entries to change, (k, 2), and whether each rises."""
        best = self.odds.values.topk(min(self.count, len(self.old)))
        chosen = best.indices[best.values > 0]
        return self.odds.pairs[chosen].cpu().numpy(), self.rises[chosen].cpu().numpy()
