"""The fewest edge flips that change a prediction, by a greedy search among a few local moves.

It needs no gradient, so it takes any model. Nodes that are not neighbours share one prediction.
"""

from collections.abc import Iterator
from dataclasses import dataclass, field
from itertools import chain, islice, zip_longest
from typing import NamedTuple

import numpy as np
import torch

from elrdgl.core.fitted import Fitted
from elrdgl.core.hashing import seeded
from elrdgl.core.perturbation import toggled
from elrdgl.core.view import View
from elrdgl.nn.graph import Graph
from elrdgl.progress import track
from elrdgl.sparse.matrix import SparseMatrix
from elrdgl.sparse.pattern import Layout

MOST_FLIPS = 5
_MOVES, _THOROUGH_MOVES = 7, 21
_OPTIMISM = 2
_ROUNDING = 1e-4
_CHOICE = 8  # a node's partner is drawn from this many of the best, so that few nodes want the same
_DRIFT_QUANTILE, _DRIFT_FACTOR = 0.99, 2


class Trial(NamedTuple):
    """Flip the edge between ``node`` and each of its ``partners``."""

    node: int
    partners: tuple[int, ...]


class Outcome(NamedTuple):
    """How far the node's first answer leads its ``rival``; below 0 if it has lost.

    ``drift`` is about the most that other trials in the same prediction may have added to that.
    """

    trial: Trial
    margin: float
    rival: int
    drift: float

    @property
    def changed(self) -> bool:
        return self.margin < -self.drift - _ROUNDING


