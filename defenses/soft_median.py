"""A GCN on the PageRank graph that listens most to the neighbours nearest their median."""

from dataclasses import dataclass
from typing import Annotated, Any

import torch
from pydantic import Field
from torch import Tensor
from torch.nn.functional import pad

from defenses.decoupled import Perceptron
from elrdgl.core.memory import require_memory
from elrdgl.core.replay import replayable
from elrdgl.core.settings import BelowOne, Count, NonNegative, Positive, Share
from elrdgl.core.view import View
from elrdgl.nn.defense import GradientDefense
from elrdgl.nn.graph import Graph
from elrdgl.nn.layers import linear
from elrdgl.nn.model import Model
from elrdgl.sparse.matrix import SparseMatrix
from elrdgl.sparse.pattern import Pattern
from elrdgl.sparse.primitives import medians

_BYTES_PER_PAIR = 24
_LEAST_SQUARE = 1e-8
_LARGEST_EXPONENT = 10.0


class _PositiveInverse(torch.autograd.Function):
    """Of a positive definite matrix: by Cholesky's factor, in a third of the time of ``inv``."""

    @staticmethod
    def forward(ctx: Any, matrix: Tensor) -> Tensor:
        inverse = torch.cholesky_inverse(torch.linalg.cholesky_ex(matrix).L)
        ctx.save_for_backward(inverse)
        return inverse

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> Tensor:
        (inverse,) = ctx.saved_tensors
        return -inverse @ grad @ inverse


class Diffusion:
    """The largest entries in each row of ``(I - (1 - teleport) A)^-1``, scaled to a sum of 1.

    Attributes:
        change: under attack, zeros (nodes, nodes) with the gradient of every entry. A new edge acts
            mostly through entries that are not yet among the largest.
    """

    def __init__(self, graph: Graph, teleport: float, neighbours: int) -> None:
        # Dense from the start, so that absent edges cannot change the rounding, and with it a tie.
        eye = torch.eye(size := graph.nodes.size, device=graph.nodes.device)
        looped = graph.matrix.to_dense() + eye
        scale = looped.sum(1, keepdim=True).rsqrt()
        ranks = _PositiveInverse.apply(eye - (1 - teleport) * scale * looped * scale.T)
        top, self.columns = ranks.detach().topk(min(neighbours, size))
        totals = top.clamp_(min=0).sum(1, keepdim=True)
        offsets = top.shape[1] * torch.arange(size + 1, device=top.device)
        pattern = Pattern(offsets, self.columns.flatten(), (size, size))
        self.matrix = SparseMatrix(pattern, (top / totals).flatten())
        self.logs = self.matrix.values.log().view_as(top)
        self.change = (ranks - ranks.detach()) / totals if graph.requires_grad else None
        if self.change is not None:
            self._walks = graph.normalised(), graph.detach().normalised()
            self._step = (1 - teleport) * totals

    def median(self, states: Tensor) -> Tensor:
        """Each row's weighted median of ``states`` (nodes, k), in each dimension."""
        return states.gather(0, medians(self.matrix.pattern, self.matrix.values, states))

    def _drift(self, states: Tensor, centres: Tensor) -> Tensor:
        """``_pull`` by ``change``, through the largest entries alone: ``dR = R dA R``."""
        spread = self._step * (self.matrix @ pad(states, (0, 1), value=1))
        moved = self.matrix @ (self._walks[0] @ spread - self._walks[1] @ spread)
        return moved[:, :-1] - moved[:, -1:] * centres

    def soft_median(self, states: Tensor, temperature: float, training: bool = False) -> Tensor:
        """(nodes, k) to (nodes, k).

        In the epochs of a training that an attack goes through, its derivative in the edges is
        taken to be the mean's, which needs no (nodes, nodes) array.
        """
        centres, unit = self.median(states), temperature * states.shape[1] ** 0.5
        if self.change is not None and not training:
            # A median moves in jumps, so it takes the mean's derivative.
            centres = centres + _pull(self.change, states, centres)
        own, others = (torch.linalg.vecdot(rows, rows) for rows in (centres, states))
        dots = self.matrix.dots(centres, -2 * states) + others.gather(0, self.columns.flatten())
        squares = (dots.view_as(self.logs) + own[:, None]).clamp(min=_LEAST_SQUARE)
        scores = self.logs.add(squares.sqrt(), alpha=-1 / unit)
        result = self.matrix.with_values(scores.softmax(1).flatten()) @ states
        if self.change is None:
            return result
        if training:
            return result + self._drift(states, result)
        with torch.no_grad():
            exponents = torch.cdist(centres, states).div_(-unit).sub_(scores.logsumexp(1, True))
            shares = exponents.clamp_(max=_LARGEST_EXPONENT).exp_()
        return result + _pull(self.change * shares, states, result)


def _pull(weights: Tensor, states: Tensor, centres: Tensor) -> Tensor:
    """``sum_j weights_ij (states_j - centres_i)``, (nodes, k)."""
    return weights @ states - weights.sum(1, keepdim=True) * centres


@replayable
class SoftMedianModel(Perceptron):
    def __init__(self, settings: "SoftMedian", in_features: int, num_classes: int) -> None:
        super().__init__(in_features, settings.hidden, num_classes, (0, settings.dropout))
        self.settings = settings

    def aggregate(self, graph: Graph, states: Tensor) -> Tensor:
        diffusion = graph.memo(Diffusion, self.settings.teleport, self.settings.neighbours)
        return diffusion.soft_median(states, self.settings.temperature, self.training)

    def encode(self, graph: Graph) -> Tensor:
        return self.aggregate(graph, self.project(graph.features))

    def decode(self, graph: Graph, code: Tensor) -> Tensor:
        return self.aggregate(graph, linear(self.activate(code), self.second)) + self.second_bias


@dataclass(frozen=True, kw_only=True)
class SoftMedian(GradientDefense):
    """Soft Median GDC (Geisler et al., 2021).

    Each node has its top ``neighbours`` by personalised PageRank, of weights a. A layer's mean of
    their k-dimensional states x weighs each by ``a exp(-|x - m| / (temperature sqrt(k)))``, where m
    is their weighted median in each dimension.

    Attributes:
        hidden: the width of the hidden layer.
        dropout: the share of a layer's inputs that training drops.
        teleport: PageRank's probability of a return to the start.
        neighbours: how many of the highest PageRank each node keeps.
        temperature: low gives the median's nearest state, and high the mean.
    """

    hidden: Count = 64
    dropout: BelowOne = 0.5
    teleport: Annotated[Share, Field(gt=0)] = 0.15
    neighbours: Count = 64
    temperature: Positive = 0.5
    weight_decay: NonNegative = 1e-3
    patience: Count | None = 50

    def check(self, view: View) -> None:
        require_memory(_BYTES_PER_PAIR * view.num_nodes**2, self, "rung", view.device)

    def build_model(self, in_features: int, num_classes: int) -> Model:
        return SoftMedianModel(self, in_features, num_classes)
