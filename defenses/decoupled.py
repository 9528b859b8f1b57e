"""What the models share whose perceptron and propagation are separate steps."""

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor, nn

from elrdgl.nn.graph import Graph
from elrdgl.nn.layers import dropout, glorot, linear
from elrdgl.nn.model import Model
from elrdgl.sparse.matrix import Features, Operator


class Perceptron(Model):
    """``relu(X W1 + b1) W2 + b2``, with dropout at the two ``rates`` before each layer."""

    def __init__(self, inputs: int, hidden: int, outputs: int, rates: tuple[float, float]) -> None:
        super().__init__()
        self.first, self.second = glorot(inputs, hidden), glorot(hidden, outputs)
        self.first_bias = nn.Parameter(torch.zeros(hidden))
        self.second_bias = nn.Parameter(torch.zeros(outputs))
        self.input_dropout, self.dropout = rates

    def project(self, features: Features) -> Tensor:
        """``X W1``, (nodes, hidden)."""
        return dropout(features, self.input_dropout, self.training) @ self.first

    def activate(self, projected: Tensor) -> Tensor:
        return dropout((projected + self.first_bias).relu_(), self.dropout, self.training)

    def classify(self, projected: Tensor) -> Tensor:
        """From ``X W1`` (rows, hidden) to the logits (rows, classes)."""
        return linear(self.activate(projected), self.second) + self.second_bias

    def encode(self, graph: Graph) -> Tensor | None:
        return None if self.input_dropout else self.project(graph.features)

    def decode(self, graph: Graph, code: Any) -> Tensor:
        return self.classify(self.project(graph.features) if code is None else code)


def polynomial(adjacency: Operator, coefficients: Sequence[float] | Tensor, rows: Tensor) -> Tensor:
    """``sum_k coefficients[k] A^k rows``, (nodes, width), by Horner's rule."""
    *lower, highest = coefficients
    total = highest * rows
    for coefficient in reversed(lower):
        total = adjacency @ total + coefficient * rows
    return total


class _Held(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, values: Tensor) -> Tensor:
        return values.view_as(values)

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> Tensor | None:
        # Only the optimiser's pass is itself recorded, for the attack's to go through.
        return None if torch.is_grad_enabled() else grad


def held(values: Tensor, graph: Graph) -> Tensor:
    """``values`` as a constant to the optimiser, but not to an attack on ``graph``.

    A plain ``detach`` would hide from the attack how its edges move them.
    """
    return _Held.apply(values) if graph.requires_grad else values.detach()
