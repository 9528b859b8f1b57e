from functools import partial
from importlib.util import find_spec
from types import SimpleNamespace

import loky
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from torch.testing import assert_close

import elrdgl.sparse
from elrdgl.sparse import cpu, primitives, torch_kernels
from elrdgl.sparse.cpu import launch, products
from elrdgl.sparse.matrix import SparseMatrix
from elrdgl.sparse.pattern import Layout, Pattern
from elrdgl.sparse.primitives import product, sampled, scan
from tests.helpers import generator, needs_cuda, random_graph

both_kernels = pytest.mark.parametrize("kernels", [cpu, torch_kernels])
seeds, sizes = st.integers(0, 1000), st.integers(1, 90)


def random_matrix(rows, columns, layout, seed, density):
    source = generator(seed)
    mask = (
        torch.rand(rows, rows if layout is Layout.SYMMETRIC else columns, generator=source)
        < density
    )
    places = (mask.triu() if layout is Layout.SYMMETRIC else mask).nonzero()
    values = torch.randn(len(places), generator=source)
    return SparseMatrix(Pattern.from_rows(*places.T, tuple(mask.shape)), values, layout)


@both_kernels
@pytest.mark.parametrize("layout", [Layout.PLAIN, Layout.TRANSPOSED, Layout.SYMMETRIC])
@given(sizes, sizes, st.sampled_from([1, 3, 16, 67]), seeds, st.sampled_from([0, 0.1, 0.9]))
def test_product_and_sampled_match_dense(kernels, layout, rows, columns, width, seed, density):
    matrix = random_matrix(rows, columns, layout, seed, density)
    left, right = (
        torch.randn(size, width, generator=generator(seed + size)) for size in matrix.shape
    )
    out = kernels.product(matrix.pattern, layout, matrix.values, right)
    assert_close(out, matrix.to_dense() @ right, atol=1e-4, rtol=1e-4)

    values = matrix.values.clone().requires_grad_()
    (matrix.with_values(values).to_dense() * (left @ right.T)).sum().backward()
    out = kernels.sampled(matrix.pattern, layout, left, right, 1)
    assert_close(out, values.grad, atol=1e-4, rtol=1e-4)


@both_kernels
@pytest.mark.parametrize(("heads", "run"), [(8, 8), (3, 5), (5, 20), (2, 70)])
def test_each_head_has_its_own_values_and_columns(kernels, heads, run):
    matrix, source = random_matrix(30, 30, Layout.SYMMETRIC, 0, 0.2), generator()
    where, values = (
        (matrix.pattern, matrix.layout),
        torch.randn(len(matrix.pattern), heads, generator=source),
    )
    left, right = torch.randn(2, 30, heads, run, generator=source)
    images = kernels.product(*where, values, right.flatten(1)).view_as(right)
    dots = kernels.sampled(*where, left.flatten(1), right.flatten(1), heads).view_as(values)
    for head in range(heads):
        whole = matrix.with_values(values[:, head]).to_dense()
        assert_close(images[:, head], whole @ right[:, head])
        assert_close(dots[:, head], torch_kernels.sampled(*where, left[:, head], right[:, head], 1))


@both_kernels
@given(sizes, st.sampled_from([1, 3, 8]), seeds)
def test_a_peak_is_the_largest_value_of_its_row(kernels, size, width, seed):
    pattern = random_matrix(size, 9, Layout.PLAIN, seed, 0.3).pattern
    values = torch.randn(len(pattern), width, generator=generator(seed))
    for row, peak in zip(pattern.rows, kernels.peaks(pattern, values), strict=True):
        assert torch.equal(peak, values[pattern.rows == row].amax(0))


