"""Low-rank estimates of the features and of the structure: one vector per node."""

from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch.nn.functional import normalize

from elrdgl.nn.graph import Nodes
from elrdgl.nn.layers import squared_lengths
from elrdgl.sparse.matrix import Features, SparseMatrix, inverse_power
from elrdgl.sparse.spectral import leading_eigenpairs

DEFAULT_RANK = 256
_POWER_STEPS = 4
_SPARE_COLUMNS = 32
_WORDS_BELOW_DENSITY = 0.5


class FeatureAxes(NamedTuple):
    """A truncated SVD of the weighted features: TF-IDF for sparse counts, else standard scores.

    Attributes:
        scale: (features,). shift: (features,) for standard scores, and empty for TF-IDF.
        axes: ``V_d``, (features, rank), with the leading axis last.
        centre: the mean row of ``U_d S_d``, (rank,). spread: that of its columns, (rank,).
    """

    scale: Tensor
    shift: Tensor
    axes: Tensor
    centre: Tensor
    spread: Tensor

    @classmethod
    def of(cls, nodes: Nodes, rank: int, generator: torch.Generator) -> "FeatureAxes":
        """By a randomised SVD."""
        size, width = nodes.sparse.shape
        if len(nodes.sparse.pattern) < _WORDS_BELOW_DENSITY * size * width:
            counts = nodes.sparse.pattern.columns.bincount(minlength=width)
            scale = 1 + ((1 + size) / (1 + counts)).log()
            shift = scale[:0]
        else:
            scale, shift = 1 / nodes.dense.std(0).clamp(min=1e-12), nodes.dense.mean(0)
        matrix = _weighted(nodes, scale, shift)
        shape = width, min(rank + _SPARE_COLUMNS, size, width)
        basis = torch.randn(shape, generator=generator, device=generator.device).to(nodes.device)
        for _ in range(_POWER_STEPS):
            basis = torch.linalg.qr(matrix.T @ (matrix @ basis)).Q
        rows = matrix @ basis
        turn = torch.linalg.eigh(rows.T @ rows).eigenvectors[:, -rank:]
        spread, centre = torch.std_mean(rows @ turn, 0, correction=0)
        return cls(scale, shift, basis @ turn, centre, spread)

    @classmethod
    def kept_in(cls, module: nn.Module) -> "FeatureAxes":
        return cls(*map(module.get_buffer, cls._fields))

    def leading(self, rank: int) -> "FeatureAxes":
        parts = (part[..., -rank:] for part in (self.axes, self.centre, self.spread))
        return FeatureAxes(self.scale, self.shift, *parts)

    def embed(self, nodes: Nodes, emphasis: float = 0.0) -> Tensor:
        """The rows of ``U_d S_d``, centred and no longer than 1, (nodes, rank).

        Each column is weighted by its spread to the power ``emphasis``. The length of a text says
        little, so it becomes 1. That of a row of measurements is only compressed.
        """
        weights = self.spread.pow(emphasis)
        rows = _weighted(nodes, self.scale, self.shift) @ self.axes
        # A node without a word stays at 0, and does not pull its neighbours away from the centre.
        is_moved = (rows.any(1, keepdim=True) | (len(self.shift) > 0)).to(rows)
        rows = rows.addcmul_(is_moved, self.centre, value=-1).mul_(weights)
        usual = (self.spread * weights).square().sum() if len(self.shift) else 0
        return rows * inverse_power(squared_lengths(rows) + usual)


def feature_axes(nodes: Nodes, rank: int, seed: int = 0) -> FeatureAxes:
    """For ``Nodes.memo``: every graph on the same nodes shares them."""
    return FeatureAxes.of(nodes, rank, torch.Generator().manual_seed(seed))


def _weighted(nodes: Nodes, scale: Tensor, shift: Tensor) -> Features:
    if len(shift):
        return (nodes.dense - shift) * scale
    if nodes.requires_grad and isinstance(nodes.features, Tensor):  # its zeros have gradients too
        return normalize(nodes.dense * scale)
    counts = nodes.sparse
    words = counts.values * scale.index_select(0, counts.pattern.columns)
    lengths = inverse_power(counts.with_values(words * words).row_sums())
    return counts.with_values(words * lengths.index_select(0, counts.pattern.rows))


def structure_matrix(adjacency: SparseMatrix) -> SparseMatrix:
    """The normalised graph.

    Adding half the mean degree keeps small, loose groups out of its leading eigenvectors.
    """
    degrees = adjacency.row_sums()
    return adjacency.scaled((degrees + degrees.mean() / 2).clamp(min=1e-12).rsqrt()[:, None])


def structure_basis(matrix: SparseMatrix, rank: int) -> Tensor:
    """The leading eigenvectors of ``matrix + I``, (nodes, rank)."""
    # The shift favours positive eigenvalues; of a normalised graph it leaves no negative one.
    shifted = matrix.detach().without_zeros().with_loops()
    return leading_eigenpairs(shifted, min(rank, matrix.shape[0]), 1e-4)[1]


def structure_embedding(matrix: SparseMatrix, basis: Tensor) -> Tensor:
    """Each node's place among the communities, (nodes, rank); differentiable in ``matrix``."""
    rows = normalize(matrix @ basis)
    return normalize(rows - rows.mean(0))
