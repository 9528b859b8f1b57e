"""The bases of attacks whose work for one budget serves the next, and can be resumed."""

import time
from abc import abstractmethod
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import partial
from itertools import islice
from pathlib import Path
from typing import Any

import numpy as np

from elrdgl.core import records
from elrdgl.core.attack import Attack, Device, Flips, Pairs
from elrdgl.core.dataset import Dataset
from elrdgl.core.hashing import fingerprint
from elrdgl.core.memory import sharing
from elrdgl.core.perturbation import Perturbation, no_pairs
from elrdgl.core.running import running
from elrdgl.core.view import View
from elrdgl.errors import InputError
from elrdgl.progress import phase, track

_JOURNAL_SECONDS = 2.0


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
        """One run serves all ``budgets``."""
        with sharing(device=device):
            self.validate(dataset, max(budgets))
        counts = [self.count(dataset, budget) for budget in budgets]
        with running("attack", seed, dataset.num_nodes, device) as own_seed:
            view = self._view(dataset, device)
            flips, seconds = self._extend(view, max(counts), own_seed, journal)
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
class CumulativeAttack(Attack):
    """An attack that starts from its flips for the next smaller of the budgets that it is given."""

    @abstractmethod
    def improve(self, view: View, count: int, seed: int, smaller: np.ndarray) -> Pairs | Flips:
        """``choose_flips``, with the flips (k, 2) of a smaller budget, or with none."""

    def choose_flips(self, view: View, count: int, seed: int) -> Pairs | Flips:
        return self.improve(view, count, seed, no_pairs())

    def perturb_many(
        self,
        dataset: Dataset,
        budgets: Sequence[float],
        *,
        seed: int = 0,
        device: Device = "cpu",
        journal: Path | None = None,
    ) -> list[Perturbation]:
        made: dict[float, Perturbation] = {}
        sizes, smaller = sorted({*budgets}), no_pairs()
        for number, size in enumerate(sizes):
            path = journal and journal.with_stem(fingerprint(journal.stem, sizes[: number + 1]))
            with suppress(InputError):  # absent or damaged
                made |= {size: Perturbation.load(path)} if path else {}
            if size not in made:
                with phase(number / len(sizes), (number + 1) / len(sizes)):
                    choose = partial(self.improve, smaller=smaller)
                    made[size] = self._perturb(dataset, size, seed, device, choose)
                with suppress(OSError):  # a full disk costs the resume, not the run
                    if path:
                        made[size].save(path)
            smaller = made[size].flips
        return [made[size] for size in budgets]
