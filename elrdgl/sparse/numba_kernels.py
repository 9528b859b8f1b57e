"""The primitives for the CPU. ``torch_kernels`` has the same functions and defines them."""

import itertools
import os
from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor
from functools import cache
from typing import Any, NamedTuple

import numba
import numpy as np
import torch
from numpy import uint64
from torch import Tensor
from torch.nn.functional import pad

from elrdgl.sparse.pattern import Layout, Pattern
from elrdgl.sparse.simd import bits_at_least, load, lowest_bit, prefetch, splat, store, total

_WIDEST = 64
_LINE = 16  # the numbers in a cache line
_LONG_ROWS = 30
_CACHED_BYTES, _AHEAD = 2**23, uint64(32)
# Entries times columns. Less gains nothing, as torch's idle threads spin for some milliseconds.
_WORK_PER_THREAD = 2**26
# Four rows of this many columns fill the vector registers without spilling.
_PANEL = 64 if torch.backends.cpu.get_cpu_capability() == "AVX512" else 16

Kernel = Callable[..., Any]
Found = tuple[np.ndarray, ...]  # offsets, columns and values

# glibc hands freed memory back to the system, to be faulted in again on the next step, until it
# has once freed a block this large (M_MMAP_THRESHOLD in mallopt(3)). The block is never touched.
np.empty(30 * 2**20, np.uint8)


def compiled(kernel: Kernel, *variant: object) -> Kernel:
    # Numba names its cache files after the function. Processes that compile two variants under
    # one name at the same time can swap their files, so each variant has a name of its own.
    kernel.__qualname__ = "_".join(map(str, (kernel.__name__, *variant)))
    try:
        return numba.njit(cache=True, nogil=True)(kernel)
    except RuntimeError:  # neither the package nor the home folder can be written to
        return numba.njit(nogil=True)(kernel)


def _array(tensor: Tensor) -> np.ndarray:
    return (tensor.detach() if tensor.requires_grad else tensor).contiguous().numpy()


class _Columns(NamedTuple):
    """What a kernel is compiled for: ``width`` columns of a dense matrix.

    Attributes:
        is_whole: whether those are all, so that a shift finds each row.
        is_large: whether the matrix outgrows the caches, so that rows are best fetched ahead.
    """

    width: int
    is_whole: bool
    is_large: bool
    itemsize: int

    @classmethod
    def of(cls, dense: np.ndarray, first: int, most: int) -> "_Columns":
        width = min(most, dense.shape[1] - first)
        return cls(width, width == dense.shape[1], dense.nbytes > _CACHED_BYTES, dense.itemsize)


@cache
def _product_kernel(variant: _Columns, layout: Layout) -> Kernel:
    width, is_whole, is_large, _ = variant
    gathers, scatters = Layout.PLAIN in layout, Layout.TRANSPOSED in layout

    def product(pattern: Any, values: Any, dense: Any, out: Any, first: int, rows: Any) -> None:
        (offsets, columns), zero = pattern, splat(out.dtype.type(0), width)
        stride, first = (width, 0) if is_whole else (dense.shape[1], first)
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
                weight = splat(values[entry], width)
                if gathers:
                    even, odd = odd, even + weight * load(dense, there, width)
                if scatters:
                    store(out, there, load(out, there, width) + weight * own)
            if gathers:  # overwrites what a diagonal entry scattered, so that it counts once
                store(out, here, even + odd)

    return compiled(product, *variant, layout.name)


@cache
def _sampled_kernel(variant: _Columns, layout: Layout) -> Kernel:
    width, is_whole, is_large, _ = variant
    plain, mirrored = Layout.PLAIN in layout, Layout.TRANSPOSED in layout

    def sampled(pattern: Any, left: Any, right: Any, out: Any, first: int, rows: Any) -> None:
        offsets, columns = pattern
        stride, first = (width, 0) if is_whole else (left.shape[1], first)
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
                out[entry] = out[entry] + total(terms) if first else total(terms)

    return compiled(sampled, *variant, layout.name)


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
    _resize_kernel(_array(dense), out.numpy())
    return out


