"""The attacks for large graphs (Geisler et al., 2021)."""

import math
from dataclasses import dataclass, replace

import torch
from torch import Tensor

from attacks.pgd import best_draw
from attacks.victims import Victim
from attacks.white_box import BlockAttack
from elrdgl.adversary.ascent import ascend, certain
from elrdgl.adversary.blocks import Blocks
from elrdgl.adversary.budget import Budget
from elrdgl.adversary.losses import Loss
from elrdgl.core.settings import Count, Positive
from elrdgl.progress import track

# The gradient of a mean loss grows as the graph shrinks, until each step undoes the last.
_FEWEST_NODES = 1000


@dataclass(frozen=True, kw_only=True)
class PRBCD(BlockAttack):
    """Projected randomised block coordinate descent against a fixed model (Geisler et al., 2021).

    It is PGD on a block of pairs whose hopeless members are redrawn at each step. The step is
    ``lr budget / max(nodes, 1000)``. For the last fifth of the steps the block stays, and the step
    shrinks.

    Attributes:
        loss: by default the probability margin for evasion, and the tanh margin for poisoning.
        steps: of gradient ascent, before ``effort`` multiplies them.
        lr: the factor on a step's length.
    """

    poisons_through_gcn = True
    usual_nodes = "all"

    loss: Loss | None = None
    steps: Count = 125
    lr: Positive = 1000.0

    def attack(self, victim: Victim, budget: Budget) -> Tensor:
        clean, steps = victim.clean, self.scaled(self.steps)
        size, redraws = self.size(budget.total, clean.nodes.size), steps * 4 // 5
        loss = self.loss or ("probability_margin" if self.evades else "tanh_margin")
        rate = self.lr * budget.total / max(clean.nodes.size, _FEWEST_NODES)

        def stride(gradient: Tensor, probabilities: Tensor, step: int) -> Tensor:
            return rate / math.sqrt(max(1, step - redraws + 1)) * gradient

        search = Blocks(clean, victim.evasion_gradient(loss), size, redraws, budget)
        found = ascend(certain(victim.no_flips, clean.edges), search, stride, budget, steps)
        return best_draw(victim, loss, found, budget)


@dataclass(frozen=True, kw_only=True)
class GRBCD(BlockAttack):
    """Greedy flips of the steepest pairs in a fresh random block at each step (Geisler et al., 2021).

    The budget is spread evenly over the steps, and no flip is undone.

    Attributes:
        loss: what the attack raises on the attacked nodes.
        steps: the rounds of flips, before ``effort`` multiplies them.
    """

    loss: Loss = "masked_cross_entropy"
    steps: Count = 125

    def attack(self, victim: Victim, budget: Budget) -> Tensor:
        clean, steps = victim.clean, min(self.scaled(self.steps), budget.total)
        size, flips = self.size(budget.total, clean.nodes.size), victim.no_flips
        search = Blocks(clean, victim.evasion_gradient(self.loss), size, steps, budget)
        for step in track(range(steps), steps, "steps"):
            done, gradient = search(certain(flips, clean.edges), step)
            allowed = replace(budget, total=budget.total * (step + 1) // steps)
            # Limits may turn down any number of the steepest pairs.
            count = len(gradient) if budget.limits is not None else allowed.total - len(flips)
            best = (gradient * (done.values == 0)).topk(min(count, len(gradient)))
            flips = allowed.take(torch.cat([flips, done.pairs[best.indices[best.values > 0]]]))
        return flips
