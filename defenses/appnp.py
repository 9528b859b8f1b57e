"""A perceptron whose logits spread by personalised PageRank."""

from dataclasses import dataclass

from torch import Tensor

from defenses.decoupled import Perceptron
from elrdgl.core.replay import replayable
from elrdgl.core.settings import BelowOne, Count, Share
from elrdgl.nn.defense import GradientDefense
from elrdgl.nn.graph import Graph, normalised_matrix
from elrdgl.nn.layers import dropout
from elrdgl.nn.model import Model
from elrdgl.sparse.matrix import SparseMatrix


def _both_directions(graph: Graph) -> SparseMatrix:
    return normalised_matrix(graph.matrix).compressed()


@replayable
class APPNPModel(Perceptron):
    def __init__(self, settings: "APPNP", in_features: int, num_classes: int) -> None:
        super().__init__(in_features, settings.hidden, num_classes, (settings.dropout,) * 2)
        self.settings = settings

    def decode(self, graph: Graph, code: Tensor | None) -> Tensor:
        logits = start = super().decode(graph, code)
        for _ in range(self.settings.steps):
            adjacency = graph.normalised()
            if self.training and self.settings.edge_dropout:
                adjacency = dropout(graph.memo(_both_directions), self.settings.edge_dropout, True)
            logits = (adjacency @ logits).lerp(start, self.settings.teleport)
        return logits


@dataclass(frozen=True, kw_only=True)
class APPNP(GradientDefense):
    """``Z = (1 - teleport) A Z + teleport H``, ``steps`` times from H (Gasteiger et al., 2019).

    H (nodes, classes) is a perceptron's logits, and A the normalised adjacency matrix. In training,
    each step drops a fresh share ``edge_dropout`` of A's entries.

    Attributes:
        hidden: the width of the hidden layer.
        dropout: the share of a layer's inputs that training drops.
        edge_dropout: the share of A's entries that a step drops in training.
        teleport: the weight of a node's own logits in each step.
        steps: of propagation.
    """

    hidden: Count = 64
    dropout: BelowOne = 0.5
    edge_dropout: BelowOne = 0.5
    teleport: Share = 0.1
    steps: Count = 10

    def build_model(self, in_features: int, num_classes: int) -> Model:
        return APPNPModel(self, in_features, num_classes)
