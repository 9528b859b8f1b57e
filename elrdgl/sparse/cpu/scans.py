"""The entries that reach a floor: of a product of two factors, or of a list."""

from functools import cache
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np
import torch
from numpy import uint64
from torch import Tensor
from torch.nn.functional import pad

from elrdgl.sparse.cpu.launch import Kernel, array, compiled, each, thread_count
from elrdgl.sparse.cpu.simd import bits_at_least, load, lowest_bit, splat, store
from elrdgl.sparse.pattern import Pattern

# Four rows of this many columns fill the vector registers without spilling.
_PANEL = 64 if torch.backends.cpu.get_cpu_capability() == "AVX512" else 16
_FIRST_ROOM = 2**20  # entries


class _Found(NamedTuple):
    """Compressed rows that a kernel fills. There may be room to spare past the last offset."""

    offsets: np.ndarray
    columns: np.ndarray
    values: np.ndarray

    def with_room(self, count: int, room: int) -> "_Found":
        """A copy of the first ``count`` entries, in arrays of length ``room``."""
        columns, values = np.empty(room, self.columns.dtype), np.empty(room, self.values.dtype)
        columns[:count], values[:count] = self.columns[:count], self.values[:count]
        return _Found(self.offsets, columns, values)

    def trimmed(self) -> "_Found":
        used = slice(self.offsets[-1])
        return _Found(self.offsets, self.columns[used], self.values[used])

    def as_tensors(self, shape: tuple[int, int]) -> tuple[Pattern, Tensor]:
        offsets, columns, values = map(torch.from_numpy, self.trimmed())
        return Pattern(offsets, columns, shape), values


def _stacked(parts: list[_Found]) -> _Found:
    offsets, *entries = zip(*(part.trimmed() for part in parts), strict=True)
    lengths = np.concatenate([[0], *map(np.diff, offsets)])
    return _Found(lengths.cumsum(), *map(np.concatenate, entries))


@cache
def _scan_kernel(width: int, *dtypes: torch.dtype) -> Kernel:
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

    return compiled(scan, width, dtypes)


def scan(
    left: Tensor, right: Tensor, floor: float, limit: int, names: Tensor, starts: Tensor
) -> tuple[Pattern, Tensor] | None:
    """Threads share the rows."""
    size, spare = len(left), -len(right) % _PANEL
    # A pair takes a sixteenth of the time that an entry of a product does.
    threads = thread_count(int((len(right) - starts).sum()) // 16, left.shape[1])
    # The spare columns come first, where no row starts.
    right, names, starts = pad(right, (0, 0, spare, 0)), pad(names, (spare, 0)), starts + spare
    panels = array(right.reshape(-1, _PANEL, right.shape[1]).transpose(1, 2))
    kernel, counts = _scan_kernel(_PANEL, left.dtype, names.dtype), {}

    def scan_rows(first: int, last: int) -> _Found | None:
        rows, tile = array(left[first:last]), array(left.new_empty(4, len(right)))
        among = array(names), array(starts[first:last])
        found = _Found(np.zeros(len(rows) + 1, np.int64), among[0][:0], tile[0, :0])
        done, count, room = 0, 0, min(max(limit, 0), _FIRST_ROOM)
        while done < len(rows):
            found = found.with_room(count, room + tile.size)
            done = kernel(rows, panels, tile.dtype.type(floor), among, tile, tuple(found), done)
            count = counts[first] = int(found.offsets[min(done, len(rows))])
            if sum([*counts.values()]) > limit:
                return None
            # Room for the remaining rows, if they hold a little more than those so far.
            room = min(limit, max(2 * count, int(1.1 * count * len(rows) / done)))
        return found

    parts = each(scan_rows, pairwise(size * k // threads for k in range(threads + 1)), threads)
    if any(part is None for part in parts):
        return None
    return (_stacked(parts) if threads > 1 else parts[0]).as_tensors((size, size))


@cache
def _compact_kernel(*dtypes: torch.dtype) -> Kernel:
    def compact(given: Any, floor: Any, diagonal: Any, kept: Any) -> None:
        (offsets, columns, values), (kept_offsets, kept_columns, kept_values) = given, kept
        count = 0
        for row in range(len(diagonal)):
            kept_columns[count], kept_values[count] = row, diagonal[row]
            count += 1
            for entry in range(uint64(offsets[row]), uint64(offsets[row + 1])):
                value = values[entry]
                kept_columns[uint64(count)], kept_values[uint64(count)] = columns[entry], value
                count += value >= floor
            kept_offsets[row + 1] = count

    return compiled(compact, dtypes)


def compact(
    pattern: Pattern, values: Tensor, floor: float, diagonal: Tensor
) -> tuple[Pattern, Tensor]:
    given = _Found(*pattern.arrays, array(values))
    kept = given._replace(offsets=np.zeros_like(given.offsets))
    kept = kept.with_room(0, len(pattern) + len(diagonal))
    kernel = _compact_kernel(values.dtype, pattern.columns.dtype)
    kernel(tuple(given), given.values.dtype.type(floor), array(diagonal), tuple(kept))
    return kept.as_tensors(pattern.shape)
