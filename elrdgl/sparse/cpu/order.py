"""The primitives that compare values: maxima, medians and the shift onto a budget."""

from functools import cache
from typing import Any

import numpy as np
import torch
from numpy import uint64
from torch import Tensor

from elrdgl.core.recording import as_one_step
from elrdgl.sparse.cpu.launch import Kernel, array, compiled
from elrdgl.sparse.cpu.simd import larger, load, store
from elrdgl.sparse.pattern import Pattern


@cache
def _peak_kernel(width: int, dtype: torch.dtype) -> Kernel:
    def peaks(offsets: Any, values: Any, out: Any) -> None:
        for row in range(len(offsets) - 1):
            entries = range(offsets[row] * width, offsets[row + 1] * width, width)
            if len(entries):
                peak = load(values, entries.start, width)
                for entry in entries:
                    peak = larger(peak, load(values, entry, width))
                for entry in entries:
                    store(out, entry, peak)

    return compiled(peaks, width, dtype.itemsize)


def peaks(pattern: Pattern, values: Tensor) -> Tensor:
    out = values.new_empty(values.shape)
    kernel = _peak_kernel(values.shape[1], values.dtype)
    as_one_step(kernel, pattern.arrays[0], array(values), out.numpy())
    return out


@cache
def _median_kernel(dtype: torch.dtype) -> Kernel:
    def medians(orders: Any, offsets: Any, rows: Any, weights: Any, found: Any) -> None:
        for dimension, order in enumerate(orders):
            lacking = np.full(found.shape[1], 0.5, weights.dtype)
            for node in order:
                for entry in range(uint64(offsets[node]), uint64(offsets[node + 1])):
                    row = uint64(rows[entry])
                    lacking[row] -= weights[entry]
                    if lacking[row] <= 0:
                        found[dimension, row], lacking[row] = node, np.inf

    return compiled(medians, dtype.itemsize)


def medians(pattern: Pattern, weights: Tensor, dense: Tensor) -> Tensor:
    """All of ``dense`` is sorted once, not each row's part: it then adds its weights in turn."""
    by_column, order = pattern.transposed
    found, kernel = order.new_zeros(dense.shape[1], pattern.shape[0]), _median_kernel(dense.dtype)

    def fill(columns: np.ndarray, *arrays: np.ndarray) -> None:
        kernel(np.argsort(columns), *by_column.arrays, *arrays)

    as_one_step(fill, array(dense.T), array(weights.index_select(0, order)), found.numpy())
    return found.T


def budget_shift(values: Tensor, budget: float) -> Tensor:
    """By bisection, on ever fewer of the values, which is several times as fast as a sort."""
    low, high = 0.0, float(values.max()) if values.clamp(0, 1).sum() > budget else 0.0
    for step in range(60):
        if high - low <= 1e-6 * high:
            break
        middle = (low + high) / 2
        if (values - middle).clamp_(0, 1).sum() <= budget:
            high = middle
        else:
            low = middle
            values = values[values > low] if step % 4 == 3 else values
    return torch.tensor(high, dtype=torch.float64)
