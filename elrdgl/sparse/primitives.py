"""The primitives that every model and attack is written over.

``product`` and ``sampled`` are each other's derivatives, so gradients of any order are exact.
"""

import warnings
from functools import cache
from importlib.util import find_spec
from math import prod
from types import ModuleType
from typing import Any

import torch
from torch import Tensor

from elrdgl.sparse import torch_kernels
from elrdgl.sparse.pattern import Layout, Pattern


@cache
def _cuda_kernels(device: torch.device) -> ModuleType:
    """Triton's, if they build here and agree with the plain ones.

    Triton comes with torch's builds for Linux, and needs a C compiler and Python's headers.
    """
    if not find_spec("triton"):
        return torch_kernels
    pairs = torch.triu_indices(40, 40, device=device)
    pattern, layout = Pattern.from_rows(pairs[0], pairs[1], (40, 40)), Layout.SYMMETRIC
    values = pairs.T.sin()  # of two heads
    dense = values[:120].reshape(40, 6)

    def results(kernels: ModuleType) -> Tensor:
        image = kernels.product(pattern, layout, values, dense)
        return kernels.sampled(pattern, layout, image, dense, 2)

    try:
        from elrdgl.sparse import triton_kernels

        torch.testing.assert_close(
            results(triton_kernels), results(torch_kernels), atol=1e-3, rtol=1e-3
        )
    except Exception as error:  # whatever a compiler or a driver raises
        warnings.warn(f"Triton fails here, so slower kernels run: {error!s:.300}", stacklevel=1)
        return torch_kernels
    return triton_kernels


@cache
def _cpu_kernels() -> ModuleType:
    # Imported late: a process that only reads stored results never needs Numba.
    from elrdgl.sparse import cpu

    return cpu


def _kernels(first: Tensor, second: Tensor | None = None) -> ModuleType:
    if second is not None and second.dtype != first.dtype:
        raise TypeError(f"operands differ in type: {first.dtype} and {second.dtype}")
    if second is not None and second.is_cpu != first.is_cpu:
        raise RuntimeError(f"operands differ in device: {first.device} and {second.device}")
    if first.is_cpu:
        return _cpu_kernels()
    return _cuda_kernels(first.device) if first.is_cuda else torch_kernels


class _ValuesGradient(torch.autograd.Function):
    """The part of a product's backward pass that serves the values.

    Autograd skips a node of its own when only weights are asked for, as in each step of a training
    that an attack goes through. Within one node it would compute both.
    """

    @staticmethod
    def forward(ctx: Any, values: Tensor, operands: tuple[Pattern, Layout, Tensor]) -> Tensor:
        (pattern, layout, dense), ctx.heads = operands, values.shape[1:]
        ctx.operands = operands
        return values.new_zeros(()).expand(pattern.shape_in(layout)[0], dense.shape[1])

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> Any:
        pattern, layout, dense = ctx.operands
        return sampled(pattern, layout, grad, dense, *ctx.heads), None


def _multiply(
    dense: Tensor, pattern: Pattern, layout: Layout, values: Tensor, nonzero: Any
) -> Tensor:
    pattern, values = nonzero or (pattern, values)
    return _kernels(values, dense).product(pattern, layout, values, dense)


class _Product(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, dense: Tensor, to_values: Tensor | None, matrix: Any) -> Tensor:
        ctx.matrix = matrix
        return _multiply(dense, *matrix)

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> Any:
        (pattern, layout, values, nonzero), wanted = ctx.matrix, ctx.needs_input_grad
        return (
            product(pattern, layout.flipped, values, grad, nonzero) if wanted[0] else None,
            grad if wanted[1] else None,
            None,
        )


def _sample(
    pattern: Pattern, layout: Layout, left: Tensor, right: Tensor, heads: int | None = None
) -> Tensor:
    rows, columns = pattern.shape_in(layout)
    if left.shape != (rows, right.shape[1]) or right.shape != (columns, left.shape[1]):
        shapes = f"{tuple(left.shape)} and {tuple(right.shape)}"
        raise ValueError(f"{shapes} are not factors of a {rows} x {columns} matrix")
    values = _kernels(left, right).sampled(pattern, layout, left, right, heads or 1)
    return values.view(-1, heads) if heads else values


class _Sampled(torch.autograd.Function):
    @staticmethod
    def forward(
        ctx: Any, pattern: Pattern, layout: Layout, left: Tensor, right: Tensor, heads: Any
    ) -> Any:
        ctx.where = pattern, layout
        ctx.save_for_backward(left, right)
        return _sample(pattern, layout, left, right, heads)

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> Any:
        (pattern, layout), (left, right) = ctx.where, ctx.saved_tensors
        return (
            None,
            None,
            product(pattern, layout, grad, right) if ctx.needs_input_grad[2] else None,
            product(pattern, layout.flipped, grad, left) if ctx.needs_input_grad[3] else None,
            None,
        )


