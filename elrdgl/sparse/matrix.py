"""A sparse matrix that is differentiable in its values."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any, Protocol, Self

import numpy as np
import scipy.sparse as sp
import torch
from torch import Tensor

from elrdgl.sparse.pattern import Layout, Pattern, pair_keys
from elrdgl.sparse.primitives import product, sampled


class Operator(Protocol):
    """Anything that multiplies a dense matrix from the left."""

    def __matmul__(self, dense: Tensor, /) -> Tensor: ...


@dataclass(frozen=True, eq=False)
class SparseMatrix:
    """``values`` (nnz,) on a ``pattern``. A symmetric matrix stores each pair of nodes once.

    With ``values`` (nnz, heads) it is a matrix for each head, and serves only for products.
    """

    pattern: Pattern
    values: Tensor
    layout: Layout = Layout.PLAIN

    @classmethod
    def from_scipy(cls, matrix: sp.sparray, layout: Layout = Layout.PLAIN) -> Self:
        """A copy of ``matrix``; for the symmetric layout, of its upper triangle."""
        rows = sp.csr_array(sp.triu(matrix) if layout is Layout.SYMMETRIC else matrix)
        offsets, columns = (
            torch.from_numpy(part.astype(np.int64)) for part in (rows.indptr, rows.indices)
        )
        return cls(
            Pattern(offsets, columns, rows.shape), torch.from_numpy(rows.data.copy()), layout
        )

    @classmethod
    def symmetric(cls, pairs: Tensor, values: Tensor, size: int) -> Self:
        """The symmetric matrix with ``values`` (k,) at ``pairs`` (k, 2); repeated pairs add up."""
        pattern, place = Pattern.of_pairs(pairs, size)
        summed = values.new_zeros(len(pattern)).index_add(0, place, values)
        return cls(pattern, summed, Layout.SYMMETRIC)

    @property
    def shape(self) -> tuple[int, int]:
        return self.pattern.shape_in(self.layout)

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
        pattern, entries = self.pattern.select(keep)
        return SparseMatrix(pattern, self.values.index_select(0, entries), self.layout)

    def without_zeros(self) -> "SparseMatrix":
        is_nonzero = self.values != 0
        return self.select(is_nonzero.any(1) if is_nonzero.ndim == 2 else is_nonzero)

    def take_rows(self, rows: Tensor) -> "SparseMatrix":
        """``M[rows]``, in the plain layout."""
        if self.layout is not Layout.PLAIN:
            is_wanted = rows.new_zeros(max(self.shape), dtype=torch.bool).index_fill_(0, rows, True)
            near = self.select(is_wanted[self.pattern.rows] | is_wanted[self.pattern.columns])
            return near.compressed().take_rows(rows)
        pattern, entries = self.pattern.take_rows(rows)
        return SparseMatrix(pattern, self.values.index_select(0, entries))

    def compressed(self) -> "SparseMatrix":
        """The same matrix in the plain layout, where a symmetric one stores both triangles."""
        if self.layout is Layout.PLAIN:
            return self
        rows, columns, values = self.pattern.columns, self.pattern.rows, self.values
        if self.layout is Layout.SYMMETRIC:
            off = (rows != columns).nonzero()[:, 0]
            rows, columns = torch.cat([rows, columns[off]]), torch.cat([columns, rows[off]])
            values = torch.cat([values, values[off]])
        rows, order = rows.sort(stable=True)
        return SparseMatrix(Pattern.from_rows(rows, columns[order], self.shape), values[order])

    def detach(self) -> "SparseMatrix":
        return self.with_values(self.values.detach())

    def to(self, device: torch.device | str) -> "SparseMatrix":
        return SparseMatrix(self.pattern.to(device), self.values.to(device), self.layout)

    def __matmul__(self, dense: Tensor) -> Tensor:
        # Finding the zeros costs more than multiplying one column by them, or any number on a GPU.
        skips = self.pattern.mostly_zero and dense.shape[-1] > 1 and dense.is_cpu
        nonzero = self._nonzero if skips else None
        return product(self.pattern, self.layout, self.values, dense, nonzero)

    @cached_property
    def _nonzero(self) -> tuple[Pattern, Tensor]:
        kept = self.detach().without_zeros()
        return kept.pattern, kept.values

    @classmethod
    def __torch_function__(
        cls, function: Any, types: Any, args: Any = (), kwargs: Any = None
    ) -> Any:
        # GraphConv calls torch.matmul on its input, and this lets that input be sparse.
        return args[0] @ args[1] if function is torch.matmul else NotImplemented

    def dots(self, left: Tensor, right: Tensor) -> Tensor:
        """``left[i] . right[j]`` for each stored (i, j), (nnz,)."""
        return sampled(self.pattern, Layout.PLAIN, left, right)

    def ones(self) -> Tensor:
        """The column of ones that this matrix can multiply."""
        return self.values.new_ones(self.shape[1], 1)

    def row_sums(self) -> Tensor:
        return (self @ self.ones())[:, 0]

    def row(self, index: int) -> Tensor:
        """One row of a symmetric matrix, dense."""
        picker = self.values.new_zeros(self.shape[1], 1)
        picker[index] = 1
        return (self @ picker)[:, 0]

    def counts(self) -> Tensor:
        """The number of entries in each row."""
        return self.with_values(torch.ones_like(self.values)).row_sums()

    def at(self, pairs: Tensor, absent: float = 0.0) -> Tensor:
        """The values (k,) at ``pairs`` (k, 2), for a matrix that ``symmetric`` or SciPy made."""
        if not len(self.pattern):
            return self.values.new_full((len(pairs),), absent)
        keys = self.pattern.rows * self.shape[0] + self.pattern.columns
        wanted = pair_keys(pairs, self.shape[0])
        place = torch.searchsorted(keys, wanted).clamp_(max=len(keys) - 1)
        return torch.where(keys[place] == wanted, self.values.index_select(0, place), absent)

    def plus(self, pairs: Tensor, values: Tensor) -> "SparseMatrix":
        """A symmetric matrix with ``values`` (k,) added at ``pairs`` (k, 2)."""
        both = torch.cat([self.pairs, pairs]), torch.cat([self.values, values])
        return SparseMatrix.symmetric(*both, self.shape[0])

    def with_loops(self, weight: Tensor | float = 1.0) -> "SparseMatrix":
        """``M + diag(weight)`` for a symmetric M."""
        size = self.shape[0]
        loops = torch.arange(size, device=self.values.device)[:, None].expand(-1, 2)
        return self.plus(loops, self.values.new_ones(size) * weight)

    def scaled(self, scale: Tensor) -> "SparseMatrix":
        """``diag(scale) M diag(scale)``, for ``scale`` (nodes, 1)."""
        return self.with_values(self.values * self.dots(scale, scale))

    def incidence(self) -> "SparseMatrix":
        """(stored entries, nodes), with 1 and -1 at each entry's two ends."""
        count = len(self.pattern)
        offsets = 2 * torch.arange(count + 1, device=self.values.device)
        pattern = Pattern(offsets, self.pairs.flatten(), (count, self.shape[0]))
        ones = self.values.new_ones(count)
        return SparseMatrix(pattern, torch.stack([ones, -ones], dim=1).flatten())

    def to_scipy(self) -> sp.csr_array:
        """The whole matrix, with both triangles of a symmetric one."""
        parts = self.values.detach(), self.pattern.columns, self.pattern.offsets
        stored = sp.csr_array(
            tuple(np.array(part.cpu().numpy()) for part in parts), self.pattern.shape
        )
        if self.layout is Layout.SYMMETRIC:
            return sp.csr_array(stored + (stored - sp.diags_array(stored.diagonal())).T)
        return stored if self.layout is Layout.PLAIN else sp.csr_array(stored.T)

    def to_dense(self) -> Tensor:
        places = self.pattern.rows, self.pattern.columns
        stored = self.values.new_zeros(self.pattern.shape).index_put_(places, self.values, True)
        if self.layout is Layout.SYMMETRIC:
            return stored + stored.T - stored.diag().diag()
        return stored if self.layout is Layout.PLAIN else stored.T


