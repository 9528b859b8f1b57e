"""Uniform samples of node pairs, in time and memory that grow with the sample."""

from collections.abc import Callable

import numpy as np

from elrdgl.adversary.budget import Budget, grant
from elrdgl.errors import InputError

_ROUNDS_UNDER_LIMITS = 20


def pair_keys(pairs: np.ndarray, size: int) -> np.ndarray:
    """One integer for each unordered pair in ``pairs`` (k, 2) of ``size`` nodes."""
    return np.minimum(*pairs.T) * size + np.maximum(*pairs.T)


def require_candidates(count: int, available: int, what: str) -> None:
    if count > available:
        raise InputError(f"{count} flips need {what}, but there are {available}. Lower the budget.")


def sample_pairs(
    size: int,
    count: int,
    random: np.random.Generator,
    excluded: np.ndarray,
    allow: Callable[[np.ndarray], np.ndarray] | None = None,
    controlled: np.ndarray | None = None,
) -> np.ndarray:
    """``count`` distinct pairs, (count, 2), that are not ``excluded`` (k, 2) and pass ``allow``.

    Each has an end in the mask ``controlled`` (nodes,). The caller makes sure that there are enough.
    """
    taken, keys = pair_keys(excluded, size), np.empty(0, np.int64)
    draws = count + count // 8 + 16
    while len(keys) < count:
        pairs = random.integers(size, size=(draws, 2))
        if controlled is not None:  # a pair with two such ends must not be twice as likely
            pairs[:, 0] = random.choice(np.flatnonzero(controlled), draws)
            pairs = pairs[~controlled[pairs[:, 1]] | (pairs[:, 0] < pairs[:, 1])]
        pairs = pairs[pairs[:, 0] != pairs[:, 1]]
        drawn = pair_keys(pairs[allow(pairs)] if allow else pairs, size)
        keys = np.concatenate([taken, keys, drawn])
        first = np.sort(np.unique(keys, return_index=True)[1])
        keys = keys[first[first >= len(taken)]]
        draws = min(2 * draws, max(draws, 2**22))
    return np.column_stack(np.divmod(keys[:count], size))


class Quota:
    """What is left of each node's limit, as random flips are taken. With no limits, all fit."""

    def __init__(self, budget: Budget, size: int, random: np.random.Generator) -> None:
        self.left, self.controlled = budget.limits, budget.controlled
        self.size, self.random = size, random

    def allowed(self, pairs: np.ndarray) -> np.ndarray:
        """Those of ``pairs`` (k, 2) that have a controlled end."""
        return pairs if self.controlled is None else pairs[self.controlled[pairs].any(1)]

    def pairs_between(self, groups: np.ndarray) -> int:
        """The number of allowed pairs whose ends are in different ``groups`` (nodes,)."""
        others = groups[:0] if self.controlled is None else groups[~self.controlled]
        every, closed = (
            len(some) ** 2 - (np.bincount(some) ** 2).sum() for some in (groups, others)
        )
        return int(every - closed) // 2

    def take(self, pairs: np.ndarray, count: int) -> np.ndarray:
        """The first ``count`` of ``pairs`` (k, 2) that fit."""
        pairs = self.allowed(pairs)
        if self.left is None:
            return pairs[:count]
        pairs = pairs[grant(pairs, np.ones(len(pairs)), self.left) > 0][:count]
        self.left = self.left - np.bincount(pairs.ravel(), minlength=self.size)
        return pairs

    def sample(
        self,
        count: int,
        excluded: np.ndarray,
        allow: Callable[[np.ndarray], np.ndarray] | None = None,
    ) -> np.ndarray:
        """``sample_pairs``. Under limits there may be fewer, and ends are drawn by what they have left."""
        if self.left is None:
            return sample_pairs(self.size, count, self.random, excluded, allow, self.controlled)
        taken = excluded
        for _ in range(_ROUNDS_UNDER_LIMITS):
            ends = self.random.permutation(np.repeat(np.arange(self.size), self.left))
            if self.controlled is not None:
                own = self.random.permutation(ends[self.controlled[ends]])
                ends = np.column_stack([own, ends[: len(own)]]).ravel()
            pairs = ends[: len(ends) // 2 * 2].reshape(-1, 2)
            first = np.unique(
                pair_keys(np.concatenate([taken, pairs]), self.size), return_index=True
            )[1]
            pairs = pairs[np.sort(first[first >= len(taken)]) - len(taken)]
            pairs = pairs[(pairs[:, 0] != pairs[:, 1]) & (allow(pairs) if allow else True)]
            taken = np.concatenate([taken, self.take(pairs, len(excluded) + count - len(taken))])
            if len(taken) == len(excluded) + count:
                break
        return taken[len(excluded) :]
