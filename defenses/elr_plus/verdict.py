"""How far the edges may overrule the features."""

import torch
from torch import Tensor

from defenses.elr_plus.validation import first_accurate

_KNOWN_NODE_REACH, _GOOD_SKILL = 3.3, 0.5
_GENTLE = 1.5
_REACHES = [0.25 * 2 ** (step / 2) for step in range(13)]


def verdict(student: Tensor, teacher: Tensor, reach: Tensor | float) -> Tensor:
    """The teacher's logits, but no class gains more than ``reach`` on another over the student's.

    Both are calibrated, (nodes, classes). This is Huber's (1965) clipped likelihood ratio, smoothed.
    """
    student, half = student.log_softmax(1), reach / 2
    evidence = teacher.log_softmax(1) - student
    shift = half * (evidence / half).tanh()
    if evidence.requires_grad:  # where it is flat, an attack follows a gentler curve's slope
        gentle = half * (evidence / (half + _GENTLE)).tanh()
        shift = gentle + (shift - gentle).detach()
    return student + shift


@torch.no_grad()
def choose_reaches(student: Tensor, teacher: Tensor, labels: Tensor, skill: float) -> Tensor:
    """Those of new and of known nodes, (2,), from the validation nodes' logits.

    Both are at least what is needed to lose no accuracy beyond doubt. Weak features are nothing to
    fall back on, so both grow as their ``skill`` falls.
    """
    options = [verdict(student, teacher, reach) for reach in _REACHES]
    needed = _REACHES[first_accurate(options, labels, standard_errors=4)]
    least = _KNOWN_NODE_REACH * max(1, _GOOD_SKILL / max(skill, 0.1))
    return student.new_tensor([least - _KNOWN_NODE_REACH, least]).clamp(min=needed)