def _aligned(pattern: Pattern, width: int) -> int:
    """The width to work at. With long rows, whole registers and cache lines pay for two copies."""
    if width <= 1 or len(pattern) <= _LONG_ROWS * pattern.shape[0]:
        return width
    return width + -width % min(_LINE, 1 << (width - 1).bit_length())


@cache
def _pool(threads: int, process: int) -> ThreadPoolExecutor:
    """One for each process, as a fork inherits no threads."""
    return ThreadPoolExecutor(threads)


def _threads(entries: int, width: int) -> int:
    """As many as torch has, if there is enough work. Their number changes no bit of a result."""
    return max(1, min(torch.get_num_threads(), entries * max(width, _LINE) // _WORK_PER_THREAD))


def _each(work: Callable[..., Any], parts: Iterable[Any], threads: int) -> list[Any]:
    spread = map if threads == 1 else _pool(torch.get_num_threads(), os.getpid()).map
    return list(spread(lambda part: work(*part), parts))


def _row_shares(pattern: Pattern, threads: int) -> Iterable[tuple[int, int]]:
    """The first row of each thread and the one past its last, for equally many entries."""
    cuts = (len(pattern) * part // threads for part in range(1, threads))
    return itertools.pairwise(
        [0, *(int(pattern.arrays[0].searchsorted(cut)) for cut in cuts), pattern.shape[0]]
    )


def product(pattern: Pattern, layout: Layout, values: Tensor, dense: Tensor) -> Tensor:
    """Threads share the rows, or the columns if any row may add to any other."""
    given, only_gathers = dense.shape[1], layout is Layout.PLAIN
    dense = _resized(dense, width := _aligned(pattern, given))
    out = (dense.new_empty if only_gathers else dense.new_zeros)(pattern.shape_in(layout)[0], width)
    arrays = pattern.arrays, _array(values), _array(dense), out.numpy()
    step, every_row = _WIDEST, (0, pattern.shape[0])
    threads = _threads(len(pattern), width) if only_gathers or width % _LINE == 0 else 1

    def part(first: int, rows: tuple[int, int]) -> None:
        _product_kernel(_Columns.of(arrays[2], first, step), layout)(*arrays, first, rows)

    if (
        0 < width <= step and threads == 1
    ):  # the usual case, where Python's share of the time counts
        part(0, every_row)
    elif only_gathers:
        shares = _row_shares(pattern, threads)
        _each(part, itertools.product(range(0, width, step), shares), threads)
    else:
        while step * threads > width and step > _LINE and threads > 1:
            step //= 2
        _each(part, ((first, every_row) for first in range(0, width, step)), threads)
    return _resized(out, given)


def sampled(pattern: Pattern, layout: Layout, left: Tensor, right: Tensor) -> Tensor:
    """Threads share the rows."""
    width, is_gram = _aligned(pattern, left.shape[1]), left is right
    left = _resized(left, width)
    right, out = left if is_gram else _resized(right, width), left.new_empty(len(pattern))
    arrays = pattern.arrays, _array(left), _array(right), out.numpy()

    def part(*rows: int) -> None:
        for first in range(0, width, _WIDEST):
            _sampled_kernel(_Columns.of(arrays[2], first, _WIDEST), layout)(*arrays, first, rows)

    threads = _threads(len(pattern), width)
    _each(part, _row_shares(pattern, threads), threads)
    return out if width else out.zero_()


@cache
def _scan_kernel(width: int, dtype: torch.dtype) -> Kernel:
    def scan(
        left: Any, panels: Any, floor: Any, among: Any, tile: Any, found: Any, top: int
    ) -> int:
        """Scan from row ``top`` until ``found`` may overflow; return the next row to scan."""
        (names, starts), (offsets, columns, values) = among, found
        size, rank, stride = len(starts), left.shape[1], tile.shape[1]
        zero = splat(left.dtype.type(0), width)
        while top < size and offsets[top] + tile.size <= len(columns):
            last = size - 1  # which stands in for the rows that the last four lack
            rows = top, min(top + 1, last), min(top + 2, last), min(top + 3, last)
            for panel in range(starts[top : top + 4].min() // width, len(panels)):
                a = b = c = d = zero
                for k in range(rank):
                    lanes = load(panels, (panel * rank + k) * width, width)
                    a += lanes * splat(left[rows[0], k], width)
                    b += lanes * splat(left[rows[1], k], width)
                    c += lanes * splat(left[rows[2], k], width)
                    d += lanes * splat(left[rows[3], k], width)
                store(tile, panel * width, a)
                store(tile, panel * width + stride, b)
                store(tile, panel * width + 2 * stride, c)
                store(tile, panel * width + 3 * stride, d)
            for row in range(top, min(top + 4, size)):
                count, scores, first = offsets[row], tile[row - top], starts[row]
                for start in range(first - first % width, stride, width):
                    bits = bits_at_least(load(scores, start, width), splat(floor, width))
                    while bits:
                        column = start + lowest_bit(bits)
                        bits &= bits - 1
                        columns[uint64(count)] = names[uint64(column)]
                        values[uint64(count)] = scores[uint64(column)]
                        count += column >= first
                offsets[row + 1] = count
            top += 4
        return top

    return compiled(scan, width, dtype.itemsize)


def scan(
    left: Tensor, right: Tensor, floor: float, limit: int, names: Tensor, starts: Tensor
) -> tuple[Pattern, Tensor] | None:
    """Threads share the rows."""
    size, spare = len(left), -len(right) % _PANEL
    # A pair takes a sixteenth of the time that an entry of a product does.
    threads = _threads(int((len(right) - starts).sum()) // 16, left.shape[1])
    # The spare columns come first, where no row starts.
    right, names, starts = pad(right, (0, 0, spare, 0)), pad(names, (spare, 0)), starts + spare
    panels = _array(right.reshape(-1, _PANEL, right.shape[1]).transpose(1, 2))
    kernel, counts = _scan_kernel(_PANEL, left.dtype), {}

    def part(first: int, last: int) -> Found | None:
        tile, among = (
            _array(left.new_empty(4, len(right))),
            (_array(names), _array(starts[first:last])),
        )
        inputs = _array(left[first:last]), panels, tile.dtype.type(floor), among, tile
        offsets, row, count = np.zeros(last - first + 1, np.int64), 0, 0
        found: Found = offsets, offsets[:0], tile[0, :0]
        room = min(max(limit, 0), 2**20)
        while row < last - first:
            _, columns, values = found
            found = offsets, *(np.empty(room + tile.size, old.dtype) for old in (columns, values))
            found[1][:count], found[2][:count] = columns[:count], values[:count]
            row = min(kernel(*inputs, found, row), last - first)
            count = counts[first] = int(offsets[row])
            if sum([*counts.values()]) > limit:
                return None
            # Room for the remaining rows, if they hold a little more than those so far.
            room = min(limit, max(2 * count, int(1.1 * count * (last - first) / row)))
        return offsets, found[1][:count], found[2][:count]

    cuts = [size * part // threads for part in range(threads + 1)]
    parts = _each(part, itertools.pairwise(cuts), threads)
    if any(found is None for found in parts):
        return None
    if threads > 1:
        offsets, *entries = zip(*parts, strict=True)
        lengths = np.concatenate([[0], *map(np.diff, offsets)])
        parts = [(lengths.cumsum(), *map(np.concatenate, entries))]
    return _first_entries(parts[0], (size, size))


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

    return compiled(compact, dtype.itemsize)


def compact(pattern: Pattern, values: Tensor, floor: float) -> tuple[Pattern, Tensor]:
    given = tuple(map(_array, (pattern.offsets, pattern.columns, values)))
    kept = np.zeros_like(given[0]), np.empty_like(given[1]), np.empty_like(given[2])
    _compact_kernel(values.dtype)(*given, given[2].dtype.type(floor), kept)
    return _first_entries(kept, pattern.shape)


def _first_entries(found: Found, shape: tuple[int, int]) -> tuple[Pattern, Tensor]:
    offsets, columns, values = found
    used = slice(offsets[-1])
    pattern = Pattern(torch.from_numpy(offsets), torch.from_numpy(columns[used]), shape)
    return pattern, torch.from_numpy(values[used])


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
    found = np.zeros((dense.shape[1], pattern.shape[0]), np.int64)
    orders, weights = np.argsort(_array(dense.T)), weights.index_select(0, order)
    _median_kernel(dense.dtype)(orders, *by_column.arrays, _array(weights), found)
    return torch.from_numpy(found).T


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
