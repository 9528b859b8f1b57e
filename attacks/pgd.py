"""The topology attacks of Xu et al. (2019)."""

import math
from dataclasses import dataclass

import torch
from torch import Tensor
from torch.nn.functional import cross_entropy

from attacks.relaxation import Loss, Nodes, attack_loss, attacked_nodes, rounded
from attacks.surrogates import train_gcn
from elrdgl.adversary.ascent import ascend, ascent_bytes, no_chances, relaxed
from elrdgl.adversary.gradients import pair_gradient
from elrdgl.core.attack import Attack, Pairs
from elrdgl.core.dataset import Dataset
from elrdgl.core.memory import require_memory
from elrdgl.core.settings import Count, Positive
from elrdgl.core.view import View
from elrdgl.nn.gcn import GCNModel, Normalised
from elrdgl.nn.optim import Adam
from elrdgl.progress import track
from elrdgl.sparse.matrix import Operator


@dataclass(frozen=True, kw_only=True)
class PGD(Attack):
    """Projected gradient ascent on flip probabilities, against a fixed GCN (Xu et al., 2019).

    Step t has length ``lr / sqrt(t)``. The loss is on ``nodes``; those outside the training set
    have the GCN's own predictions as labels.
    """

    loss: Loss = "cross_entropy"
    nodes: Nodes = "all"
    steps: Count = 200
    lr: Positive = 200.0

    def check(self, dataset: Dataset, budget: float) -> None:
        super().check(dataset, budget)
        require_memory(ascent_bytes(dataset.num_nodes), self, "prbcd")

    def optimiser(self, model: GCNModel) -> Adam | None:
        """How the GCN answers the attack, if it does."""
        return None

    def choose_flips(self, view: View, count: int, seed: int) -> Pairs:
        model, logits = train_gcn(view, seed)
        adjacency, features, ones = view.adjacency, view.inputs, view.adjacency.ones()
        nodes, optimiser = attacked_nodes(view, self.nodes), self.optimiser(model)
        labels = view.self_labels(logits)[nodes]

        def loss(normalised: Operator) -> Tensor:
            return attack_loss(self.loss, model(normalised, features)[nodes], labels)

        chances = no_chances(adjacency)
        for step in track(range(1, self.steps + 1), self.steps, "steps"):
            current = relaxed(adjacency, chances)
            if optimiser:
                optimiser.minimise(
                    cross_entropy(
                        model(Normalised(current, ones), features, noisy=True)[nodes], labels
                    )
                )
            gradient = pair_gradient(current, ones, loss)
            chances = ascend(adjacency, chances, gradient, self.lr / math.sqrt(step), count)
        generator = torch.Generator(view.device).manual_seed(seed)
        return rounded(
            adjacency, chances, count, lambda graph: loss(Normalised(graph, ones)), generator
        )


@dataclass(frozen=True, kw_only=True)
class MinMax(PGD):
    """PGD against a GCN that takes a training step after each of its own (Xu et al., 2019)."""

    nodes: Nodes = "train"

    def optimiser(self, model: GCNModel) -> Adam:
        return Adam(model.parameters(), lr=0.01, weight_decay=5e-4)
