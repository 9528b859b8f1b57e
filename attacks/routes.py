"""The base of the attacks on nodes, features and labels: several proposals, and a real judge.

A gradient can go through the victim's prediction, through its training, or through a GCN. None of
these routes is always the best, so each makes a proposal, and the victim itself decides.
"""

from abc import abstractmethod
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import partial

import torch
from torch import Tensor

from attacks.victims import Victim, presence_gradient
from attacks.white_box import SteppedAttack
from elrdgl.adversary.blocks import STEEPEST
from elrdgl.core.attack import Flips
from elrdgl.core.dataset import Dataset
from elrdgl.core.defense import Defense
from elrdgl.core.fitted import Fitted
from elrdgl.core.settings import Count
from elrdgl.core.view import View
from elrdgl.errors import FitError, InputError
from elrdgl.nn.defense import ModelDefense
from elrdgl.nn.graph import Graph
from elrdgl.nn.model import Criterion
from elrdgl.progress import phase
from elrdgl.registry import get_defense

_LARGE_FROM_NODES = 50_000
_TEMPERATURES = 0.85, 0.3
_SHARPENING = 1.5
_MEMORY, _LEAST_PROMISE = 0.65, 0.03
_LONGEST_STEP = {"fixed": 0.8, "retrained": 0.4}
_NO_META = "On a graph this large the attack left out the training. Set meta to true for more harm."


def stepped(odds: Tensor, gains: Tensor, progress: float, longest: float) -> Tensor:
    """``odds`` after a step along ``relative`` ``gains``, and a growing pull towards 0 and 1."""
    return odds + longest / STEEPEST * (gains + _SHARPENING * progress * odds)


def promised(promise: Tensor, places: Tensor, gains: Tensor, power: int = 2) -> Tensor:
    """The weights to draw candidates by, moved towards the ``places`` (k,) of the highest ``gains``."""
    best = torch.zeros_like(promise).scatter_reduce_(0, places, gains, "amax") ** power
    return (best / best.mean().clamp(min=1e-12) + _LEAST_PROMISE).lerp(promise, _MEMORY)


class NoGradientError(Exception):
    """A route's first gradient is zero. The message is a warning for the result."""


@dataclass(frozen=True)
class Route:
    """A way from a graph to the attacker's loss: ``victim``'s prediction, or a new training."""

    name: str
    victim: Victim
    retrains: bool = False

    def graph(self, view: View) -> Graph:
        if self.retrains:
            return view.model_graph
        return self.victim.clean if view is self.victim.view else self.victim.graph_of(view)

    def gradient(self, view: View, graph: Graph, loss: Criterion, step: int) -> Tensor:
        """In ``graph.variable``, where ``graph`` has the nodes of ``view``."""
        victim = self.victim
        if self.retrains:
            assert isinstance(victim.defense, ModelDefense)
            defense, epochs = victim.defense.resolved(victim.view), victim.learning_epochs
            gradient = defense.meta_gradient(view, graph, loss, victim.copies[0], epochs)[1]
        else:
            logits = victim.pipelines[step % len(victim.pipelines)](graph)
            gradient = presence_gradient(loss(logits), graph)
        gradient = gradient.nan_to_num(0, 0, 0)
        if step == 0 and not (gradient.shape == graph.variable.shape and gradient.any()):
            through = "training" if self.retrains else "prediction"
            raise NoGradientError(
                f"The model's {through} has no usable gradient in these changes, so it was "
                "attacked by other routes alone."
            )
        return gradient

    def margin(self, progress: float) -> Criterion:
        """The scaled margin. As ``progress`` goes from 0 to 1, it turns to the nodes at stake."""
        first, last = _TEMPERATURES
        temperature = 1.0 if self.retrains else first * (last / first) ** progress
        return lambda logits: self.victim.loss("scaled_margin", logits, temperature)

    def stepped(self, odds: Tensor, gains: Tensor, progress: float) -> Tensor:
        return stepped(
            odds, gains, progress, _LONGEST_STEP["retrained" if self.retrains else "fixed"]
        )


Proposal = Callable[[], Flips]


