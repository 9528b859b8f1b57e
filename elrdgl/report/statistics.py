"""Means, ties and areas."""

from dataclasses import dataclass

import numpy as np
from scipy.special import stdtr

SIGNIFICANCE = 0.05


@dataclass(frozen=True)
class Score:
    """The test accuracies of one defense on one graph. ``absent`` says why there are none."""

    values: tuple[float, ...] = ()
    failed: int = 0
    absent: str = "-"
    source: str = ""  # the attack behind a worst case

    @property
    def mean(self) -> float:
        return float(np.mean(self.values)) if self.values else np.nan

    @property
    def std(self) -> float:
        """The sample standard deviation; NaN for a single fit."""
        return float(np.std(self.values, ddof=1)) if len(self.values) > 1 else np.nan


def tied(first: Score, second: Score) -> bool:
    """Whether Welch's two-sided t-test cannot tell the means apart. Single fits tie if equal."""
    if np.isclose(first.mean, second.mean):
        return True
    sizes = np.array([len(first.values), len(second.values)])
    variances = np.array([first.std, second.std]) ** 2 / np.maximum(sizes, 1)
    if not variances.sum() > 0:
        return False
    freedom = variances.sum() ** 2 / (variances**2 / (sizes - 1)).sum()
    statistic = abs(first.mean - second.mean) / np.sqrt(variances.sum())
    return bool(2 * stdtr(freedom, -statistic) >= SIGNIFICANCE)


def area(budgets: list[float], accuracies: list[float]) -> float:
    """The area under accuracy against budget, over the range of budgets: a mean accuracy."""
    order = np.argsort(budgets)
    xs, ys = np.array(budgets)[order], np.array(accuracies)[order]
    return float((np.diff(xs) * (ys[1:] + ys[:-1]) / 2).sum() / (xs[-1] - xs[0]))
