"""Adam and SGD, forwards and backwards.

The classes of ``torch.optim`` import the compiler stack, which takes over a second, and cost more
per step than the update of a small model. The tests hold both of these to their twins there.
"""

from collections.abc import Iterable, Sequence

import torch
from torch import Tensor
from torch.optim.adam import adam

_BETA_1, _BETA_2, _EPSILON = 0.9, 0.999, 1e-8
_MOMENTUM = 0.9


class Optimiser:
    state_size = 0

    def __init__(self, parameters: Iterable[Tensor], lr: float, weight_decay: float = 0.0) -> None:
        self.parameters, self.lr, self.weight_decay = list(parameters), lr, weight_decay
        self._means = self._zeros()
        self._moment_adjoints: list[list[Tensor]] = []

    def _zeros(self) -> list[Tensor]:
        return [torch.zeros_like(parameter) for parameter in self.parameters]

    def minimise(self, loss: Tensor) -> None:
        self.step(torch.autograd.grad(loss, self.parameters, materialize_grads=True))

    def step(self, gradients: Sequence[Tensor]) -> None:
        raise NotImplementedError

    def state(self) -> list[Tensor]:
        """Copies of the ``state_size`` tensors that ``reverse`` needs of the step just taken."""
        return []

    def reverse(
        self, state: Sequence[Tensor], gradients: Sequence[Tensor], adjoints: Sequence[Tensor]
    ) -> list[Tensor]:
        """The reverse pass through one step, with the parameters as they were before it.

        It takes the step's gradients and the adjoints of its result, gives the adjoints of those
        gradients, and brings the others back to before the step in place. It uses ``state`` up.
        Steps must be reversed last first.
        """
        raise NotImplementedError


class Adam(Optimiser):
    def __init__(self, parameters: Iterable[Tensor], lr: float, weight_decay: float = 0.0) -> None:
        super().__init__(parameters, lr, weight_decay)
        self._squares, self.state_size = self._zeros(), 1 + 2 * len(self.parameters)
        self._steps = [torch.zeros((), device=parameter.device) for parameter in self.parameters]

    @torch.no_grad()
    def step(self, gradients: Sequence[Tensor]) -> None:
        adam(
            self.parameters,
            [gradient.contiguous() for gradient in gradients],
            self._means,
            self._squares,
            [],
            self._steps,
            fused=True,
            amsgrad=False,
            beta1=_BETA_1,
            beta2=_BETA_2,
            lr=self.lr,
            weight_decay=self.weight_decay,
            eps=_EPSILON,
            maximize=False,
        )

    def state(self) -> list[Tensor]:
        return [tensor.clone() for tensor in (self._steps[0], *self._means, *self._squares)]

    @torch.no_grad()
    def reverse(
        self, state: Sequence[Tensor], gradients: Sequence[Tensor], adjoints: Sequence[Tensor]
    ) -> list[Tensor]:
        count, means, squares = state[0], state[1 : 1 + len(adjoints)], state[1 + len(adjoints) :]
        self._moment_adjoints = self._moment_adjoints or [self._zeros(), self._zeros()]
        second, results = 1 - _BETA_2**count, []
        rate, spread = self.lr / (1 - _BETA_1**count), (1 - _BETA_2) / second
        for weight, gradient, adjoint, mean, square, of_mean, of_square in zip(
            self.parameters,
            gradients,
            adjoints,
            means,
            squares,
            *self._moment_adjoints,
            strict=True,
        ):
            root = square.div_(second).sqrt_()
            denominator = root + _EPSILON
            pull = (adjoint / denominator).mul_(rate)
            of_mean.mul_(_BETA_1).sub_(pull)
            # Times 2 (1 - beta_2), which is all that it is used with.
            pull.div_(denominator).mul_(spread)
            of_square.mul_(_BETA_2).addcmul_(pull, mean.div_(root.clamp_(min=1e-20)))
            decayed = torch.add(gradient, weight, alpha=self.weight_decay)
            results.append(decayed.mul_(of_square).add_(of_mean, alpha=1 - _BETA_1))
            adjoint.add_(results[-1], alpha=self.weight_decay)
        return results


class Momentum(Optimiser):
    """``v = 0.9 v + g``, then ``p = p - lr v``."""

    @torch.no_grad()
    def step(self, gradients: Sequence[Tensor]) -> None:
        for parameter, mean, gradient in zip(self.parameters, self._means, gradients, strict=True):
            torch.add(gradient, mean, alpha=_MOMENTUM, out=mean)
            parameter.sub_(mean, alpha=self.lr)

    def reverse(
        self, state: Sequence[Tensor], gradients: Sequence[Tensor], adjoints: Sequence[Tensor]
    ) -> list[Tensor]:
        self._moment_adjoints = self._moment_adjoints or [self._zeros()]
        each = zip(self._moment_adjoints[0], adjoints, strict=True)
        return [mean.mul_(_MOMENTUM).sub_(adjoint, alpha=self.lr) for mean, adjoint in each]
