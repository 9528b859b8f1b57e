"""The pruned estimate as an N x N array, whose shape never changes: for a small graph on a GPU."""

from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor

from elrdgl.sparse.matrix import SparseMatrix


@dataclass(frozen=True, eq=False)
class DenseEdges:
    """``diag(scale) kept diag(scale)``, where ``kept`` (nodes, nodes) is 0 on its diagonal."""

    kept: Tensor
    scale: Tensor | None = None

    def __matmul__(self, dense: Tensor) -> Tensor:
        if self.scale is None:
            return self.kept @ dense
        return self.scale * (self.kept @ (self.scale * dense))

    def detach(self) -> "DenseEdges":
        return DenseEdges(self.kept.detach(), None if self.scale is None else self.scale.detach())

    def scaled(self, scale: Tensor) -> "DenseEdges":
        return DenseEdges(self.kept, scale if self.scale is None else scale * self.scale)

    def squared_norm(self) -> Tensor:
        if self.scale is None:
            return self.kept.square().sum()
        squares = self.scale.square()
        return (squares * (self.kept.square() @ squares)).sum()

    def to_matrix(self) -> SparseMatrix:
        pairs = self.kept.triu().nonzero()
        matrix = SparseMatrix.symmetric(pairs, self.kept[pairs.unbind(1)], len(self.kept))
        return matrix if self.scale is None else matrix.scaled(self.scale)


class DenseGram(torch.autograd.Function):
    """``factor @ factor.T`` where it reaches epsilon off the diagonal, in few passes over it."""

    @staticmethod
    def forward(ctx: Any, factor: Tensor, epsilon: float) -> Tensor:
        limits, gram = torch.finfo(factor.dtype), (factor @ factor.T).fill_diagonal_(-torch.inf)
        ctx.gram, ctx.just_below = gram, epsilon * (1 - limits.eps) - limits.tiny
        ctx.save_for_backward(factor)
        return torch.threshold(gram, ctx.just_below, 0)

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> tuple[Tensor, None]:
        (factor,) = ctx.saved_tensors
        grad = torch.ops.aten.threshold_backward(grad, ctx.gram, ctx.just_below)
        return torch.addmm(grad @ factor, grad.T, factor), None
