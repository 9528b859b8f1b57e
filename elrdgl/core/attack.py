"""The attack interface. An author chooses flips; the base class checks them and the budget."""

import math
import time
from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from fractions import Fraction
from itertools import islice
from pathlib import Path
from typing import Any, ClassVar

import numpy as np
import torch

from elrdgl.core import records
from elrdgl.core.dataset import Dataset
from elrdgl.core.defense import Defense
from elrdgl.core.perturbation import Perturbation, no_pairs
from elrdgl.core.running import running
from elrdgl.core.settings import Settings, Whole
from elrdgl.core.view import View
from elrdgl.errors import InputError
from elrdgl.progress import track

Device = torch.device | str
Pairs = torch.Tensor | np.ndarray | Sequence[Any]
_JOURNAL_SECONDS = 2.0


@dataclass(frozen=True)
class Flips:
    """For an attack that has more to report than its edges; see ``Perturbation``."""

    edges: Pairs
    features: np.ndarray = field(default_factory=no_pairs)
    owners: np.ndarray | None = None
    evasion: bool = False


@dataclass(frozen=True, kw_only=True)
class Attack(Settings, ABC):
    """Write ``choose_flips``; callers use ``perturb``. A budget is a share of the edges."""

    # Whether the flips come from a file. Such an attack is read before a grid starts, every time.
    stored: ClassVar[bool] = False

    @abstractmethod
    def choose_flips(self, view: View, count: int, seed: int) -> Pairs | Flips:
        """At most ``count`` distinct pairs of nodes, (k, 2), drawing all randomness from ``seed``."""

    @property
    def targeted(self) -> bool:
        return False

    def against(self, defense: Defense) -> "Attack":
        """This attack as aimed at ``defense``. Most attacks do not care."""
        return self

    def choose_targets(self, dataset: Dataset, seed: int) -> np.ndarray | None:
        """The nodes that a targeted attack is scored on, and whose labels it is granted."""
        return None

    def check(self, dataset: Dataset, budget: float) -> None:
        """Raise an ``InputError`` if this attack cannot run. It must be quick."""
        self.count(dataset, budget)

    def count(self, dataset: Dataset, budget: float) -> int:
        """The number of flips that ``budget`` buys; for a targeted attack, per target."""
        if self.targeted:
            if not (budget >= 0 and float(budget).is_integer()):
                raise InputError(
                    f"budget {budget:g} is not a whole number. This attack is targeted, so its "
                    "budget is a number of flips per target, such as 5."
                )
            return int(budget)
        if not 0 <= budget <= 1:
            raise InputError(
                f"budget {budget:g} is not between 0 and 1. This attack is global, so its budget "
                "is a share of the edges: write 0.05 for 5%."
            )
        return math.floor(Fraction(str(budget)) * dataset.num_edges)

    def perturb(
        self, dataset: Dataset, budget: float, *, seed: int = 0, device: Device = "cpu"
    ) -> Perturbation:
        """Attack ``dataset``; ``dataset.perturbed(result)`` is the poisoned dataset."""
        self.check(dataset, budget)
        started, count = time.perf_counter(), self.count(dataset, budget)
        with running("attack", seed, dataset.num_nodes, device) as own_seed:
            targets = self.choose_targets(dataset, own_seed)
            view = dataset.view(device, granted=targets)
            if targets is not None:
                view = replace(view, test=torch.tensor(targets, device=device))
            chosen = self.choose_flips(view, count, own_seed) if count else no_pairs()
        seconds = time.perf_counter() - started if count else 0.0
        return replace(self._checked(dataset, chosen, count, targets), seconds=seconds)

    def _checked(
        self, dataset: Dataset, chosen: Pairs | Flips, count: int, targets: np.ndarray | None = None
    ) -> Perturbation:
        flips = chosen if isinstance(chosen, Flips) else Flips(chosen)
        edges = flips.edges.cpu() if isinstance(flips.edges, torch.Tensor) else flips.edges
        pairs, name = np.asarray(edges) if len(edges) else no_pairs(), type(self).__name__
        if pairs.ndim != 2 or pairs.shape[1] != 2 or pairs.dtype.kind not in "iu":
            raise InputError(f"{name} must return node ids of shape (k, 2), not {pairs.shape}.")
        pairs = np.sort(pairs.astype(np.int64), axis=1)
        if (pairs < 0).any() or (pairs >= dataset.num_nodes).any():
            raise InputError(f"{name} flips a node outside 0 to {dataset.num_nodes - 1}.")
        if (pairs[:, 0] == pairs[:, 1]).any():
            raise InputError(f"{name} flips a self-loop. Choose pairs of different nodes.")
        whole = Perturbation(
            pairs, dataset.fingerprint, flips.features, targets, flips.owners, flips.evasion
        )
        for part in whole.graphs():
            allowed = count * (1 if part.targets is None else len(part.targets))
            if len(part) > allowed:
                raise InputError(f"{name} makes {len(part)} flips, but the budget is {allowed}.")
            if len(np.unique(part.flips @ [dataset.num_nodes, 1])) < len(part.flips):
                raise InputError(f"{name} flips a pair twice; (i, j) and (j, i) are one pair.")
        return whole


