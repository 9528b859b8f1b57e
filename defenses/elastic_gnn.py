"""Message passing that smooths in the l21 norm, and so tolerates a few large jumps."""

from dataclasses import dataclass

import torch
from torch import Tensor, nn

from elrdgl.core.settings import Count, NonNegative
from elrdgl.core.view import View
from elrdgl.nn.gcn import gcn_normalised
from elrdgl.nn.layers import Dropout, glorot
from elrdgl.nn.training import Classifier, NeuralDefense
from elrdgl.sparse.matrix import SparseMatrix


class ElasticPropagation:
    """Primal-dual steps on ``lambda_1 ||B F||_21 + lambda_2 / 2 tr(F^T L F) + ||F - X||^2 / 2``.

    B is the normalised incidence matrix, and ``L = B^T B = I - A`` for the normalised A.
    """

    def __init__(
        self, adjacency: SparseMatrix, lambda_1: float, lambda_2: float, steps: int
    ) -> None:
        self.gamma, self.radius, self.steps = 1 / (1 + lambda_2), lambda_1, steps
        smoothing, incidence = gcn_normalised(adjacency), adjacency.incidence()
        self.smoothing = smoothing.with_values((1 - self.gamma) * smoothing.values)
        scale = (adjacency.row_sums() + 1).rsqrt()[incidence.pattern.columns]
        values = incidence.values * scale * adjacency.values.sqrt().repeat_interleave(2)
        self.to_edges = incidence.with_values(values / (2 * self.gamma))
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


class ElasticModel(Classifier):
    def __init__(self, settings: "ElasticGNN", view: View, generator: torch.Generator) -> None:
        super().__init__()
        self.features, self.dropout = view.inputs, Dropout(settings.dropout, generator)
        sizes = (self.features.shape[1], settings.hidden), (settings.hidden, view.num_classes)
        self.weights = nn.ParameterList(glorot(*size, generator) for size in sizes)
        self.biases = nn.ParameterList(torch.zeros(size[1], device=view.device) for size in sizes)
        self.propagation = ElasticPropagation(
            view.adjacency, settings.lambda_1, settings.lambda_2, settings.steps
        )

    def forward(self, code: None, noisy: bool) -> Tensor:
        features = self.dropout.features(self.features) if noisy else self.features
        hidden = (features @ self.weights[0] + self.biases[0]).relu_()
        hidden = self.dropout(hidden) if noisy else hidden
        return self.propagation @ torch.addmm(self.biases[1], hidden, self.weights[1])


@dataclass(frozen=True, kw_only=True)
class ElasticGNN(NeuralDefense):
    """An MLP whose logits are smoothed by ``steps`` of elastic message passing (Liu et al., 2021)."""

    hidden: Count = 64
    lambda_1: NonNegative = 3.0
    lambda_2: NonNegative = 3.0
    steps: Count = 5

    def build(self, view: View, generator: torch.Generator) -> Classifier:
        return ElasticModel(self, view, generator)
