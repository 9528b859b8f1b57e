"""Means, intervals, tests and areas.

Fits on one split share its nodes, so they are not independent. Over several splits the unit is
therefore a split's mean; only on a single split is it the fit.
"""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from math import isnan, nan, sqrt

import numpy as np
from scipy.special import stdtr, stdtrit

SIGNIFICANCE = 0.05
# With two runs, a t-test overlooks a gap of nine standard deviations.
RUNS_FOR_A_TIE = 3

SplitSeed = int | None


def _squared_error(sample: Sequence[float]) -> float:
    """Of the mean; NaN for a single value."""
    return float(np.var(sample, ddof=1)) / len(sample) if len(sample) > 1 else nan


def _margin(squared_error: float, freedom: float) -> float:
    """Half the width of Student's 95% interval."""
    return float(stdtrit(freedom, 1 - SIGNIFICANCE / 2)) * sqrt(squared_error)


@dataclass(frozen=True)
class Score:
    """The test figures of one defense on one dataset, under one attack and budget.

    Attributes:
        absent: why there are no values.
        source: the attack behind a worst case.
        splits: the split of each value, if the dataset has several.
        is_bound: whether it is a worst case that leaves out an attack which other defenses met.
    """

    values: tuple[float, ...] = ()
    failed: int = 0
    absent: str = "-"
    source: str = ""
    splits: tuple[SplitSeed, ...] = ()
    is_bound: bool = False

    @cached_property
    def by_split(self) -> dict[SplitSeed, list[float]]:
        groups: dict[SplitSeed, list[float]] = {}
        for split, value in zip(self.splits or [None] * len(self.values), self.values, strict=True):
            groups.setdefault(split, []).append(value)
        return groups

    @cached_property
    def split_means(self) -> dict[SplitSeed, float]:
        return {split: float(np.mean(values)) for split, values in self.by_split.items()}

    @property
    def mean(self) -> float:
        return float(np.mean([*self.split_means.values()])) if self.values else nan

    @property
    def std(self) -> float:
        """The sample standard deviation of the fits; NaN for a single one."""
        return sqrt(_squared_error(self.values) * len(self.values))

    @property
    def margin(self) -> float:
        """Half the width of the 95% interval over splits; NaN for a single one."""
        means = [*self.split_means.values()]
        return _margin(_squared_error(means), len(means) - 1)

    @property
    def spread(self) -> float:
        return self.std if isnan(self.margin) else self.margin

    def on(self, splits: Collection[SplitSeed]) -> "Score":
        kept = [
            (s, value) for s, values in self.by_split.items() if s in splits for value in values
        ]
        return replace(self, values=tuple(v for _, v in kept), splits=tuple(s for s, _ in kept))


@dataclass(frozen=True)
class Lead:
    """One mean less another, with half its 95% interval and its two-sided p; NaN if unknown.

    Attributes:
        runs: how many splits are ``paired``; on one split, the smaller number of fits.
    """

    points: float = nan
    margin: float = nan
    p: float = nan
    runs: int = 0
    paired: bool = False

    @property
    def is_clear(self) -> bool:
        return self.p < SIGNIFICANCE

    @property
    def is_tie(self) -> bool:
        return self.p >= SIGNIFICANCE and self.runs >= RUNS_FOR_A_TIE


def lead(first: Score, second: Score) -> Lead:
    """On the splits that both have: the paired t-test over several, and Welch's on one."""
    shared = [split for split in first.by_split if split in second.by_split]
    if not shared:
        return Lead()
    gaps = [first.split_means[split] - second.split_means[split] for split in shared]
    paired, points = len(shared) > 1, float(np.mean(gaps))
    samples = [gaps] if paired else [score.by_split[shared[0]] for score in (first, second)]
    errors, runs = [*map(_squared_error, samples)], min(map(len, samples))
    if runs < 2:
        return Lead(points, runs=runs)
    if (error := sum(errors)) < 1e-18:
        # Fits that never vary do differ; a few splits may have the same gap by chance.
        p = 1.0 if abs(points) < 1e-9 else nan if paired else 0.0
        return Lead(points, nan, p, runs, paired)
    # Welch and Satterthwaite's degrees of freedom, which for one sample are its size less one.
    freedom = error**2 / sum(e**2 / (len(s) - 1) for e, s in zip(errors, samples, strict=True))
    p = 2 * float(stdtr(freedom, -abs(points) / sqrt(error)))
    return Lead(points, _margin(error, freedom), p, runs, paired)


def extreme[Key](scores: Mapping[Key, Score], sign: int = 1) -> Key:
    """The highest score, or with ``sign`` -1 the lowest.

    One with fewer splits must win on those that it has, so that an easy split decides nothing.
    """
    winner, *rest = sorted(
        scores, key=lambda key: (-len(scores[key].by_split), -sign * scores[key].mean)
    )
    for key in rest:
        if sign * lead(scores[key], scores[winner]).points > 0:
            winner = key
    return winner


def area(budgets: list[float], accuracies: list[float]) -> float:
    """The area under accuracy against budget, over the range of budgets: a mean accuracy."""
    order = np.argsort(budgets)
    xs, ys = np.array(budgets)[order], np.array(accuracies)[order]
    return float((np.diff(xs) * (ys[1:] + ys[:-1]) / 2).sum() / (xs[-1] - xs[0]))


def rauc(budgets: list[float], accuracies: list[float], floor: float) -> float:
    """The area above ``floor``, as a share of all that there is above it (Mujkanovic et al., 2022).

    Between two budgets the curve is a straight line, which may cross the floor.
    """
    order = np.argsort(budgets)
    xs = np.linspace(min(budgets), max(budgets), 1001)
    lead = np.interp(xs, np.array(budgets)[order], np.array(accuracies)[order]) - floor
    return area(xs.tolist(), np.maximum(lead, 0).tolist()) / max(100 - floor, 1e-9)
