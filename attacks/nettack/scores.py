"""The surrogate's logits for one target after each possible flip, exactly and all at once.

With B = A + I, degrees d, ``m = d^-1/2 X W`` and ``Q = B m``, the logits of target u are
``d_u^-1/2 sum_k t_k Q_k``, where ``t_k = B_uk / d_k``. Flipping (p, q) changes d, m and t at
p and q alone, and Q only around them.
"""

import torch
from torch import Tensor

from elrdgl.adversary.ascent import flip_changes
from elrdgl.sparse.matrix import SparseMatrix


class TargetLogits:
    """``messages`` is X W, (nodes, classes)."""

    def __init__(self, adjacency: SparseMatrix, messages: Tensor, target: int) -> None:
        self.adjacency, self.target = adjacency, target
        self.degrees = adjacency.row_sums() + 1
        self.links = adjacency.row(target)
        self.links[target] = 1
        self.shares = self.links / self.degrees
        scaled = messages * self.degrees.rsqrt()[:, None]
        # Classes lie along the first axis from here on: torch is slow along a short last one.
        self.messages = messages.T.contiguous()
        self.gathered = self._looped(scaled).T.contiguous()
        self.reach = self._looped(self.shares[:, None])[:, 0]
        self.total = self.gathered @ self.shares

    def _looped(self, dense: Tensor) -> Tensor:
        return self.adjacency @ dense + dense

    def now(self) -> Tensor:
        return self.total * self.degrees[self.target].rsqrt()

    def influence(self, node: int) -> Tensor:
        """Entry (target, node) of the squared, normalised adjacency matrix."""
        return self.reach[node] * (self.degrees[node] * self.degrees[self.target]).rsqrt()

    def after_flips(self, p: int, weights: Tensor) -> Tensor:
        """Column q holds the logits after flipping (p, q), where ``weights`` is row p of A.

        The result is (classes, nodes). Columns p and the target's are meaningless.
        """
        step, direct = flip_changes(weights), float(p == self.target)
        degree_p, degree_q = (
            (self.degrees[p] + step).clamp_(min=1),
            (self.degrees + step).clamp_(min=1),
        )
        share_p, share_q = self.links[p] / degree_p, (self.links + direct * step) / degree_q
        more_p, more_q = share_p - self.shares[p], share_q - self.shares
        root_p, root_q = degree_p.rsqrt(), degree_q.rsqrt()

        # How much of the change in m_p and in m_q reaches the sum, with the new shares.
        through_p = self.reach[p] + more_p + more_q * weights
        through_q = self.reach + more_q + more_p * weights
        of_p = through_p * (root_p - self.degrees[p].rsqrt()) + share_q * step * root_p
        of_q = through_q * (root_q - self.degrees.rsqrt()) + share_p * step * root_q

        logits = torch.addcmul(self.total[:, None], self.messages, of_q).addcmul_(
            self.gathered, more_q
        )
        logits.addcmul_(self.messages[:, p, None], of_p).addcmul_(self.gathered[:, p, None], more_p)
        return logits.mul_(root_p if direct else self.degrees[self.target].rsqrt())
