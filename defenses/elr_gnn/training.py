"""Equations 8 to 11: the estimate and a GCN, learned together."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from typing import TYPE_CHECKING, cast

from torch import Tensor, nn

from defenses.elr_gnn.estimate import Estimate
from defenses.elr_gnn.transform import LearnedEstimate
from elrdgl.core.view import View
from elrdgl.nn.graph import Graph
from elrdgl.nn.model import Pipeline
from elrdgl.nn.optim import Momentum
from elrdgl.nn.training import Trainer, Update
from elrdgl.sparse.matrix import Operator

if TYPE_CHECKING:
    from defenses.elr_gnn.defense import ELRGNN

Penalised = tuple[Estimate, Tensor | float]


@dataclass(frozen=True, kw_only=True)
class Objective:
    lambda_sim: float
    lambda_fr: float
    compares_normalised: bool
    squared_norms: bool
    straight_through: bool

    def __call__(self, transform: LearnedEstimate, graph: Graph) -> Penalised:
        """The normalised estimate, and ``lambda_sim L_Sim + lambda_fr L_Fr``."""
        factor, terms = transform.vectors * transform.roots, []
        pruned, normalised = transform.estimates(factor, graph, self.straight_through)
        if self.lambda_sim:
            compared = normalised if self.compares_normalised else pruned
            terms.append((self.lambda_sim, compared.squared_distance(graph.matrix)))
        if self.lambda_fr:
            terms.append((self.lambda_fr, pruned.lengths.sum()))
        norms = (weight * (norm if self.squared_norms else norm.sqrt()) for weight, norm in terms)
        return normalised, sum(norms)


class _EstimateTrainer(Trainer):
    settings: "ELRGNN"

    def __init__(self, settings: "ELRGNN", pipeline: Pipeline, view: View) -> None:
        super().__init__(settings, pipeline, view)
        self.transform, self.objective = (
            cast(LearnedEstimate, pipeline.transform),
            settings.objective,
        )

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


class Alternation(_EstimateTrainer):
    """An Adam step on the GCN (10), then an SGD step on U_d (11), with validation between them.

    The second step opens the next epoch, so that an epoch ends with the weights that were judged.
    """

    def updates(self, epoch: int) -> Iterator[Update]:
        if epoch > 1:
            yield Update([self.sgd], self.structure_loss)
        yield Update([self.adam], self.loss)

    def loss(self, graph: Graph) -> Tensor:
        estimate, _ = self.share(graph, self.objective(self.transform, graph))
        operator = estimate if graph.requires_grad else estimate.weights.detach()
        return self.criterion(self.logits(graph, operator, training=True))

    def _forward(self, graph: Graph) -> tuple[Tensor, Tensor | float]:
        estimate, penalty = self.shared(graph, lambda: self.objective(self.transform, graph))
        # Frozen, the weights spare the backward pass a product.
        self.model.requires_grad_(graph.requires_grad)
        logits = self.logits(graph, estimate, training=False)
        self.model.requires_grad_(True)
        return logits, penalty

    def evaluate(self, graph: Graph) -> Tensor:
        return self.share(graph, self._forward(graph))[0]

    def structure_loss(self, graph: Graph) -> Tensor:
        logits, penalty = self.shared(graph, lambda: self._forward(graph))
        return self.criterion(logits) + penalty


class Joint(_EstimateTrainer):
    """One step of both on the whole loss (9): an ablation."""

    def updates(self, epoch: int) -> Iterator[Update]:
        yield Update([self.sgd, self.adam], self.loss)

    def loss(self, graph: Graph) -> Tensor:
        estimate, penalty = self.shared(graph, lambda: self.objective(self.transform, graph))
        return self.criterion(self.logits(graph, estimate, training=True)) + penalty

    def evaluate(self, graph: Graph) -> Tensor:
        estimate, _ = self.share(graph, self.objective(self.transform, graph))
        return self.logits(graph, estimate, training=False)
