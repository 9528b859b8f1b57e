"""The tests that keep flips unnoticeable (Zügner et al., 2018)."""

import math

import torch
from torch import Tensor

_MIN_DEGREE = 2
_CUTOFF = 0.004


def keeps_connected(first: Tensor, second: Tensor) -> Tensor:
    """Whether an edge between nodes of these degrees can go without isolating either."""
    return (first > 1) & (second > 1)


class DegreeTest:
    """Whether the degrees after a flip could come from the same power law as the original ones.

    With n degrees of at least 2, and S the sum of their logarithms, the exponent is
    ``a = 1 + n / (S - n log 1.5)`` and the log-likelihood ``n log a + n a log 2 - (a + 1) S``.
    A flip passes if ``2 (l_original + l_new - l_both) < 0.004``.
    """

    def __init__(self, degrees: Tensor) -> None:
        self._original = self._terms(degrees).sum(-1)

    def allows(self, degrees: Tensor, first: Tensor, second: Tensor, step: Tensor | int) -> Tensor:
        """For flips that add ``step``, 1 or -1, to two nodes of degrees ``first`` and ``second``."""
        ends = (torch.broadcast_tensors(degree + step, degree) for degree in (first, second))
        gained = [self._terms(after) - self._terms(before) for after, before in ends]
        now = self._terms(degrees).sum(-1)
        new = [now[part] + gained[0][part] + gained[1][part] for part in (0, 1)]
        both = [new[part] + self._original[part] for part in (0, 1)]
        ratio = self._likelihood(*self._original) + self._likelihood(*new) - self._likelihood(*both)
        return 2 * ratio < _CUTOFF

    def allows_around(self, degrees: Tensor, node: int, linked: Tensor) -> Tensor:
        """For the flip of ``node`` with each node, where ``linked`` (nodes,) marks its neighbours."""
        # The answer depends only on the partner's degree, so each degree is tested once.
        kinds = torch.arange(int(degrees.max()) + 1, device=degrees.device)
        steps = kinds.new_tensor([[1], [-1]])
        return self.allows(degrees, degrees[node], kinds, steps)[linked.long(), degrees.long()]

    @staticmethod
    def _terms(degrees: Tensor) -> Tensor:
        """What each degree adds to n and to S, stacked."""
        counted = (degrees >= _MIN_DEGREE).double()
        return torch.stack([counted, counted * degrees.double().clamp(min=1).log()])

    @staticmethod
    def _likelihood(count: Tensor, log_sum: Tensor) -> Tensor:
        exponent = 1 + count / (log_sum - count * math.log(_MIN_DEGREE - 0.5)).clamp(min=1e-12)
        return (
            count * (exponent.log() + exponent * math.log(_MIN_DEGREE)) - (exponent + 1) * log_sum
        )
