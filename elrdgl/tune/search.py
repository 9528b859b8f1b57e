"""One search: Optuna proposes, weak trials stop early, and cross-validation picks the winner.

A fit chooses its epoch on the validation nodes, so its validation score flatters it, and most
of all if its curve is noisy. The best trials therefore meet in a final with new seeds, where the
epoch is chosen on one part of those nodes and the score comes from the other.

A search is a pure function of its fits, and the store keeps those: run again, it replays them.
"""

from collections.abc import Generator
from dataclasses import dataclass, field, replace
from itertools import product
from typing import Any

import numpy as np
import optuna

from elrdgl.core.dataset import Split
from elrdgl.core.defense import Defense
from elrdgl.core.hashing import fingerprint
from elrdgl.core.perturbation import Perturbation
from elrdgl.grid.plan import Cell, Poisoning
from elrdgl.grid.runner import Result
from elrdgl.grid.store import Outcome
from elrdgl.metrics import Metric
from elrdgl.tune.space import Search, Space

# Trials proposed at once. It is fixed, so that the number of workers changes no setting.
_BATCH = 4
_SURVIVING_SHARE = 1 / 3
_FINAL_SEEDS_FROM = 1000

Steps = Generator[list[Cell], list[Result], None]


@dataclass(eq=False)
class Trial:
    params: dict[str, Any]
    handle: optuna.Trial | None = None
    scores: list[float] = field(default_factory=list)
    final: float | None = None
    state: str = "complete"
    note: str = ""

    @property
    def score(self) -> float:
        return float(np.mean(self.scores)) if self.scores and self.state != "failed" else 0.0


class Tuner:
    """Tunes one defense on ``cells``: the graphs and seeds on which each trial is fitted."""

    def __init__(self, cells: list[Cell], search: Search, space: Space, metric: Metric) -> None:
        self.cells = sorted(cells, key=lambda cell: cell.turn)
        self.search, self.space, self.metric = search, space, metric
        self.dataset = cells[0].poisoning.dataset.without_test_labels()
        self.dimensions = space.dimensions(self.dataset.name)
        self.trials: list[Trial] = []
        self.winner: Trial | None = None
        self._flips: dict[Poisoning, Perturbation] = {}
        self._means: list[list[float]] = [[] for _ in cells]

    def defense(self, cell: Cell, params: dict[str, Any]) -> Defense:
        defense = cell.defense.updated(params)
        return defense.from_params(vars(defense) | self.space.limits)

    def steps(self) -> Steps:
        """Yield cells to fit, and receive their results in the same order."""
        graph = self.cells[0].poisoning
        seed = fingerprint(self.search.seed, self.dataset.name, graph.budget)
        sampler = optuna.samplers.TPESampler(
            seed=int(seed[:8], 16),
            n_startup_trials=min(10, self.search.trials // 3 + 1),
            # Optuna's defaults for these differ between its versions.
            n_ei_candidates=24,
            multivariate=True,
            constant_liar=True,
        )
        study = optuna.create_study(direction="maximize", sampler=sampler)
        for params in self.space.start.get(self.dataset.name, []):
            study.enqueue_trial({str(name): value for name, value in params.items()})
        # The settings that the defense has already are the first trial.
        current = self.cells[0].defense.choices
        batch = [Trial({name: current[name] for name in self.dimensions if name in current})]
        while len(self.trials) < self.search.trials:
            while len(batch) < min(_BATCH, self.search.trials - len(self.trials)):
                handle = study.ask()
                params = {
                    name: axis.suggest(handle, name) for name, axis in self.dimensions.items()
                }
                batch.append(Trial(params, handle))
            yield from self._race(batch)
            for trial in batch:
                if trial.handle and trial.state == "pruned":
                    trial.handle.report(trial.score, len(trial.scores))
                    study.tell(trial.handle, state=optuna.trial.TrialState.PRUNED)
                elif trial.handle and trial.state == "failed":
                    study.tell(trial.handle, state=optuna.trial.TrialState.PRUNED)
                elif trial.handle:
                    study.tell(trial.handle, trial.score)
            self.trials, batch = self.trials + batch, []
        yield from self._final()

    def _race(self, running: list[Trial]) -> Steps:
        """After each fit, only trials in the top third of all that came as far go on."""
        for cell, means in zip(self.cells, self._means, strict=True):
            results = yield [replace(cell, defense=self.defense(cell, t.params)) for t in running]
            for trial, result in zip(running, results, strict=True):
                trial.scores.append(self._measure(trial, result, self.dataset.split.val))
                if result.perturbation is not None:
                    self._flips[cell.poisoning] = result.perturbation
            running = [trial for trial in running if trial.state != "failed"]
            means += [trial.score for trial in running]
            if not running or cell is self.cells[-1]:
                return
            bar = np.quantile(means, 1 - _SURVIVING_SHARE, method="lower")
            for trial in running:
                trial.state = "complete" if trial.score >= bar else "pruned"
            if not (running := [trial for trial in running if trial.state == "complete"]):
                return

    def _measure(self, trial: Trial, result: Result, nodes: np.ndarray) -> float:
        if isinstance(result.outcome, Outcome):
            # A fold of one class has no AUROC, for any trial.
            return float(np.nan_to_num(result.outcome.measure(self.metric, self.dataset, nodes)))
        trial.state, trial.note = "failed", result.outcome.message if result.outcome else ""
        return 0.0

    def _final(self) -> Steps:
        ranked = sorted(self.trials, key=lambda trial: (trial.state != "complete", -trial.score))
        distinct = {
            repr(trial.params): trial for trial in reversed(ranked) if trial.state != "failed"
        }
        finalists = [trial for trial in ranked if trial in distinct.values()][
            : self.search.finalists
        ]
        if len(finalists) > 1:
            folds = list(self._folds())
            entries = list(product(finalists, folds))
            results = yield [
                replace(cell, defense=self.defense(cell, trial.params))
                for trial, (cell, _) in entries
            ]
            scores = [
                self._measure(trial, result, held_out)
                for (trial, (_, held_out)), result in zip(entries, results, strict=True)
            ]
            for trial, own in zip(finalists, np.reshape(scores, (len(finalists), -1)), strict=True):
                trial.final = float(own.mean())
        survivors = [trial for trial in finalists if trial.state != "failed"]
        self.winner = max(survivors, key=lambda trial: trial.final or 0, default=None)

    def _folds(self) -> Generator[tuple[Cell, np.ndarray], None, None]:
        """Cells that see part of the validation nodes, each with the part that it does not see."""
        random, (train, val, test) = np.random.default_rng(self.search.seed), self.dataset.split
        graphs = {cell.poisoning: cell for cell in self.cells if cell.poisoning in self._flips}
        parts = [
            held_out
            for _ in range(self.search.repeats)
            for held_out in np.array_split(random.permutation(val), self.search.folds)
        ]
        for seed, held_out in enumerate(parts, _FINAL_SEEDS_FROM):
            split = Split(train, np.setdiff1d(val, held_out), np.union1d(test, held_out))
            dataset = replace(self.dataset, split=split)
            for poisoning, cell in graphs.items():
                flips = replace(self._flips[poisoning], fingerprint=dataset.fingerprint)
                fold = replace(poisoning, dataset=dataset, ready=flips)
                yield replace(cell, poisoning=fold, seed=seed), held_out
