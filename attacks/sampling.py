"""Uniform samples of node pairs, in time and memory that grow with the sample."""

from collections.abc import Callable

import numpy as np

from elrdgl.errors import InputError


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
) -> np.ndarray:
    """``count`` distinct pairs, (count, 2), that are not ``excluded`` (k, 2) and pass ``allow``.

    The caller makes sure that there are enough.
    """
    taken, keys = pair_keys(excluded, size), np.empty(0, np.int64)
    draws = count + count // 8 + 16
    while len(keys) < count:
        pairs = random.integers(size, size=(draws, 2))
        pairs = pairs[pairs[:, 0] != pairs[:, 1]]
        drawn = pair_keys(pairs[allow(pairs)] if allow else pairs, size)
        keys = np.concatenate([taken, keys, drawn])
        first = np.sort(np.unique(keys, return_index=True)[1])
        keys = keys[first[first >= len(taken)]]
        draws = min(2 * draws, max(draws, 2**22))
    return np.column_stack(np.divmod(keys[:count], size))
