"""How good some answers are, in percent, with 95% intervals."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from scipy.stats import binomtest, rankdata
from sklearn.metrics import confusion_matrix, recall_score, roc_auc_score

# Folds share their training labels, and the unlabelled nodes are a sample too. So an interval that
# is to hold their figure must be wider than that of independent trials: by about the root of 2.
_WIDENING = 1.4
_RESAMPLES = 300
_BINS = 10


class Answers(NamedTuple):
    """The true ``labels`` and the ``given`` ones, (nodes,), and ``probabilities`` (nodes, classes)."""

    labels: np.ndarray
    given: np.ndarray
    probabilities: np.ndarray

    @classmethod
    def of_majority(cls, labels: np.ndarray, num_classes: int) -> "Answers":
        shares = np.bincount(labels, minlength=num_classes) / len(labels)
        return cls(labels, np.full_like(labels, shares.argmax()), np.tile(shares, (len(labels), 1)))

    @property
    def right(self) -> np.ndarray:
        return self.given == self.labels

    def confusion(self, classes: np.ndarray) -> np.ndarray:
        """Counts (true, given) among ``classes``."""
        return confusion_matrix(self.labels, self.given, labels=classes)

    def reliability(self) -> np.ndarray:
        """Mean confidence, accuracy and size for ten bins of equal count, (bins, 3)."""
        confidence, right = self.probabilities[np.arange(len(self.given)), self.given], self.right
        bins = np.array_split(confidence.argsort(kind="stable"), min(_BINS, len(confidence)))
        return np.array([[confidence[rows].mean(), right[rows].mean(), len(rows)] for rows in bins])

    def calibration_error(self) -> float:
        confidence, accuracy, sizes = self.reliability().T
        return float(np.average(abs(confidence - accuracy), weights=sizes))

    def summary(self, class_names: Sequence[str]) -> dict[str, Any]:
        """A class with no node here has no recall, and no part in the means."""
        present, right = np.unique(self.labels), self.right
        recalls = recall_score(self.labels, self.given, labels=present, average=None)
        names = [class_names[label] for label in present]
        figures = {
            "accuracy": (right.mean(), _wilson(right)),
            "macro_f1": self._macro_f1(),
            "auroc": self._auroc(present) if len(present) > 1 else None,
        }
        intervals = {name: figure and _widened(*figure) for name, figure in figures.items()}
        by_class = zip(names, recalls, present, strict=True)
        return {
            **{name: figure and _percent(figure[0]) for name, figure in figures.items()},
            "recall": dict(zip(names, map(_percent, recalls), strict=True)),
            "intervals": intervals
            | {
                "recall": {n: _widened(r, _wilson(right[self.labels == c])) for n, r, c in by_class}
            },
            "nodes": len(right),
        }

    def _macro_f1(self) -> tuple[float, tuple[float, float]]:
        """With the spread of a bootstrap."""
        count, right, classes = len(self.labels), self.right, self.probabilities.shape[1]

        def among(rows: np.ndarray) -> float:
            sizes = np.bincount(self.labels[rows], minlength=classes)
            return macro_f1(self.given[rows], right[rows], sizes)

        random, value = np.random.default_rng(0), among(np.arange(count))
        drawn = [among(random.integers(count, size=count)) for _ in range(_RESAMPLES)]
        return value, _normal(value, np.std(drawn), count)

    def _auroc(self, present: np.ndarray) -> tuple[float, tuple[float, float]]:
        """The mean of each class against the rest, with the variance of DeLong et al. (1988)."""
        areas, influence = [], np.zeros(len(self.labels))
        for label in present:
            scores, member = self.probabilities[:, label], self.labels == label
            areas.append(area := roc_auc_score(member, scores))
            ranks = rankdata(scores)
            for side, sign, usual in (member, 1, area), (~member, -1, 1 - area):
                beaten = (ranks[side] - rankdata(scores[side])) / (~side).sum()
                influence[side] += sign * (beaten - usual) / side.sum()
        value = float(np.mean(areas))
        return value, _normal(value, np.linalg.norm(influence) / len(present), len(influence))


def macro_f1(given: np.ndarray, right: np.ndarray, sizes: np.ndarray) -> float:
    """``right`` (nodes,) and the classes' ``sizes`` may be expectations, and not just counts."""
    hits, answers = (np.bincount(given, weights, len(sizes)) for weights in (right, None))
    return float(np.mean(2 * hits[sizes > 0] / (answers + sizes)[sizes > 0]))


def _wilson(right: np.ndarray) -> tuple[float, float]:
    return binomtest(int(right.sum()), len(right)).proportion_ci(method="wilson")


def _normal(value: float, deviation: Any, count: int) -> tuple[float, float]:
    reach = max(1.96 * deviation, 3 / count)  # the rule of three, where no mistake has been seen
    return value - reach, value + reach


def _widened(value: float, interval: tuple[float, float]) -> list[float]:
    return [_percent(np.clip(value + _WIDENING * (end - value), 0, 1)) for end in interval]


def _percent(share: float) -> float:
    return round(100 * float(share), 2)
