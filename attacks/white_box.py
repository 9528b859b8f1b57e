"""The base of the attacks that take a victim."""

from abc import abstractmethod
from dataclasses import dataclass, replace
from typing import Annotated, Any, ClassVar, Literal

from pydantic import PlainSerializer, PlainValidator
from torch import Tensor

from attacks.evolution import evolve
from attacks.victims import Nodes, Victim
from elrdgl.adversary.blocks import BYTES_PER_PAIR
from elrdgl.adversary.budget import Budget
from elrdgl.core.attack import Attack, Flips
from elrdgl.core.dataset import Dataset
from elrdgl.core.defense import Defense
from elrdgl.core.fitted import Fitted
from elrdgl.core.memory import require_memory
from elrdgl.core.perturbation import no_pairs
from elrdgl.core.settings import Count, Positive
from elrdgl.core.view import View
from elrdgl.errors import FitError, InputError
from elrdgl.registry import get_defense

OWN = "own"
GENERATIONS = 300


def _victim(value: Any) -> Any:
    if not isinstance(value, Defense | Fitted | str | None):
        raise ValueError("give a name, a defense, or the result of from_model or from_trained")
    return value


def _describe(victim: Any) -> str | None:
    return "a trained model" if isinstance(victim, Fitted) else victim and str(victim)


AnyVictim = Annotated[Any, PlainValidator(_victim), PlainSerializer(_describe)]


@dataclass(frozen=True, kw_only=True)
class VictimAttack(Attack):
    """An attack on a model.

    Attributes:
        victim: a defense or its name, of which the attacker fits copies with seeds of its own; or
            a fit, to attack those very weights. In a grid, "own" is the defense of each cell.
        mode: whether the victim trains on the attacked graph, or only predicts on it.
    """

    # Whether, with no victim named, it poisons through a GCN as its paper does.
    poisons_through_gcn: ClassVar[bool] = False

    victim: AnyVictim = None
    mode: Literal["poisoning", "evasion"] = "poisoning"

    @property
    def evades(self) -> bool:
        return self.mode == "evasion"

    def against(self, defense: Defense) -> Attack:
        is_own = self.victim is None and (self.evades or not self.poisons_through_gcn)
        return replace(self, victim=defense) if is_own or self.victim == OWN else self

    @property
    def named_victim(self) -> Defense | Fitted:
        if isinstance(self.victim, str | None):
            return get_defense("gcn" if self.victim in (None, OWN) else self.victim)
        return self.victim

    @property
    def model(self) -> Defense | Fitted:
        """The victim; a GCN in place of a defense that is no function of the graph."""
        named = self.named_victim
        return named if isinstance(named, Fitted) or named.has_model else get_defense("gcn")

    @property
    def surrogate(self) -> Defense | str | None:
        return _describe(self.model) if isinstance(self.model, Fitted) else self.model

    def check(self, dataset: Dataset, budget: float) -> None:
        super().check(dataset, budget)
        if isinstance(named := self.named_victim, Fitted):
            named.parts()
        elif self.evades:
            named.require_model()

    def require_training(self) -> None:
        if isinstance(self.model, Fitted) and self.model.defense is None:
            raise InputError(
                "a model that was trained elsewhere cannot be trained again. Set mode to evasion, "
                "or give its class to from_model."
            )


@dataclass(frozen=True, kw_only=True)
class SteppedAttack(VictimAttack):
    """An attack on a model that gains by more steps.

    Attributes:
        effort: a factor on the number of steps.
    """

    effort: Positive = 1.0

    def scaled(self, steps: float) -> int:
        return max(1, round(self.effort * steps))


@dataclass(frozen=True, kw_only=True)
class GlobalAttack(SteppedAttack):
    """Write ``attack``. For a victim without a usable gradient, evolution takes its place.

    Attributes:
        nodes: those that the loss is on. By default the test nodes, unless a paper says otherwise
            and their labels are not known.
    """

    needs_gradient: ClassVar[bool] = True
    usual_nodes: ClassVar[Nodes] = "test"

    nodes: Nodes | None = None

    @abstractmethod
    def attack(self, victim: Victim, budget: Budget) -> Tensor | Flips:
        """The flips, drawing randomness from the global generators."""

    @property
    def copies(self) -> int:
        """How many fits of the victim to attack at once."""
        return 1

    def prepare(self, view: View, count: int, seed: int) -> tuple[Victim, Budget]:
        aims_at_test = self.knows_labels or view.inductive
        nodes = self.nodes or ("test" if aims_at_test else self.usual_nodes)
        victim = Victim.of(self.model, view, nodes, seed, self.copies)
        return victim, self.allowance(view, count)

    @property
    def is_futile(self) -> bool:
        return isinstance(self.model, Defense) and not self.model.uses_edges

    def choose_flips(self, view: View, count: int, seed: int) -> Flips:
        if self.is_futile:
            return Flips(no_pairs())
        victim, budget = self.prepare(view, count, seed)
        if self.needs_gradient and not victim.has_gradient:
            found = evolve(victim, budget, self.scaled(GENERATIONS), victim.no_flips)
            return self.moved(Flips(found, method="evolutionary", warnings=NO_GRADIENT))
        flips = self.attack(victim, budget)
        return self.moved(flips if isinstance(flips, Flips) else Flips(flips))

    def moved(self, flips: Flips) -> Flips:
        """No flips would read as a robust model."""
        if not len(flips.edges):
            raise FitError(
                f"{type(self).__name__} could not move: no allowed flip has a gradient. Try the "
                "loss scaled_margin, features of an ordinary size, or a higher degree_limit."
            )
        return flips


NO_GRADIENT = "The model has no usable gradient in its edges, so it was attacked without one."


@dataclass(frozen=True, kw_only=True)
class BlockAttack(GlobalAttack):
    """By default a block has 20 pairs per flip, and at least ``least_block`` if there are so many.

    Attributes:
        block_size: the pairs that one step looks at; by default 20 for each flip, or more.
    """

    least_block: ClassVar[int] = 100_000

    block_size: Count | None = None

    def size(self, count: int, nodes: int) -> int:
        return self.block_size or min(max(self.least_block, 20 * count), nodes**2)

    def check(self, dataset: Dataset, budget: float) -> None:
        super().check(dataset, budget)
        pairs = self.size(self.count(dataset, budget), dataset.num_nodes) + dataset.num_edges
        require_memory(BYTES_PER_PAIR * pairs, self, "a smaller block_size, or dice")