@dataclass(frozen=True, kw_only=True)
class GreedyAttack(Attack):
    """An attack whose flips for a small budget are the first of those for a large one."""

    @abstractmethod
    def next_flips(self, view: View, done: np.ndarray, seed: int) -> Iterator[tuple[int, int]]:
        """The flips that follow ``done`` (k, 2), for as long as there are any."""

    def choose_flips(self, view: View, count: int, seed: int) -> Pairs:
        return self._extend(view, count, seed, None)[0]

    def perturb_many(
        self,
        dataset: Dataset,
        budgets: Sequence[float],
        *,
        seed: int = 0,
        device: Device = "cpu",
        journal: Path | None = None,
    ) -> list[Perturbation]:
        """One run for all ``budgets``. It goes on from ``journal``, and keeps that file current.

        A journal belongs to one attack, dataset, seed and device.
        """
        self.check(dataset, max(budgets))
        counts = [self.count(dataset, budget) for budget in budgets]
        with running("attack", seed, dataset.num_nodes, device) as own_seed:
            flips, seconds = self._extend(dataset.view(device), max(counts), own_seed, journal)
        return [
            replace(self._checked(dataset, flips[:count], count), seconds=seconds[count])
            for count in counts
        ]

    def _extend(
        self, view: View, count: int, seed: int, journal: Path | None
    ) -> tuple[list[Any], list[float]]:
        """At least ``count`` flips, and the seconds that each prefix of them took."""
        flips, seconds = [], [0.0]
        if journal:
            with suppress(InputError):  # absent or damaged: start again
                saved = records.read(journal, "journal")
                flips, seconds = saved["flips"].tolist(), saved["seconds"].tolist()
        if len(flips) >= count:
            return flips, seconds
        started, saved_at = time.perf_counter() - seconds[-1], seconds[-1]
        more = self.next_flips(view, np.array(flips, np.int64).reshape(-1, 2), seed)
        for flip in track(islice(more, count - len(flips)), count, "flips", len(flips)):
            flips.append(flip)
            seconds.append(time.perf_counter() - started)
            if journal and (len(flips) == count or seconds[-1] - saved_at > _JOURNAL_SECONDS):
                saved_at = seconds[-1]
                with suppress(OSError):  # a full disk costs the resume, not the run
                    records.write(journal, "journal", {"flips": flips, "seconds": seconds})
        if len(flips) < count:
            raise InputError(
                f"{type(self).__name__} ran out of allowed flips after {len(flips)} of {count}. "
                "Lower the budget."
            )
        return flips, seconds


@dataclass(frozen=True, kw_only=True)
class TargetedAttack(Attack):
    """An attack on chosen nodes. Its view has them as ``test``, with their labels.

    A budget is a number of flips per target. ``targets`` is a list of node ids, or else the test
    nodes of degree above ``min_degree``.
    """

    targets: str | tuple[str | int, ...] = "degree"
    min_degree: Whole = 10

    @property
    def targeted(self) -> bool:
        return True

    def check(self, dataset: Dataset, budget: float) -> None:
        super().check(dataset, budget)
        if self.targets == "degree" or isinstance(self.targets, tuple):
            self.choose_targets(dataset, seed=0)

    def choose_targets(self, dataset: Dataset, seed: int) -> np.ndarray:
        if isinstance(self.targets, tuple):
            return dataset.find_targets(self.targets)
        test = dataset.split.test
        targets = test[np.diff(dataset.adjacency.indptr)[test] > self.min_degree]
        if not len(targets):
            raise InputError(
                f"no test node of {dataset.name} has a degree above {self.min_degree}. "
                "Lower min_degree, or list the targets."
            )
        return targets
