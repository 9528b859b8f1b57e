"""Equation 5 without an N x N array: the pairs of rows whose dot product reaches epsilon."""

from typing import Any

import torch
from torch import Tensor

from elrdgl.errors import FitError
from elrdgl.sparse.matrix import SparseMatrix
from elrdgl.sparse.pattern import Layout
from elrdgl.sparse.primitives import scan


class _Gram(torch.autograd.Function):
    """Gives the values that the scan already computed their gradient in the factor."""

    @staticmethod
    def forward(ctx: Any, factor: Tensor, kept: SparseMatrix) -> Tensor:
        ctx.kept = kept
        ctx.save_for_backward(factor)
        return kept.values.view(-1)

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> tuple[Tensor, None]:
        return ctx.kept.with_values(grad) @ ctx.saved_tensors[0], None


class Pruner:
    """Finds the entries of ``factor @ factor.T`` above the diagonal that reach ``epsilon``."""

    def __init__(self, epsilon: float, max_edges: int) -> None:
        self.epsilon, self.max_edges = epsilon, max_edges

    def __call__(self, factor: Tensor) -> SparseMatrix:
        """The kept entries, differentiable in ``factor`` (nodes, rank)."""
        kept = self._scan(factor.detach())
        return kept.with_values(_Gram.apply(factor, kept))

    def _scan(self, factor: Tensor) -> SparseMatrix:
        size = len(factor)
        after = torch.arange(1, size + 1, device=factor.device)
        spans = torch.stack([after, torch.full_like(after, size)], dim=1)
        found = scan(factor, factor, factor.new_full((size,), self.epsilon), spans, self.max_edges)
        if found is None:
            raise FitError(f"epsilon {self.epsilon} keeps more than {self.max_edges:,} edges.")
        return SparseMatrix(*found, Layout.SYMMETRIC)
