"""The models that an attacker trains in place of the victim."""

from dataclasses import dataclass, replace

import torch
from torch import Tensor

from elrdgl.core.hashing import seeded
from elrdgl.core.replay import replayable
from elrdgl.core.view import HIDDEN, View
from elrdgl.nn.defense import GradientDefense
from elrdgl.nn.graph import Graph
from elrdgl.nn.layers import glorot, linear
from elrdgl.nn.model import Model

LINEAR_GCN = "linear_gcn"
_HIDDEN_UNITS = 16


@replayable
class _Linear(Model):
    """``A^2 X W1 W2``: a GCN without ReLU, bias or dropout."""

    def __init__(self, in_features: int, num_classes: int) -> None:
        super().__init__()
        self.first, self.second = (
            glorot(in_features, _HIDDEN_UNITS),
            glorot(_HIDDEN_UNITS, num_classes),
        )

    def encode(self, graph: Graph) -> Tensor:
        adjacency = graph.normalised()
        return adjacency @ (adjacency @ (graph.features @ linear(self.first, self.second)))

    def decode(self, graph: Graph, code: Tensor) -> Tensor:
        return code


@dataclass(frozen=True, kw_only=True)
class _LinearGCN(GradientDefense):
    def build_model(self, in_features: int, num_classes: int) -> Model:
        return _Linear(in_features, num_classes)


def whole(view: View) -> View:
    """The attacker has the whole graph, and its surrogate learns from no test label."""
    return (replace(view, unseen=None) if view.inductive else view).without_test_labels()


def linear_logits(view: View, seed: int, brief: bool = False) -> Tensor:
    """Those of a trained linear GCN, (nodes, classes). A ``brief`` one is about a point worse."""
    settings = _LinearGCN(weight_decay=0, lr=0.05 if brief else 0.01, patience=3 if brief else 30)
    return settings.learn(whole(view), seed).logits


def linear_weights(view: View, seed: int) -> Tensor:
    """Its ``W1 W2`` after 200 epochs. Validation would stop at about the tenth, and attack worse."""
    settings, view = _LinearGCN(weight_decay=0), whole(view)
    with seeded(seed, view.device):
        trainer = settings.build_trainer(settings.untrained(view), view)
    for _ in range(settings.epochs):
        trainer.adam.minimise(trainer.loss(view.model_graph))
    return torch.matmul(*trainer.adam.parameters).detach()


def best_guess(view: View, logits: Tensor) -> Tensor:
    """Every label that the attacker may see, and predictions for the rest."""
    return torch.where(view.labels == HIDDEN, logits.argmax(1), view.labels)


def outside_training(view: View) -> Tensor:
    """The ids of all nodes that are not training nodes."""
    return torch.ones_like(view.labels).index_fill(0, view.train, 0).nonzero()[:, 0]


def self_labels(view: View, logits: Tensor) -> Tensor:
    """The training labels, any granted test labels, and predictions for the rest."""
    granted = view.labels != view.without_test_labels().labels
    return torch.where(granted, view.labels, view.self_labels(logits))
