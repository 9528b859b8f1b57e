"""The two-layer GCN (Kipf and Welling, 2017) that most defenses end in."""

from dataclasses import dataclass

import torch
from torch import Tensor

from elrdgl.core.replay import replayable
from elrdgl.core.settings import BelowOne, Count
from elrdgl.nn.defense import GradientDefense
from elrdgl.nn.graph import Graph
from elrdgl.nn.layers import OperatorGraph, Tall, dropout, graph_conv
from elrdgl.nn.model import Model
from elrdgl.sparse.matrix import Features, Operator


@replayable
class GCNModel(Model):
    """``A relu(A X W1 + b1) W2 + b2``, where A is the normalised adjacency matrix."""

    def __init__(self, settings: "GCNDefense", in_features: int, num_classes: int) -> None:
        super().__init__()
        self.first = graph_conv(in_features, settings.hidden)
        self.second = graph_conv(settings.hidden, num_classes)
        self.input_dropout, self.dropout = settings.input_dropout, settings.dropout

    def operator(self, graph: Graph) -> Operator:
        return graph.normalised()

    def embed(self, adjacency: Operator, features: Features, noisy: bool) -> Tensor:
        features = dropout(features, self.input_dropout, noisy)
        return self.first(OperatorGraph(adjacency), features).relu_()

    def noisy_hidden(self, graph: Graph, hidden: Tensor | None) -> Tensor:
        """``hidden``, if it is there and no input is to be dropped; else a new one."""
        if hidden is not None and not (self.training and self.input_dropout):
            return hidden
        return self.embed(self.operator(graph), graph.features, self.training)

    def classify(self, graph: Graph, adjacency: Operator, hidden: Tensor) -> Tensor:
        hidden, layer = dropout(hidden, self.dropout, self.training), self.second
        if rows := graph.focus_rows(adjacency):
            return torch.addmm(layer.bias, rows @ hidden, layer.weight)
        inputs, outputs = layer.weight.shape
        return layer(OperatorGraph(adjacency), Tall(hidden) if inputs > outputs else hidden)

    def encode(self, graph: Graph) -> Tensor | None:
        return None if self.input_dropout else self.noisy_hidden(graph, None)

    def decode(self, graph: Graph, code: Tensor | None) -> Tensor:
        return self.classify(graph, self.operator(graph), self.noisy_hidden(graph, code))


@dataclass(frozen=True, kw_only=True)
class GCNDefense(GradientDefense):
    """The settings of a defense that ends in a GCN.

    Attributes:
        hidden: the width of the hidden layer.
        dropout, input_dropout: the share of hidden states, and of features, that training drops.
    """

    hidden: Count = 16
    dropout: BelowOne = 0.5
    input_dropout: BelowOne = 0.0

    def build_model(self, in_features: int, num_classes: int) -> GCNModel:
        return GCNModel(self, in_features, num_classes)