@dataclass(frozen=True)
class Sum:
    first: Operator
    second: Operator

    def __matmul__(self, dense: Tensor) -> Tensor:
        return self.first @ dense + self.second @ dense


class Tap:
    """An operator that keeps both sides of each product ``Y = A X``, for a gradient in A.

    That gradient is the sum of ``dY X^T`` over them.
    """

    def __init__(self, operator: Operator) -> None:
        self.operator = operator
        self.inputs: list[Tensor] = []
        self.outputs: list[Tensor] = []

    def __matmul__(self, dense: Tensor) -> Tensor:
        self.inputs.append(dense)
        self.outputs.append((self.operator @ dense).requires_grad_())
        return self.outputs[-1]


Features = SparseMatrix | Tensor


def dense(features: Features) -> Tensor:
    return features if isinstance(features, Tensor) else features.to_dense()


def take_rows(features: Features, rows: Tensor) -> Features:
    return (
        features.index_select(0, rows) if isinstance(features, Tensor) else features.take_rows(rows)
    )


def inverse_power(degrees: Tensor, power: float = 0.5) -> Tensor:
    """``degrees ** -power``, and 0 (with a finite gradient) where a degree is not positive."""
    positive = degrees > 0
    return torch.where(positive, degrees, 1.0).pow(-power) * positive
