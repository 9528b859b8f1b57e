"""The attacker's hold on a model: its own copies of it, and the nodes that it wants wrong."""

from collections import deque
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Literal, cast

import numpy as np
import scipy.sparse as sp
import torch
from torch import Tensor

from attacks.surrogates import outside_training, self_labels
from elrdgl.adversary.ascent import certain, flipped
from elrdgl.adversary.blocks import Block, Gradient
from elrdgl.adversary.losses import Loss, attack_loss
from elrdgl.core.defense import Defense
from elrdgl.core.fitted import Fitted
from elrdgl.core.view import View
from elrdgl.nn.defense import GradientDefense, ModelDefense
from elrdgl.nn.graph import Graph
from elrdgl.nn.model import Pipeline, same_logits

Nodes = Literal["test", "unlabelled", "train", "all"]
_UNROLLED_EPOCHS = 20, 40, 80
_NEARLY_TRAINED = 0.03  # of validation accuracy
_ALIKE = 0.985  # of predictions
_PROBED_PAIRS = 2000


def _chosen(view: View, nodes: Nodes) -> Tensor:
    if nodes == "all":
        return torch.arange(view.num_nodes, device=view.device)
    if nodes == "test" and len(view.test):
        return view.test
    return view.train if nodes == "train" else outside_training(view)


