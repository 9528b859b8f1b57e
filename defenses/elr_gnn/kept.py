"""The entries that survive pruning, with the whole diagonal: as a list, or for a GPU as an array."""

from collections.abc import Iterable
from dataclasses import dataclass
from functools import reduce

import torch
from torch import Tensor

from elrdgl.sparse.matrix import SparseMatrix
from elrdgl.sparse.primitives import sampled

Factors = Iterable[tuple[Tensor, Tensor]]


class KeptEntries(SparseMatrix):
    """A symmetric matrix in which each row begins with its diagonal entry."""

    @property
    def loops(self) -> Tensor:
        """The position of each diagonal entry among the values, (nodes,)."""
        return self.pattern.offsets[:-1]

    def with_values(self, values: Tensor) -> "KeptEntries":
        return KeptEntries(self.pattern, values, self.layout)

    def outer_sum(self, factors: Factors) -> Tensor:
        """The values of ``sum(L R^T + R L^T)``, for pairs of ``factors`` (nodes, k)."""
        total = reduce(Tensor.add_, (sampled(self.pattern, self.layout, *pair) for pair in factors))
        loops = self.loops  # which have counted once
        return total.index_add_(0, loops, total.index_select(0, loops))

    def to_matrix(self) -> SparseMatrix:
        """In the usual order."""
        return SparseMatrix.symmetric(self.pairs, self.values, self.shape[0])


@dataclass(frozen=True, eq=False)
class MaskedMatrix:
    """The same in a shape that never changes: ``values`` (nodes x nodes,), 0 outside ``kept``.

    Attributes:
        kept: a symmetric mask, (nodes, nodes).
    """

    kept: Tensor
    values: Tensor

    @classmethod
    def pruned(cls, factor: Tensor, epsilon: float, diagonal: Tensor) -> "MaskedMatrix":
        """``factor @ factor.T`` where it reaches ``epsilon``, around a given ``diagonal``."""
        gram = factor @ factor.T
        kept = (gram >= epsilon).fill_diagonal_(True)
        return cls(kept, (gram * kept).diagonal_scatter(diagonal).flatten())

    @property
    def loops(self) -> Tensor:
        size = len(self.kept)
        return torch.arange(size, device=self.kept.device) * (size + 1)

    def with_values(self, values: Tensor) -> "MaskedMatrix":
        return MaskedMatrix(self.kept, values)

    def __matmul__(self, dense: Tensor) -> Tensor:
        return self.values.view_as(self.kept) @ dense

    def dots(self, left: Tensor, right: Tensor) -> Tensor:
        return (left @ right.T).mul_(self.kept).flatten()

    def outer_sum(self, factors: Factors) -> Tensor:
        lefts, rights = zip(*factors, strict=True)
        return self.dots(torch.cat(lefts + rights, 1), torch.cat(rights + lefts, 1))

    def row_sums(self) -> Tensor:
        return self.values.view_as(self.kept).sum(1)

    def to_matrix(self) -> SparseMatrix:
        pairs, whole = self.kept.triu().nonzero(), self.values.view_as(self.kept)
        return SparseMatrix.symmetric(pairs, whole[pairs.unbind(1)], len(whole))


Kept = KeptEntries | MaskedMatrix
