"""A GCN that is trained against an attack on its graph."""

from dataclasses import dataclass

import torch
from torch import Tensor
from torch.nn.functional import cross_entropy

from elrdgl.adversary.ascent import ascend, ascent_bytes, no_chances, relaxed
from elrdgl.adversary.gradients import pair_gradient
from elrdgl.core.fitted import Fitted
from elrdgl.core.memory import require_memory
from elrdgl.core.settings import Count, Positive, Share
from elrdgl.core.view import View
from elrdgl.nn.gcn import GCNClassifier, GCNDefense, GCNModel, Normalised
from elrdgl.nn.training import Supervisor
from elrdgl.sparse.matrix import Operator


class Sparring(GCNClassifier):
    """Trains on the attacked graph, and is judged on the graph as given."""

    def __init__(
        self,
        settings: "AdversarialTraining",
        view: View,
        labels: Tensor,
        generator: torch.Generator,
    ) -> None:
        super().__init__(
            GCNModel(settings, view, generator), settings.propagation(view), view.inputs
        )
        self.settings, self.edges, self.labels = settings, view.adjacency, labels
        self.budget = max(1, int(settings.budget * len(self.edges.pattern)))
        self.chances = no_chances(self.edges)

    def _error(self, normalised: Operator, noisy: bool = False) -> Tensor:
        return cross_entropy(self.model(normalised, self.features, noisy), self.labels)

    def loss(self, code: Tensor, supervisor: Supervisor) -> Tensor:
        ones = self.edges.ones()
        for step in range(1, self.settings.attack_steps + 1):
            gradient = pair_gradient(relaxed(self.edges, self.chances), ones, self._error)
            rate = self.settings.attack_lr / step**0.5
            self.chances = ascend(self.edges, self.chances, gradient, rate, self.budget)
        attacked = Normalised(relaxed(self.edges, self.chances), ones)
        return supervisor.watch(self._error(attacked, noisy=True))


@dataclass(frozen=True, kw_only=True)
class AdversarialTraining(GCNDefense):
    """``min_W max_s`` of a GCN's loss, over flip probabilities s within ``budget`` (Xu et al., 2019).

    Each epoch takes ``attack_steps`` of PGD, from where the last epoch left off, and one of Adam.
    The loss covers all nodes; a plain GCN labels those outside the training set.
    """

    budget: Share = 0.05
    attack_steps: Count = 2
    attack_lr: Positive = 200.0

    def check(self, view: View) -> None:
        require_memory(ascent_bytes(view.num_nodes), self, "elr_plus", view.device)

    def learn(self, view: View, seed: int) -> Fitted:
        labels = view.self_labels(super().learn(view, seed).logits)
        return self.train(
            Sparring(self, view, labels, torch.Generator(view.device).manual_seed(seed)), view
        )
