"""Equation 5 without an N x N array: the pairs of rows whose dot product reaches epsilon.

A scan of all pairs takes quadratic time, but rows move little from one epoch to the next. While
each row i stays within r_i of its anchor a_i, its dot product with row j is at most
``a_i . a_j + r_i (|a_j| + r_j) + |a_i| r_j``. One scan for the pairs where that bound reaches
epsilon therefore serves, exactly, until some row leaves its ball.
"""

from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor
from torch.nn.functional import pad

from defenses.elr_gnn.kept import Kept, KeptEntries, MaskedMatrix
from elrdgl.errors import FitError
from elrdgl.sparse.pattern import Layout, Pattern
from elrdgl.sparse.primitives import compact, gram, scan

# How many pairs a scan covers in the time that one candidate takes to check.
_CANDIDATE_COST = 4
# A relative margin on the radii, above the rounding error of a float32 dot product.
_ROUNDING = 1e-5
_DENSE_UP_TO = 6000  # nodes


def edge_limit(max_edges: int | None, nodes: int) -> int:
    """By default 30 million pairs, or 120 for each node of a larger graph, which keeps 40 to 90."""
    return max_edges or max(30_000_000, 120 * nodes)


@dataclass
class _Candidates:
    pattern: Pattern
    anchors: Tensor
    radii: Tensor
    wasted: int = 0  # the cost so far of checking pairs that were then pruned


class Pruner:
    """Finds the entries of ``factor @ factor.T``, off the diagonal, that reach ``epsilon``.

    With ``landmarks`` it finds only those with an end among so many of the longest rows.
    """

    def __init__(self, epsilon: float, max_edges: int | None, landmarks: int | None = None) -> None:
        self.epsilon, self.max_edges, self.landmarks = epsilon, max_edges, landmarks
        self.scans = self.kept = self._scan_cost = 0
        self._horizon = 8.0  # a radius is this many steps at the row's current speed
        self._previous: Tensor | None = None
        self._candidates: _Candidates | None = None

    def is_dense(self, size: int, device: torch.device) -> bool:
        """A GPU passes over all pairs of a small graph sooner than it tells how many are kept."""
        pairs = size * (size - 1) // 2
        is_small = size <= _DENSE_UP_TO and pairs <= edge_limit(self.max_edges, size)
        return is_small and device.type != "cpu" and not self.landmarks

    def __call__(self, factor: Tensor, diagonal: Tensor) -> Kept:
        """The kept entries and a ``diagonal`` (nodes,), differentiable in that and in ``factor``."""
        if self.is_dense(len(factor), factor.device):
            return MaskedMatrix.pruned(factor, self.epsilon, diagonal)
        rows, limit = factor.detach(), edge_limit(self.max_edges, len(factor))
        if candidates := self._current_candidates(rows, limit):
            found: Any = candidates.pattern, gram(candidates.pattern, rows)
        else:
            found = self._scan(rows, rows, rows.norm(dim=1) * (1 + _ROUNDING), limit)
        if found is None:
            raise FitError(self._too_dense(rows, limit))
        kept = KeptEntries(*compact(found[0], found[1], self.epsilon, diagonal), Layout.SYMMETRIC)
        self._previous, self.kept = rows, len(kept.pattern) - len(rows)
        if candidates:
            candidates.wasted += _CANDIDATE_COST * (len(candidates.pattern) - self.kept)
        if not factor.requires_grad:
            return kept
        values = gram(kept.pattern, factor, kept.values)
        return kept.with_values(values.index_copy(0, kept.loops, diagonal))

    def _current_candidates(self, rows: Tensor, limit: int) -> _Candidates | None:
        """Candidates that hold for ``rows``, or None where a plain scan is cheaper."""
        last = self._previous
        if last is not None and (last.shape, last.device) != (rows.shape, rows.device):
            self._previous = self._candidates = None  # those were of another graph
        if old := self._candidates:
            inside = bool(((rows - old.anchors).norm(dim=1) <= old.radii).all())
            if inside and old.wasted < 3 * self._scan_cost:
                return old
            # The best horizon spends as much on needless candidates as on scans.
            self._horizon *= 1.5 if old.wasted < self._scan_cost else 1 / 1.5
            self._horizon = min(max(self._horizon, 2), 1000)
            self._candidates = None
        scans_are_cheap = self.landmarks or self.kept * _CANDIDATE_COST > 0.7 * self._scan_cost
        if self._previous is None or scans_are_cheap:
            return None
        speeds = (rows - self._previous).norm(dim=1)
        radii, norms = self._horizon * (speeds + speeds.mean()), rows.norm(dim=1)
        reach = radii + _ROUNDING * norms
        left = torch.column_stack([rows, reach, norms])
        right = torch.column_stack([rows, norms + reach, reach])
        affordable = min(self._scan_cost // _CANDIDATE_COST, max(limit // 2, 3 * self.kept))
        if found := self._scan(left, right, norms + reach, affordable):
            self._candidates = _Candidates(found[0], rows, radii)
        else:
            self._horizon = max(self._horizon / 2, 2)
        return self._candidates

    def _scan(
        self, left: Tensor, right: Tensor, bounds: Tensor, limit: int
    ) -> tuple[Pattern, Tensor] | None:
        """Each pair once, for a symmetric ``left @ right.T`` that ``bounds bounds^T`` bounds."""
        self.scans += 1
        size = len(left)
        ascending, order = bounds.sort(stable=True)
        # Of two rows, the shorter holds the pair. The few long rows are then the columns of nearly
        # all pairs, and stay in the processor's cache, here and in every product that follows.
        starts = torch.searchsorted(ascending, self.epsilon / bounds.clamp(min=1e-30))
        starts = starts.maximum(order.argsort() + 1).clamp_(min=size - (self.landmarks or size))
        # Rows are scanned in fours.
        self._scan_cost = 4 * int(pad(size - starts, (0, -size % 4)).view(-1, 4).amax(1).sum())
        if 2 * self._scan_cost > size * size and not self.landmarks:
            self._scan_cost = size * (size - 1) // 2
            order = torch.arange(size, device=left.device)
            starts = order + 1
        first = int(starts.min())
        # Half the bytes to read in each pass. Torch's own kernels want their indices long.
        names = order[first:].int() if order.is_cpu else order[first:]
        return scan(left, right, self.epsilon, limit, (names, starts - first))

    def _too_dense(self, rows: Tensor, limit: int) -> str:
        problem = f"more than max_edges ({limit:,}) pairs reach epsilon {self.epsilon:g}"
        if self._previous is not None:
            return (
                f"the estimate grew dense: {problem}. Lower structure_lr, raise lambda_fr, or "
                f"approximate with landmarks {max(1, limit // len(rows))}."
            )
        sample = rows[:: max(1, len(rows) ** 2 // 2**24)]
        dots = (sample @ rows.T).flatten()
        # A sample's share of a quarter of the limit, counting each pair from both ends.
        count = max(1, limit * len(sample) // (2 * len(rows)))
        return f"{problem}. Try epsilon {float(dots.topk(count).values[-1]):.2g}."
