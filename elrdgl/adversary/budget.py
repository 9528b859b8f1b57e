"""How many flips there may be, in all and at each node; and the projection onto that."""

from dataclasses import dataclass
from functools import cache
from typing import Any

import numpy as np
import torch
from torch import Tensor

from elrdgl.sparse.matrix import SparseMatrix
from elrdgl.sparse.primitives import budget_shift

_BISECTIONS_WITH_LIMITS = 20


@cache
def _granting() -> Any:
    import numba  # late, as for the sparse kernels

    def grant(pairs: np.ndarray, wanted: np.ndarray, room: np.ndarray) -> np.ndarray:
        granted = np.zeros_like(wanted)
        for place, (first, second) in enumerate(pairs):
            granted[place] = min(wanted[place], room[first], room[second])
            room[first] -= granted[place]
            room[second] -= granted[place]
        return granted

    return numba.njit(grant)


def grant(pairs: np.ndarray, wanted: np.ndarray, limits: np.ndarray) -> np.ndarray:
    """Each of ``pairs`` (k, 2) in turn gets as much of ``wanted`` (k,) as both its ends have left."""
    return _granting()(np.ascontiguousarray(pairs), wanted.astype(float), limits.astype(float))


@dataclass(frozen=True, eq=False)
class Budget:
    """At most ``total`` flips, and at most ``limits`` (nodes,) at each node if those are given.

    With the mask ``controlled`` (nodes,), each flip has an end among those nodes.
    """

    total: int
    limits: np.ndarray | None = None
    controlled: np.ndarray | None = None

    def owned(self, like: Tensor) -> Tensor:
        """1 for a controlled node and 0 for the rest, as ``like`` (nodes,)."""
        if self.controlled is None:
            return torch.ones_like(like)
        return torch.from_numpy(self.controlled).to(like)

    def allows(self, pairs: Tensor) -> Tensor:
        """Whether each of ``pairs`` (k, 2) has a controlled end."""
        assert self.controlled is not None
        return torch.from_numpy(self.controlled).to(pairs.device)[pairs].any(1)

    def take(self, pairs: Tensor) -> Tensor:
        """The first of ``pairs`` (k, 2) that fit."""
        if self.controlled is not None:
            pairs = pairs[self.allows(pairs)]
        if self.limits is not None:
            fits = grant(pairs.cpu().numpy(), np.ones(len(pairs)), self.limits) > 0
            pairs = pairs[torch.from_numpy(fits).to(pairs.device)]
        return pairs[: self.total]

    def shift(self, pairs: Tensor, values: Tensor) -> float:
        """What the projection takes off each of ``values`` (k,), which belong to ``pairs``."""
        if self.limits is None:
            return float(budget_shift(values, self.total))
        return self._limited(pairs, values)[0]

    def project(self, moved: SparseMatrix) -> SparseMatrix:
        """Probabilities within the budget. Under limits, likelier pairs go first (Gosch et al.)."""
        if self.controlled is not None:
            moved = moved.with_values(moved.values * self.allows(moved.pairs))
        if self.limits is not None:
            return moved.with_values(self._limited(moved.pairs, moved.values)[1])
        return moved.with_values(
            (moved.values - budget_shift(moved.values, self.total)).clamp_(0, 1)
        )

    def _limited(self, pairs: Tensor, values: Tensor) -> tuple[float, Tensor]:
        assert self.limits is not None
        ends, moved, limits = pairs.cpu().numpy(), values.cpu().numpy(), self.limits
        order = np.flatnonzero((moved > 0) & (limits[ends].min(1, initial=1) > 0))
        order = order[np.argsort(-moved[order], kind="stable")]
        ends, moved = ends[order], moved[order]

        def granted(shift: float) -> np.ndarray:
            count = np.searchsorted(-moved, -shift)
            return grant(ends[:count], np.minimum(moved[:count] - shift, 1), limits)

        low, high = 0.0, float(moved.max(initial=0)) * (granted(0).sum() > self.total)
        for _ in range(_BISECTIONS_WITH_LIMITS if high else 0):
            middle = (low + high) / 2
            low, high = (low, middle) if granted(middle).sum() <= self.total else (middle, high)
        result, shares = np.zeros(len(values), np.float32), granted(high)
        result[order[: len(shares)]] = shares
        return high, torch.from_numpy(result).to(values)
