"""``dgl.nn.GraphConv`` over any operator and device, and a fast dropout."""

from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass
from typing import Any

import torch
from dgl.nn import GraphConv
from torch import Tensor, nn

from elrdgl.sparse.matrix import Features, Operator, SparseMatrix, dense

_FEW_COLUMNS = 16


class OperatorGraph:
    """The part of ``DGLGraph`` that ``GraphConv(norm="none")`` uses, answered by a product.

    It lists no edge, so the graph may be dense or of low rank.
    """

    is_block = False

    def __init__(self, adjacency: Operator) -> None:
        self.adjacency = adjacency
        self.srcdata: dict[str, Features] = {}
        self.dstdata: dict[str, Tensor] = {}

    def local_scope(self) -> AbstractContextManager[None]:
        return nullcontext()

    def update_all(self, message: Any, reduce: Any) -> None:
        self.dstdata[reduce.out_field] = self.adjacency @ dense(self.srcdata[message.in_field])


def linear(rows: Features, weights: Tensor) -> Tensor:
    """``rows @ weights``. For few columns, such as the classes, MKL is far faster on the transposes."""
    if weights.shape[1] >= _FEW_COLUMNS or not (isinstance(rows, Tensor) and rows.is_cpu):
        return rows @ weights
    return (weights.T.contiguous() @ rows.T).T.contiguous()


def cross_entropy(logits: Tensor, labels: Tensor) -> Tensor:
    """Torch's mean for ``logits`` (nodes, classes). Its softmax along a short last axis is slow."""
    return nn.functional.nll_loss(logits.T.log_softmax(0).T, labels)


class _SquaredLengths(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, rows: Tensor) -> Tensor:
        ctx.save_for_backward(rows)
        return rows.dot(rows) if rows.ndim == 1 else rows.norm(dim=1, keepdim=True).square_()

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> Tensor:
        return ctx.saved_tensors[0] * (2 * grad)


def squared_lengths(rows: Tensor) -> Tensor:
    """Of a vector, or of each row of a matrix as (rows, 1), in one pass each way."""
    return _SquaredLengths.apply(rows)


@dataclass(frozen=True)
class Tall:
    """``rows`` (nodes, inputs) for a ``GraphConv`` of fewer outputs, which multiplies them first."""

    rows: Tensor

    @classmethod
    def __torch_function__(
        cls, function: Any, types: Any, args: Any = (), kwargs: Any = None
    ) -> Any:
        return linear(args[0].rows, args[1]) if function is torch.matmul else NotImplemented


def glorot(rows: int, columns: int, device: torch.device | None = None) -> nn.Parameter:
    return nn.Parameter(nn.init.xavier_uniform_(torch.empty(rows, columns, device=device)))


def graph_conv(inputs: int, outputs: int) -> GraphConv:
    """``H -> A H W + b``. The caller normalises A: DGL's own norm ignores edge weights."""
    return GraphConv(inputs, outputs, norm="none", allow_zero_in_degree=True)


def dropout[Values: Features](values: Values, rate: float, training: bool) -> Values:
    """Dropout from 16 random bits per element, a quarter of what ``torch.dropout`` draws."""
    dropped_codes = min(round(rate * 2**16), 2**16 - 1)
    if not (training and dropped_codes):
        return values
    if isinstance(values, SparseMatrix):
        return values.with_values(dropout(values.values, rate, training))  # type: ignore[return-value]
    size = values.numel()
    words = torch.empty((size + 3) // 4, dtype=torch.int64, device=values.device)
    codes = words.random_(-(2**63), None).view(torch.int16)[:size]
    # In floating point throughout: torch's boolean arithmetic is several times slower.
    mask = codes.to(values.dtype).ge_(dropped_codes - 2**15)
    return values * mask.mul_(2**16 / (2**16 - dropped_codes)).view(values.shape)  # type: ignore[return-value]