@both_kernels
@given(st.integers(1, 200), st.integers(1, 9), st.integers(-3, 6), seeds)
def test_scan_and_compact_match_dense(kernels, size, rank, floor, seed):
    # Whole numbers, so that entries exactly on the floor are common and rounding plays no part.
    left, right = torch.randint(-2, 3, (2, size, rank), generator=generator(seed)).float()
    names = torch.randperm(size, generator=generator(seed))[seed % (size + 1) :].sort().values
    starts = torch.randint(len(names) + 1, (size,), generator=generator(seed))
    whole, searched = left @ right.T, torch.zeros(size, size, dtype=torch.bool)
    searched[:, names] = torch.arange(len(names)) >= starts[:, None]
    wanted = (whole >= floor) & searched
    count = int(wanted.sum())

    found = SparseMatrix(*kernels.scan(left, right[names], floor, count, names, starts))
    assert torch.equal(found.pairs, wanted.nonzero())
    assert torch.equal(found.values, whole[wanted])
    assert kernels.scan(left, right[names], floor, count - 1, names, starts) is None

    diagonal = torch.arange(size) - 5.0
    fewer = SparseMatrix(*kernels.compact(found.pattern, found.values, floor + 2, diagonal))
    assert len(fewer.pattern) == size + (wanted & (whole >= floor + 2)).sum()
    assert torch.equal(fewer.to_dense(), whole * (wanted & (whole >= floor + 2)) + diagonal.diag())
    assert torch.equal(fewer.values[fewer.pattern.offsets[:-1]], diagonal)


def test_scan_grows_its_buffers():
    rows = torch.ones(1600, 1)
    pattern, values = scan(rows, rows, 1, 10**7)
    assert torch.equal(SparseMatrix(pattern, values).pairs, torch.triu_indices(1600, 1600, 1).T)


@pytest.mark.parametrize("width", [3, 64])
def test_threads_and_prefetching_change_no_bit(width, monkeypatch):
    matrix = random_graph(90, density=0.3).with_loops()
    left, right = torch.randn(2, 90, width, generator=generator(), dtype=torch.float64)

    def both():
        found, rows = SparseMatrix(*scan(left, right, 0.5, 10**6)), matrix.compressed()
        dots = sampled(matrix.pattern, matrix.layout, left, right)
        return matrix @ left, rows @ left, dots, found.pairs, found.values

    alone = both()
    monkeypatch.setattr(launch, "_WORK_PER_THREAD", 1)
    monkeypatch.setattr(products, "_CACHED_BYTES", 0)
    monkeypatch.setattr(torch, "get_num_threads", lambda: 3)
    assert all(map(torch.equal, both(), alone))


@pytest.mark.parametrize(("layout", "heads"), [(Layout.PLAIN, 3), (Layout.SYMMETRIC, None)])
def test_first_and_second_derivatives(layout, heads):
    matrix = random_graph(7, density=0.5).with_loops()
    values = matrix.values[:, None].repeat(1, heads) if heads else matrix.values
    left, right = torch.randn(2, 7, 3, generator=generator(), dtype=torch.float64).requires_grad_()
    for function, first in (
        (product, values.requires_grad_()),
        (partial(sampled, heads=heads), left),
    ):
        assert torch.autograd.gradcheck(partial(function, matrix.pattern, layout), (first, right))
        assert torch.autograd.gradgradcheck(
            partial(function, matrix.pattern, layout), (first, right)
        )


def test_gram_is_sampled_with_one_factor():
    matrix = random_graph(7, density=0.5)
    rows = torch.randn(7, 3, generator=generator(), dtype=torch.float64).requires_grad_()
    assert_close(primitives.gram(matrix.pattern, rows), matrix.dots(rows, rows))
    assert torch.autograd.gradcheck(partial(primitives.gram, matrix.pattern), rows)
    assert torch.autograd.gradgradcheck(partial(primitives.gram, matrix.pattern), rows)


def test_wrong_operands_never_reach_a_kernel():
    matrix = random_graph(5)
    with pytest.raises(ValueError, match="cannot multiply"):
        matrix @ torch.ones(4, 2).double()
    with pytest.raises(ValueError, match="not factors"):
        matrix.dots(torch.ones(5, 2), torch.ones(5, 3))
    with pytest.raises(TypeError, match="differ in type"):
        matrix @ torch.ones(5, 2)


