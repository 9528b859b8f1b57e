"""The two-layer GCN (Kipf and Welling, 2017) that most defenses end in."""

from dataclasses import dataclass

import torch
from torch import Tensor, nn

from elrdgl.core.fitted import Fitted
from elrdgl.core.settings import BelowOne
from elrdgl.core.view import View
from elrdgl.nn.layers import Dropout, MessageGraph, graph_conv
from elrdgl.nn.training import Classifier, NeuralDefense
from elrdgl.sparse.matrix import Features, Operator, SparseMatrix, inverse_power


def gcn_normalised(adjacency: SparseMatrix) -> SparseMatrix:
    """``D^-1/2 (A + I) D^-1/2``, where D holds the row sums of ``A + I``."""
    return adjacency.with_loops().normalised()


class Normalised:
    """``gcn_normalised`` for an A that is known only by its products. ``ones`` is (nodes, 1)."""

    def __init__(self, adjacency: Operator, ones: Tensor) -> None:
        self.adjacency, self.scale = adjacency, inverse_power(adjacency @ ones + 1)

    def __matmul__(self, dense: Tensor) -> Tensor:
        scaled = self.scale * dense
        return self.scale * (self.adjacency @ scaled + scaled)


class GCNModel(nn.Module):
    """``A relu(A X W1 + b1) W2 + b2``: (nodes, features) to (nodes, classes), for a normalised A."""

    def __init__(self, settings: "GCNDefense", view: View, generator: torch.Generator) -> None:
        super().__init__()
        self.first = graph_conv(view.inputs.shape[1], settings.hidden, generator)
        self.second = graph_conv(settings.hidden, view.num_classes, generator)
        self.input_dropout = Dropout(settings.input_dropout, generator)
        self.dropout = Dropout(settings.dropout, generator)

    def embed(self, adjacency: Operator, features: Features, noisy: bool = False) -> Tensor:
        features = self.input_dropout.features(features) if noisy else features
        return self.first(MessageGraph(adjacency), features).relu_()

    def classify(self, adjacency: Operator, hidden: Tensor, noisy: bool = False) -> Tensor:
        return self.second(MessageGraph(adjacency), self.dropout(hidden) if noisy else hidden)

    def forward(self, adjacency: Operator, features: Features, noisy: bool = False) -> Tensor:
        """The logits; ``noisy`` turns dropout on."""
        return self.classify(adjacency, self.embed(adjacency, features, noisy), noisy)


class GCNClassifier(Classifier):
    """A ``GCNModel`` on a fixed graph."""

    def __init__(self, model: GCNModel, adjacency: Operator, features: Features) -> None:
        super().__init__()
        self.model, self.adjacency, self.features = model, adjacency, features

    def on(self, adjacency: SparseMatrix) -> Tensor:
        """The logits on another graph, differentiable in its weights."""
        return self.model(Normalised(adjacency, adjacency.ones()), self.features)

    def encode(self) -> Tensor:
        return self.model.embed(self.adjacency, self.features)

    def forward(self, code: Tensor, noisy: bool) -> Tensor:
        if noisy and self.model.input_dropout.dropped_codes:
            return self.model(self.adjacency, self.features, noisy)
        return self.model.classify(self.adjacency, code, noisy)


@dataclass(frozen=True, kw_only=True)
class GCNDefense(NeuralDefense):
    """A GCN on the operator that ``propagation`` makes of the graph."""

    input_dropout: BelowOne = 0.0

    def propagation(self, view: View) -> Operator:
        return gcn_normalised(view.adjacency)

    def build(self, view: View, generator: torch.Generator) -> GCNClassifier:
        return GCNClassifier(GCNModel(self, view, generator), self.propagation(view), view.inputs)

    def learn_on(self, propagation: Operator, view: View, seed: int) -> Fitted:
        """Train on an operator that the caller has made and normalised."""
        model = GCNModel(self, view, torch.Generator(view.device).manual_seed(seed))
        return self.train(GCNClassifier(model, propagation, view.inputs), view)