class _Gram(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, pattern: Pattern, rows: Tensor, known: Tensor | None) -> Tensor:
        ctx.pattern = pattern
        ctx.save_for_backward(rows)
        return _sample(pattern, Layout.PLAIN, rows, rows) if known is None else known.view(-1)

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> Any:
        return None, product(ctx.pattern, Layout.SYMMETRIC, grad, *ctx.saved_tensors), None


def product(
    pattern: Pattern,
    layout: Layout,
    values: Tensor,
    dense: Tensor,
    nonzero: tuple[Pattern, Tensor] | None = None,
) -> Tensor:
    """``M @ dense``, (n, k), for the n x m matrix M with ``values`` (nnz,) and ``dense`` (m, k).

    With ``values`` (nnz, heads) there is a matrix for each head, and for its run of the k columns.
    ``nonzero`` is M without its stored zeros, which have a gradient but add nothing.
    """
    rows, columns = pattern.shape_in(layout)
    # The kernels do not check their bounds.
    shape, (count, *heads) = dense.shape, values.shape
    if len(shape) != 2 or (shape[0], count) != (columns, len(pattern)) or shape[1] % prod(heads):
        raise ValueError(f"cannot multiply a {rows} x {columns} matrix by {tuple(shape)}")
    if not (torch.is_grad_enabled() and (values.requires_grad or dense.requires_grad)):
        return _multiply(dense, pattern, layout, values, nonzero)
    to_values = (
        _ValuesGradient.apply(values, (pattern, layout, dense)) if values.requires_grad else None
    )
    return _Product.apply(dense, to_values, (pattern, layout, values, nonzero))


def sampled(
    pattern: Pattern, layout: Layout, left: Tensor, right: Tensor, heads: int | None = None
) -> Tensor:
    """For each stored entry, the sum of ``left @ right.T`` over the places where it acts, (nnz,).

    With ``heads`` it is (nnz, heads), of so many equal runs of the columns.
    """
    is_recorded = torch.is_grad_enabled() and (left.requires_grad or right.requires_grad)
    return (_Sampled.apply if is_recorded else _sample)(pattern, layout, left, right, heads)


def gram(pattern: Pattern, rows: Tensor, known: Tensor | None = None) -> Tensor:
    """``rows @ rows.T`` at the entries of a pattern with none on its diagonal, (nnz,).

    Its gradient takes one product, where that of ``sampled`` takes two. Values that are ``known``
    already only gain it.
    """
    if torch.is_grad_enabled() and rows.requires_grad:
        return _Gram.apply(pattern, rows, known)
    return _sample(pattern, Layout.PLAIN, rows, rows) if known is None else known


def scan(
    left: Tensor,
    right: Tensor,
    floor: float,
    limit: int,
    among: tuple[Tensor, Tensor] | None = None,
) -> tuple[Pattern, Tensor] | None:
    """The entries of ``left @ right.T`` above the diagonal that reach ``floor``, tile by tile.

    Both factors are (n, k). With ``among``, which is ``names`` (m,) and ``starts`` (n,), row i is
    searched at the columns ``names[starts[i]:]`` instead. Returns None if there are more than
    ``limit`` entries. Not differentiable.
    """
    if left.shape != right.shape:
        raise ValueError(f"the factors differ in shape: {tuple(left.shape)}, {tuple(right.shape)}")
    every = torch.arange(len(left), device=left.device)
    names, starts = among or (every, every + 1)
    columns = right.detach().index_select(0, names)
    return _kernels(left, right).scan(left.detach(), columns, floor, limit, names, starts)


def compact(
    pattern: Pattern, values: Tensor, floor: float, diagonal: Tensor
) -> tuple[Pattern, Tensor]:
    """The entries whose value (nnz,) reaches ``floor``, and a ``diagonal`` (n,). Not differentiable.

    Each row begins with its entry of that.
    """
    return _kernels(values, diagonal).compact(pattern, values.detach(), floor, diagonal.detach())


def peaks(pattern: Pattern, values: Tensor) -> Tensor:
    """For each entry and column of ``values`` (nnz, k), the largest in its row. Not differentiable."""
    return _kernels(values).peaks(pattern, values.detach())


def medians(pattern: Pattern, weights: Tensor, dense: Tensor) -> Tensor:
    """Which row of ``dense`` (m, k) holds each weighted median, (n, k). Not differentiable.

    The n rows of ``pattern`` are equally long, and the ``weights`` (nnz,) of each sum to 1.
    """
    return _kernels(weights, dense).medians(pattern, weights.detach(), dense.detach())


def budget_shift(values: Tensor, budget: float) -> Tensor:
    """The least mu >= 0 with ``sum(clip(values - mu, 0, 1)) <= budget``, in double precision.

    ``clip(values - mu, 0, 1)`` is then the nearest point to ``values`` (k,) within the budget.
    """
    return _kernels(values).budget_shift(values, budget)
