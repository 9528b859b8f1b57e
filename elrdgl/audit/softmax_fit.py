"""The one statistical model behind calibration and suspect labels."""

from typing import NamedTuple

import numpy as np
from scipy.optimize import minimize
from scipy.special import expit, softmax

from elrdgl.nn.model import Calibration

_USUAL_NOISE = -3  # as log odds: about 5%
# Gaussian priors, which matter only where labels are few.
_PULL_ON_SLOPES, _PULL_ON_BIASES, _PULL_ON_NOISE = 0.2, 4.0, 0.4


def moments(scores: np.ndarray) -> tuple[np.ndarray, float]:
    """Each class's mean (classes,), and the deviation about it, of the row-centred ``scores``."""
    rows = _row_centred(scores)
    return rows.mean(0), max(float((rows - rows.mean(0)).std()), 1e-6)


def _row_centred(scores: np.ndarray) -> np.ndarray:
    scores = (
        (scores - scores.max(1, keepdims=True)).clip(Calibration.LOWEST_LOGIT).astype(np.float64)
    )
    return scores - scores.mean(1, keepdims=True)


def standardised(scores: np.ndarray) -> np.ndarray:
    """Scores (nodes, classes) on a scale that every fit shares, however sure of itself it is."""
    mean, deviation = moments(scores)
    return (_row_centred(scores) - mean) / deviation


class NoisySoftmax(NamedTuple):
    """``P(label) = (1 - noise) softmax(sum_k slopes_k scores_k + bias) + noise shares``.

    The softmax is the true class. With probability ``noise``, a label is drawn blindly instead.

    Attributes:
        slopes: (k,), for scores (k, nodes, classes). bias, shares: (classes,).
    """

    slopes: np.ndarray
    bias: np.ndarray
    noise: float
    shares: np.ndarray

    @classmethod
    def fit(cls, scores: np.ndarray, labels: np.ndarray) -> "NoisySoftmax":
        """By maximum a posteriori. The bias is drawn towards a multiple of ``log(shares)``."""
        count, nodes, classes = scores.shape
        shares = (np.bincount(labels, minlength=classes) + 0.5) / (nodes + classes / 2)
        given, log_shares = np.eye(classes)[labels], np.log(shares)
        pull = np.repeat(
            [_PULL_ON_SLOPES, _PULL_ON_NOISE, _PULL_ON_BIASES], [count + 1, 1, classes]
        )
        centre = np.r_[np.full(count, 1 / count), 1, _USUAL_NOISE, np.zeros(classes)]

        def model(point: np.ndarray) -> "NoisySoftmax":
            slopes, (prior, noise), bias = np.split(point, [count, count + 2])
            return cls(slopes, prior * log_shares + bias, expit(noise), shares)

        def loss(point: np.ndarray) -> tuple[float, np.ndarray]:
            fit = model(point)
            true = fit.true_class(scores)
            kept = (1 - fit.noise) * true[np.arange(nodes), labels]
            likelihood = kept + fit.noise * shares[labels]
            errors = (kept / likelihood)[:, None] * (true - given)
            by_class, by_noise = errors.sum(0), (fit.noise - 1 + kept / likelihood).sum()
            gradient = np.r_[
                np.tensordot(scores, errors), by_class @ log_shares, by_noise, by_class
            ]
            away = point - centre
            return pull @ away**2 / 2 - np.log(likelihood).sum(), gradient + pull * away

        # A slope is never negative: chance must not turn a model's answers round.
        bounds = [(0.01, None)] * count + [(-20, 20)] * (2 + classes)
        return model(minimize(loss, centre, jac=True, method="L-BFGS-B", bounds=bounds).x)

    def logits(self, scores: np.ndarray) -> np.ndarray:
        return np.tensordot(self.slopes, scores, 1) + self.bias

    def true_class(self, scores: np.ndarray) -> np.ndarray:
        return softmax(self.logits(scores), axis=1)

    def label(self, scores: np.ndarray) -> np.ndarray:
        return (1 - self.noise) * self.true_class(scores) + self.noise * self.shares
