"""torch's Adam and SGD updates without ``torch.optim``.

Its wrappers import the compiler stack, which takes over a second, and cost more per step than the
update of a model this small. The tests hold both classes to their ``torch.optim`` twins.
"""

from collections.abc import Iterable, Sequence

import torch
from torch import Tensor


class Adam:
    def __init__(self, parameters: Iterable[Tensor], lr: float, weight_decay: float = 0.0) -> None:
        self.parameters = list(parameters)
        self._means = [torch.zeros_like(parameter) for parameter in self.parameters]
        self._squares = [torch.zeros_like(parameter) for parameter in self.parameters]
        self._step = torch.zeros((), device=self.parameters[0].device)
        self.lr, self.weight_decay = lr, weight_decay

    def minimise(self, loss: Tensor) -> None:
        self.step(torch.autograd.grad(loss, self.parameters, materialize_grads=True))

    @torch.no_grad()
    def step(self, gradients: Sequence[Tensor]) -> None:
        self._step += 1
        torch._fused_adam_(
            self.parameters,
            [gradient.contiguous() for gradient in gradients],
            self._means,
            self._squares,
            [],
            [self._step] * len(self.parameters),
            lr=self.lr,
            beta1=0.9,
            beta2=0.999,
            weight_decay=self.weight_decay,
            eps=1e-8,
            amsgrad=False,
            maximize=False,
        )


class Momentum:
    """``v = momentum v + g``, then ``p = p - lr v``."""

    def __init__(self, parameter: Tensor, lr: float, momentum: float = 0.9) -> None:
        self.parameter, self.lr, self.momentum = parameter, lr, momentum
        self.velocity = torch.zeros_like(parameter)

    @torch.no_grad()
    def step(self, gradient: Tensor) -> None:
        torch.add(gradient, self.velocity, alpha=self.momentum, out=self.velocity)
        self.parameter.sub_(self.velocity, alpha=self.lr)