@dataclass(eq=False)
class Search:
    """
    Attributes:
        embedding: of the features, (nodes, rank), or None.
        thorough: whether it tries three moves of each kind, not one, and never gives up early.
        check_alone: whether a find is confirmed by a prediction with no other flips. If not, it
            must exceed the drift.
    """

    fitted: Fitted
    view: View
    embedding: np.ndarray | None
    thorough: bool
    check_alone: bool
    _random: np.random.Generator = field(default_factory=lambda: np.random.default_rng(0))

    def __post_init__(self) -> None:
        self._logits, self._adjacency = self.fitted.logits.numpy(), self.view.adjacency_matrix
        self._answers, self._degrees = self._logits.argmax(1), np.diff(self._adjacency.indptr)
        self._margins, self._rivals = self._lead(self._logits)

    def run(self, nodes: np.ndarray) -> dict[int, Outcome]:
        """The finds, for those of ``nodes`` that have one."""
        found: dict[int, Outcome] = {}
        best = {
            node: Outcome(Trial(node, ()), self._margins[node], self._rivals[node], 0)
            for node in nodes.tolist()
        }
        for left in track(range(MOST_FLIPS)[::-1], MOST_FLIPS, "steps"):
            before, best = best, self._step(best)
            found |= {node: outcome for node, outcome in best.items() if outcome.changed}
            best = {
                node: outcome
                for node, outcome in best.items()
                if not outcome.changed
                and (self.thorough or _is_in_reach(before[node], outcome, left))
            }
        return found

    def _step(self, so_far: dict[int, Outcome]) -> dict[int, Outcome]:
        """For each node, the first further flip that changes it, or else the best one."""
        count, best = _THOROUGH_MOVES if self.thorough else _MOVES, dict[int, Outcome]()
        moves = {node: [*islice(self._moves(own), count)] for node, own in so_far.items()}
        for turn in range(count):
            trials = [own[turn] for own in moves.values() if own[turn:]]
            for outcome in chain.from_iterable(map(self._predict, self._batches(trials))):
                if self.check_alone and outcome.margin < 0 < outcome.drift:
                    (outcome,) = self._predict([outcome.trial])
                node = outcome.trial.node
                if outcome.changed or node not in best or outcome.margin < best[node].margin:
                    best[node] = outcome
                if outcome.changed:
                    del moves[node]
        return best

    def _neighbours(self, node: int) -> np.ndarray:
        return self._adjacency.indices[slice(*self._adjacency.indptr[node : node + 2])]

    def _moves(self, so_far: Outcome) -> Iterator[Trial]:
        """One more flip, the likeliest first: each kind of move in turn, and then each again."""
        (node, partners), near = so_far.trial, self._neighbours(so_far.trial.node)
        lean = self._logits[:, so_far.rival] - self._logits[:, self._answers[node]]
        voice = lean / np.sqrt(self._degrees + 2)
        others = np.delete(np.arange(len(lean)), [node, *near])
        converts = others[self._answers[others] == so_far.rival]
        nearby = np.intersect1d(self._adjacency[near].indices, converts)

        def best_of(pool: np.ndarray, worth: np.ndarray, choice: int = _CHOICE) -> list[int]:
            count = min(len(pool), max(choice, _THOROUGH_MOVES))
            top = pool[torch.from_numpy(worth).topk(count).indices.numpy()]
            return [*self._random.permutation(top[:choice]).tolist(), *top[choice:].tolist()]

        kinds = [
            best_of(others, voice[others], max(3 * _CHOICE, len(others) // 100)),
            best_of(near, -voice[near], 1),
            best_of(nearby, voice[nearby], 1),
            best_of(converts, lean[converts] * self._degrees[converts]),
            # Where neighbours are unlike, it is a node of its own class that turns it.
            best_of(others, -voice[others]),
            best_of(near, voice[near], 1),
        ]
        if self.embedding is not None:
            alike = (self.embedding @ self.embedding[node])[converts]
            kinds.insert(2, best_of(converts, alike * voice[converts], 1))
        for partner in dict.fromkeys(chain.from_iterable(zip_longest(*kinds))):
            if partner is not None and partner not in partners:
                yield Trial(node, (*partners, partner))

    def _batches(self, trials: list[Trial]) -> list[list[Trial]]:
        """Groups in which no trial flips an edge of another's nodes, or of its target's neighbours."""
        batches: list[tuple[list[Trial], set[int], set[int]]] = []
        for trial in trials:
            ends = {trial.node, *trial.partners}
            around = {*ends, *self._neighbours(trial.node).tolist()}
            apart = (each for each in batches if not (around & each[1] or ends & each[2]))
            if (batch := next(apart, None)) is None:
                batches.append(batch := ([], set(), set()))
            batch[0].append(trial)
            batch[1].update(ends)
            batch[2].update(around)
        return [batch[0] for batch in batches]

    def _predict(self, trials: list[Trial]) -> list[Outcome]:
        flips = np.array([(node, partner) for node, partners in trials for partner in partners])
        adjacency = toggled(self._adjacency, np.concatenate([flips, flips[:, ::-1]]))
        edges = SparseMatrix.from_scipy(adjacency, Layout.SYMMETRIC).to(self.view.device)
        with torch.no_grad(), seeded(0, self.view.device):
            logits = self.fitted.parts()[0].eval()(Graph(edges, self.view.nodes))
        margins, rivals = self._lead(logits.cpu().numpy())
        drift = 0.0
        if len(trials) > 1:
            # Nodes as far from every flip as a trial's node is from the others' show what they did.
            ends = np.unique(flips)
            moved = np.delete(abs(margins - self._margins), [*ends, *self._adjacency[ends].indices])
            usual = np.quantile(moved, _DRIFT_QUANTILE) if len(moved) else np.inf
            drift = _DRIFT_FACTOR * float(usual) + _ROUNDING
        return [Outcome(trial, margins[trial.node], rivals[trial.node], drift) for trial in trials]

    def _lead(self, logits: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Of each node's first answer over its best rival, and that rival."""
        rows, rest = np.arange(len(logits)), logits.copy()
        rest[rows, self._answers] = -np.inf
        return logits[rows, self._answers] - rest.max(1), rest.argmax(1)


def _is_in_reach(before: Outcome, after: Outcome, flips_left: int) -> bool:
    """Whether the answer would change if each flip that is left did far more than the last."""
    return after.margin <= _OPTIMISM * flips_left * max(before.margin - after.margin, 0)
