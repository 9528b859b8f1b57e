"""What a worker does. A task carries all that it needs, so workers need no shared disk."""

import time
from dataclasses import dataclass

import numpy as np

from elrdgl.core.attack import Attack
from elrdgl.core.dataset import Dataset
from elrdgl.core.defense import Defense
from elrdgl.core.perturbation import Perturbation
from elrdgl.core.settings import Settings, setting_text
from elrdgl.errors import FitError
from elrdgl.grid.plan import Poisoning
from elrdgl.grid.provenance import code_hash
from elrdgl.grid.store import Outcome, Store
from elrdgl.paths import cache_folder
from elrdgl.progress import track


def _require_same_code(method: Settings, expected: str) -> None:
    if code_hash(method) != expected:
        raise FitError(
            f"the worker's code for {type(method).__name__} is not this run's. Run again without "
            "editing it; on a cluster, install the same versions and restart the workers."
        )


@dataclass(frozen=True)
class AttackTask:
    attack: Attack
    code: str
    dataset: Dataset
    budgets: list[float]
    also: list[float]  # budgets that those build on
    seed: int
    device: str
    run_key: str

    @classmethod
    def of(cls, group: list[Poisoning]) -> "AttackTask":
        """For poisonings that differ in their budget alone."""
        first, budgets = group[0], [poisoning.budget for poisoning in group]
        also = [size for poisoning in group for size in poisoning.smaller]
        where = first.seed, first.device, first.run_key
        attack = first.attack.without_files(first.dataset)
        return cls(attack, code_hash(attack), first.granted, budgets, also, *where)

    def __call__(self) -> list[Perturbation]:
        _require_same_code(self.attack, self.code)
        journal = Store(cache_folder()).path("journal", self.run_key)
        made = self.attack.perturb_many(
            self.dataset,
            self.budgets + self.also,
            seed=self.seed,
            device=self.device,
            journal=journal,
        )
        return made[: len(self.budgets)]


@dataclass(frozen=True)
class FitTask:
    defense: Defense
    code: str
    dataset: Dataset
    perturbation: Perturbation
    seed: int
    device: str
    keeps_probabilities: bool = False

    def __call__(self) -> Outcome:
        _require_same_code(self.defense, self.code)
        graphs = list(self.perturbation.graphs())
        outcomes = [self._fit(graph) for graph in track(graphs, len(graphs), "graphs")]
        if len(outcomes) == 1:
            return outcomes[0]
        # Each target is predicted on its own graph, and every other node by a majority of them.
        votes = np.stack([outcome.predictions for outcome in outcomes])
        tally = np.stack([(votes == label).sum(0) for label in range(votes.max() + 1)])
        predictions = tally.argmax(0).astype(votes.dtype)
        each = [own.log_probabilities for own in outcomes if own.log_probabilities is not None]
        scores = np.mean(each, 0) if each else None
        for graph, own in zip(graphs, outcomes, strict=True):
            predictions[graph.targets] = own.predictions[graph.targets]
            if scores is not None and own.log_probabilities is not None:
                scores[graph.targets] = own.log_probabilities[graph.targets]
        fit_seconds = sum(outcome.fit_seconds for outcome in outcomes)
        train_seconds = sum(outcome.train_seconds for outcome in outcomes)
        chosen = "; ".join(dict.fromkeys(outcome.chosen for outcome in outcomes))
        return Outcome(predictions, fit_seconds, train_seconds, None, scores, chosen)

    def _fit(self, perturbation: Perturbation) -> Outcome:
        attacked = self.dataset.perturbed(perturbation).view(self.device)
        view = self.dataset.view(self.device) if perturbation.evasion else attacked
        started = time.perf_counter()
        fitted = self.defense.fit(view, seed=self.seed)
        seconds = time.perf_counter() - started
        logits = fitted.predict(attacked) if perturbation.evasion else fitted.logits
        logits = logits[: self.dataset.num_nodes]  # injected nodes are not scored
        predictions = logits.argmax(1).cpu().numpy().astype(np.int16)
        scores = None
        if self.keeps_probabilities:  # in single precision, sure predictions would all tie at 0
            scores = logits.cpu().double().log_softmax(1).float().numpy()
        given, used = self.defense.params, (fitted.defense or self.defense).params
        chosen = setting_text({name: used[name] for name in used if used[name] != given.get(name)})
        times = seconds, fitted.train_seconds or seconds
        return Outcome(predictions, *times, fitted.epoch, scores, chosen)
