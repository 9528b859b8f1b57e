"""An attack that knows the defense."""

from dataclasses import dataclass, replace
from typing import Literal

import torch
from pydantic import InstanceOf
from torch import Tensor

from attacks.blocks import BlockAscent, block_size, require_block_memory
from attacks.relaxation import Loss, Nodes, attack_loss, attacked_nodes, rounded
from elrdgl.core.attack import Attack, Flips
from elrdgl.core.dataset import Dataset
from elrdgl.core.defense import Defense
from elrdgl.core.settings import Count, Positive
from elrdgl.core.view import View
from elrdgl.errors import NotApplicableError
from elrdgl.registry import get_defense
from elrdgl.sparse.matrix import SparseMatrix

# Steps are cut off at this multiple of the gradient of the last pair that the budget would buy.
_LONGEST = 4


def _attackable(defense: Defense) -> Defense:
    """The defense if it offers a gradient, and otherwise a GCN."""
    return get_defense("gcn") if type(defense).relax is Defense.relax else defense


@dataclass(frozen=True, kw_only=True)
class Adaptive(Attack):
    """Block-wise PGD through the defense itself (after Mujkanovic et al., 2022).

    The attacker fits its own copy of ``victim``, which a grid sets to the defense of each cell,
    and climbs the gradient of its ``relax``. A defense without one gets the GCN's flips.

    Attributes:
        mode: whether the victim trains on the attacked graph, or only predicts on it.
        meta: when poisoning, differentiate through training too, where the victim offers that.
        lr: the largest change that one step makes to a probability, before projection.
    """

    victim: InstanceOf[Defense] | str = "gcn"
    mode: Literal["poisoning", "evasion"] = "poisoning"
    meta: bool = True
    loss: Loss = "tanh_margin"
    nodes: Nodes = "all"
    block_size: Count | None = None
    steps: Count = 100
    lr: Positive = 0.2

    @property
    def _defense(self) -> Defense:
        return get_defense(self.victim) if isinstance(self.victim, str) else self.victim

    def _applies_to(self, defense: Defense) -> bool:
        return self.mode == "poisoning" or type(defense).infer is not Defense.infer

    def against(self, defense: Defense) -> Attack:
        # A defense that this mode does not apply to stays, for check to turn down.
        return replace(self, victim=_attackable(defense) if self._applies_to(defense) else defense)

    def check(self, dataset: Dataset, budget: float) -> None:
        require_block_memory(self, self.block_size, dataset, budget)
        if not self._applies_to(self._defense):
            raise NotApplicableError(
                "this defense predicts only on the graph that it learned from."
            )

    def choose_flips(self, view: View, count: int, seed: int) -> Flips:
        defense, retrain = _attackable(self._defense), self.meta and self.mode == "poisoning"
        fitted, nodes = defense.fit(view, seed=seed), attacked_nodes(view, self.nodes)
        labels, logits = (
            view.self_labels(fitted.logits.to(view.device))[nodes],
            defense.relax(view, fitted, retrain),
        )
        assert logits is not None

        def loss(graph: SparseMatrix) -> Tensor:
            return attack_loss(self.loss, logits(graph)[nodes], labels)

        def step(gradient: Tensor) -> Tensor:
            # Defenses differ in the size of their gradients by orders of magnitude.
            gradient = gradient.nan_to_num(0, 0, 0)
            typical = gradient.topk(min(count, len(gradient))).values[-1].clamp(min=1e-12)
            return self.lr * (gradient / typical).clamp(-_LONGEST, _LONGEST) / _LONGEST

        generator = torch.Generator(view.device).manual_seed(seed)
        size = block_size(self.block_size, count, view.num_nodes)
        chances = BlockAscent(view.adjacency, count, size, self.steps, generator).run(loss, step)
        flips = rounded(view.adjacency, chances, count, loss, generator)
        return Flips(flips, evasion=self.mode == "evasion")
