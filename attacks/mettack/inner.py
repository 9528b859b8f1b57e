"""The surrogate's training, which the meta-gradient goes through.

With F the training rows of ``A^2 X``, every gradient for W1 is ``F^T`` times the errors, so training
needs only ``F W1`` and products of the errors with ``K = F F^T``. Its cost does not depend on the
number of nodes.

Matrices here have the training nodes along their last axis, where torch is fastest.
"""

from typing import Any, NamedTuple

import torch
from torch import Tensor

from elrdgl.core.replay import Replay, Work
from elrdgl.nn.optim import Adam


class _Kernel(NamedTuple):
    """Multiplies rows (k, train) by K. ``whole`` is K, or empty where ``F^T`` is the less work."""

    inputs: Tensor
    whole: Tensor

    @classmethod
    def of(cls, inputs: Tensor) -> "_Kernel":
        return cls(inputs, inputs.T @ inputs if 2 * len(inputs) > inputs.shape[1] else inputs[:0])

    def __call__(self, rows: Tensor) -> Tensor:
        return rows @ self.whole if self.whole.numel() else rows @ self.inputs.T @ self.inputs

    def gradient(self, rows: Tensor, grads: Tensor) -> Tensor:
        """In ``F^T``, where ``grads`` are those of ``self(rows)``."""
        if not self.whole.numel():
            return (self.inputs @ rows.T @ grads).addmm_(self.inputs @ grads.T, rows)
        half = rows.T @ grads
        return self.inputs @ (half + half.T)


class Descent:
    """Momentum SGD on the mean cross-entropy for one-hot ``labels`` (classes, train).

    Both of its passes are the same for every flip, so one of these serves a whole attack.
    """

    def __init__(self, labels: Tensor, steps: int, lr: float, momentum: float) -> None:
        self.labels, self.steps, self.momentum = labels, steps, momentum
        self.rate = lr / labels.shape[1]  # the mean over the nodes, folded into the step
        self.forward: Work = self._forward
        self.backward: Work = self._backward
        if not labels.is_cpu:  # with no autograd to leave out, a CPU gains nothing
            self.forward = Replay(self.forward, labels.device)
            self.backward = Replay(self.backward, labels.device)

    def _forward(
        self, inputs: Tensor, whole: Tensor, hidden: Tensor, second: Tensor
    ) -> list[Tensor]:
        """From a ``_Kernel``, ``(F W1)^T`` (hidden, train) and W2 (hidden, classes).

        Gives the trained W2, and five arrays of each step, of which the first are W2 and the errors.
        """
        kernel, history = _Kernel(inputs, whole), []
        hidden_speed, second_speed = torch.zeros_like(hidden), torch.zeros_like(second)
        for _ in range(self.steps):
            probabilities = (second.T @ hidden).softmax(0)
            errors = probabilities - self.labels
            history.append((second, errors, hidden, probabilities, pushes := kernel(errors)))
            hidden_speed.addmm_(second, pushes, beta=self.momentum)
            second_speed.addmm_(hidden, errors.T, beta=self.momentum)
            hidden = hidden.sub(hidden_speed, alpha=self.rate)
            second = second.sub(second_speed, alpha=self.rate)
        return [second, *map(torch.stack, zip(*history, strict=True))]

    def _backward(
        self, inputs: Tensor, whole: Tensor, d_second: Tensor, *history: Tensor
    ) -> list[Tensor]:
        """``history`` begins with the gradients of its first two arrays.

        Gives those of ``F^T``, through K, and of the first ``(F W1)^T``.
        """
        kernel, d_second, d_pushes = _Kernel(inputs, whole), d_second.clone(), []
        d_hidden, d_hidden_speed = inputs.new_zeros(2, len(d_second), inputs.shape[1])
        d_second_speed = torch.zeros_like(d_second)
        for step in reversed([*zip(*history, strict=True)]):
            of_second, of_errors, second, errors, hidden, probabilities, pushes = step
            d_hidden_speed.mul_(self.momentum).sub_(d_hidden, alpha=self.rate)
            d_second_speed.mul_(self.momentum).sub_(d_second, alpha=self.rate)
            d_pushes.append(second.T @ d_hidden_speed)
            weighted = kernel(d_pushes[-1]).add_(of_errors).addmm_(d_second_speed.T, hidden)
            weighted.mul_(probabilities)
            d_logits = weighted.addcmul_(probabilities, weighted.sum(0), value=-1)
            d_second.add_(of_second).addmm_(d_hidden_speed, pushes.T).addmm_(hidden, d_logits.T)
            d_hidden.addmm_(d_second_speed, errors).addmm_(second, d_logits)
        return [kernel.gradient(history[3].flatten(0, 1), torch.cat(d_pushes[::-1])), d_hidden]


class _Unrolled(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, inputs: Tensor, hidden: Tensor, second: Tensor, descent: Descent) -> Any:
        ctx.descent, ctx.kernel = descent, _Kernel.of(inputs)
        trained, *history = descent.forward(*ctx.kernel, hidden, second)
        ctx.save_for_backward(*history)
        return trained, *history[:2]

    @staticmethod
    def backward(ctx: Any, *grads: Tensor) -> Any:
        return *ctx.descent.backward(*ctx.kernel, *grads, *ctx.saved_tensors), None, None


def train_unrolled(inputs: Tensor, start: tuple[Tensor, Tensor], descent: Descent) -> Tensor:
    """The trained ``W1 W2`` (features, classes), differentiable in ``inputs``, which is ``F^T``."""
    first, second = start
    second, seconds, errors = _Unrolled.apply(inputs, first.T @ inputs, second, descent)
    # Through momentum, a step's gradient goes on moving W1 in all the steps that are left.
    left = torch.arange(descent.steps, 0, -1, dtype=first.dtype, device=first.device)
    lengths = descent.rate * (1 - descent.momentum**left) / (1 - descent.momentum)
    moves = (seconds.mT @ second) * lengths[:, None, None]
    return first @ second - inputs @ (errors.flatten(0, 1).T @ moves.flatten(0, 1))


def train_with_adam(
    inputs: Tensor, labels: Tensor, start: tuple[Tensor, Tensor], steps: int, lr: float
) -> Tensor:
    """``W1 W2`` before each step, side by side: (features, steps x classes). Not differentiable."""
    first, second = (weight.clone() for weight in start)
    optimiser, products = Adam([first, second], lr), []
    for _ in range(steps):
        products.append(first @ second)
        errors = ((products[-1].T @ inputs).softmax(0) - labels) / labels.shape[1]
        d_product = errors @ inputs.T
        optimiser.step([d_product.T @ second.T, (d_product @ first).T])
    return torch.cat(products, dim=1)
