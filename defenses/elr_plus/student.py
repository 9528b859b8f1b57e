"""The student: a kernel regression from a node's features to the teacher's beliefs."""

from typing import NamedTuple

import torch
from torch import Tensor
from torch.linalg import cholesky_ex, solve_triangular, vecdot

from elrdgl.nn.layers import squared_lengths

MOST_ANCHORS = 1024
_WORK = 2**33  # nodes times anchors squared, so a large graph has fewer anchors
_KERNEL_WEIGHT, _RIDGE = 3.0, 2.0


def count_anchors(nodes: int) -> int:
    return min(MOST_ANCHORS, nodes, int((_WORK / nodes) ** 0.5))


def _kernel(rows: Tensor, anchors: Tensor) -> Tensor:
    """``exp(-|z - a|^2)``, (nodes, anchors)."""
    own, others = vecdot(rows, rows), vecdot(anchors, anchors)
    return torch.addmm(-others, rows, anchors.T, alpha=2).sub_(own[:, None]).exp_()


def design(embedding: Tensor, anchors: Tensor) -> Tensor:
    """A constant, the embedding, and its kernel with each anchor, (nodes, 1 + rank + anchors)."""
    ones = embedding.new_ones(len(embedding), 1)
    return torch.cat([ones, embedding, _kernel(embedding, anchors)], 1)


class Ridge(NamedTuple):
    """Kernel ridge regression under ``1 + z . z' + 3 exp(-|z - z'|^2)``, in Nystrom's form.

    Attributes:
        root: the Cholesky factor of ``P^T P + penalty``, for the design P.
        whitened: ``root^-1 P^T``, (columns, nodes).
        leverage: the weight of each node's own target in its fitted value, (nodes, 1).
    """

    root: Tensor
    whitened: Tensor
    leverage: Tensor

    @classmethod
    def of(cls, embedding: Tensor, anchors: Tensor) -> "Ridge":
        columns = design(embedding, anchors).T
        linear = columns.new_ones(len(columns) - len(anchors)).diag()
        penalty = _RIDGE * torch.block_diag(linear, _kernel(anchors, anchors) / _KERNEL_WEIGHT)
        gram = (columns @ columns.T + penalty).double()
        gram.diagonal().add_(1e-6 * gram.detach().trace())  # anchors may coincide
        root = cholesky_ex(gram).L.to(columns)
        whitened = solve_triangular(root, columns, upper=False)
        return cls(root, whitened, squared_lengths(whitened.T))

    def fit(self, targets: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        """For ``targets`` (nodes, classes): the weights (columns, classes), the fitted values, and
        the value that each node would get from a fit to all the others."""
        projected = self.whitened @ targets
        fitted = self.whitened.T @ projected
        weights = solve_triangular(self.root.T, projected, upper=True)
        return weights, fitted, (fitted - self.leverage * targets) / (1 - self.leverage)
