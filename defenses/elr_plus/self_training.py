"""Logistic regression that goes on to learn from its own surest predictions."""

import torch
from torch import Tensor
from torch.nn.functional import one_hot, pad

from elrdgl.core.view import View

_INTERCEPT_INPUT = 0.3
_SOLVER_STEPS, _SOLVER_MOMENTUM = 40, 0.6
_CONFIDENT_SHARE, _PSEUDO_LABEL_WEIGHT = 0.8, 0.5


def linear_logits(inputs: Tensor, weights: Tensor) -> Tensor:
    """For ``inputs`` (nodes, rank) and ``weights`` (rank + 1, classes) from ``fit_linear``."""
    return inputs @ weights[:-1] + _INTERCEPT_INPUT * weights[-1]


def logistic_regression(inputs: Tensor, targets: Tensor, weights: Tensor, ridge: float) -> Tensor:
    """W (k, classes) for the weighted cross-entropy of ``inputs @ W``, plus ``ridge |W|^2 / 2``.

    Half of the inputs' second moment bounds the Hessian (Böhning, 1992), so steps that are
    preconditioned by it need no learning rate.
    """
    # Nodes lie along the last axis, where torch's softmax and thin products are fastest.
    columns, targets, shares = (
        inputs.T.contiguous(),
        targets.T.contiguous(),
        weights / weights.sum(),
    )
    identity = inputs.new_ones(inputs.shape[1]).diag()
    inverse = torch.linalg.inv_ex((columns * shares) @ inputs / 2 + ridge * identity).inverse
    solution = ahead = inputs.new_zeros(len(targets), len(columns))
    for _ in range(_SOLVER_STEPS):
        gradient = ((ahead @ columns).softmax(0) - targets) * shares @ columns.T + ridge * ahead
        previous, solution = solution, ahead - gradient @ inverse
        ahead = solution + _SOLVER_MOMENTUM * (solution - previous)
    return solution.T


def fit_linear(
    rows: Tensor, targets: Tensor, importance: Tensor, view: View, ridge: float
) -> Tensor:
    """Weights (rank + 1, classes) for ``rows`` (k, rank), with the intercept last."""
    rows = pad(rows, (0, 1), value=_INTERCEPT_INPUT)
    return logistic_regression(rows, targets.to(rows), importance, ridge / len(view.train))


def fit_to_labels(inputs: Tensor, view: View, ridge: float) -> Tensor:
    """``fit_linear`` on the training nodes of ``inputs`` (nodes, rank)."""
    targets = one_hot(view.labels[view.train], view.num_classes)
    return fit_linear(inputs[view.train], targets, inputs.new_ones(len(targets)), view, ridge)


def self_train(inputs: Tensor, weights: Tensor, view: View, rounds: int, ridge: float) -> Tensor:
    """From ``weights``, so many more fits to the training labels and the surest predictions."""
    # An audit lists a rare class's nodes several times, to weigh them more.
    repeats = torch.zeros_like(view.labels).index_add_(0, view.train, torch.ones_like(view.train))
    count = max(int(repeats.count_nonzero()), int(_CONFIDENT_SHARE * view.num_nodes))
    for _ in range(rounds):
        logits = linear_logits(inputs, weights).detach()
        confidence = logits.softmax(1).amax(1).index_fill_(0, view.train, 2)
        surest, nodes = confidence.topk(count, sorted=False)
        importance = torch.where(surest > 1, repeats[nodes], _PSEUDO_LABEL_WEIGHT).to(inputs)
        targets = one_hot(view.self_labels(logits)[nodes], view.num_classes)
        weights = fit_linear(inputs.index_select(0, nodes), targets, importance, view, ridge)
    return weights
