"""The primitives for the CPU. ``torch_kernels`` has the same functions and defines them."""

from collections.abc import Callable
from functools import cache
from typing import Any

import numba
import numpy as np
import torch
from numpy import uint64
from torch import Tensor
from torch.nn.functional import pad

from elrdgl.sparse.pattern import Layout, Pattern
from elrdgl.sparse.simd import bits_at_least, load, lowest_bit, splat, store, total

_WIDEST = 64
_LONG_ROWS = 30
# Four rows of this many columns fill the vector registers without spilling.
_PANEL = 64 if torch.backends.cpu.get_cpu_capability() == "AVX512" else 16

Kernel = Callable[..., Any]

# glibc hands freed memory back to the system, to be faulted in again on the next step, until it
# has once freed a block this large (M_MMAP_THRESHOLD in mallopt(3)). The block is never touched.
np.empty(30 * 2**20, np.uint8)


def _compile(kernel: Kernel, *variant: object) -> Kernel:
    # Numba names its cache files after the function. Processes that compile two variants under
    # one name at the same time can swap their files, so each variant has a name of its own.
    kernel.__qualname__ = "_".join(map(str, (kernel.__name__, *variant)))
    return numba.njit(cache=True, nogil=True)(kernel)


def _array(tensor: Tensor) -> np.ndarray:
    return tensor.detach().contiguous().numpy()


@cache
def _product_kernel(width: int, layout: Layout, dtype: torch.dtype) -> Kernel:
    gathers, scatters = Layout.PLAIN in layout, Layout.TRANSPOSED in layout

    def product(offsets: Any, columns: Any, values: Any, dense: Any, out: Any, first: int) -> None:
        stride = dense.shape[1]
        for row in range(len(offsets) - 1):
            here = row * stride + first
            if gathers:
                # Two sums take turns, so that no addition waits for the one before it.
                even, odd = load(out, here, width), splat(out.dtype.type(0), width)
            if scatters:
                own = load(dense, here, width)
            for entry in range(uint64(offsets[row]), uint64(offsets[row + 1])):
                there = columns[entry] * stride + first
                weight = splat(values[entry], width)
                if gathers:
                    even, odd = odd, even + weight * load(dense, there, width)
                if scatters:
                    store(out, there, load(out, there, width) + weight * own)
            if gathers:  # overwrites what a diagonal entry scattered, so that it counts once
                store(out, here, even + odd)

    return _compile(product, width, layout.name, dtype.itemsize)


@cache
def _sampled_kernel(width: int, layout: Layout, dtype: torch.dtype) -> Kernel:
    plain, mirrored = Layout.PLAIN in layout, Layout.TRANSPOSED in layout

    def sampled(offsets: Any, columns: Any, left: Any, right: Any, out: Any, first: int) -> None:
        stride = left.shape[1]
        for row in range(len(offsets) - 1):
            here = row * stride + first
            if plain:
                own_left = load(left, here, width)
            if mirrored:
                own_right = load(right, here, width)
            for entry in range(uint64(offsets[row]), uint64(offsets[row + 1])):
                there = columns[entry] * stride + first
                if plain:
                    terms = own_left * load(right, there, width)
                    if mirrored and there != here:
                        terms += own_right * load(left, there, width)
                else:
                    terms = own_right * load(left, there, width)
                out[entry] += total(terms)

    return _compile(sampled, width, layout.name, dtype.itemsize)


def _by_column_blocks(
    variant: Callable[..., Kernel], pattern: Pattern, layout: Layout, *operands: Tensor
) -> None:
    arrays = pattern.offsets.numpy(), pattern.columns.numpy(), *map(_array, operands)
    width, dtype = operands[1].shape[1], operands[1].dtype
    for first in range(0, width, _WIDEST):
        variant(min(_WIDEST, width - first), layout, dtype)(*arrays, first)


def product(pattern: Pattern, layout: Layout, values: Tensor, dense: Tensor, out: Tensor) -> None:
    width = dense.shape[1]
    spare = -width % min(16, 1 << (width - 1).bit_length())
    if spare and Layout.TRANSPOSED in layout and len(pattern) > _LONG_ROWS * pattern.shape[0]:
        # Scattering part of a register is slow enough to pay for two copies.
        padded, wide = pad(dense, (0, spare)), out.new_zeros(len(out), width + spare)
        _by_column_blocks(_product_kernel, pattern, layout, values, padded, wide)
        out += wide[:, :width]
    else:
        _by_column_blocks(_product_kernel, pattern, layout, values, dense, out)


