"""A sparse matrix times a dense one, and a product of two dense ones at a sparse one's entries."""

from collections.abc import Callable, Iterator
from functools import cache
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np
from numpy import uint64
from torch import Tensor

from elrdgl.core.recording import as_one_step
from elrdgl.sparse.cpu.launch import LINE, Kernel, array, compiled, each, thread_count
from elrdgl.sparse.cpu.simd import load, prefetch, repeated, splat, store, totals
from elrdgl.sparse.pattern import Layout, Pattern

_WIDEST = 64
_LONG_ROWS = 30
_CACHED_BYTES, _AHEAD = 2**23, uint64(32)


class _Sweep(NamedTuple):
    """What a kernel is compiled for: ``heads`` runs of ``run`` columns of a dense matrix.

    Attributes:
        all_heads: how many values each entry has, of which ``heads`` act on these columns.
        is_whole: whether the columns are all, so that a shift finds each row.
        is_large: whether the matrix outgrows the caches, so that rows are best fetched ahead.
        itemsizes: the bytes of a value, and of a column's number.
    """

    heads: int
    run: int
    all_heads: int
    is_whole: bool
    is_large: bool
    itemsizes: tuple[int, int]


_Maker = Callable[[_Sweep, Layout], Kernel]


@cache
def _product_kernel(sweep: _Sweep, layout: Layout) -> Kernel:
    heads, run, all_heads, is_whole, is_large, _ = sweep
    width, gathers, scatters = heads * run, Layout.PLAIN in layout, Layout.TRANSPOSED in layout

    def product(
        offsets: Any, columns: Any, values: Any, dense: Any, out: Any, first: int, rows: Any
    ) -> None:
        stride, first = (width, 0) if is_whole else (dense.shape[1], first)
        head, zero = first * all_heads // stride, splat(out.dtype.type(0), width)
        for row in range(rows[0], rows[1]):
            here = row * stride + first
            if gathers:
                # Two sums take turns, so that no addition waits for the one before it.
                even, odd = load(out, here, width) if scatters else zero, zero
            if scatters:
                own = load(dense, here, width)
            for entry in range(uint64(offsets[row]), uint64(offsets[row + 1])):
                there = columns[entry] * stride + first
                if is_large:
                    soon = columns[min(entry + _AHEAD, uint64(len(columns) - 1))] * stride + first
                    prefetch(out if scatters else dense, soon, width)
                    if gathers and scatters:
                        prefetch(dense, soon, width)
                weight = repeated(load(values, np.intp(entry) * all_heads + head, heads), run)
                if gathers:
                    even, odd = odd, even + weight * load(dense, there, width)
                if scatters:
                    store(out, there, load(out, there, width) + weight * own)
            if gathers:  # overwrites what a diagonal entry scattered, so that it counts once
                store(out, here, even + odd)

    return compiled(product, *sweep, layout.name)


@cache
def _sampled_kernel(sweep: _Sweep, layout: Layout) -> Kernel:
    heads, run, all_heads, is_whole, is_large, _ = sweep
    width, plain, mirrored = heads * run, Layout.PLAIN in layout, Layout.TRANSPOSED in layout

    def sampled(
        offsets: Any, columns: Any, left: Any, right: Any, out: Any, first: int, rows: Any
    ) -> None:
        stride, first = (width, 0) if is_whole else (left.shape[1], first)
        head, is_begun = divmod(first * all_heads, stride)
        for row in range(rows[0], rows[1]):
            here = row * stride + first
            if plain:
                own_left = load(left, here, width)
            if mirrored:
                own_right = load(right, here, width)
            for entry in range(uint64(offsets[row]), uint64(offsets[row + 1])):
                there = columns[entry] * stride + first
                if is_large:
                    soon = columns[min(entry + _AHEAD, uint64(len(columns) - 1))] * stride + first
                    prefetch(right if plain else left, soon, width)
                    if plain and mirrored:
                        prefetch(left, soon, width)
                if plain:
                    terms = own_left * load(right, there, width)
                    if mirrored and there != here:
                        terms += own_right * load(left, there, width)
                else:
                    terms = own_right * load(left, there, width)
                sums, place = totals(terms, heads), np.intp(entry) * all_heads + head
                store(out, place, load(out, place, heads) + sums if is_begun else sums)

    return compiled(sampled, *sweep, layout.name)


