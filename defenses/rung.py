"""Smoothing under a penalty that stops growing, so that an edge between unlike nodes lets go."""

from dataclasses import dataclass

from torch import Tensor

from defenses.decoupled import Perceptron, held
from elrdgl.core.replay import replayable
from elrdgl.core.settings import BelowOne, Count, Positive
from elrdgl.nn.defense import GradientDefense
from elrdgl.nn.graph import Graph
from elrdgl.nn.model import Model
from elrdgl.sparse.matrix import SparseMatrix

# Added to each squared distance, as by the authors. It bounds the weights by 5.
_SMOOTHING = 0.01


def _incidence(graph: Graph) -> SparseMatrix:
    return graph.edges.incidence()


@replayable
class RUNGModel(Perceptron):
    def __init__(self, settings: "RUNG", in_features: int, num_classes: int) -> None:
        super().__init__(in_features, settings.hidden, num_classes, (0, settings.dropout))
        self.settings = settings

    def decode(self, graph: Graph, code: Tensor | None) -> Tensor:
        """In terms of ``G = D^-1/2 F``, a step is a weighted mean of the neighbours and the start."""
        settings, adjacency, ones = self.settings, graph.matrix, graph.nodes.ones
        degrees = adjacency @ ones + 1
        states, pull = super().decode(graph, code) * degrees.rsqrt(), settings.fidelity * degrees
        anchor, across = pull * states, states.new_ones(states.shape[1])
        for _ in range(settings.steps):
            gaps = graph.memo(_incidence) @ held(states, graph)
            inverses = ((gaps * gaps) @ across + _SMOOTHING).rsqrt()
            weights = (inverses - 1 / settings.gamma).relu() / 2
            weighted = adjacency.with_values(adjacency.values * weights)
            states = (weighted @ states + anchor) / (weighted @ ones + pull)
        return states * degrees.sqrt()


@dataclass(frozen=True, kw_only=True)
class RUNG(GradientDefense):
    """Reweighted least squares under the minimax concave penalty (Hou et al., 2024).

    From a perceptron's logits F0 (nodes, classes), each step is
    ``F = ((W * A_hat) F + fidelity F0) / (rowsum(W * A) / d + fidelity)``. An edge weighs
    ``W = max(0, 1 / 2y - 1 / 2 gamma)``, where ``y = |f_i / sqrt(d_i) - f_j / sqrt(d_j)|``.
    Training takes W as given; an attack goes through it.

    Attributes:
        hidden: the width of the hidden layer.
        dropout: the share of a layer's inputs that training drops.
        gamma: the difference across an edge at which its weight reaches 0.
        fidelity: the weight of a node's own logits in each step.
        steps: of reweighting.
    """

    hidden: Count = 64
    dropout: BelowOne = 0.5
    gamma: Positive = 36.0
    fidelity: Positive = 1 / 9
    steps: Count = 10
    lr: Positive = 0.05
    epochs: Count = 300

    def build_model(self, in_features: int, num_classes: int) -> Model:
        return RUNGModel(self, in_features, num_classes)