def sampled(pattern: Pattern, layout: Layout, left: Tensor, right: Tensor, out: Tensor) -> None:
    _by_column_blocks(_sampled_kernel, pattern, layout, left, right, out)


@cache
def _scan_kernel(width: int, dtype: torch.dtype) -> Kernel:
    def scan(left: Any, panels: Any, floor: Any, ends: Any, tile: Any, found: Any, top: int) -> int:
        """Scan from row ``top`` until ``found`` may overflow; return the next row to scan."""
        offsets, columns, values = found
        rank, stride = left.shape[1], tile.shape[1]
        zero = splat(left.dtype.type(0), width)
        while top < len(ends) and offsets[top] + tile.size <= len(columns):
            first, last = top // width, (ends[top : top + 4].max() + width - 1) // width
            rows = left[top : top + 4]
            for panel in range(first, last):
                a = b = c = d = zero
                for k in range(rank):
                    lanes = load(panels, (panel * rank + k) * width, width)
                    a += lanes * splat(rows[0, k], width)
                    b += lanes * splat(rows[1, k], width)
                    c += lanes * splat(rows[2, k], width)
                    d += lanes * splat(rows[3, k], width)
                store(tile, panel * width, a)
                store(tile, panel * width + stride, b)
                store(tile, panel * width + 2 * stride, c)
                store(tile, panel * width + 3 * stride, d)
            for row in range(top, min(top + 4, len(ends))):
                count, scores, end = offsets[row], tile[row - top], ends[row]
                for start in range(first * width, last * width, width):
                    bits = bits_at_least(load(scores, start, width), splat(floor, width))
                    while bits:
                        column = start + lowest_bit(bits)
                        bits &= bits - 1
                        columns[uint64(count)] = column
                        values[uint64(count)] = scores[uint64(column)]
                        count += (row < column) & (column < end)
                offsets[row + 1] = count
            top += 4
        return top

    return _compile(scan, width, dtype.itemsize)


def scan(
    left: Tensor, right: Tensor, floor: float, limit: int, ends: Tensor
) -> tuple[Pattern, Tensor] | None:
    shape = len(left), len(right)
    left = pad(left, (0, 0, 0, -len(left) % 4))
    right = pad(right, (0, 0, 0, -len(right) % _PANEL))
    panels = right.reshape(-1, _PANEL, right.shape[1]).transpose(1, 2)
    tile = _array(left.new_empty(4, len(right)))
    inputs = _array(left), _array(panels), tile.dtype.type(floor), _array(ends), tile

    offsets = np.zeros(shape[0] + 1, np.int64)
    room = min(limit, 2**20) + tile.size
    columns, values = np.empty(room, np.int64), np.empty(room, tile.dtype)
    kernel, row = _scan_kernel(_PANEL, left.dtype), 0
    while (row := kernel(*inputs, (offsets, columns, values), row)) < shape[0]:
        if offsets[row] > limit:
            return None
        columns, values = (
            np.concatenate([kept, np.empty_like(kept)]) for kept in (columns, values)
        )
    return None if offsets[-1] > limit else _first_entries(offsets, columns, values, shape)


@cache
def _compact_kernel(dtype: torch.dtype) -> Kernel:
    def compact(offsets: Any, columns: Any, values: Any, floor: Any, kept: Any) -> None:
        kept_offsets, kept_columns, kept_values = kept
        count = 0
        for row in range(len(offsets) - 1):
            for entry in range(uint64(offsets[row]), uint64(offsets[row + 1])):
                kept_columns[uint64(count)] = columns[entry]
                kept_values[uint64(count)] = values[entry]
                count += values[entry] >= floor
            kept_offsets[row + 1] = count

    return _compile(compact, dtype.itemsize)


def compact(pattern: Pattern, values: Tensor, floor: float) -> tuple[Pattern, Tensor]:
    given = tuple(map(_array, (pattern.offsets, pattern.columns, values)))
    kept = np.zeros_like(given[0]), np.empty_like(given[1]), np.empty_like(given[2])
    _compact_kernel(values.dtype)(*given, given[2].dtype.type(floor), kept)
    return _first_entries(*kept, pattern.shape)


def _first_entries(
    offsets: np.ndarray, columns: np.ndarray, values: np.ndarray, shape: tuple[int, int]
) -> tuple[Pattern, Tensor]:
    used = slice(offsets[-1])
    pattern = Pattern(torch.from_numpy(offsets), torch.from_numpy(columns[used]), shape)
    return pattern, torch.from_numpy(values[used])
