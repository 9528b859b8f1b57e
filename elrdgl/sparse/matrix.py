"""A sparse matrix that is differentiable in its values."""

from dataclasses import dataclass
from typing import Any, Protocol, Self

import numpy as np
import scipy.sparse as sp
import torch
from torch import Tensor

from elrdgl.sparse.pattern import Layout, Pattern
from elrdgl.sparse.primitives import matrix_shape, product, sampled


class Operator(Protocol):
    """Anything that multiplies a dense matrix from the left."""

    def __matmul__(self, dense: Tensor, /) -> Tensor: ...


@dataclass(frozen=True, eq=False)
class SparseMatrix:
    """``values`` (nnz,) on a ``pattern``. A symmetric matrix stores each pair of nodes once."""

    pattern: Pattern
    values: Tensor
    layout: Layout = Layout.PLAIN

    @classmethod
    def from_scipy(cls, matrix: sp.sparray, layout: Layout = Layout.PLAIN) -> Self:
        """A copy of ``matrix``; for the symmetric layout, of its upper triangle."""
        rows = sp.csr_array(sp.triu(matrix) if layout is Layout.SYMMETRIC else matrix)
        offsets, columns = (torch.tensor(part).long() for part in (rows.indptr, rows.indices))
        return cls(Pattern(offsets, columns, rows.shape), torch.tensor(rows.data), layout)

    @classmethod
    def symmetric(cls, pairs: Tensor, values: Tensor, size: int) -> Self:
        """The symmetric matrix with ``values`` (k,) at ``pairs`` (k, 2); repeated pairs add up."""
        low, high = torch.minimum(*pairs.T), torch.maximum(*pairs.T)
        keys, place = torch.unique(low * size + high, return_inverse=True)
        summed = values.new_zeros(len(keys)).index_add(0, place, values)
        return cls(Pattern.from_rows(keys // size, keys % size, (size, size)), summed, Layout.SYMMETRIC)

    @property
    def shape(self) -> tuple[int, int]:
        return matrix_shape(self.pattern, self.layout)

    @property
    def pairs(self) -> Tensor:
        """The row and column of each stored value, (nnz, 2)."""
        return torch.stack([self.pattern.rows, self.pattern.columns], dim=1)

    @property
    def T(self) -> "SparseMatrix":
        return SparseMatrix(self.pattern, self.values, self.layout.flipped)

    def with_values(self, values: Tensor) -> "SparseMatrix":
        return SparseMatrix(self.pattern, values, self.layout)

    def select(self, keep: Tensor) -> "SparseMatrix":
        """Only the stored entries where the mask ``keep`` (nnz,) is true."""
        return SparseMatrix(self.pattern.select(keep), self.values[keep], self.layout)

    def take_rows(self, rows: Tensor) -> "SparseMatrix":
        """``M[rows]`` for a matrix of the plain layout."""
        pattern, entries = self.pattern.take_rows(rows)
        return SparseMatrix(pattern, self.values.index_select(0, entries))

    def unfolded(self) -> "SparseMatrix":
        """A symmetric matrix in the plain layout, which stores both triangles."""
        rows, columns = self.pattern.rows, self.pattern.columns
        off = (rows != columns).nonzero()[:, 0]
        rows, columns = torch.cat([columns[off], rows]), torch.cat([rows[off], columns])
        order = rows.argsort(stable=True)
        values = torch.cat([self.values[off], self.values])[order]
        return SparseMatrix(Pattern.from_rows(rows[order], columns[order], self.shape), values)

    def detach(self) -> "SparseMatrix":
        return self.with_values(self.values.detach())

    def to(self, device: torch.device | str) -> "SparseMatrix":
        return SparseMatrix(self.pattern.to(device), self.values.to(device), self.layout)

    def __matmul__(self, dense: Tensor) -> Tensor:
        return product(self.pattern, self.layout, self.values, dense)

    @classmethod
    def __torch_function__(cls, function: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        # GraphConv calls torch.matmul on its input, and this lets that input be sparse.
        return args[0] @ args[1] if function is torch.matmul else NotImplemented

    def dots(self, left: Tensor, right: Tensor) -> Tensor:
        """``left[i] . right[j]`` for each stored (i, j), (nnz,)."""
        return sampled(self.pattern, Layout.PLAIN, left, right)

    def row_sums(self) -> Tensor:
        return (self @ self.values.new_ones(self.shape[1], 1))[:, 0]

    def with_loops(self, weight: Tensor | float = 1.0) -> "SparseMatrix":
        """``M + diag(weight)`` for a symmetric M."""
        size = self.shape[0]
        loops = torch.arange(size, device=self.values.device)[:, None].expand(-1, 2)
        values = torch.cat([self.values, self.values.new_ones(size) * weight])
        return SparseMatrix.symmetric(torch.cat([self.pairs, loops]), values, size)

    def normalised(self, power: float = 0.5) -> "SparseMatrix":
        """``D^-power M D^-power`` for a symmetric M with row sums D."""
        scale = inverse_power(self.row_sums(), power)[:, None]
        return self.with_values(self.values * self.dots(scale, scale))

    def to_scipy(self) -> sp.csr_array:
        """The whole matrix, with both triangles of a symmetric one."""
        parts = self.values.detach(), self.pattern.columns, self.pattern.offsets
        stored = sp.csr_array(tuple(np.array(part.cpu().numpy()) for part in parts), self.pattern.shape)
        if self.layout is Layout.SYMMETRIC:
            return sp.csr_array(stored + (stored - sp.diags_array(stored.diagonal())).T)
        return stored if self.layout is Layout.PLAIN else sp.csr_array(stored.T)

    def to_dense(self) -> Tensor:
        places = self.pattern.rows, self.pattern.columns
        stored = self.values.new_zeros(self.pattern.shape).index_put(places, self.values, True)
        if self.layout is Layout.SYMMETRIC:
            return stored + stored.T - stored.diag().diag()
        return stored if self.layout is Layout.PLAIN else stored.T


Features = SparseMatrix | Tensor


def dense(features: Features) -> Tensor:
    return features if isinstance(features, Tensor) else features.to_dense()


def inverse_power(degrees: Tensor, power: float = 0.5) -> Tensor:
    """``degrees ** -power``, and 0 (with a finite gradient) where a degree is not positive."""
    positive = degrees > 0
    return torch.where(positive, degrees, 1.0).pow(-power) * positive
