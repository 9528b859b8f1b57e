"""A learned polynomial of the graph, trained against flips that keep to each node's degree."""

from dataclasses import dataclass, replace
from typing import cast

import numpy as np
import torch
from torch import Tensor, nn

from defenses.decoupled import Perceptron, polynomial
from elrdgl.adversary.ascent import ascend, certain, flipped, likeliest
from elrdgl.adversary.blocks import BYTES_PER_PAIR, Blocks, factored
from elrdgl.adversary.budget import Budget
from elrdgl.adversary.losses import attack_loss
from elrdgl.core.fitted import Fitted
from elrdgl.core.memory import require_memory
from elrdgl.core.replay import replayable
from elrdgl.core.settings import BelowOne, Count, NonNegative, Positive, Share, Whole
from elrdgl.core.view import View
from elrdgl.nn.defense import GradientDefense
from elrdgl.nn.graph import Graph
from elrdgl.nn.model import Model, Pipeline
from elrdgl.nn.training import EarlyStopping

_PAIRS_PER_FLIP = 20


@replayable
class GPRModel(Perceptron):
    """``sum_k gamma_k A^k H`` for a perceptron's logits H, with gamma learned (Chien et al., 2021)."""

    def __init__(self, settings: "AdversarialGPRGNN", in_features: int, num_classes: int) -> None:
        super().__init__(in_features, settings.hidden, num_classes, (settings.dropout,) * 2)
        start = torch.empty(settings.steps + 1).uniform_(-1, 1)
        self.coefficients = nn.Parameter(start / start.abs().sum())

    def decode(self, graph: Graph, code: Tensor | None) -> Tensor:
        return polynomial(graph.normalised(), self.coefficients, super().decode(graph, code))


@dataclass(frozen=True, kw_only=True)
class AdversarialGPRGNN(GradientDefense):
    """GPR-GNN, trained on a new locally constrained attack in each epoch (Gosch et al., 2023).

    A plainly trained GPR-GNN labels the nodes outside the training set. Those labels decide what
    is learned, so that plain training is the one that a poisoning attack goes through.

    Attributes:
        budget, degree_limit: the flips, as shares of all edges and of each node's degree.
        block_size: the pairs that a step of the attack looks at; by default 20 for each flip.
        warm_up: plain epochs before the first attack.
        hidden: the width of the hidden layer.
        dropout: the share of a layer's inputs that training drops.
        steps: of propagation, each with a learned weight.
        attack_steps, attack_lr: the attack's steps in each epoch, and their rate.
    """

    hidden: Count = 64
    dropout: BelowOne = 0.2
    steps: Count = 10
    budget: Share = 0.2
    degree_limit: Positive = 0.5
    attack_steps: Count = 20
    attack_lr: Positive = 2000.0
    block_size: Count | None = None
    warm_up: Whole = 10
    weight_decay: NonNegative = 1e-3

    def build_model(self, in_features: int, num_classes: int) -> Model:
        return GPRModel(self, in_features, num_classes)

    def allowance(self, view: View) -> tuple[Budget, int]:
        """The attack's budget, and the size of its block."""
        limits = self.degree_limit * np.diff(view.adjacency_matrix.indptr)
        total = max(1, round(self.budget * len(view.adjacency.pattern)))
        return Budget(total, limits.astype(np.int64)), self.block_size or _PAIRS_PER_FLIP * total

    def check(self, view: View) -> None:
        needed = BYTES_PER_PAIR * self.allowance(view)[1]
        require_memory(needed, self, "a smaller block_size, or rung", view.device)

    def attacked(self, model: GPRModel, view: View, labels: Tensor) -> Graph:
        """The graph after LRBCD against ``model``, for ``labels`` (nodes,)."""
        clean, (budget, size) = view.model_graph, self.allowance(view)
        model.train(False)
        with torch.no_grad():  # no flip changes these
            start = model.classify(model.project(clean.features))
        coefficients = model.coefficients.tolist()

        def loss(graph: Graph) -> Tensor:
            logits = polynomial(graph.normalised(), coefficients, start)
            return attack_loss("tanh_margin", logits, labels)

        def stride(gradient: Tensor, probabilities: Tensor, step: int) -> Tensor:
            return self.attack_lr * gradient

        search = Blocks(clean, factored(loss), size, self.attack_steps)
        nothing = certain(clean.edges.pairs[:0], clean.edges)
        found = ascend(nothing, search, stride, budget, self.attack_steps)
        flips = likeliest(found, budget)
        return clean.with_weights(flipped(clean.edges, flips))

    def train(self, pipeline: Pipeline, view: View) -> Fitted:
        model, clean = cast(GPRModel, pipeline.model), view.model_graph
        labels = view.self_labels(super().train(self.untrained(view), view).logits)
        if self.warm_up:
            GradientDefense.train(replace(self, epochs=self.warm_up), pipeline, view)
        adam = self.build_trainer(pipeline, view).adam
        stopping = EarlyStopping(view, pipeline.state_dict())
        for _ in stopping.epochs(self.epochs, self.patience):
            # Validation sees the attack too: on the clean graph it would not favour robustness.
            graph = self.attacked(model, view, labels)
            with torch.no_grad():
                logits = model.train(False)(graph)
            loss = attack_loss("tanh_margin", model.train()(graph), labels)
            stopping.observe(logits, loss)
            adam.minimise(loss)
        best = stopping.best()
        pipeline.load_state_dict(best.weights)
        with torch.no_grad():
            return replace(best, logits=model.train(False)(clean))
