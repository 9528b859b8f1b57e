"""Low-rank estimates of the features and of the structure: one unit vector per node."""

import numpy as np
import scipy.sparse as sp
import torch
from torch import Tensor
from torch.nn.functional import normalize

from elrdgl.sparse.matrix import Features, SparseMatrix
from elrdgl.sparse.similarity import unit_rows
from elrdgl.sparse.spectral import leading_eigenpairs

DEFAULT_RANK = 256
_POWER_STEPS = 4
_SPARE_COLUMNS = 32
_WORDS_BELOW_DENSITY = 0.5
_LABELLED_EDGE_WEIGHT = 0.02


def _directions(rows: Tensor) -> Tensor:
    return normalize(rows - rows.mean(0))


def _weighted(features: sp.csr_array, device: torch.device) -> Features:
    """TF-IDF for sparse counts; standard scores for anything else."""
    nodes, width = features.shape
    if features.nnz < _WORDS_BELOW_DENSITY * nodes * width:
        rarity = 1 + np.log((1 + nodes) / (1 + np.bincount(features.indices, minlength=width)))
        words = unit_rows(features @ sp.diags_array(rarity))
        return SparseMatrix.from_scipy(words.astype(np.float32)).to(device)
    columns = torch.tensor(features.toarray(), device=device)
    return (columns - columns.mean(0)) / columns.std(0).clamp(min=1e-12)


def feature_axes(features: sp.csr_array, rank: int, generator: torch.Generator) -> Tensor:
    """``V_d`` from a randomised SVD, (features, rank), with the leading axis last."""
    matrix = _weighted(features, generator.device)
    shape = matrix.shape[1], min(rank + _SPARE_COLUMNS, *matrix.shape)
    basis = torch.randn(shape, generator=generator, device=generator.device)
    for _ in range(_POWER_STEPS):
        basis = torch.linalg.qr(matrix.T @ (matrix @ basis)).Q
    rows = matrix @ basis
    return basis @ torch.linalg.eigh(rows.T @ rows).eigenvectors[:, -rank:]


def feature_embedding(features: sp.csr_array, axes: Tensor) -> Tensor:
    """The rows of ``U_d S_d``, centred and of unit length, (nodes, rank)."""
    return _directions(_weighted(features, axes.device) @ axes)


def in_edges(adjacency: SparseMatrix) -> SparseMatrix:
    """The graph, scaled so that its mean weight is 1."""
    return adjacency.with_values(adjacency.values / adjacency.values.mean())


def structure_matrix(adjacency: SparseMatrix, labelled: Tensor) -> SparseMatrix:
    """The normalised graph, nearly without the edges of ``labelled`` (nodes,), a boolean mask.

    Those are the edges that an attacker gains most from, and communities show without them.
    Adding half the mean degree keeps small, loose groups out of the leading eigenvectors.
    """
    touched = labelled[adjacency.pattern.rows] | labelled[adjacency.pattern.columns]
    edges = adjacency.with_values(adjacency.values * torch.where(touched, _LABELLED_EDGE_WEIGHT, 1))
    degrees = edges.row_sums()
    scale = (degrees + degrees.mean() / 2).clamp(min=1e-12).rsqrt()[:, None]
    return edges.with_values(edges.values * edges.dots(scale, scale))


def structure_basis(matrix: SparseMatrix, rank: int) -> Tensor:
    """The leading eigenvectors of ``matrix + I``, (nodes, rank)."""
    # The shift favours positive eigenvalues; of a normalised graph it leaves no negative one.
    return leading_eigenpairs(matrix.detach().with_loops(), min(rank, matrix.shape[0]), 1e-4)[1]


def structure_embedding(matrix: SparseMatrix, basis: Tensor) -> Tensor:
    """Each node's place among the communities, (nodes, rank); differentiable in ``matrix``."""
    return _directions(normalize(matrix @ basis))
