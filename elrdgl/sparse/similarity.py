"""Similarities between the feature rows of nodes, without an N x N array."""

from collections.abc import Iterator

import numpy as np
import scipy.sparse as sp
import torch
from torch import Tensor

from elrdgl.sparse.matrix import SparseMatrix, inverse_power

_TILE = 2**20
_ENTRIES_AT_ONCE = 2**24


def unit_rows(features: sp.csr_array) -> sp.csr_array:
    lengths = np.sqrt((features * features).sum(1))
    return sp.csr_array(sp.diags_array(1 / np.where(lengths > 0, lengths, 1)) @ features)


def pair_dots(features: sp.csr_array, pairs: Tensor) -> Tensor:
    """The dot product of the rows of each pair, (k,)."""
    ends = pairs.cpu().numpy()
    parts = 1 + len(ends) * features.nnz // (features.shape[0] * _ENTRIES_AT_ONCE)
    dots = [
        (features[part[:, 0]] * features[part[:, 1]]).sum(1) for part in np.array_split(ends, parts)
    ]
    return torch.tensor(np.concatenate(dots), device=pairs.device)


def pair_cosines(features: SparseMatrix, pairs: Tensor) -> Tensor:
    """The cosine of the rows of each pair, (k,), differentiable in ``features`` with sorted rows."""
    pattern, width, first = features.pattern, features.shape[1], features.take_rows(pairs[:, 0])
    keys = pattern.rows * width + pattern.columns
    wanted = pairs[first.pattern.rows, 1] * width + first.pattern.columns
    place = torch.searchsorted(keys, wanted).clamp_(max=len(keys) - 1)
    second = features.values.index_select(0, place) * (keys[place] == wanted)
    scale = inverse_power(features.with_values(features.values**2).row_sums())
    return first.with_values(first.values * second).row_sums() * scale[pairs].prod(1)


def similarity_tiles(rows: SparseMatrix) -> Iterator[tuple[Tensor, Tensor]]:
    """Some nodes (k,) at a time, with their rows of ``rows @ rows.T``, (k, nodes)."""
    size = rows.shape[0]
    for nodes in torch.arange(size, device=rows.values.device).split(
        max(64, _TILE // size // 64 * 64)
    ):
        yield nodes, (rows @ rows.take_rows(nodes).to_dense().T).T.contiguous()
