"""How the audit fits a defense to a set of labels, for a fold and for the final model alike."""

import math
import warnings
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import NamedTuple

import numpy as np
import torch
from sklearn.model_selection import KFold, StratifiedKFold

from elrdgl.audit.softmax_fit import standardised
from elrdgl.core.defense import Defense
from elrdgl.core.fitted import Fitted
from elrdgl.core.view import HIDDEN, View
from elrdgl.data.splits import RandomSplit
from elrdgl.progress import phase

_FOLDS = 5
_MANY_CLASSES, _FEW_LABELS_A_CLASS = 10, 30
_VALIDATION_SHARE = 0.2
_MOST_REPEATS = 20


class HeldOut(NamedTuple):
    """Standardised ``scores`` (nodes, classes), each from a fit that never saw that node's label."""

    nodes: np.ndarray
    labels: np.ndarray
    scores: np.ndarray


def folds(
    labels: np.ndarray, seed: int, count: int = _FOLDS
) -> list[tuple[np.ndarray, np.ndarray]]:
    """Positions to learn from and to score, stratified as far as the classes' sizes allow."""
    count = min(count, len(labels))
    kind = StratifiedKFold if np.bincount(labels).max() >= count else KFold
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "The (least populated class|number of unique classes)")
        return [*kind(count, shuffle=True, random_state=seed % 2**32).split(labels, labels)]


def repeats(counts: np.ndarray) -> np.ndarray:
    """How often a label of each class counts: enough to weigh about as much as the largest."""
    return (counts.max() // counts.clip(1)).clip(1, _MOST_REPEATS)


@dataclass(frozen=True, eq=False)
class Protocol:
    """Fits defenses to some of the labels of ``view``, and hides the others from them.

    Attributes:
        balance: whether the nodes of a rare class are listed several times, in training and in
            validation. That weighs the classes in any defense, which needs to know nothing of it.
        fold_count: by default 5, or 10 among many small classes, where each label counts most.
    """

    view: View
    seed: int
    balance: bool
    fold_count: int | None = None

    @cached_property
    def labels(self) -> np.ndarray:
        return self.view.labels.cpu().numpy()

    @cached_property
    def known(self) -> np.ndarray:
        """The labelled nodes."""
        return np.flatnonzero(self.labels != HIDDEN)

    @cached_property
    def folds(self) -> list[tuple[np.ndarray, np.ndarray]]:
        known, classes = self.known, self.view.num_classes
        is_thin = classes > _MANY_CLASSES and len(known) < _FEW_LABELS_A_CLASS * classes
        parts = folds(self.labels[known], self.seed, self.fold_count or _FOLDS * (1 + is_thin))
        return [(known[train], known[test]) for train, test in parts]

    def fit(self, defense: Defense, nodes: np.ndarray) -> tuple[Fitted, bool]:
        """Choose on a fifth of ``nodes``, then train on all. The flag says if ``defense`` could."""
        shares = RandomSplit(seed=self.seed, train=1 - _VALIDATION_SHARE, val=_VALIDATION_SHARE)
        train, val, _ = (nodes[np.sort(part)] for part in shares.draw(self.labels[nodes]))
        val = val if len(val) else train
        chosen = defense.fit(self._showing(train, val), seed=self.seed)
        whole = defense.refit(self._showing(nodes, val), chosen, self.seed)
        return whole or chosen, whole is not None

    def held_out(self, defense: Defense, enough: float = math.inf) -> HeldOut:
        """Cross-validate, fold by fold until ``enough`` nodes have been scored."""
        count = math.ceil(min(1, enough / len(self.known)) * len(self.folds))
        nodes, scores = [], []
        for number, (train, test) in enumerate(self.folds[:count]):
            with phase(number / (count + 1), (number + 1) / (count + 1)):  # a last fit may follow
                logits = self.fit(defense, train)[0].logits
            nodes.append(test)
            scores.append(standardised(logits.numpy())[test])
        order = np.argsort(scored := np.concatenate(nodes))
        return HeldOut(scored[order], self.labels[scored[order]], np.concatenate(scores)[order])

    def _showing(self, train: np.ndarray, val: np.ndarray) -> View:
        labels, shown = self.labels, np.union1d(train, val)
        if self.balance:
            times = repeats(np.bincount(labels[shown]))
            train, val = (nodes.repeat(times[labels[nodes]]) for nodes in (train, val))
        visible = np.full_like(labels, HIDDEN)
        visible[shown] = labels[shown]
        tensor = partial(torch.tensor, device=self.view.device)
        view = replace(self.view, labels=tensor(visible), train=tensor(train), val=tensor(val))
        if not view.inductive:  # every fit shares what has been made of the graph and its features
            vars(view).update(adjacency=self.view.adjacency, nodes=self.view.nodes)
        return view
