"""Where a sparse matrix has entries."""

from dataclasses import dataclass, replace
from enum import IntFlag
from functools import cached_property
from typing import Self

import numpy as np
import torch
from torch import Tensor


class Layout(IntFlag):
    """Where a value stored at (i, j) acts: there, at (j, i), or at both (once if i = j)."""

    PLAIN = 1
    TRANSPOSED = 2
    SYMMETRIC = 3

    @property
    def flipped(self) -> "Layout":
        return _FLIPPED[self]


_FLIPPED = {
    Layout.PLAIN: Layout.TRANSPOSED,
    Layout.TRANSPOSED: Layout.PLAIN,
    Layout.SYMMETRIC: Layout.SYMMETRIC,
}


def pair_keys(pairs: Tensor, size: int) -> Tensor:
    """One integer for each unordered pair in ``pairs`` (k, 2) of ``size`` nodes."""
    return torch.minimum(*pairs.T) * size + torch.maximum(*pairs.T)


@dataclass(frozen=True, eq=False)
class Pattern:
    """Compressed rows: row i has the entries ``offsets[i] : offsets[i + 1]`` of ``columns``.

    ``mostly_zero`` marks an attack's candidates: products then look for the entries to skip.
    """

    offsets: Tensor
    columns: Tensor
    shape: tuple[int, int]
    mostly_zero: bool = False

    @classmethod
    def from_rows(cls, rows: Tensor, columns: Tensor, shape: tuple[int, int]) -> Self:
        """The pattern of entries (nnz,) that are listed by ascending row."""
        bounds = torch.arange(shape[0] + 1, device=rows.device)
        return cls(torch.searchsorted(rows.contiguous(), bounds), columns.contiguous(), shape)

    @classmethod
    def of_pairs(cls, pairs: Tensor, size: int) -> tuple[Self, Tensor]:
        """The upper triangle that holds unordered ``pairs`` (k, 2), and the entry of each pair."""
        keys, place = torch.unique(pair_keys(pairs, size), return_inverse=True)
        rows = keys // size
        return cls.from_rows(rows, keys - rows * size, (size, size)), place

    def __len__(self) -> int:
        return self.columns.shape[0]

    def shape_in(self, layout: Layout) -> tuple[int, int]:
        """That of the matrix which the entries make in ``layout``."""
        rows, columns = self.shape
        return (columns, rows) if layout is Layout.TRANSPOSED else (rows, columns)

    @cached_property
    def arrays(self) -> tuple[np.ndarray, np.ndarray]:
        """The offsets and columns of a pattern on the CPU, for its kernels."""
        return self.offsets.numpy(), self.columns.numpy()

    @cached_property
    def rows(self) -> Tensor:
        """The row of each entry, (nnz,)."""
        return torch.repeat_interleave(self.offsets.diff(), output_size=len(self))

    @cached_property
    def transposed(self) -> tuple["Pattern", Tensor]:
        """The transposed pattern, and for each of its entries the position in this one."""
        order = self.columns.argsort(stable=True)
        shape = self.shape[1], self.shape[0]
        return Pattern.from_rows(self.columns[order], self.rows[order], shape), order

    def select(self, keep: Tensor) -> tuple["Pattern", Tensor]:
        """The entries where the mask ``keep`` (nnz,) is true, and their positions in this one."""
        kept = keep.nonzero()[:, 0]
        offsets, columns = (
            torch.searchsorted(kept, self.offsets),
            self.columns.index_select(0, kept),
        )
        return Pattern(offsets, columns, self.shape), kept

    def take_rows(self, rows: Tensor) -> tuple["Pattern", Tensor]:
        """The pattern of these rows (k,), and for each of its entries the position in this one."""
        starts = self.offsets[rows]
        counts = self.offsets[rows + 1] - starts
        offsets = torch.cat([counts.new_zeros(1), counts.cumsum(0)])
        entries = (starts - offsets[:-1]).repeat_interleave(counts)
        entries += torch.arange(len(entries), device=rows.device)
        columns = self.columns.index_select(0, entries)
        return Pattern(offsets, columns, (len(rows), self.shape[1])), entries

    def to(self, device: torch.device | str) -> "Pattern":
        return replace(self, offsets=self.offsets.to(device), columns=self.columns.to(device))
