"""Message passing that smooths in the l21 norm, and so tolerates a few large jumps."""

from dataclasses import dataclass

import torch
from torch import Tensor, nn

from elrdgl.core.replay import replayable
from elrdgl.core.settings import BelowOne, Count, NonNegative
from elrdgl.nn.defense import GradientDefense
from elrdgl.nn.graph import Graph, normalised_matrix
from elrdgl.nn.layers import dropout, glorot, linear
from elrdgl.nn.model import Model


class ElasticPropagation:
    """Primal-dual steps on ``lambda_1 ||B F||_21 + lambda_2 / 2 tr(F^T L F) + ||F - X||^2 / 2``.

    B is the normalised incidence matrix, and ``L = B^T B = I - A`` for the normalised A.
    """

    def __init__(self, graph: Graph, lambda_1: float, lambda_2: float, steps: int) -> None:
        self.gamma, self.radius, self.steps = 1 / (1 + lambda_2), lambda_1, steps
        smoothing, incidence = normalised_matrix(graph.matrix), graph.edges.incidence()
        self.smoothing = smoothing.with_values((1 - self.gamma) * smoothing.values)
        scale = (graph.matrix.row_sums() + 1).rsqrt()[incidence.pattern.columns]
        values = incidence.values * scale * graph.edges.values.sqrt().repeat_interleave(2)
        self.to_edges = incidence.with_values(values / (2 * self.gamma))
        if graph.presence is not None:  # an edge pulls on its ends as often as it exists
            values = values * graph.presence.repeat_interleave(2)
        self.to_nodes = incidence.with_values(-self.gamma * values).T

    def __matmul__(self, start: Tensor) -> Tensor:
        anchor, signal, pull = self.gamma * start, start, torch.zeros_like(start)
        dual = start.new_zeros(self.to_edges.shape[0], start.shape[1])
        for _ in range(self.steps):
            signal = anchor + self.smoothing @ signal
            if self.radius:
                dual = dual + self.to_edges @ (signal + pull)
                # Each row goes back into the ball of that radius.
                squares = (dual * dual) @ dual.new_full((dual.shape[1], 1), self.radius**-2)
                dual = dual * squares.clamp(min=1).rsqrt()
                pull = self.to_nodes @ dual
                signal = signal + pull
        return signal


@replayable
class ElasticModel(Model):
    def __init__(self, settings: "ElasticGNN", in_features: int, num_classes: int) -> None:
        super().__init__()
        self.settings = settings
        sizes = (in_features, settings.hidden), (settings.hidden, num_classes)
        self.weights = nn.ParameterList(glorot(*size) for size in sizes)
        self.biases = nn.ParameterList(torch.zeros(size[1]) for size in sizes)

    def decode(self, graph: Graph, code: None) -> Tensor:
        settings = self.settings
        features = dropout(graph.features, settings.dropout, self.training)
        hidden = (features @ self.weights[0] + self.biases[0]).relu_()
        hidden = dropout(hidden, settings.dropout, self.training)
        smooth = graph.memo(
            ElasticPropagation, settings.lambda_1, settings.lambda_2, settings.steps
        )
        return smooth @ (linear(hidden, self.weights[1]) + self.biases[1])


@dataclass(frozen=True, kw_only=True)
class ElasticGNN(GradientDefense):
    """An MLP whose logits are smoothed by ``steps`` of elastic message passing (Liu et al., 2021).

    Attributes:
        hidden: the width of the hidden layer.
        dropout: the share of a layer's inputs that training drops.
        lambda_1, lambda_2: the weights of the l21 and of the quadratic penalty on differences
            across edges.
        steps: of message passing.
    """

    hidden: Count = 64
    dropout: BelowOne = 0.5
    lambda_1: NonNegative = 3.0
    lambda_2: NonNegative = 3.0
    steps: Count = 5

    def build_model(self, in_features: int, num_classes: int) -> Model:
        return ElasticModel(self, in_features, num_classes)
