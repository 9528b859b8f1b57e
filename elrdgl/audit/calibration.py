"""From a defense's scores to calibrated probabilities, and to an answer that minds rare classes."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np
import torch

from elrdgl.audit.metrics import Answers, macro_f1
from elrdgl.audit.softmax_fit import NoisySoftmax, moments
from elrdgl.audit.training import HeldOut, folds
from elrdgl.core.fitted import Fitted
from elrdgl.nn.model import Calibration

_STRENGTHS = np.linspace(0, 1, 51)
_WORTH_OF_ACCURACY = 0.1  # beside macro-F1, so that no tiny gain in that is bought dearly
_ENOUGH_NODES = 5000


class Rule(NamedTuple):
    """The answer is the largest of ``model.logits + favour``."""

    model: NoisySoftmax
    favour: np.ndarray

    @classmethod
    def fit(cls, scores: np.ndarray, labels: np.ndarray, balance: bool) -> "Rule":
        """``favour`` is ``-strength log(shares)`` (Menon et al., 2021), at the best strength.

        That is judged by the expected macro-F1, which varies less than the one on a few labels.
        """
        model = NoisySoftmax.fit(scores[None], labels)
        some = scores[None, :: 1 + len(scores) // _ENOUGH_NODES]
        logits, probabilities = model.logits(some), model.label(some)
        sizes = probabilities.sum(0)

        def worth(favour: np.ndarray) -> float:
            answers = (logits + favour).argmax(1)
            right = probabilities[np.arange(len(answers)), answers]
            return macro_f1(answers, right, sizes) + _WORTH_OF_ACCURACY * right.mean()

        favours = -np.outer(_STRENGTHS if balance else 0, np.log(model.shares))
        return cls(model, max(favours, key=worth))

    def applied_to(self, fitted: Fitted) -> Fitted:
        """``fitted`` with this rule as its last step. Its pipeline is changed in place."""
        (mean, deviation), model = moments(fitted.logits.numpy()), self.model
        slope = model.slopes[0] / deviation
        parts = {"slope": slope, "bias": model.bias - slope * mean, "favour": self.favour}
        parts["floor"] = model.noise * model.shares
        step = fitted.pipeline.calibration if fitted.pipeline else Calibration()
        device = fitted.device
        step.keep(**{name: torch.tensor(part).float().to(device) for name, part in parts.items()})
        weights = {**fitted.weights, **step.state_dict(prefix="calibration.")}
        return replace(fitted, logits=step(fitted.logits.to(device)).cpu(), weights=weights)


def cross_fitted(held_out: HeldOut, balance: bool, seed: int) -> Answers:
    """Each node's answer by a rule that was fitted to the other nodes."""
    _, labels, scores = held_out
    answers, probabilities = np.empty_like(labels), np.empty_like(scores)
    for others, own in folds(labels, seed):
        model, favour = Rule.fit(scores[others], labels[others], balance)
        answers[own] = (model.logits(scores[None, own]) + favour).argmax(1)
        probabilities[own] = model.label(scores[None, own])
    return Answers(labels, answers, probabilities)
