"""The teacher's second opinion, for graphs where a linear model over PageRank is not enough."""

from dataclasses import dataclass

import torch
from torch import Tensor, nn
from torch.nn.functional import pad

from elrdgl.core.replay import replayable
from elrdgl.core.settings import Count
from elrdgl.nn.defense import GradientDefense
from elrdgl.nn.graph import Graph
from elrdgl.nn.layers import dropout, glorot, linear
from elrdgl.nn.model import Model
from elrdgl.sparse.matrix import Features

_HIDDEN, _DROPOUT = 64, 0.5


def _weights(inputs: int, outputs: int) -> nn.Parameter:
    """``W_own`` and ``W_near``, side by side. The first starts at 0, as it overfits sooner."""
    return nn.Parameter(pad(glorot(inputs, outputs).detach(), (outputs, 0)))


def _layer(graph: Graph, states: Features, weights: Tensor, bias: Tensor) -> Tensor:
    own, near = weights.chunk(2, 1)
    return (graph.normalised() @ linear(states, near)).add_(linear(states, own)).add_(bias)


@replayable
class NetworkModel(Model):
    """Two layers of ``H W_own + A_hat H W_near + b``: a node and its neighbours need not agree."""

    def __init__(self, in_features: int, num_classes: int) -> None:
        super().__init__()
        self.first, self.second = _weights(in_features, _HIDDEN), _weights(_HIDDEN, num_classes)
        self.first_bias = nn.Parameter(torch.zeros(_HIDDEN))
        self.second_bias = nn.Parameter(torch.zeros(num_classes))

    def encode(self, graph: Graph) -> Tensor:
        return _layer(graph, graph.features, self.first, self.first_bias).relu_()

    def decode(self, graph: Graph, code: Tensor) -> Tensor:
        states = dropout(code, _DROPOUT, self.training)
        if graph.focus is None or not (rows := graph.focus_rows(graph.normalised())):
            return _layer(graph, states, self.second, self.second_bias)
        own, near = self.second.chunk(2, 1)
        logits = linear(rows @ states, near) + linear(states.index_select(0, graph.focus), own)
        return logits + self.second_bias


@dataclass(frozen=True, kw_only=True)
class Network(GradientDefense):
    patience: Count | None = 30

    def build_model(self, in_features: int, num_classes: int) -> NetworkModel:
        return NetworkModel(in_features, num_classes)
