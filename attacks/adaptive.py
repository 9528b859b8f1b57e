"""The attacks that go through a defense and its training."""

import math
from dataclasses import dataclass

import numpy as np
from torch import Tensor

from attacks.victims import Victim
from attacks.white_box import BlockAttack
from elrdgl.adversary.ascent import ascend, certain, likeliest, rounded
from elrdgl.adversary.blocks import STEEPEST, GuidedBlocks, relative
from elrdgl.adversary.budget import Budget
from elrdgl.adversary.losses import Loss
from elrdgl.core.dataset import Dataset
from elrdgl.core.settings import Count, Positive
from elrdgl.errors import InputError
from elrdgl.nn.defense import GradientDefense
from elrdgl.sparse.matrix import SparseMatrix

# At the last step, a certain flip is held on to as if by this many typical gradients.
_SHARPENING = 1.5
_TEMPERATURES = 0.85, 0.3
_LONGEST_STEP = {"steady": 0.8, "noisy": 0.2}


@dataclass(frozen=True, kw_only=True)
class Adaptive(BlockAttack):
    """Block-wise PGD through the defense itself, which ends in whole flips.

    Plain PGD spreads its budget thinly over many pairs, and loses much of its effect in rounding.
    Here a pull towards 0 and 1 grows from step to step. Blocks are drawn where gradients were steep.

    Attributes:
        meta: when poisoning, go through a new training at each step.
        epochs: of that training; by default as many as the victim needs to be nearly trained.
        lr: the most that the gradient moves a probability in a step: 0.8, or 0.2 through epochs.
        loss: what the attack raises on the attacked nodes.
        steps: of gradient ascent, before ``effort`` multiplies them.
    """

    least_block = 30_000

    meta: bool = True
    loss: Loss = "scaled_margin"
    steps: Count = 100
    epochs: Count | None = None
    lr: Positive | None = None

    @property
    def retrains(self) -> bool:
        return self.meta and not self.evades

    @property
    def copies(self) -> int:
        return 1 if self.retrains else 4

    def check(self, dataset: Dataset, budget: float) -> None:
        super().check(dataset, budget)
        if self.retrains:
            self.require_training()

    def probabilities(self, victim: Victim, budget: Budget, start: Tensor) -> SparseMatrix:
        """Those of the flips, after all steps from the flips ``start`` (k, 2)."""
        clean, steps = victim.clean, self.scaled(self.steps)
        # A training from random weights gives noisy gradients, which need short, warm steps.
        is_noisy = self.retrains and isinstance(victim.defense, GradientDefense)
        cooling = None if is_noisy else np.geomspace(*_TEMPERATURES, steps).tolist()
        if self.retrains:
            epochs = self.epochs or victim.learning_epochs
            gradient = victim.poisoning_gradient(self.loss, epochs, cooling)
        else:
            gradient = victim.evasion_gradient(self.loss, cooling)
        rate = (self.lr or _LONGEST_STEP["noisy" if is_noisy else "steady"]) / STEEPEST

        def stride(gradient: Tensor, probabilities: Tensor, step: int) -> Tensor:
            pull = _SHARPENING * step / steps
            return rate * relative(gradient, budget.total).add_(probabilities, alpha=pull)

        size = self.size(budget.total, clean.nodes.size)
        search = GuidedBlocks(clean, gradient, size, steps, budget)
        return ascend(certain(start, clean.edges), search, stride, budget, steps)

    def attack(self, victim: Victim, budget: Budget) -> Tensor:
        return likeliest(self.probabilities(victim, budget, victim.no_flips), budget)


@dataclass(frozen=True, kw_only=True)
class MetaPGD(BlockAttack):
    """PGD through the victim's training, which starts anew at each step (Mujkanovic et al., 2022).

    The gradient's norm is clipped to 1, and step t has length ``lr budget / sqrt(t)``. The flips are
    the best of ``draws``, each judged by a fit.

    Attributes:
        epochs: of each training; by default as many as the victim needs to be nearly trained.
        loss: what the attack raises on the attacked nodes.
        steps: of gradient ascent, before ``effort`` multiplies them.
        lr: the length of the first step, for each flip of the budget.
        draws: the sets of whole flips that are sampled at the end.
    """

    least_block = 50_000

    loss: Loss = "tanh_margin"
    steps: Count = 200
    epochs: Count | None = None
    lr: Positive = 0.01
    draws: Count = 100

    def check(self, dataset: Dataset, budget: float) -> None:
        super().check(dataset, budget)
        if self.evades:
            raise InputError("meta_pgd goes through training, so it only poisons. Use adaptive.")
        self.require_training()

    def attack(self, victim: Victim, budget: Budget) -> Tensor:
        clean, steps = victim.clean, self.scaled(self.steps)
        epochs, size = (
            self.epochs or victim.learning_epochs,
            self.size(budget.total, clean.nodes.size),
        )

        def stride(gradient: Tensor, probabilities: Tensor, step: int) -> Tensor:
            clipped = gradient / gradient.norm().clamp(min=1)
            return self.lr * budget.total / math.sqrt(step + 1) * clipped

        def loss(flips: Tensor) -> float:
            logits = victim.refit(flips, victim.seed, victim.shortened(epochs))
            return -victim.accuracy([logits])

        search = GuidedBlocks(
            clean, victim.poisoning_gradient(self.loss, epochs), size, steps, budget
        )
        found = ascend(certain(victim.no_flips, clean.edges), search, stride, budget, steps)
        return rounded(found, budget, loss, self.scaled(self.draws))