@dataclass(frozen=True, eq=False)
class Victim:
    """Any granted test label is in ``labels`` alone: every copy is fitted to ``view``, without them.

    Attributes:
        defense: None for a model that was trained elsewhere.
        nodes, labels: (k,). A label that the attacker does not know is its copies' prediction.
        relaxed_logits: those behind the last few gradients.
    """

    view: View
    defense: Defense | None
    copies: list[Fitted]
    nodes: Tensor
    labels: Tensor
    seed: int
    relaxed_logits: deque[Tensor] = field(default_factory=lambda: deque(maxlen=3), init=False)

    @classmethod
    def of(
        cls, model: Defense | Fitted, view: View, nodes: Nodes, seed: int, copies: int = 1
    ) -> "Victim":
        """With up to so many ``copies``: fewer if they hardly differ."""
        public, attacked = view.without_test_labels(), _chosen(view, nodes)
        if isinstance(model, Fitted):
            fits = [model.to(view.device)]
            logits = fits[0].predict(public)
        else:
            fits = [model.fit(public, seed=seed + number) for number in range(min(copies, 2))]
            if (fits[0].predictions == fits[-1].predictions).float().mean() > _ALIKE:
                del fits[1:]
            else:
                fits += [model.fit(public, seed=seed + number) for number in range(2, copies)]
            logits = torch.stack([fit.probabilities for fit in fits]).mean(0)
        labels = self_labels(view, logits.to(view.device))
        defense = model.defense if isinstance(model, Fitted) else model
        return cls(public, defense, fits, attacked, labels[attacked], seed)

    @cached_property
    def pipelines(self) -> list[Pipeline]:
        return [copy.parts()[0] for copy in self.copies]

    @cached_property
    def clean(self) -> Graph:
        return self.graph_of(self.view)

    def graph_of(self, view: View) -> Graph:
        """Its graph, with the nodes as the copies know them."""
        nodes = self.copies[0].parts()[1].nodes(view)
        is_same = nodes.origin is None and view.nodes.origin is None
        if is_same and nodes.matrix is not None:  # the copies may have other units
            own = cast(sp.csr_array, view.feature_matrix)
            is_same = nodes.matrix.shape == own.shape and np.array_equal(
                nodes.matrix.data, own.data
            )
        return view.model_graph if is_same else Graph(view.adjacency, nodes)

    @property
    def no_flips(self) -> Tensor:
        return self.view.adjacency.pairs[:0]

    def graph(self, flips: Tensor) -> Graph:
        return self.clean.with_weights(flipped(self.clean.edges, flips))

    def loss(self, kind: Loss, logits: Tensor, temperature: float = 1.0) -> Tensor:
        """For ``logits`` (nodes, classes)."""
        return attack_loss(kind, logits.index_select(0, self.nodes), self.labels, temperature)

    def accuracy(self, logits: list[Tensor]) -> float:
        """In percent, on the attacked nodes; the mean over several ``logits`` (nodes, classes)."""
        guesses = torch.stack([each.argmax(1) for each in logits]).to(self.view.device)
        return 100 * float((guesses[:, self.nodes] == self.labels).float().mean())

    @torch.no_grad()
    def predict(self, flips: Tensor) -> list[Tensor]:
        """Each copy's logits after ``flips`` (k, 2)."""
        graph = self.graph(flips)
        return [pipeline(graph) for pipeline in self.pipelines]

    def refit(self, flips: Tensor, seed: int, defense: Defense | None = None) -> Tensor:
        """The logits of a real fit to the poisoned graph; by default, of the victim's defense."""
        defense, view = defense or self.defense, self.view
        assert defense is not None
        poisoned = view.with_adjacency(flipped(view.adjacency, flips))
        return defense.fit(poisoned, seed=seed).logits.to(view.device)

    @cached_property
    def has_gradient(self) -> bool:
        """Whether absent edges leave the prediction as it is, and have a gradient."""
        pairs = torch.randint(self.view.num_nodes, (_PROBED_PAIRS, 2), device=self.view.device)
        block, nothing = Block.of(self.clean, certain(self.no_flips, self.clean.edges), pairs)
        logits = self.pipelines[0](graph := block.graph(nothing.values))
        with torch.no_grad():
            real = self.pipelines[0](self.clean)
        if not (logits.requires_grad and same_logits(logits.detach(), real)):
            return False
        gradient = presence_gradient((logits * torch.randn_like(logits)).sum(), graph)
        return bool(gradient.isfinite().all() and gradient.any())

    def evasion_gradient(self, kind: Loss, temperatures: list[float] | None = None) -> Gradient:
        """Through the prediction of each copy in turn."""

        def gradient(graph: Graph, step: int) -> Tensor:
            logits = self.pipelines[step % len(self.pipelines)](graph)
            self.relaxed_logits.append(logits.detach())
            value = self.loss(kind, logits, temperatures[step] if temperatures else 1)
            return presence_gradient(value, graph)

        return gradient

    def poisoning_gradient(
        self, kind: Loss, epochs: int, temperatures: list[float] | None = None
    ) -> Gradient:
        """Through a new training at each step, with new weights and new dropout."""
        defense, fitted = self.defense, self.copies[0]
        assert isinstance(defense, ModelDefense)
        defense = defense.resolved(self.view)

        def gradient(graph: Graph, step: int) -> Tensor:
            def loss(logits: Tensor) -> Tensor:
                self.relaxed_logits.append(logits.detach())
                return self.loss(kind, logits, temperatures[step] if temperatures else 1)

            return defense.meta_gradient(self.view, graph, loss, fitted, epochs)[1]

        return gradient

    def shortened(self, epochs: int) -> Defense | None:
        """The defense as its first copy ran, with at most so many epochs."""
        if not isinstance(defense := self.copies[0].defense, GradientDefense):
            return self.defense
        return replace(defense, epochs=min(epochs, defense.epochs))

    @cached_property
    def learning_epochs(self) -> int:
        """20, 40 or 80: the fewest epochs after which the model is nearly trained."""
        nodes, labels = self.view.val, self.view.labels[self.view.val]

        def validation(logits: Tensor) -> float:
            return float((logits.to(nodes.device)[nodes].argmax(1) == labels).float().mean())

        if not isinstance(self.defense, GradientDefense):
            return _UNROLLED_EPOCHS[0]
        enough = validation(self.copies[0].logits) - _NEARLY_TRAINED
        for epochs in _UNROLLED_EPOCHS[:-1]:
            if validation(self.refit(self.no_flips, self.seed, self.shortened(epochs))) >= enough:
                return epochs
        return _UNROLLED_EPOCHS[-1]


def presence_gradient(value: Tensor, graph: Graph) -> Tensor:
    """Or that in whatever else is the graph's ``variable``."""
    if not value.requires_grad:
        return torch.zeros_like(graph.variable)
    return torch.autograd.grad(value, graph.variable, materialize_grads=True)[0]
