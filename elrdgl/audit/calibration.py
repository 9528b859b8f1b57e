"""From a defense's scores to calibrated probabilities, and to an answer that minds rare classes."""

from dataclasses import replace
from typing import Any

import numpy as np
import torch
from scipy.special import logit
from sklearn.linear_model import LogisticRegression

from elrdgl.audit.metrics import Answers, macro_f1
from elrdgl.audit.softmax_fit import NoisySoftmax, moments
from elrdgl.audit.training import HeldOut, folds
from elrdgl.core.fitted import Fitted
from elrdgl.nn.model import Calibration

_STRENGTHS = np.linspace(0, 1, 51)
_WORTH_OF_ACCURACY = 0.1  # beside macro-F1, so that no tiny gain in that is bought dearly
_ENOUGH_NODES = 5000
_PRIOR_LABELS = 200


def fit_calibration(scores: np.ndarray, labels: np.ndarray, balance: bool) -> Calibration:
    """For standardised, held-out ``scores`` (nodes, classes)."""
    model, step = NoisySoftmax.fit(scores[None], labels), Calibration()
    favour = _favour(model, scores) if balance else np.zeros_like(model.bias)
    answers = (model.logits(scores[None]) + favour).argmax(1)
    confidence = model.label(scores[None])[np.arange(len(answers)), answers]
    step.keep(
        slope=_tensor(model.slopes[0]),
        bias=_tensor(model.bias),
        favour=_tensor(favour),
        floor=_tensor(model.noise * model.shares),
        platt=_tensor(_platt(confidence, answers == labels)),
    )
    return step


def calibrated(fitted: Fitted, standard: Calibration) -> Fitted:
    """``fitted`` with a last step, which is ``standard`` in the units of its logits.

    Its pipeline is changed in place.
    """
    mean, deviation = moments(fitted.logits.numpy())
    slope, step = standard.slope / deviation, Calibration()
    step.keep(
        **standard.state_dict() | {"slope": slope, "bias": standard.bias - slope * _tensor(mean)}
    )
    logits, step = step(fitted.logits), step.to(fitted.device)
    if fitted.pipeline:
        fitted.pipeline.calibration = step
    weights = {**fitted.weights, **step.state_dict(prefix="calibration.")}
    return replace(fitted, logits=logits, weights=weights)


def cross_fitted(held_out: HeldOut, balance: bool, seed: int) -> Answers:
    """Each node's answer under a calibration that was fitted to the other nodes."""
    _, labels, scores = held_out
    answers, probabilities = np.empty_like(labels), np.empty_like(scores)
    for others, own in folds(labels, seed):
        step = fit_calibration(scores[others], labels[others], balance)
        logits = step(_tensor(scores[own]))
        answers[own], probabilities[own] = (
            logits.argmax(1).numpy(),
            step.probabilities(logits).numpy(),
        )
    return Answers(labels, answers, probabilities)


def _favour(model: NoisySoftmax, scores: np.ndarray) -> np.ndarray:
    """``-strength log(shares)`` (Menon et al., 2021), at the strength of the best macro-F1.

    That is the expected macro-F1, which varies less than the one on a rare class's few labels.
    """
    some = scores[None, :: 1 + len(scores) // _ENOUGH_NODES]
    logits, probabilities = model.logits(some), model.label(some)
    sizes = probabilities.sum(0)

    def worth(favour: np.ndarray) -> float:
        answers = (logits + favour).argmax(1)
        right = probabilities[np.arange(len(answers)), answers]
        return macro_f1(answers, right, sizes) + _WORTH_OF_ACCURACY * right.mean()

    return max(-np.outer(_STRENGTHS, np.log(model.shares)), key=worth)


def _platt(confidence: np.ndarray, right: np.ndarray) -> list[float]:
    """Slope and intercept on the log odds of the answer, drawn towards changing nothing."""
    confidence, prior = confidence.clip(1e-6, 1 - 1e-6), _PRIOR_LABELS / len(right)
    weights = np.r_[right + prior * confidence, ~right + prior * (1 - confidence)]
    inputs, targets = np.tile(logit(confidence), 2)[:, None], np.repeat([1, 0], len(right))
    model = LogisticRegression(alpha=0.01).fit(inputs, targets, weights)
    return [model.coef_[0, 0], model.intercept_[0]]


def _tensor(values: Any) -> torch.Tensor:
    return torch.tensor(values, dtype=torch.float32)
