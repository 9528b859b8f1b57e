"""The primitives in plain torch, for any device. The other kernels are tested against these."""

import torch
from torch import Tensor
from torch.nn.functional import embedding_bag, pad

from elrdgl.sparse.pattern import Layout, Pattern

# The most elements in one temporary.
_TILE = 2**26


def product(pattern: Pattern, layout: Layout, values: Tensor, dense: Tensor) -> Tensor:
    """``M @ dense``, where M has ``values`` on ``pattern``; head by head if they are (nnz, heads)."""
    if values.ndim == 2:
        heads = zip(values.T, dense.tensor_split(values.shape[1], 1), strict=True)
        return torch.cat([product(pattern, layout, *head) for head in heads], 1)

    def gather(where: Pattern, weights: Tensor) -> Tensor:
        # A sum per row, not a scatter: atomic adds on a GPU would not repeat exactly.
        starts = where.offsets[:-1]
        return embedding_bag(where.columns, dense, starts, mode="sum", per_sample_weights=weights)

    if layout is Layout.PLAIN:
        return gather(pattern, values)
    transposed, order = pattern.transposed
    if layout is Layout.TRANSPOSED:
        return gather(transposed, values[order])
    off_diagonal = values * (pattern.rows != pattern.columns)
    return gather(pattern, values) + gather(transposed, off_diagonal[order])


def sampled(pattern: Pattern, layout: Layout, left: Tensor, right: Tensor, heads: int) -> Tensor:
    """For each stored entry and head, the sum of ``left @ right.T`` over the places where it acts."""
    out, step = left.new_zeros(len(pattern), heads), _TILE // left.shape[1]
    left, right = left.unflatten(1, (heads, -1)), right.unflatten(1, (heads, -1))
    for start in range(0, len(pattern), step):
        part = slice(start, start + step)
        rows, columns = pattern.rows[part], pattern.columns[part]
        if Layout.PLAIN in layout:
            out[part] += (left[rows] * right[columns]).sum(2)
        if Layout.TRANSPOSED in layout:
            mirrored = (left[columns] * right[rows]).sum(2)
            out[part] += (
                mirrored * (rows != columns)[:, None] if Layout.PLAIN in layout else mirrored
            )
    return out.flatten()


def scan(
    left: Tensor, right: Tensor, floor: float, limit: int, names: Tensor, starts: Tensor
) -> tuple[Pattern, Tensor] | None:
    """``left[i] . right[j]`` at (i, ``names[j]``), if it reaches ``floor`` and j >= ``starts[i]``."""
    step = max(1, _TILE // max(1, len(right)))
    column = torch.arange(len(right), device=left.device)
    found = []
    for start in range(0, len(left), step):
        part = slice(start, start + step)
        tile = left[part] @ right.T
        rows, columns = ((column >= starts[part, None]) & (tile >= floor)).nonzero().unbind(1)
        found.append((rows + start, names[columns], tile[rows, columns]))
        limit -= len(rows)
        if limit < 0:
            return None
    rows, columns, values = map(torch.cat, zip(*found, strict=True))
    return Pattern.from_rows(rows, columns, (len(left), len(left))), values


def compact(
    pattern: Pattern, values: Tensor, floor: float, diagonal: Tensor
) -> tuple[Pattern, Tensor]:
    """In each row, its entry of the ``diagonal`` and then those whose value reaches ``floor``."""
    kept, entries = pattern.select(values >= floor)
    nodes = torch.arange(len(diagonal), device=values.device)
    rows, order = torch.cat([nodes, kept.rows]).sort(stable=True)
    columns, values = torch.cat([nodes, kept.columns]), torch.cat([diagonal, values[entries]])
    return Pattern.from_rows(rows, columns[order], pattern.shape), values[order]


def peaks(pattern: Pattern, values: Tensor) -> Tensor:
    """For each entry, the largest of the ``values`` in its row."""
    largest = torch.segment_reduce(values, "max", offsets=pattern.offsets, unsafe=True)
    return largest.index_select(0, pattern.rows)


def medians(pattern: Pattern, weights: Tensor, dense: Tensor) -> Tensor:
    """In each row and column, the first entry by size at which the weights reach a half."""
    columns, weights = (each.view(pattern.shape[0], -1) for each in (pattern.columns, weights))
    found = []
    for part in dense.T.split(max(1, _TILE // len(pattern))):
        order = part[:, columns].argsort(dim=2, stable=True)
        below = weights.expand_as(order).gather(2, order).cumsum(2) < 0.5
        middle = order.gather(2, below[..., :-1].sum(2, keepdim=True))
        found.append(columns.gather(1, middle[..., 0].T))
    return torch.cat(found, dim=1)


def budget_shift(values: Tensor, budget: float) -> Tensor:
    """Exactly, and with no decision for the host: the sum is linear in mu between its kinks."""
    ascending = pad(values.double().sort().values, (1, 0), value=-torch.inf)
    tails = pad(ascending[1:].flip(0).cumsum(0).flip(0), (0, 1))
    kinks = torch.cat([ascending, ascending - 1]).clamp_(min=0)
    # clip(x, 0, 1) = relu(x) - relu(x - 1)
    cuts = torch.stack([kinks, kinks + 1])
    first = torch.searchsorted(ascending, cuts) - 1
    totals = torch.sub(*(tails[first] - (len(values) - first) * cuts))
    over = totals > budget
    low, high = torch.where(over, kinks, 0).max(), torch.where(over, torch.inf, kinks).min()
    above, below = torch.where(over, totals, torch.inf).min(), torch.where(over, 0, totals).max()
    return torch.lerp(high, low, (budget - below) / (above - below))