def _runs(width: int, heads: int, most: int) -> Iterator[tuple[int, int, int]]:
    """Whole heads, or parts of one, of ``most`` columns at most: the first, the heads and the run."""
    run = width // heads
    together = max(1, most // max(run, 1))
    for head in range(0, heads, together):
        for start in range(0, run, most):
            yield head * run + start, min(together, heads - head), min(most, run - start)


@cache
def _plan(
    make: _Maker, layout: Layout, shape: tuple[int, int, int], *storage: Any
) -> list[tuple[Kernel, int]]:
    width, all_heads, _ = shape
    return [
        (make(_Sweep(heads, run, all_heads, heads * run == width, *storage), layout), first)
        for first, heads, run in _runs(*shape)
    ]


def _sweeps(
    make: _Maker, pattern: Pattern, layout: Layout, dense: np.ndarray, heads: int, most: int
) -> list[tuple[Kernel, int]]:
    """The kernels that cover the columns of ``dense``, each with its first."""
    shape, itemsizes = (dense.shape[1], heads, most), (dense.itemsize, pattern.arrays[1].itemsize)
    return _plan(make, layout, shape, dense.nbytes > _CACHED_BYTES, itemsizes)


def _resize(source: Any, target: Any) -> None:
    shared = min(source.shape[1], target.shape[1])
    for row in range(len(source)):
        for column in range(target.shape[1]):
            target[row, column] = source[row, column] if column < shared else 0


_resize_kernel = compiled(_resize)


def _resized(dense: Tensor, width: int) -> Tensor:
    """Its first ``width`` columns, or zeros past its own. Torch is slow to copy short rows."""
    if width == dense.shape[1]:
        return dense
    out = dense.new_empty(dense.shape[0], width)
    as_one_step(_resize_kernel, array(dense), out.numpy())
    return out


def _aligned(pattern: Pattern, width: int, heads: int) -> int:
    """The width to work at. With long rows, whole registers and cache lines pay for two copies."""
    if width <= 1 or heads > 1 or len(pattern) <= _LONG_ROWS * pattern.shape[0]:
        return width
    return width + -width % min(LINE, 1 << (width - 1).bit_length())


def _row_shares(pattern: Pattern, threads: int) -> list[tuple[int, int]]:
    """The first row of each thread and the one past its last, for equally many entries."""
    cuts = pattern.arrays[0].searchsorted([len(pattern) * k // threads for k in range(1, threads)])
    return [*pairwise([0, *cuts.tolist(), pattern.shape[0]])]


def _by_rows(
    sweeps: list[tuple[Kernel, int]], pattern: Pattern, threads: int, *arrays: Any
) -> None:
    for kernel, first in sweeps:
        if threads == 1:  # the usual case, where Python's share of the time counts
            as_one_step(kernel, *pattern.arrays, *arrays, first, (0, pattern.shape[0]))
        else:
            parts = [
                (*pattern.arrays, *arrays, first, rows) for rows in _row_shares(pattern, threads)
            ]
            as_one_step(each, kernel, parts, threads)


def product(pattern: Pattern, layout: Layout, values: Tensor, dense: Tensor) -> Tensor:
    """Threads share the rows, or the columns if any row may add to any other."""
    given, only_gathers = dense.shape[1], layout is Layout.PLAIN
    heads = values.shape[1] if values.ndim == 2 else 1
    dense = _resized(dense, width := _aligned(pattern, given, heads))
    out = (dense.new_empty if only_gathers else dense.new_zeros)(pattern.shape_in(layout)[0], width)
    arrays = array(values).reshape(-1), array(dense), out.numpy()
    threads = thread_count(len(pattern), width) if only_gathers or width % LINE == 0 else 1
    most = _WIDEST
    while not only_gathers and threads > 1 and most * threads > width and most > LINE:
        most //= 2
    sweeps = _sweeps(_product_kernel, pattern, layout, arrays[1], heads, most)
    if only_gathers or threads == 1:
        _by_rows(sweeps, pattern, threads, *arrays)
    else:
        as_one_step(each, _by_rows, [([sweep], pattern, 1, *arrays) for sweep in sweeps], threads)
    return _resized(out, given)


def sampled(pattern: Pattern, layout: Layout, left: Tensor, right: Tensor, heads: int) -> Tensor:
    """Threads share the rows."""
    width, is_gram = _aligned(pattern, left.shape[1], heads), left is right
    lefts = array(_resized(left, width))
    rights = lefts if is_gram else array(_resized(right, width))
    out = (left.new_empty if width else left.new_zeros)(len(pattern) * heads)
    sweeps = _sweeps(_sampled_kernel, pattern, layout, rights, heads, _WIDEST)
    _by_rows(sweeps, pattern, thread_count(len(pattern), width), lefts, rights, out.numpy())
    return out
