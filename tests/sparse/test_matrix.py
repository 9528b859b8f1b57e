import numpy as np
import pytest
import scipy.sparse as sp
import torch
from hypothesis import given
from hypothesis import strategies as st
from torch.testing import assert_close

from elrdgl.nn.graph import normalised_matrix
from elrdgl.sparse.matrix import SparseMatrix, inverse_power
from elrdgl.sparse.pattern import Layout
from elrdgl.sparse.similarity import pair_dots, similarity_tiles, unit_rows
from elrdgl.sparse.spectral import leading_eigenpairs, shrink_spectrum
from tests.helpers import dense_normalised, generator, random_graph


@given(st.integers(2, 30), st.integers(0, 100))
def test_symmetric_operations_match_dense(size, seed):
    matrix = random_graph(size, seed)
    dense, pairs = matrix.to_dense(), torch.randint(size, (9, 2), generator=generator(seed))
    assert_close(normalised_matrix(matrix).to_dense(), dense_normalised(dense))
    assert_close(matrix.at(pairs), dense[tuple(pairs.T)])
    assert_close(matrix.row(1), dense[1])
    assert_close(matrix.take_rows(pairs[:, 0]).to_dense(), dense[pairs[:, 0]])
    assert_close(matrix.select(matrix.values > 1).to_dense(), dense * (dense > 1))
    incidence, links = matrix.incidence().to_dense(), (dense > 0).double()
    assert_close(incidence.T @ incidence, links.sum(1).diag() - links)
    looped = matrix.with_loops(2)
    assert_close(
        SparseMatrix.from_scipy(looped.to_scipy(), Layout.SYMMETRIC).to_dense(), looped.to_dense()
    )


def test_an_isolated_node_normalises_to_zero_with_finite_gradients():
    values = torch.ones(1, requires_grad=True)
    matrix = SparseMatrix.symmetric(torch.tensor([[0, 1]]), values, 3)
    normalised = matrix.scaled(inverse_power(matrix.row_sums())[:, None])
    normalised.values.sum().backward()
    assert normalised.row_sums().tolist() == [1, 1, 0]
    assert values.grad.isfinite().all()


@pytest.mark.parametrize("rank", [1, 5, 25, 40])
def test_eigenpairs_are_the_truncated_svd(rank):
    matrix = random_graph(40)
    values, vectors = leading_eigenpairs(matrix, rank)
    left, singular, right = torch.linalg.svd(matrix.to_dense())
    assert_close(values.abs(), singular[:rank])
    assert_close(vectors * values @ vectors.T, left[:, :rank] * singular[:rank] @ right[:rank])


def test_shrinking_the_spectrum_is_the_nuclear_prox():
    matrix = random_graph(30).to_dense()
    left, singular, right = torch.linalg.svd(matrix)
    shrink_spectrum(matrix, 0.7)
    assert_close(matrix, left * (singular - 0.7).clamp(min=0) @ right)


def test_similarities_match_dense():
    rows = unit_rows(sp.random_array((1100, 16), density=0.2, rng=0, format="csr"))
    whole = torch.tensor((rows @ rows.T).toarray())
    assert set(np.round(whole.diag().numpy(), 9)) == {0, 1}
    tiles = [tile for _, tile in similarity_tiles(SparseMatrix.from_scipy(rows))]
    assert len(tiles) > 1
    assert_close(torch.cat(tiles), whole)
    pairs = torch.randint(1100, (50, 2), generator=generator())
    assert_close(pair_dots(rows, pairs), whole[tuple(pairs.T)])
