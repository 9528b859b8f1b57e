"""The two-layer GCN (Kipf and Welling, 2017) that most defenses end in."""

from collections.abc import Callable
from dataclasses import dataclass

import torch
from torch import Tensor, nn
from torch.func import functional_call
from torch.nn.functional import cross_entropy

from elrdgl.core.fitted import Fitted
from elrdgl.core.settings import BelowOne
from elrdgl.core.view import View
from elrdgl.nn.layers import Dropout, MessageGraph, graph_conv
from elrdgl.nn.training import Classifier, NeuralDefense
from elrdgl.sparse.matrix import Features, Operator, SparseMatrix, inverse_power

_UNROLLED_STEPS, _UNROLLED_RATE = 30, 1.0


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


def _unrolled(model: GCNModel, operator: Operator, view: View, weight_decay: float) -> Tensor:
    """The logits after training by momentum SGD, differentiable through the training."""
    weights: dict[str, Tensor] = dict(model.named_parameters())
    inputs = operator, view.inputs
    speeds = dict.fromkeys(weights, view.adjacency.values.new_zeros(()))
    for _ in range(_UNROLLED_STEPS):
        logits = functional_call(model, weights, inputs)
        loss = cross_entropy(logits[view.train], view.labels[view.train])
        for name, gradient in zip(
            speeds, torch.autograd.grad(loss, [*weights.values()], create_graph=True), strict=True
        ):
            speeds[name] = 0.9 * speeds[name] + gradient + weight_decay * weights[name]
            weights[name] = weights[name] - _UNROLLED_RATE * speeds[name]
    return functional_call(model, weights, inputs)


class GCNClassifier(Classifier):
    """A ``GCNModel`` on a fixed graph."""

    def __init__(self, model: GCNModel, adjacency: Operator, features: Features) -> None:
        super().__init__()
        self.model, self.adjacency, self.features = model, adjacency, features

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

    def response(self, view: View, fitted: Fitted, retrain: bool) -> Callable[[Operator], Tensor]:
        """The logits for a normalised operator: of the fitted GCN, or of one trained on it."""
        model = GCNModel(self, view, torch.Generator(view.device).manual_seed(0))
        if retrain:
            return lambda operator: _unrolled(model, operator, view, self.weight_decay)
        model.load_state_dict(
            {name: fitted.weights[f"model.{name}"] for name in model.state_dict()}
        )
        return lambda operator: model.requires_grad_(False)(operator, view.inputs)

    def learn_on(self, propagation: Operator, view: View, seed: int) -> Fitted:
        """Train on an operator that the caller has made and normalised."""
        model = GCNModel(self, view, torch.Generator(view.device).manual_seed(seed))
        return self.train(GCNClassifier(model, propagation, view.inputs), view)