@both_kernels
@given(st.integers(1, 30), st.integers(1, 9), seeds)
def test_a_median_is_where_the_weights_reach_a_half(kernels, size, count, seed):
    source = generator(seed)
    columns = torch.rand(size, 12, generator=source).argsort()[:, :count]
    weights = torch.rand(size, count, generator=source).double().softmax(1)
    dense = torch.randn(12, 3, generator=source).double()
    pattern = Pattern(count * torch.arange(size + 1), columns.flatten(), (size, 12))
    medians = dense.gather(0, kernels.medians(pattern, weights.flatten(), dense))[:, None]
    below, up_to = dense[columns] < medians, dense[columns] <= medians
    assert ((weights[..., None] * below).sum(1) < 0.5).all()
    assert ((weights[..., None] * up_to).sum(1) >= 0.5).all()


@both_kernels
@given(st.lists(st.floats(-5, 5) | st.sampled_from([0, 1, 2.5]), max_size=50), st.integers(1, 20))
def test_the_shift_is_the_least_that_meets_the_budget(kernels, values, budget):
    values = torch.tensor(values, dtype=torch.float64)
    shift = kernels.budget_shift(values, budget)
    assert (values - shift).clamp(0, 1).sum() <= budget + 1e-9
    assert shift == 0 or (values - shift + 1e-4).clamp(0, 1).sum() > budget - 1e-9


def test_kernels_that_are_wrong_on_this_machine_are_not_used(monkeypatch):
    choose = partial(primitives._cuda_kernels.__wrapped__, torch.device("cpu"))
    stand_in = SimpleNamespace(product=cpu.product, sampled=cpu.sampled)
    monkeypatch.setattr(primitives, "find_spec", lambda name: True)
    monkeypatch.setattr(elrdgl.sparse, "triton_kernels", stand_in, raising=False)
    assert choose() is stand_in
    stand_in.product = lambda pattern, layout, values, dense: dense
    with pytest.warns(UserWarning, match="slower kernels"):
        assert choose() is torch_kernels


def compare_tritons_kernels():
    from elrdgl.sparse import triton_kernels

    for layout in (Layout.PLAIN, Layout.TRANSPOSED, Layout.SYMMETRIC):
        for heads, width in ((1, 35), (2, 6)):
            matrix = random_matrix(36, 38, layout, heads, 0.95)
            values = torch.randn(len(matrix.pattern), heads).squeeze(1)
            left, right = (torch.randn(size, width) for size in matrix.shape)
            results = [
                (
                    kernels.product(matrix.pattern, layout, values, right),
                    kernels.sampled(matrix.pattern, layout, left, right, heads),
                )
                for kernels in (triton_kernels, torch_kernels)
            ]
            assert_close(*results, atol=1e-4, rtol=1e-4)


@pytest.mark.skipif(not find_spec("triton"), reason="this torch came without Triton")
def test_tritons_kernels_match_the_plain_ones_in_its_interpreter():
    # Triton reads the variable as it is imported, which other tests may have done.
    with loky.ProcessPoolExecutor(1, env={"TRITON_INTERPRET": "1"}) as pool:
        pool.submit(compare_tritons_kernels).result()


@needs_cuda
@pytest.mark.parametrize("layout", [Layout.PLAIN, Layout.TRANSPOSED, Layout.SYMMETRIC])
@given(sizes, sizes, st.sampled_from([1, 3, 16, 67]), seeds, st.sampled_from([0, 0.1, 0.9]))
def test_cudas_kernels_match_the_plain_ones(layout, rows, columns, width, seed, density):
    matrix = random_matrix(rows, columns, layout, seed, density)
    left, right = (torch.randn(width, size, generator=generator(seed)).T for size in matrix.shape)
    there = matrix.to("cuda")
    assert primitives._kernels(there.values) is not torch_kernels or not find_spec("triton")
    assert_close(
        (there @ right.cuda(), sampled(there.pattern, layout, left.cuda(), right.cuda())),
        (matrix.to_dense() @ right, sampled(matrix.pattern, layout, left, right)),
        atol=1e-4,
        rtol=1e-4,
        check_device=False,
    )