@dataclass(frozen=True, kw_only=True)
class JudgedAttack(SteppedAttack):
    """Write ``proposals``. Real predictions or fits of the victim's copies choose among them."""

    @abstractmethod
    def proposals(self, victim: Victim, count: int) -> list[Proposal]:
        """Each draws its randomness from the global generators."""

    def check(self, dataset: Dataset, budget: float) -> None:
        super().check(dataset, budget)
        if not self.evades:
            self.require_training()
        if isinstance(self.model, Fitted):
            own, theirs = (
                (each.preparation.get("features") or {}).get("numbers")
                for each in (dataset, self.model)
            )
            if own and theirs and own != theirs:
                raise InputError(
                    "the model was fitted with other columns. Load this graph with "
                    "preparation=fitted.preparation."
                )

    @property
    def victim_is_gcn(self) -> bool:
        return type(getattr(self.model, "defense", self.model)) is type(get_defense("gcn"))

    def choose_flips(self, view: View, count: int, seed: int) -> Flips:
        copies = 4 if self.evades and not _is_large(view) else 1
        victim = Victim.of(self.model, view, "test", seed, copies)
        proposals, made, lacking = self.proposals(victim, count), [], []
        for number, propose in enumerate(proposals):
            try:
                with phase(number / len(proposals), (number + 1) / len(proposals)):
                    made.append(propose())
            except NoGradientError as error:
                lacking.append(str(error))
        warnings = " ".join(filter(None, dict.fromkeys([*lacking, *(m.warnings for m in made)])))
        # No change would read as a robust model.
        if not (made := [flips for flips in made if len(flips.perturbation())]):
            raise FitError(
                f"{type(self).__name__} could not move: no allowed change has a gradient."
            )
        best = min(made, key=partial(self.accuracy, victim)) if len(made) > 1 else made[0]
        return replace(best, warnings=warnings)

    def accuracy(self, victim: Victim, flips: Flips) -> float:
        """What ``flips`` leave of it, on the attacked nodes."""
        view, named = victim.view.perturbed(flips.perturbation()), self.named_victim
        if self.evades:
            graph = victim.graph_of(view)
            with torch.no_grad():
                return victim.accuracy([pipeline(graph) for pipeline in victim.pipelines])
        defense = named if isinstance(named, Defense) else victim.defense
        assert defense is not None
        return victim.accuracy([defense.fit(view, seed=victim.seed).logits])


@dataclass(frozen=True, kw_only=True)
class RoutedAttack(JudgedAttack):
    """Makes its proposals by gradients.

    Attributes:
        steps: of gradient ascent: 100, or 40 from 50,000 nodes. Half as many go through a training.
        meta: when poisoning, also go through the victim's training. By default, below 50,000 nodes.
    """

    steps: Count | None = None
    meta: bool | None = None

    def steps_along(self, route: Route) -> int:
        steps = self.steps or (40 if _is_large(route.victim.view) else 100)
        return self.scaled(steps / (1 + route.retrains))

    def retrains(self, view: View) -> bool:
        return not self.evades and (not _is_large(view) if self.meta is None else self.meta)

    def routes(self, victim: Victim) -> Iterator[Route]:
        if self.retrains(victim.view):
            yield Route("through training", victim, retrains=True)
        yield Route("through the prediction", victim)
        if not self.victim_is_gcn:
            gcn = Victim.of(get_defense("gcn", hidden=64), victim.view, "test", victim.seed + 9)
            aimed = replace(gcn, nodes=victim.nodes, labels=victim.labels)
            usual = replace(self, meta=self.meta or None)  # a GCN's training is cheap
            yield Route("transferred from gcn", aimed, usual.retrains(victim.view))

    def choose_flips(self, view: View, count: int, seed: int) -> Flips:
        flips = super().choose_flips(view, count, seed)
        if self.evades or self.meta is not None or not _is_large(view):
            return flips
        return replace(flips, warnings=f"{flips.warnings} {_NO_META}".strip())


def _is_large(view: View) -> bool:
    return view.num_nodes >= _LARGE_FROM_NODES
