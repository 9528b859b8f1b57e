"""How far the edges may overrule the features."""

import torch
from torch import Tensor

from defenses.elr_plus.validation import first_accurate
from elrdgl.adversary.losses import margins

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
def choose_reaches(
    student: Tensor, teacher: Tensor, labels: Tensor, skill: float, standard_errors: float
) -> Tensor:
    """Those of new and of known nodes, (2,), from the validation nodes' logits.

    A new node's puts as many of the student's right answers at risk as the teacher gains. Both
    rise while accuracy gains by ``standard_errors``. Weak features are nothing to fall back on, so both
    also grow as the features' ``skill`` falls.
    """
    options = [verdict(student, teacher, reach) for reach in _REACHES]
    needed = _REACHES[first_accurate(options, labels, standard_errors)]
    known = max(needed, _KNOWN_NODE_REACH * max(1, _GOOD_SKILL / max(skill, 0.1)))
    teachers_mistakes = (teacher.argmax(1) != labels).sum()
    # Below this margin lie the student's mistakes, and as many more as the teacher has fewer.
    leads = margins(student, labels).sort().values
    even = leads[(2 * (leads < 0).sum() - teachers_mistakes).clamp(0, len(labels) - 1)]
    new = min(known, max(float(even), needed, known - _KNOWN_NODE_REACH))
    return student.new_tensor([new, known])
