"""The topology attacks of Xu et al. (2019)."""

import math
from copy import deepcopy
from dataclasses import dataclass, replace
from typing import ClassVar

import torch
from torch import Tensor

from attacks.victims import Nodes, Victim
from attacks.white_box import GlobalAttack
from elrdgl.adversary.all_pairs import AllPairs, all_pairs_bytes, expected_graph
from elrdgl.adversary.ascent import ascend, certain, rounded
from elrdgl.adversary.blocks import BYTES_PER_PAIR, Block, OneBlock
from elrdgl.adversary.budget import Budget
from elrdgl.adversary.losses import Loss
from elrdgl.core.dataset import Dataset
from elrdgl.core.memory import require_memory
from elrdgl.core.settings import Count, Positive
from elrdgl.nn.graph import Graph, NoEdgeListError
from elrdgl.nn.optim import Adam
from elrdgl.sparse.matrix import SparseMatrix

DRAWS = 20


def best_draw(victim: Victim, kind: Loss, probabilities: SparseMatrix, budget: Budget) -> Tensor:
    def loss(flips: Tensor) -> float:
        return sum(float(victim.loss(kind, logits)) for logits in victim.predict(flips))

    return rounded(probabilities, budget, loss, DRAWS)


def _needs_edge_list(victim: Victim) -> bool:
    clean = victim.clean
    try:
        with torch.no_grad():
            victim.pipelines[0](expected_graph(clean, certain(victim.no_flips, clean.edges)))
    except NoEdgeListError:
        return True
    return False


@dataclass(frozen=True, kw_only=True)
class PGD(GlobalAttack):
    """Projected gradient ascent on the flip probabilities of all pairs (Xu et al., 2019).

    The model is fixed, and step t has length ``lr / sqrt(t)``.

    Attributes:
        loss: what the attack raises on the attacked nodes.
        steps: of gradient ascent, before ``effort`` multiplies them.
        lr: the length of the first step.
    """

    poisons_through_gcn = True
    usual_nodes: ClassVar[Nodes] = "all"

    loss: Loss = "cross_entropy"
    steps: Count = 200
    lr: Positive = 200.0

    def check(self, dataset: Dataset, budget: float) -> None:
        super().check(dataset, budget)
        require_memory(all_pairs_bytes(dataset.num_nodes), self, "prbcd")

    def opponent(self, victim: Victim) -> tuple[Victim, Adam | None]:
        """The victim, and how it answers the attack if it does."""
        return victim, None

    def attack(self, victim: Victim, budget: Budget) -> Tensor:
        victim, optimiser = self.opponent(victim)
        clean, pipeline = victim.clean, victim.pipelines[0]
        lists_edges = budget.controlled is not None or _needs_edge_list(victim)
        exact = AllPairs(
            clean,
            lambda graph: victim.loss(self.loss, pipeline(graph)),
            lambda step: self.lr / math.sqrt(step + 1),
            budget,
        )
        block = OneBlock(clean, victim.evasion_gradient(self.loss), budget)
        if lists_edges:
            pairs = int(block.owned.sum()) * clean.nodes.size
            require_memory(BYTES_PER_PAIR * pairs, self, "prbcd", clean.nodes.device)
        gradients = block if lists_edges else exact

        def current(support: SparseMatrix) -> Graph:
            if not lists_edges:
                return expected_graph(clean, support)
            block, odds = Block.of(clean, support, victim.no_flips)
            return block.graph(odds.values).detach()

        def search(probabilities: SparseMatrix, step: int) -> tuple[SparseMatrix, Tensor]:
            if optimiser:
                pipeline.model.requires_grad_().train()
                logits = pipeline(current(probabilities.without_zeros()))
                optimiser.minimise(victim.loss("cross_entropy", logits))
                pipeline.model.requires_grad_(False).train(False)
            return gradients(probabilities, step)

        start, steps = certain(victim.no_flips, clean.edges), self.scaled(self.steps)
        return best_draw(
            victim, self.loss, ascend(start, search, exact.stride, budget, steps), budget
        )


@dataclass(frozen=True, kw_only=True)
class MinMax(PGD):
    """PGD against a model that takes a training step after each of its own (Xu et al., 2019)."""

    usual_nodes = "train"

    def opponent(self, victim: Victim) -> tuple[Victim, Adam]:
        fitted = victim.copies[0]
        own = replace(victim, copies=[replace(fitted, pipeline=deepcopy(fitted.pipeline))])
        return own, Adam(own.pipelines[0].model.parameters(), lr=0.01, weight_decay=5e-4)
