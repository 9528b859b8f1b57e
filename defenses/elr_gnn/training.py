"""Equations 8 to 11: the estimate and a GCN, learned together."""

import math
from collections.abc import Iterator
from typing import TYPE_CHECKING, cast

import torch
from torch import Tensor, nn

from defenses.elr_gnn.estimate import Estimate
from defenses.elr_gnn.objective import Product
from defenses.elr_gnn.transform import LearnedEstimate
from elrdgl.core.view import View
from elrdgl.nn.graph import Graph
from elrdgl.nn.model import Pipeline
from elrdgl.nn.optim import Momentum
from elrdgl.nn.training import Slope, Trainer, Update, differentiate
from elrdgl.sparse.matrix import Operator, Tap

if TYPE_CHECKING:
    from defenses.elr_gnn.defense import ELRGNN


class _EstimateTrainer(Trainer):
    settings: "ELRGNN"

    def __init__(self, settings: "ELRGNN", pipeline: Pipeline, view: View) -> None:
        super().__init__(settings, pipeline, view)
        self.transform = cast(LearnedEstimate, pipeline.transform)
        self.objective = settings.objective

    def start(self, graph: Graph) -> list[tuple[Tensor, Tensor]]:
        first, vectors = self.transform.start(graph), self.transform.vectors
        if is_random := self.settings.init == "random":
            nn.init.xavier_normal_(vectors)
        self.sgd = Momentum([vectors.requires_grad_()], self.settings.structure_lr or 0.0)
        return [] if is_random else [(vectors, first)]

    def is_spent(self) -> bool:
        return self.transform.pruner.kept > (self.settings.stop_at_edges or math.inf)

    def changing_state(self) -> dict[str, Tensor]:
        weights = self.model.state_dict(prefix="model.")
        return weights | {"transform.vectors": self.transform.vectors.detach()}

    def is_steady(self, graph: Graph) -> bool:
        return self.transform.pruner.is_dense(graph.nodes.size, graph.nodes.device)

    def logits(self, graph: Graph, estimate: Operator, training: bool) -> Tensor:
        return self.model.train(training)(graph.with_weights(estimate, is_normalised=True))

    def estimate(self, graph: Graph) -> Estimate:
        """Only an attack differentiates it: the training has its gradient in closed form."""
        with torch.set_grad_enabled(graph.requires_grad):
            factor = self.transform.vectors * self.transform.roots
            return self.transform.estimate(factor, graph, bool(self.settings.straight_through))

    def tapped(self, graph: Graph, training: bool) -> tuple[Tensor, Tap]:
        """The logits, and the products with the estimate that gave them."""
        tap = Tap(self.shared(graph, lambda: self.estimate(graph)))
        return self.logits(graph, tap, training), tap

    def whole_slope(self, graph: Graph, logits: Tensor, tap: Tap, *weights: Tensor) -> Slope:
        """The cross-entropy, and the gradients of the whole loss (9) in U_d and in any ``weights``."""
        error, found = differentiate(self.criterion(logits), [*weights, *tap.outputs], graph)
        products = [*map(Product, tap.inputs, tap.outputs, found[len(weights) :])]
        with torch.set_grad_enabled(graph.requires_grad):
            in_factor = self.objective.gradient(
                cast(Estimate, tap.operator), products, graph.matrix
            )
            return error, [in_factor.mul_(self.transform.roots), *found[: len(weights)]]


class Alternation(_EstimateTrainer):
    """An Adam step on the GCN (10), then an SGD step on U_d (11), with validation between them.

    The second step opens the next epoch, so that an epoch ends with the weights that were judged.
    """

    def updates(self, epoch: int) -> Iterator[Update]:
        if epoch > 1:
            yield Update([self.sgd], self.structure_slope)
        yield Update([self.adam], self.slope)

    def loss(self, graph: Graph) -> Tensor:
        estimate = self.share(graph, self.estimate(graph))
        return self.criterion(self.logits(graph, estimate, training=True))

    def evaluate(self, graph: Graph, focus: Tensor | None = None) -> Tensor:
        return self.share(graph, self.tapped(graph, training=False))[0]

    def structure_slope(self, graph: Graph) -> Slope:
        logits, tap = self.shared(graph, lambda: self.tapped(graph, training=False))
        return self.whole_slope(graph, logits, tap)


class Joint(_EstimateTrainer):
    """One step of both on the whole loss (9): an ablation."""

    def updates(self, epoch: int) -> Iterator[Update]:
        yield Update([self.sgd, self.adam], self.slope)

    def slope(self, graph: Graph) -> Slope:
        return self.whole_slope(graph, *self.tapped(graph, training=True), *self.adam.parameters)

    def evaluate(self, graph: Graph, focus: Tensor | None = None) -> Tensor:
        return self.logits(graph, self.share(graph, self.estimate(graph)), training=False)
