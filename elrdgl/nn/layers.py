"""``dgl.nn.GraphConv`` over any operator and device, and layers with a generator of their own."""

from contextlib import AbstractContextManager, nullcontext
from typing import Any

import torch
from dgl.nn import GraphConv
from torch import Tensor, nn

from elrdgl.sparse.matrix import Features, Operator, SparseMatrix, dense


class MessageGraph:
    """The part of ``DGLGraph`` that ``GraphConv(norm="none")`` uses, answered by a product.

    It is several times faster than DGL's kernels, and runs on a GPU even where DGL cannot.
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


def glorot(rows: int, columns: int, generator: torch.Generator) -> nn.Parameter:
    weight = torch.empty(rows, columns, device=generator.device)
    return nn.Parameter(nn.init.xavier_uniform_(weight, generator=generator))


def graph_conv(
    inputs: int, outputs: int, generator: torch.Generator, bias: bool = True
) -> GraphConv:
    """``H -> A H W + b``. The caller normalises A: DGL's own norm ignores edge weights."""
    # Made without its weight, which DGL would draw from the global generator.
    layer = GraphConv(inputs, outputs, "none", weight=False, bias=bias, allow_zero_in_degree=True)
    layer.weight = glorot(inputs, outputs, generator)
    return layer.to(generator.device)


class Dropout:
    """Dropout from 16 random bits per element, a quarter of what ``torch.dropout`` draws."""

    def __init__(self, rate: float, generator: torch.Generator) -> None:
        self.dropped_codes = min(round(rate * 2**16), 2**16 - 1)
        self.generator = generator

    def __call__(self, values: Tensor) -> Tensor:
        if not self.dropped_codes:
            return values
        size = values.numel()
        words = torch.empty((size + 3) // 4, dtype=torch.int64, device=values.device)
        codes = words.random_(-(2**63), None, generator=self.generator).view(torch.int16)[:size]
        # In floating point throughout: torch's boolean arithmetic is several times slower.
        mask = codes.to(values.dtype).ge_(self.dropped_codes - 2**15)
        return values * mask.mul_(2**16 / (2**16 - self.dropped_codes)).view(values.shape)

    def features(self, features: Features) -> Features:
        if isinstance(features, SparseMatrix):
            return features.with_values(self(features.values))
        return self(features)
