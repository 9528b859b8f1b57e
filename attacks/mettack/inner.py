"""The surrogate's training, which the meta-gradient goes through.

With F the training rows of ``A^2 X``, every gradient for W1 is ``F^T`` times something, so
``W1 = W0 + F^T C`` throughout. Training then needs only ``K = F F^T`` and ``F W0``, and its cost
does not depend on the number of nodes or features.

Matrices here have the training nodes along their last axis, where torch is fastest.
"""

from typing import Any

import torch
from torch import Tensor

from elrdgl.core.replay import Replay
from elrdgl.nn.optim import Adam


class Descent:
    """Momentum SGD on the mean cross-entropy for one-hot ``labels`` (classes, train).

    Both of its passes are the same for every flip, so one of these serves a whole attack.
    """

    def __init__(self, labels: Tensor, steps: int, lr: float, momentum: float) -> None:
        self.labels, self.steps, self.momentum = labels, steps, momentum
        self.rate = lr / labels.shape[1]  # the mean over the nodes, folded into the step
        self.forward = Replay(self._forward, labels.device)
        self.backward = Replay(self._backward, labels.device)

    def _forward(self, kernel: Tensor, start: Tensor, second: Tensor) -> list[Tensor]:
        """From K (train, train), ``(F W0)^T`` (hidden, train) and W2 (hidden, classes).

        Gives ``C^T`` (hidden, train), the trained W2, and the history of five arrays.
        """
        mix, mix_speed, second_speed = map(torch.zeros_like, (start, start, second))
        rate, history = self.rate, []
        for _ in range(self.steps):
            hidden = torch.addmm(start, mix, kernel)
            probabilities = (second.T @ hidden).softmax(0)
            errors = probabilities - self.labels
            history.append((mix, second, hidden, probabilities, errors))
            mix_speed.addmm_(second, errors, beta=self.momentum)
            second_speed.addmm_(hidden, errors.T, beta=self.momentum)
            mix, second = mix.sub(mix_speed, alpha=rate), second.sub(second_speed, alpha=rate)
        return [mix, second, *map(torch.stack, zip(*history, strict=True))]

    def _backward(
        self, d_mix: Tensor, d_second: Tensor, kernel: Tensor, mixes: Tensor, *history: Tensor
    ) -> list[Tensor]:
        """The gradients in K and in ``(F W0)^T``."""
        d_mix, d_second = d_mix.contiguous().clone(), d_second.clone()
        d_mix_speed, d_second_speed = torch.zeros_like(d_mix), torch.zeros_like(d_second)
        d_hiddens = []
        for second, hidden, probabilities, errors in reversed([*zip(*history, strict=True)]):
            d_mix_speed.mul_(self.momentum).sub_(d_mix, alpha=self.rate)
            d_second_speed.mul_(self.momentum).sub_(d_second, alpha=self.rate)
            weighted = (second.T @ d_mix_speed).addmm_(d_second_speed.T, hidden).mul_(probabilities)
            d_logits = weighted.addcmul_(probabilities, weighted.sum(0), value=-1)
            d_second.addmm_(d_mix_speed, errors.T).addmm_(hidden, d_logits.T)
            d_hiddens.append((d_second_speed @ errors).addmm_(second, d_logits))
            d_mix.addmm_(d_hiddens[-1], kernel)
        d_hidden = torch.stack(d_hiddens[::-1])
        return [mixes.flatten(0, 1).T @ d_hidden.flatten(0, 1), d_hidden.sum(0)]


class _Unrolled(torch.autograd.Function):
    @staticmethod
    def forward(
        ctx: Any, kernel: Tensor, start: Tensor, second: Tensor, descent: Descent
    ) -> tuple[Tensor, Tensor]:
        mix, second, *history = descent.forward(kernel, start, second)
        ctx.descent, ctx.saved = descent, (kernel, *history)
        return mix, second

    @staticmethod
    def backward(ctx: Any, d_mix: Tensor, d_second: Tensor) -> Any:
        return *ctx.descent.backward(d_mix, d_second, *ctx.saved), None, None


class _Gram(torch.autograd.Function):
    """``X^T X``, whose gradient takes one product where autograd would take two."""

    @staticmethod
    def forward(ctx: Any, columns: Tensor) -> Tensor:
        ctx.save_for_backward(columns)
        return columns.T @ columns

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> Tensor:
        return ctx.saved_tensors[0] @ (grad + grad.T)


def train_unrolled(inputs: Tensor, start: tuple[Tensor, Tensor], descent: Descent) -> Tensor:
    """The trained ``W1 W2`` (features, classes), differentiable in ``inputs``, which is ``F^T``."""
    first, second = start
    mix, second = _Unrolled.apply(_Gram.apply(inputs), first.T @ inputs, second, descent)
    return first @ second + inputs @ (mix.T @ second)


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
