"""The gradient of a trained model's loss in the graph that it was trained on.

The training runs as it always does, and leaves a tape of its weights. Each update is then replayed,
last first, for one Hessian-vector product. Memory holds the tape and one epoch's activations.
"""

from collections.abc import Callable, Hashable, Sequence
from functools import partial
from itertools import islice
from typing import NamedTuple

import torch
from torch import Tensor

from elrdgl.core.replay import Work
from elrdgl.nn.graph import Graph
from elrdgl.nn.training import Trainer, Update


class _Record(NamedTuple):
    """``saved`` holds the weights before the update, and then each optimiser's state after it."""

    update: Update
    epoch: int
    random_state: Tensor
    saved: Sequence[Tensor]


def _generator(device: torch.device) -> torch.Generator:
    if device.type == "cuda":
        return torch.cuda.default_generators[device.index]
    return torch.default_generator


def meta_gradient(
    trainer: Trainer, graph: Graph, loss: Callable[[], Tensor], presence: Tensor
) -> tuple[Tensor, Tensor]:
    """Train on ``graph``; give ``loss`` at the epoch chosen, and its gradient in ``presence``."""
    generator, fixed, tape = _generator(presence.device), graph.detach(), []
    passes: dict[Hashable, Work] = {}

    def repeated(direction: Callable[..., Sequence[Tensor]], update: Update) -> Work:
        if (key := (direction, update.slope, *update.optimisers)) not in passes:
            passes[key] = trainer.replayed(partial(direction, update), fixed)
        return passes[key]

    def forward(update: Update) -> list[Tensor]:
        before, value = [weight.detach().clone() for weight in update.parameters], update(fixed)
        return [value, *before, *(part for each in update.optimisers for part in each.state())]

    def record(update: Update, epoch: int) -> Tensor:
        random_state = generator.get_state()
        value, *saved = repeated(forward, update)()
        tape.append(_Record(update, epoch, random_state, saved))
        return value

    starts = trainer.start(graph)
    chosen = trainer.run(fixed, record).epoch or 0
    fresh_state = generator.get_state()

    leaves = [*dict.fromkeys(w for step in tape for w in step.update.parameters), presence]
    adjoints = {leaf: torch.zeros_like(leaf) for leaf in leaves}

    def add_gradients(outputs: Sequence[Tensor], cotangents: Sequence[Tensor | None]) -> None:
        live = [pair for pair in zip(outputs, cotangents, strict=True) if pair[0].requires_grad]
        if live:
            outputs, cotangents = zip(*live, strict=True)
            # What was derived from the graph once, such as its normalisation, serves every epoch.
            found = torch.autograd.grad(outputs, leaves, cotangents, True, allow_unused=True)
            for leaf, gradient in zip(leaves, found, strict=True):
                if gradient is not None:
                    adjoints[leaf] += gradient

    def backward(update: Update, *saved: Tensor) -> Sequence[Tensor]:
        weights, remaining = update.parameters, iter(saved)
        directions: list[Tensor] = []
        for weight in weights:
            weight.data.copy_(next(remaining))
        _, gradients = update.slope(graph)
        for optimiser in update.optimisers:
            own = slice(len(directions), len(directions) + len(optimiser.parameters))
            state = list(islice(remaining, optimiser.state_size))
            pulls = [adjoints[weight] for weight in weights[own]]
            directions += optimiser.reverse(state, gradients[own], pulls)
        add_gradients(gradients, directions)
        return ()

    add_gradients([value := loss()], [None])
    for step in reversed([step for step in tape if step.epoch <= chosen]):
        generator.set_state(step.random_state)
        repeated(backward, step.update)(*step.saved)
    learned = [(first, adjoints[weight]) for weight, first in starts if weight in adjoints]
    add_gradients([first for first, _ in learned], [adjoint for _, adjoint in learned])
    generator.set_state(fresh_state)
    return value.detach(), adjoints[presence]
