"""GraphSAGE, which keeps a node's own state apart from its neighbours'."""

from dataclasses import dataclass

import torch
from torch import Tensor, nn

from elrdgl.core.replay import replayable
from elrdgl.core.settings import BelowOne, Count
from elrdgl.nn.defense import GradientDefense
from elrdgl.nn.graph import Graph
from elrdgl.nn.layers import dropout, glorot, linear, squared_lengths
from elrdgl.nn.messages import directed_edges
from elrdgl.nn.model import Model
from elrdgl.sparse.matrix import Features, dense, take_rows

_TINY = 1e-12


class MeanLayer(nn.Module):
    """``relu(W1 h_i + W2 mean_j h_j)`` at unit length; (nodes, inputs) to (nodes, outputs)."""

    def __init__(self, inputs: int, outputs: int) -> None:
        super().__init__()
        self.own, self.other = glorot(inputs, outputs), glorot(inputs, outputs)

    def forward(self, graph: Graph, features: Features) -> Tensor:
        means = graph.memo(directed_edges, False)[0].means
        if graph.focus is not None and (rows := graph.focus_rows(means)):
            near, features = rows @ dense(features) @ self.other, take_rows(features, graph.focus)
        else:
            near = means @ (features @ self.other)
        states = near.add_(features @ self.own).relu_()
        return states * (squared_lengths(states) + _TINY).rsqrt()


@replayable
class SAGEModel(Model):
    def __init__(self, settings: "SAGE", in_features: int, num_classes: int) -> None:
        super().__init__()
        self.first = MeanLayer(in_features, settings.hidden)
        self.second = MeanLayer(settings.hidden, settings.hidden)
        self.classifier, self.dropout = nn.Linear(settings.hidden, num_classes), settings.dropout

    def encode(self, graph: Graph) -> Tensor:
        return self.first(graph, graph.features)

    def decode(self, graph: Graph, code: Tensor) -> Tensor:
        states = self.second(graph, dropout(code, self.dropout, self.training))
        if self.training:  # drawn for all nodes, so that a focus changes no result
            kept = dropout(torch.ones_like(code), self.dropout, True)
            states = states * (kept if graph.focus is None else kept.index_select(0, graph.focus))
        return linear(states, self.classifier.weight.T) + self.classifier.bias


@dataclass(frozen=True, kw_only=True)
class SAGE(GradientDefense):
    """Two layers of the mean aggregator, and a linear classifier (Hamilton et al., 2017).

    The mean is over all neighbours, not a sample of them. Edge weights are not used.

    Attributes:
        hidden: the width of both layers.
        dropout: the share of a layer's inputs that training drops.
    """

    hidden: Count = 64
    dropout: BelowOne = 0.5

    def build_model(self, in_features: int, num_classes: int) -> Model:
        return SAGEModel(self, in_features, num_classes)
