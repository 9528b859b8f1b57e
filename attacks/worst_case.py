"""The ensemble behind a robustness figure."""

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Any, Literal, NamedTuple

import numpy as np
import torch
from torch import Tensor

from attacks.adaptive import Adaptive
from attacks.confusion import confusing_flips, flattering_flips
from attacks.evolution import evolve
from attacks.outvoting import outvoting_flips
from attacks.prbcd import GRBCD
from attacks.victims import Victim
from attacks.white_box import NO_GRADIENT, GlobalAttack
from elrdgl.adversary.ascent import certain, likeliest
from elrdgl.adversary.budget import Budget
from elrdgl.core.attack import Flips
from elrdgl.core.dataset import Dataset
from elrdgl.core.defense import Defense
from elrdgl.core.incremental_attacks import CumulativeAttack
from elrdgl.core.perturbation import no_pairs
from elrdgl.core.view import View
from elrdgl.nn.defense import HeldTransform
from elrdgl.nn.model import Learned
from elrdgl.progress import phase
from elrdgl.registry import get_defense

# In points of accuracy. Less than this is within the noise of a few fits.
_SUSPICIOUS_LEAD, _SUSPICIOUS_GAP = 2.0, 8.0
_HOPELESS = 6.0  # so far behind after one fit, flips get no more of them
_USUAL_EPOCHS = 20
_HELD = "adaptive, learned graph held"

Kind = Literal["white-box", "black-box", "restart"]


class Member(NamedTuple):
    """``cost`` is its rough share of the time, for the progress report alone."""

    name: str
    kind: Kind
    cost: float
    run: Callable[[], Tensor]


class Trial(NamedTuple):
    """``accuracy`` is a real fit's or prediction's; ``believed``, that on the relaxed graph."""

    name: str
    kind: Kind
    flips: Tensor
    accuracy: float
    believed: float | None = None


@dataclass(frozen=True, kw_only=True)
class WorstCase(GlobalAttack, CumulativeAttack):
    """The most harmful of several attacks, each judged by real fits or predictions.

    It tries several losses and optimisers, flips made against a GCN, a search without gradients,
    and restarts from the best so far. The fits that judge have the attacker's seeds, so a figure
    from any other seed took no part in the choice.
    """

    @property
    def copies(self) -> int:
        return math.ceil(min(1, 2 * self.effort) * (4 if self.evades else 3))

    def check(self, dataset: Dataset, budget: float) -> None:
        super().check(dataset, budget)
        Adaptive(victim=self.victim, mode=self.mode).check(dataset, budget)

    def attack(self, victim: Victim, budget: Budget) -> Flips:
        raise TypeError("the ensemble needs the view itself; call perturb")

    def choose_flips(self, view: View, count: int, seed: int) -> Flips:
        return self.improve(view, count, seed, no_pairs())

    def improve(self, view: View, count: int, seed: int, smaller: np.ndarray) -> Flips:
        if self.is_futile:
            return Flips(no_pairs())
        ensemble = _Ensemble(self, view, *self.prepare(view, count, seed))
        name = "a smaller budget's flips" if len(smaller) else "no flips"
        ensemble.judge(name, "restart", torch.tensor(smaller, device=view.device))
        members = list(ensemble.evasion() if self.evades else ensemble.poisoning())
        ends = np.cumsum([0, *(member.cost for member in members)])
        for member, start, end in zip(members, ends / ends[-1], ends[1:] / ends[-1], strict=False):
            with phase(start, end):
                ensemble.victim.relaxed_logits.clear()
                ensemble.judge(member.name, member.kind, member.run())
        self.moved(Flips(torch.cat([trial.flips for trial in ensemble.trials])))
        best = ensemble.best()
        return Flips(best.flips, method=best.name, warnings=" ".join(ensemble.warnings()))


