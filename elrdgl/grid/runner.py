"""Runs cells: attacks first, then one seed across the whole table before the next."""

import heapq
import itertools
import time
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field
from functools import cache
from typing import Any

from elrdgl.core.defense import Defense
from elrdgl.core.hashing import fingerprint
from elrdgl.core.incremental_attacks import CumulativeAttack, GreedyAttack
from elrdgl.core.perturbation import Perturbation
from elrdgl.grid.plan import Cell, Poisoning
from elrdgl.grid.provenance import code_hash, identity
from elrdgl.grid.store import Outcome, Store
from elrdgl.grid.tasks import AttackTask, FitTask
from elrdgl.grid.workers import Failure, Task, WorkerLost, Workers
from elrdgl.progress import PERCENT

_ATTACKS_FIRST = -1
_ATTACK = "attack: "
_ENOUGH_TO_TELL = 0.03


@dataclass(frozen=True)
class Result:
    """A finished cell: an ``Outcome``, a ``Failure``, or None if it is not applicable."""

    cell: Cell
    perturbation: Perturbation | None
    outcome: Outcome | Failure | None
    cached: bool = False


@dataclass(order=True)
class Job:
    turn: int
    ticket: int
    title: str = field(compare=False)
    kind: str = field(compare=False)  # jobs of one kind take about as long
    task: Callable[[], Task] = field(compare=False)
    finish: Callable[[Any], None] = field(compare=False)
    retried: bool = field(compare=False, default=False)
    started: float = field(compare=False, default=0.0)
    # Its whole time, at the rate of the progress that it has told.
    expected: float | None = field(compare=False, default=None)

    def tell(self, unit: str, done: int, total: int) -> None:
        if unit == PERCENT and done >= _ENOUGH_TO_TELL * total:
            self.expected = (time.monotonic() - self.started) * total / done


