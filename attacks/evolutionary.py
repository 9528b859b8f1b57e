"""The attack for a model whose gradient is missing, or cannot be trusted."""

from dataclasses import dataclass

from torch import Tensor

from attacks.evolution import evolve
from attacks.victims import Victim
from attacks.white_box import GENERATIONS, GlobalAttack
from elrdgl.adversary.budget import Budget
from elrdgl.core.settings import Count


@dataclass(frozen=True, kw_only=True)
class Evolutionary(GlobalAttack):
    """Mutation and selection of a set of flips, by the victim's predictions alone.

    Attributes:
        steps: the generations, before ``effort`` multiplies them.
    """

    needs_gradient = False

    steps: Count = GENERATIONS

    def attack(self, victim: Victim, budget: Budget) -> Tensor:
        return evolve(victim, budget, self.scaled(self.steps), victim.no_flips)
