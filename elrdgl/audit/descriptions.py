"""Plain descriptions of each node, which no defense has a say in: evidence for labels and edges."""

import numpy as np
import scipy.sparse as sp
from sklearn.feature_extraction.text import TfidfTransformer
from sklearn.preprocessing import StandardScaler, normalize
from sklearn.utils.extmath import randomized_svd

_RANK = 128
_WORDS_BELOW_DENSITY = 0.5
_POWER_STEPS = 15
_HOPS, _TELEPORT = 5, 0.2


def feature_embedding(features: sp.csr_array) -> np.ndarray:
    """Centred unit rows (nodes, rank) from TF-IDF for sparse counts, else from standard scores."""
    is_sparse = features.nnz < _WORDS_BELOW_DENSITY * np.prod(features.shape)
    weighting = TfidfTransformer() if is_sparse else StandardScaler(copy=False)
    matrix = weighting.fit_transform(features if is_sparse else features.toarray())
    left, values, _ = randomized_svd(matrix, min(_RANK, *matrix.shape), n_iter=2, random_state=0)
    rows = left * values
    return normalize(rows - rows.mean(0)).astype(np.float32)


def normalised(adjacency: sp.csr_array, extra_degree: float = 1.0) -> sp.csr_array:
    """``D^-1/2 A D^-1/2``, with ``extra_degree`` added to each degree."""
    root = sp.diags_array((adjacency.sum(1) + extra_degree) ** -0.5)
    return sp.csr_array(root @ adjacency @ root, dtype=np.float32)


def community_embedding(adjacency: sp.csr_array, rank: int) -> np.ndarray:
    """Centred unit rows (nodes, rank) of about the leading eigenvectors.

    Adding the mean degree keeps small, loose groups out of them (Qin and Rohe, 2013).
    """
    size = adjacency.shape[0]
    matrix = normalised(adjacency, adjacency.sum() / size)
    basis = np.random.default_rng(0).standard_normal((size, min(rank, size)), np.float32)
    for _ in range(_POWER_STEPS):
        for _ in range(2):
            basis = matrix @ basis + basis / 4  # the shift favours positive eigenvalues
        basis = np.linalg.qr(basis).Q
    rows = normalize(basis)
    return normalize(rows - rows.mean(0))


def spread(adjacency: sp.csr_array, signal: np.ndarray) -> np.ndarray:
    """A few hops of personalised PageRank from ``signal`` (nodes, k)."""
    matrix, result = normalised(adjacency), signal
    for _ in range(_HOPS):
        result = (1 - _TELEPORT) * (matrix @ result) + _TELEPORT * signal
    return result
