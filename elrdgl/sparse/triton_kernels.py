"""The primitives for CUDA, in one launch each. ``torch_kernels`` has the same and defines them.

No sum is made by atomic additions, so every result repeats to the last bit.
"""

from typing import Any

import triton
import triton.language as tl
from torch import Tensor

from elrdgl.sparse.pattern import Layout, Pattern
from elrdgl.sparse.torch_kernels import budget_shift, compact, medians, peaks, scan

__all__ = ["budget_shift", "compact", "medians", "peaks", "product", "sampled", "scan"]

_TILE = 1024  # entries times columns
_FUSED = {"enable_fp_fusion": True}  # Triton 3.9 warns that this default will change


def _columns_at_once(width: int) -> int:
    """Each value is compiled by itself, so there are few."""
    return 8 if width <= 16 else 32


@triton.jit(do_not_specialize=["width", "heads", "gathers", "mirrors"])
def _product(  # type: ignore[no-untyped-def]
    offsets, columns, mirror_offsets, mirror_columns, mirror_places, values, dense, out,
    width, heads, gathers, mirrors, ENTRIES: tl.constexpr, COLUMNS: tl.constexpr,
):  # fmt: skip
    """Some columns of one head and row of the result, from that row of the pattern and of its transpose."""
    row, head, run = tl.program_id(0).to(tl.int64), tl.program_id(2), width // heads
    lanes = head * run + tl.program_id(1) * COLUMNS + tl.arange(0, COLUMNS)
    inside = lanes < (head + 1) * run
    total = tl.zeros((ENTRIES, COLUMNS), out.dtype.element_ty)
    if gathers != 0:
        start, end = tl.load(offsets + row), tl.load(offsets + row + 1)
        while start < end:
            entries = start + tl.arange(0, ENTRIES)
            used = entries < end
            there = tl.load(columns + entries, used, 0)
            weights = tl.load(values + entries * heads + head, used, 0)
            wanted = used[:, None] & inside[None, :]
            total += weights[:, None] * tl.load(dense + there[:, None] * width + lanes, wanted, 0)
            start += ENTRIES
    if mirrors != 0:
        counted = tl.where(gathers != 0, row, -1)  # an entry on the diagonal counts once
        start, end = tl.load(mirror_offsets + row), tl.load(mirror_offsets + row + 1)
        while start < end:
            entries = start + tl.arange(0, ENTRIES)
            used = entries < end
            there = tl.load(mirror_columns + entries, used, 0)
            weights = tl.load(
                values + tl.load(mirror_places + entries, used, 0) * heads + head, used, 0
            )
            wanted = (used & (there != counted))[:, None] & inside[None, :]
            total += weights[:, None] * tl.load(dense + there[:, None] * width + lanes, wanted, 0)
            start += ENTRIES
    tl.store(out + row * width + lanes, tl.sum(total, 0), inside)


def product(pattern: Pattern, layout: Layout, values: Tensor, dense: Tensor) -> Tensor:
    width, gathers, mirrors = dense.shape[1], Layout.PLAIN in layout, Layout.TRANSPOSED in layout
    out = dense.new_empty(pattern.shape_in(layout)[0], width)
    if not (len(pattern) and out.numel()):
        return out.zero_()
    mirror, places = pattern.transposed if mirrors else (pattern, pattern.columns)
    heads = values.shape[1] if values.ndim == 2 else 1
    step = _columns_at_once(width // heads)
    where = pattern.offsets, pattern.columns, mirror.offsets, mirror.columns, places
    operands = (tensor.contiguous() for tensor in (*where, values, dense))
    options: Any = width, heads, int(gathers), int(mirrors), _TILE // 32, step
    launch = _product[len(out), -(-width // heads // step), heads]
    launch(*operands, out, *options, num_warps=2, **_FUSED)
    return out


@triton.jit(do_not_specialize=["count", "width", "heads", "plain", "mirrored"])
def _sampled(  # type: ignore[no-untyped-def]
    rows, columns, left, right, out,
    count, width, heads, plain, mirrored, ENTRIES: tl.constexpr, COLUMNS: tl.constexpr,
):  # fmt: skip
    entries = tl.program_id(0).to(tl.int64) * ENTRIES + tl.arange(0, ENTRIES)
    used = entries < count
    row, column = tl.load(rows + entries, used, 0), tl.load(columns + entries, used, 0)
    total = tl.zeros((ENTRIES, COLUMNS), out.dtype.element_ty)
    head, run = tl.program_id(1), width // heads
    first = head * run
    while first < (head + 1) * run:
        lanes = first + tl.arange(0, COLUMNS)
        here, there = row[:, None] * width + lanes, column[:, None] * width + lanes
        wanted = used[:, None] & (lanes < (head + 1) * run)[None, :]
        if plain != 0:
            total += tl.load(left + here, wanted, 0) * tl.load(right + there, wanted, 0)
        if mirrored != 0:
            wanted &= (column != tl.where(plain != 0, row, -1))[:, None]
            total += tl.load(left + there, wanted, 0) * tl.load(right + here, wanted, 0)
        first += COLUMNS
    tl.store(out + entries * heads + head, tl.sum(total, 1), used)


def sampled(pattern: Pattern, layout: Layout, left: Tensor, right: Tensor, heads: int) -> Tensor:
    count, width = len(pattern), left.shape[1]
    out, step = left.new_empty(count * heads), _columns_at_once(width // heads)
    if not (count and width):
        return out.zero_()
    operands = (tensor.contiguous() for tensor in (pattern.rows, pattern.columns, left, right))
    acts = int(Layout.PLAIN in layout), int(Layout.TRANSPOSED in layout)
    options = count, width, heads, *acts, _TILE // step, step
    _sampled[-(-count * step // _TILE), heads](*operands, out, *options, **_FUSED)
    return out