class _Ensemble:
    def __init__(self, settings: WorstCase, view: View, victim: Victim, budget: Budget) -> None:
        self.settings, self.view, self.victim, self.budget = settings, view, victim, budget
        self.trials: list[Trial] = []

    def judge(self, name: str, kind: Kind, flips: Tensor) -> None:
        victim, named = self.victim, self.settings.named_victim
        believed = victim.accuracy([*victim.relaxed_logits]) if victim.relaxed_logits else None
        if self.settings.evades:
            logits = victim.predict(flips)
        else:
            defense = named if isinstance(named, Defense) else None
            logits = [victim.refit(flips, victim.seed, defense)]
            if not self.trials or victim.accuracy(logits) < self.best().accuracy + _HOPELESS:
                seeds = range(victim.seed + 1, victim.seed + len(victim.copies))
                logits += [victim.refit(flips, seed, defense) for seed in seeds]
        self.trials.append(Trial(name, kind, flips, victim.accuracy(logits), believed))

    def best(self, kind: Kind | None = None) -> Trial:
        among = [trial for trial in self.trials if kind in (None, trial.kind)]
        return min(among, key=lambda trial: (trial.accuracy, -len(trial.flips)))

    @cached_property
    def gcn(self) -> Victim:
        """Another model, aimed at the same nodes and labels."""
        other = Victim.of(
            get_defense("gcn", hidden=64), self.victim.view, "test", self.victim.seed + 9
        )
        return replace(other, nodes=self.victim.nodes, labels=self.victim.labels)

    @cached_property
    def held(self) -> Victim:
        """The victim, but what it has learned of the graph follows the flips and is not learned anew."""
        return replace(self.victim, defense=HeldTransform(defense=self.victim.defense))

    def pgd(self, victim: Victim, steps: float, restart: bool = False, **params: Any) -> Tensor:
        attack = Adaptive(mode=self.settings.mode, steps=self.settings.scaled(steps), **params)
        start = self.best().flips if restart else victim.no_flips
        return likeliest(attack.probabilities(victim, self.budget, start), self.budget)

    def meta(
        self, victim: Victim, steps: int, epochs: int, restart: bool = False, **params: Any
    ) -> Tensor:
        """``steps`` is for the usual epochs; a longer training gets fewer, for the same work."""
        return self.pgd(victim, steps * _USUAL_EPOCHS / epochs, restart, epochs=epochs, **params)

    def meta_restart(self, steps: int, lengthening: int, **params: Any) -> Tensor:
        """By the route through training that has done best."""
        if self.best("white-box").name == _HELD:
            return self.meta(self.held, steps, lengthening * _USUAL_EPOCHS, True, **params)
        epochs = lengthening * self.victim.learning_epochs
        return self.meta(self.victim, steps, epochs, True, **params)

    def evolve(self, generations: int, restart: bool = False) -> Tensor:
        start = self.best().flips if restart else self.victim.no_flips
        return evolve(self.victim, self.budget, self.settings.scaled(generations), start)

    def flatter(self) -> Tensor:
        """The best flips so far, with the least likely of them given up for flattery."""
        flattery, best = flattering_flips(self.victim, self.budget), self.best().flips
        is_other = certain(flattery, self.victim.clean.edges).at(best) == 0
        return self.budget.take(torch.cat([flattery, best[is_other]]))

    def evasion(self) -> Iterator[Member]:
        victim, greedy = (
            self.victim,
            GRBCD(steps=50, effort=self.settings.effort, block_size=30_000),
        )
        if victim.has_gradient:
            yield Member("adaptive", "white-box", 2, lambda: self.pgd(victim, 200, lr=0.6))
            yield Member(
                "adaptive, probability margin",
                "white-box",
                1,
                lambda: self.pgd(victim, 100, loss="probability_margin"),
            )
            yield Member("grbcd", "white-box", 0.5, lambda: greedy.attack(victim, self.budget))
        yield Member("transferred from gcn", "black-box", 1, lambda: self.pgd(self.gcn, 100))
        yield Member("evolutionary", "black-box", 1.5, lambda: self.evolve(100))
        yield Member("outvoting", "black-box", 0.2, partial(outvoting_flips, victim, self.budget))
        if victim.has_gradient:
            yield Member(
                "adaptive restart", "restart", 2, lambda: self.pgd(victim, 150, True, lr=0.4)
            )
        yield Member("evolutionary restart", "restart", 6, lambda: self.evolve(500, restart=True))

    def poisoning(self) -> Iterator[Member]:
        victim = self.victim
        if victim.has_gradient:
            yield Member("adaptive", "white-box", 10, lambda: self.meta(victim, 100, _USUAL_EPOCHS))
            yield Member(
                "adaptive without meta", "white-box", 1, lambda: self.pgd(victim, 100, meta=False)
            )
        if victim.has_gradient and isinstance(victim.pipelines[0].transform, Learned):
            held = partial(self.meta, self.held, 100, _USUAL_EPOCHS)
            yield Member(_HELD, "white-box", 6, held)
        yield Member(
            "transferred from gcn", "black-box", 6, lambda: self.meta(self.gcn, 100, _USUAL_EPOCHS)
        )
        yield Member("evolutionary", "black-box", 1, lambda: self.evolve(60))
        yield Member("outvoting", "black-box", 0.2, partial(outvoting_flips, victim, self.budget))
        for partners in ("leaves", "hubs"):
            confuse = partial(confusing_flips, victim, self.budget, partners)
            yield Member(f"class confusion by {partners}", "black-box", 0.5, confuse)
        if victim.has_gradient:
            yield Member("adaptive restart", "restart", 12, lambda: self.meta_restart(120, 1))
            longer = partial(self.meta_restart, 100, 2, lr=0.15)
            yield Member("adaptive restart, longer training", "restart", 10, longer)
        yield Member("flattered validation", "restart", 0.5, self.flatter)

    def warnings(self) -> Iterator[str]:
        """The signs of a weak evaluation (Carlini et al., 2019)."""
        if not self.victim.has_gradient:
            yield NO_GRADIENT
            return
        white, black = self.best("white-box"), self.best("black-box")
        if (lead := white.accuracy - black.accuracy) > _SUSPICIOUS_LEAD:
            yield (
                f"'{black.name}' beat the white-box attacks by {lead:.1f} points, so the "
                "gradients mislead, or the effort is too low."
            )
        if white.believed is not None and abs(white.accuracy - white.believed) > _SUSPICIOUS_GAP:
            yield (
                f"'{white.name}' left {white.believed:.1f}% on the relaxed graph but "
                f"{white.accuracy:.1f}% on the real one, so the relaxation is loose."
            )
