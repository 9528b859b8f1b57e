"""The gradient of a loss in every pair of nodes, without an N x N array.

If a loss uses A only in products ``Y = A X``, its gradient in A is the sum of ``dY X^T`` over
those products. The factors say all that the N x N array would.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property

import torch
from torch import Tensor

from elrdgl.sparse.matrix import Operator, SparseMatrix, Tap
from elrdgl.sparse.pattern import Layout
from elrdgl.sparse.primitives import scan


@dataclass(frozen=True, eq=False)
class PairGradient:
    """G (nodes, nodes), where G[i, j] is the derivative in the weight of the undirected edge i - j.

    ``G = H + H^T`` with ``H = own 1^T + inputs grads^T``.

    Attributes:
        own: (nodes,), the part that comes through each node's degree.
        inputs, grads: (nodes, k).
    """

    own: Tensor
    inputs: Tensor
    grads: Tensor

    @cached_property
    def factors(self) -> tuple[Tensor, Tensor]:
        own, ones = self.own[:, None], torch.ones_like(self.own[:, None])
        left = torch.cat([own, ones, self.inputs, self.grads], dim=1)
        return left, torch.cat([ones, own, self.grads, self.inputs], dim=1)

    def on(self, edges: SparseMatrix) -> Tensor:
        """G at the stored entries of a symmetric, loop-free matrix, (edges,)."""
        return edges.dots(*self.factors)

    def rows(self, nodes: Tensor) -> Tensor:
        """``G[nodes]``, (len(nodes), nodes)."""
        left, right = self.factors
        return left[nodes] @ right.T

    def bounds(self) -> Tensor:
        """A vector b (nodes,) such that ``G[i, j] <= b[i] + b[j]``."""
        low, high = self.inputs.amin(0), self.inputs.amax(0)
        return self.own + (self.grads * torch.where(self.grads > 0, high, low)).sum(1)

    def above(self, floor: float, limit: int) -> SparseMatrix | None:
        """The entries of G, off its diagonal, that reach ``floor``; None if more than ``limit``."""
        found = scan(*self.factors, floor, limit)
        return None if found is None else SparseMatrix(*found, Layout.SYMMETRIC)


def pair_gradient(
    adjacency: Operator, ones: Tensor, loss: Callable[[Operator], Tensor], *leaves: Tensor
) -> PairGradient:
    """The gradient of ``loss(A)``, which takes any degrees as ``A @ ones`` with ``ones`` (nodes, 1).

    The same backward pass fills in the ``grad`` of any ``leaves``.
    """
    tap = Tap(adjacency)
    value = loss(tap)
    grads = torch.autograd.grad(value, [*tap.outputs, *leaves], materialize_grads=True)
    for leaf, grad in zip(leaves, grads[len(tap.outputs) :], strict=True):
        leaf.grad = grad
    terms = list(zip(tap.inputs, grads, strict=False))
    own = sum((grad for dense, grad in terms if dense is ones), torch.zeros_like(ones))
    inputs, grads = zip(*((d.detach(), grad) for d, grad in terms if d is not ones), strict=True)
    return PairGradient(own[:, 0], torch.cat(inputs, dim=1), torch.cat(grads, dim=1))
