"""The truncated SVD of a symmetric matrix."""

import numpy as np
import scipy.linalg
import torch
from scipy.sparse.linalg import eigsh
from torch import Tensor

from elrdgl.errors import InputError
from elrdgl.sparse.matrix import SparseMatrix


def resolve_rank(rank: int | None, default: int, num_nodes: int) -> int:
    """``rank`` if the graph allows it. None means ``default``, or less on a very small graph."""
    if rank is None:
        return min(default, max(1, num_nodes // 4))
    if rank > num_nodes:
        raise InputError(f"rank is {rank}, but the graph has {num_nodes} nodes. Lower the rank.")
    return rank


def leading_eigenpairs(matrix: SparseMatrix, rank: int) -> tuple[Tensor, Tensor]:
    """The eigenvalues (rank,) of largest magnitude, largest first, and their vectors (n, rank).

    These are the truncated SVD: ``S = |values|``, ``U = vectors`` and ``V = U sign(values)``.
    """
    rows, size = matrix.to_scipy().astype(np.float64), matrix.shape[0]
    if rows.nnz == 0:
        values, vectors = np.zeros(rank), np.eye(size, rank)
    elif 2 * rank + 1 >= size:  # the Lanczos basis would be the whole space
        values, vectors = scipy.linalg.eigh(rows.toarray())
    else:
        values, vectors = eigsh(rows, rank, which="LM", tol=1e-9, rng=0)
    order = np.argsort(-np.abs(values), kind="stable")[:rank]
    return (
        torch.from_numpy(values[order]).to(matrix.values),
        torch.from_numpy(np.ascontiguousarray(vectors[:, order])).to(matrix.values),
    )
