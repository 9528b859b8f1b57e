"""The few choices that ELR+ makes on held-out labels.

An attacker can edit the edges of validation nodes too, so each choice has a default, which stands
unless another option is clearly better.
"""

from collections.abc import Sequence

import torch
from torch import Tensor

_OCTAVES = -4, 6, 0.25


@torch.no_grad()
def likeliest_scale(logits: Tensor, labels: Tensor) -> Tensor:
    """The factor that calibrates ``logits`` (k, classes).

    One more label, spread evenly over the classes, keeps it finite where all are right.
    """

    def likelihood(scale: Tensor) -> Tensor:
        logs = (scale * logits).log_softmax(1)
        return logs.gather(1, labels[:, None]).sum() + logs.mean()

    scales = 2 ** torch.arange(*_OCTAVES, device=logits.device)
    return scales.take(torch.stack([*map(likelihood, scales)]).argmax())


def _is_near_best(scores: Tensor, standard_errors: float) -> Tensor:
    """For ``scores`` (options, k): whether a paired test fails to put each below the best."""
    gaps = scores[scores.sum(1).argmax()] - scores
    return gaps.sum(1) <= standard_errors * gaps.std(1, correction=0) * gaps.shape[1] ** 0.5


@torch.no_grad()
def likeliest(options: Sequence[Tensor], labels: Tensor, standard_errors: float) -> int:
    """Of several logits (k, classes), each calibrated: the first, or a clearly likelier one."""
    scaled = torch.stack([likeliest_scale(logits, labels) * logits for logits in options])
    scores = scaled.log_softmax(2)[:, torch.arange(len(labels), device=labels.device), labels]
    return 0 if _is_near_best(scores, standard_errors)[0] else int(scores.sum(1).argmax())


@torch.no_grad()
def first_accurate(options: Sequence[Tensor], labels: Tensor, standard_errors: float) -> int:
    """The first of several logits (k, classes) that is not clearly less accurate than the best."""
    hits = torch.stack([logits.argmax(1) == labels for logits in options])
    return int(_is_near_best(hits.float(), standard_errors).byte().argmax())
