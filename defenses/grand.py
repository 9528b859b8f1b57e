"""Random propagation, with predictions that must agree from draw to draw."""

from dataclasses import dataclass

import torch
from torch import Tensor

from defenses.decoupled import Perceptron, held, polynomial
from elrdgl.core.memory import require_memory
from elrdgl.core.replay import replayable
from elrdgl.core.settings import BelowOne, Count, NonNegative, Positive
from elrdgl.core.view import View
from elrdgl.nn.defense import GradientDefense
from elrdgl.nn.graph import Graph, Nodes
from elrdgl.nn.layers import dropout
from elrdgl.nn.model import Criterion, Model
from elrdgl.sparse.matrix import inverse_power


def _row_scale(nodes: Nodes, normalise: bool) -> Tensor:
    """What gives each row of the features an l1 norm of 1, (nodes, 1)."""
    sizes = nodes.sparse.with_values(nodes.sparse.values.abs()).row_sums()
    return inverse_power(sizes[:, None], 1) if normalise else nodes.ones


@replayable
class GRANDModel(Perceptron):
    def __init__(self, settings: "GRAND", in_features: int, num_classes: int) -> None:
        rates = settings.input_dropout, settings.dropout
        super().__init__(in_features, settings.hidden, num_classes, rates)
        self.settings = settings

    def smoothed(self, graph: Graph, rows: Tensor) -> Tensor:
        """``mean(A^0, ..., A^steps) rows``, where ``rows`` is X or ``X W1``, not yet normalised."""
        terms, scale = (
            self.settings.steps + 1,
            graph.nodes.memo(_row_scale, self.settings.normalise),
        )
        return polynomial(graph.normalised(), [1] * terms, rows * (scale / terms))

    def encode(self, graph: Graph) -> Tensor:
        return graph.features @ self.first

    def decode(self, graph: Graph, code: Tensor) -> Tensor:
        return self.classify(self.smoothed(graph, code))

    def draw(self, graph: Graph, code: Tensor) -> Tensor:
        """The logits (nodes, classes) after one draw of dropped nodes."""
        kept = dropout(graph.nodes.ones, self.settings.node_dropout, self.training)
        if self.input_dropout:  # it stands between the propagation and W1, so they cannot swap
            return self.classify(self.project(self.smoothed(graph, kept * graph.nodes.dense)))
        return self.decode(graph, kept * code)

    def loss(self, graph: Graph, code: Tensor, criterion: Criterion) -> Tensor:
        settings = self.settings
        draws = [self.draw(graph, code) for _ in range(settings.samples)]
        # (samples, classes, nodes): a softmax along a short last axis is slow.
        probabilities = torch.stack([logits.T for logits in draws]).softmax(1)
        mean = probabilities.mean(0).clamp(min=torch.finfo(code.dtype).tiny)
        target = held((mean.log() / settings.temperature).softmax(0), graph)
        disagreement = (probabilities - target).square().sum() / graph.nodes.size
        errors = torch.stack([criterion(logits) for logits in draws]).sum()
        return (errors + settings.consistency * disagreement) / settings.samples


@dataclass(frozen=True, kw_only=True)
class GRAND(GradientDefense):
    """A perceptron on ``mean(A^0, ..., A^steps) X`` (Feng et al., 2020).

    Each epoch drops whole rows of X in ``samples`` draws. The loss adds ``consistency`` times each
    draw's squared distance from their mean prediction, sharpened by ``temperature``.

    Attributes:
        normalise: scale each row of X to an l1 norm of 1.
        input_dropout: on the propagated features, which are then made densely: far slower.
        lr: that of Mujkanovic et al. At the paper's 0.01, the first epochs, which are all that a
            poisoning attack goes through, leave the model far from trained.
        hidden: the width of the hidden layer.
        dropout, node_dropout: the share of hidden states, and of whole nodes, that training drops.
        steps: the highest power of A.
        samples: the draws in each epoch.
        consistency: the weight of their disagreement in the loss.
        temperature: below 1, it sharpens their mean prediction.
    """

    normalise: bool = True
    hidden: Count = 32
    dropout: BelowOne = 0.5
    input_dropout: BelowOne = 0.0
    node_dropout: BelowOne = 0.5
    steps: Count = 8
    samples: Count = 4
    consistency: NonNegative = 1.0
    temperature: Positive = 0.5
    lr: Positive = 0.05
    epochs: Count = 5000
    patience: Count | None = 200

    def check(self, view: View) -> None:
        if self.input_dropout:
            arrays = self.samples + 5  # one is kept of each draw; the rest are temporary
            needed = 4 * arrays * view.num_nodes * view.nodes.sparse.shape[1]
            require_memory(needed, self, "input_dropout 0", view.device)

    def build_model(self, in_features: int, num_classes: int) -> Model:
        return GRANDModel(self, in_features, num_classes)
