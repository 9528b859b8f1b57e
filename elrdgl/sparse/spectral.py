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


def leading_eigenpairs(
    matrix: SparseMatrix, rank: int, tolerance: float = 1e-9
) -> tuple[Tensor, Tensor]:
    """The eigenvalues (rank,) of largest magnitude, largest first, and their vectors (n, rank).

    These are the truncated SVD: ``S = |values|``, ``U = vectors`` and ``V = U sign(values)``.
    """
    rows, size = matrix.to_scipy().astype(np.float64), matrix.shape[0]
    if rows.nnz == 0:
        values, vectors = np.zeros(rank), np.eye(size, rank)
    elif 2 * rank + 1 >= size:  # the Lanczos basis would be the whole space
        values, vectors = scipy.linalg.eigh(rows.toarray())
    else:
        values, vectors = eigsh(rows, rank, which="LM", tol=tolerance, rng=0)
    order = np.argsort(-np.abs(values), kind="stable")[:rank]
    return (
        torch.from_numpy(values[order]).to(matrix.values),
        torch.from_numpy(np.ascontiguousarray(vectors[:, order])).to(matrix.values),
    )


def shrink_spectrum(matrix: Tensor, amount: float) -> None:
    """The nuclear norm's proximal step on a dense symmetric matrix, in place.

    Each singular value goes down by ``amount``, but not below 0. Every eigenvalue above ``amount``
    moves alike, so ``M - amount I`` needs correcting only along the other eigenvectors.
    """
    if not matrix.is_cpu:
        values, vectors = torch.linalg.eigh(matrix)
    else:  # SciPy's LAPACK is the faster; the transpose is the same matrix in its order
        found = scipy.linalg.eigh(matrix.numpy().T, driver="evd", check_finite=False)
        values, vectors = map(torch.from_numpy, found)
    below = int((values < amount).sum())
    root = vectors[:, :below] * (amount - values[:below].clamp(min=-amount)).sqrt()
    # NumPy sees that a product with its own transpose needs only half the work.
    matrix += torch.from_numpy(root.numpy() @ root.numpy().T) if root.is_cpu else root @ root.T
    matrix.diagonal().sub_(amount)