class Runner:
    """``add`` cells, then take their results from ``run``. More may be added on the way."""

    def __init__(self, store: Store) -> None:
        self.store = store
        self.queued: list[Job] = []
        self.running: dict[int, Job] = {}
        self.seconds: dict[str, list[float]] = defaultdict(list)
        self._tickets = itertools.count()
        self._results: list[Result] = []
        self._perturbations: dict[Poisoning, Perturbation | Failure] = {}
        self._awaiting_attack: dict[Poisoning, list[Cell]] = {}
        self._awaiting_fit: dict[str, list[tuple[Cell, Perturbation]]] = {}
        self._flips_hash = cache(lambda flips: flips.effect)

    def add(self, cells: Iterable[Cell]) -> None:
        runs: dict[object, list[Poisoning]] = defaultdict(list)
        for cell in cells:
            poisoning = cell.poisoning
            if poisoning not in self._perturbations and poisoning not in self._awaiting_attack:
                known = poisoning.ready
                if known is None:
                    known = self.store.get(Perturbation, poisoning.key)
                if known is not None:
                    self._perturbations[poisoning] = known
                elif not cell.skipped:
                    self._awaiting_attack[poisoning] = []
                    runs[_run(poisoning)].append(poisoning)
            if poisoning in self._awaiting_attack:
                self._awaiting_attack[poisoning].append(cell)
            else:
                self._add_fit(cell)
        for group in runs.values():
            self._add_attack(group)

    def _queue(self, turn: int, title: str, kind: str, task: Any, finish: Any) -> None:
        heapq.heappush(self.queued, Job(turn, next(self._tickets), title, kind, task, finish))

    def _add_attack(self, group: list[Poisoning]) -> None:
        def finish(made: list[Perturbation] | Failure) -> None:
            for index, poisoning in enumerate(group):
                self._perturbations[poisoning] = made if isinstance(made, Failure) else made[index]
                if not isinstance(made, Failure):
                    self.store.put(poisoning.key, made[index])
                for cell in self._awaiting_attack.pop(poisoning):
                    self._add_fit(cell)

        label, name, model = group[0].label, group[0].dataset.name, group[0].attack.surrogate
        through = f", through {model.display_name}" if isinstance(model, Defense) else ""
        self._queue(
            _ATTACKS_FIRST,
            f"{label} on {name}{through}",
            _ATTACK + label,
            lambda: AttackTask.of(group),
            finish,
        )

    def _add_fit(self, cell: Cell) -> None:
        poisoning, flips = cell.poisoning, self._perturbations.get(cell.poisoning)
        if cell.skipped or not isinstance(flips, Perturbation):
            known = flips if isinstance(flips, Perturbation) else None
            failure = None if cell.skipped or not isinstance(flips, Failure) else flips
            self._results.append(Result(cell, known, failure))
            return
        where = poisoning.dataset.inductive, cell.seed, poisoning.device
        key = fingerprint(identity(cell.defense), self._flips_hash(flips), *where)
        if key in self._awaiting_fit:  # the clean graph of another attack, say
            self._awaiting_fit[key].append((cell, flips))
            return
        outcome = self.store.get(Outcome, key)
        if outcome and not (cell.keeps_probabilities and outcome.log_probabilities is None):
            self._results.append(Result(cell, flips, outcome, cached=True))
            return
        self._awaiting_fit[key] = [(cell, flips)]

        def task() -> FitTask:
            dataset, code = poisoning.dataset.without_test_labels(), code_hash(cell.defense)
            how = cell.seed, poisoning.device, cell.keeps_probabilities
            return FitTask(cell.defense, code, dataset, flips, *how)

        def finish(outcome: Outcome | Failure) -> None:
            if isinstance(outcome, Outcome):
                self.store.put(key, outcome)
            self._results += [Result(*waiting, outcome) for waiting in self._awaiting_fit.pop(key)]

        title = f"{cell.name} on {poisoning.dataset.name}, {poisoning.label} {poisoning.budget:g}"
        self._queue(cell.turn, title, cell.label, task, finish)

    def take(self) -> list[Result]:
        """The results that have come in since the last call."""
        results, self._results = self._results, []
        return results

    def run(self, workers: Workers) -> Iterator[list[Result]]:
        """Yield what has finished, at least twice a second, until nothing is left."""
        while self.queued or self.running or self._results:
            while self.queued and len(self.running) < workers.capacity:
                job = heapq.heappop(self.queued)
                self.running[job.ticket], job.started = job, time.monotonic()
                workers.submit(job.ticket, job.task())
            if self._results:
                yield self.take()
                continue
            for ticket, result in workers.finished(timeout=0.5):
                job = self.running.pop(ticket)
                if isinstance(result, WorkerLost) and not job.retried:
                    job.retried = True
                    heapq.heappush(self.queued, job)
                else:
                    self.seconds[job.kind].append(time.monotonic() - job.started)
                    job.finish(result)
            if not self._results:
                yield []

    def seconds_left(self, capacity: int) -> float | None:
        """An estimate from the jobs of each kind so far; None before any can be told."""
        told = [job for job in self.running.values() if job.expected]
        times = {kind: [*seconds] for kind, seconds in self.seconds.items()}
        for job in told:
            times.setdefault(job.kind, []).append(job.expected or 0)
        means = {kind: sum(seconds) / len(seconds) for kind, seconds in times.items()}
        fits = [mean for kind, mean in means.items() if not kind.startswith(_ATTACK)]
        if not (fits or told):
            return None
        typical, now = sum(fits) / max(len(fits), 1), time.monotonic()
        kinds = [job.kind for job in self.queued]
        kinds += [cell.label for cells in self._awaiting_attack.values() for cell in cells]
        waiting = sum(means.get(kind, typical) for kind in kinds)
        running = [
            max(0.0, (job.expected or means.get(job.kind, typical)) - (now - job.started))
            for job in self.running.values()
        ]
        return max([(waiting + sum(running)) / capacity, *running])


def _run(poisoning: Poisoning) -> object:
    """The same for poisonings that one task makes."""
    if isinstance(poisoning.attack, CumulativeAttack):  # another label may have other budgets
        return poisoning.run_key, poisoning.label
    return poisoning.run_key if isinstance(poisoning.attack, GreedyAttack) else poisoning.key
