"""What an attacker raises."""

from typing import Literal

import torch
from torch import Tensor
from torch.nn.functional import cross_entropy

Loss = Literal[
    "cross_entropy",
    "masked_cross_entropy",
    "margin",
    "tanh_margin",
    "probability_margin",
    "scaled_margin",
]


def margins(logits: Tensor, labels: Tensor) -> Tensor:
    """The logit of the given class less the best other, (k,), for ``logits`` (k, classes)."""
    others = logits.scatter(1, labels[:, None], -torch.inf)
    return logits.gather(1, labels[:, None])[:, 0] - others.amax(1)


def runners_up(logits: Tensor, labels: Tensor) -> Tensor:
    """The best class other than the given one, (k,), for ``logits`` (k, classes)."""
    return logits.scatter(1, labels[:, None], -torch.inf).argmax(1)


def attack_loss(kind: Loss, logits: Tensor, labels: Tensor, temperature: float = 1.0) -> Tensor:
    """A mean over the rows of ``logits`` (k, classes).

    "scaled_margin" is the tanh of the margin, in units of ``temperature`` times the mean margin's
    size. It does not saturate on a confident model, or go flat on an unsure one.
    """
    if kind == "cross_entropy":
        return cross_entropy(logits, labels)
    if kind == "masked_cross_entropy":  # of the nodes that are still right
        right = logits.argmax(1) == labels
        return (cross_entropy(logits, labels, reduction="none") * right).sum() / right.sum().clamp(
            min=1
        )
    if kind == "probability_margin":
        return -margins(logits.softmax(1), labels).mean()
    lead = margins(logits, labels)
    if kind == "scaled_margin":
        lead = lead / (temperature * lead.detach().abs().mean().clamp(min=1e-12))
    return -(lead.clamp(min=0) if kind == "margin" else lead.tanh()).mean()
