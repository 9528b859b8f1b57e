"""The training protocol: Adam on the training nodes, and the epoch chosen on validation nodes."""

import time
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import torch
from torch import Tensor

from elrdgl.core.fitted import Fitted
from elrdgl.core.recording import Recording, as_one_step, current_recording
from elrdgl.core.replay import Replay, Work, is_replayable, replayable
from elrdgl.core.settings import Count, NonNegative, Positive, Settings
from elrdgl.core.view import View
from elrdgl.errors import FitError
from elrdgl.nn.graph import Graph
from elrdgl.nn.layers import cross_entropy
from elrdgl.nn.model import Pipeline
from elrdgl.nn.optim import Adam, Optimiser
from elrdgl.progress import track

_DIVERGED_ABOVE = 1000  # times the first loss
_RECORD_FROM = 30  # epochs; fewer do not repay it
_REPLAY_UP_TO = 100_000  # nodes; beyond, the kernels take the time, and a replay doubles the memory


@dataclass(frozen=True, kw_only=True)
class Training(Settings):
    """Adam for ``epochs``, or until ``patience`` of them bring no better one.

    Attributes:
        lr: Adam's learning rate.
        weight_decay: the L2 penalty on the weights.
        epochs: the most to train for. Validation chooses the one that is kept.
        patience: stop after so many epochs without a better one; None never stops early.
    """

    lr: Positive = 0.01
    weight_decay: NonNegative = 5e-4
    epochs: Count = 200
    patience: Count | None = None


Slope = tuple[Tensor, Sequence[Tensor]]  # a loss, and its gradients


def differentiate(loss: Tensor, inputs: Sequence[Tensor], graph: Graph) -> Slope:
    """The gradients are themselves differentiable if an attack on ``graph`` goes through them."""
    recorded = graph.requires_grad
    return loss, torch.autograd.grad(loss, inputs, create_graph=recorded, materialize_grads=True)


def rows_at(logits: Tensor, nodes: Tensor, view: View) -> Tensor:
    """The logits of ``nodes`` (k,), from those of all nodes or of a focus on these."""
    return logits.index_select(0, nodes) if len(logits) == view.num_nodes else logits


class Update(NamedTuple):
    """One step of each of the ``optimisers``, down a ``slope`` in all their parameters."""

    optimisers: Sequence[Optimiser]
    slope: Callable[[Graph], Slope]

    @property
    def parameters(self) -> list[Tensor]:
        return [parameter for optimiser in self.optimisers for parameter in optimiser.parameters]

    def __call__(self, graph: Graph) -> Tensor:
        loss, gradients = self.slope(graph)
        for optimiser in self.optimisers:
            optimiser.step(gradients[: len(optimiser.parameters)])
            gradients = gradients[len(optimiser.parameters) :]
        return loss.detach()


class EarlyStopping:
    """Keeps the epoch of highest validation accuracy; the lower validation loss breaks a tie.

    Its records are tensors that change in place, so the host need not wait for the device.
    """

    def __init__(self, view: View, weights: dict[str, Tensor]) -> None:
        self._view, self._labels, self._weights = view, view.labels[view.val], weights
        self._started, self._clock = time.perf_counter(), view.labels.new_zeros(())
        self._best: list[Tensor] = []  # hits, validation loss, epoch, logits, and then the weights
        self.epoch = 0

    def epochs(self, count: int, patience: int | None) -> Iterator[int]:
        """Count from 1, and stop after ``patience`` epochs without a better one."""
        last = patience or count
        for self.epoch in track(range(1, count + 1), count, "epochs"):
            # Only when the best epoch known has run out of patience is the device asked for another.
            if self.epoch > last and self.epoch > (last := int(self._best[2]) + (patience or 0)):
                return
            self._clock.fill_(self.epoch)
            yield self.epoch

    @torch.no_grad()
    def observe(self, logits: Tensor, loss: Tensor) -> Tensor:
        """Keep the ``logits`` and the weights if they are the best so far; say if so."""
        chosen = rows_at(logits, self._view.val, self._view)
        hits = (chosen.argmax(1) == self._labels).sum()
        if not self._best:
            self._first_loss, self._peak_loss = loss.clone(), loss.clone()
            self._best = [each.clone() for each in self._records(hits, chosen, logits)]
            return hits >= 0
        torch.maximum(self._peak_loss, loss, out=self._peak_loss)
        better = hits >= self._best[0]
        if better.is_cpu and not better:  # there a look costs nothing, and spares the rest
            return better
        records = self._records(hits, chosen, logits)
        better &= (hits > self._best[0]) | (records[1] < self._best[1])
        for kept, record in zip(self._best, records, strict=True):
            overwrite(kept, record, better)
        return better

    def _records(self, hits: Tensor, chosen: Tensor, logits: Tensor) -> list[Tensor]:
        error = cross_entropy(chosen, self._labels)
        return [hits, error, self._clock, logits, *self._weights.values()]

    def best(self) -> Fitted:
        """The best epoch. An early epoch of a run that later diverged is no result."""
        _, _, epoch, logits, *weights = self._best
        finite = [weight.isfinite().all() for weight in self._weights.values()]
        summary = torch.stack([self._first_loss, self._peak_loss, epoch.double(), *finite])
        first, peak, chosen, *are_finite = summary.tolist()
        if not (all(are_finite) and peak <= _DIVERGED_ABOVE * max(first, 1)):
            raise FitError(
                f"the fit diverged: its loss went from {first:.3g} to {peak:.3g}. "
                "Lower the learning rate, or scale the features down."
            )
        named = dict(zip(self._weights, weights, strict=True))
        seconds = time.perf_counter() - self._started
        return Fitted(logits, weights=named, epoch=int(chosen), train_seconds=seconds)


def overwrite(kept: Tensor, new: Tensor, when: Tensor) -> None:
    """``kept[...] = new`` if ``when``, which the host does not wait for."""
    if not when.is_cpu:
        torch.where(when, new, kept, out=kept)
    elif when:
        kept.copy_(new)


@replayable
class Trainer:
    """Trains a pipeline in place. An epoch is a list of updates, each a function of the graph.

    Written so, a training can be replayed backwards for its gradient in the graph.
    """

    def __init__(self, settings: Training, pipeline: Pipeline, view: View) -> None:
        self.settings, self.view = settings, view
        self.pipeline, self.model = pipeline, pipeline.model
        self._labels = view.labels[view.train]
        weights = [weight for weight in self.model.parameters() if weight.requires_grad]
        self.adam = Adam(weights, settings.lr, settings.weight_decay)
        self._shared: tuple[Graph, Any, Recording | None] | None = None

    def start(self, graph: Graph) -> list[tuple[Tensor, Tensor]]:
        """Prepare for ``graph``. Gives each parameter whose first value depends on it, with that."""
        return []

    def updates(self, epoch: int) -> Iterator[Update]:
        yield Update([self.adam], self.slope)

    def criterion(self, logits: Tensor) -> Tensor:
        """The mean cross-entropy of the training nodes."""
        return cross_entropy(rows_at(logits, self.view.train, self.view), self._labels)

    def loss(self, graph: Graph) -> Tensor:
        transformed, model = self.pipeline.transformed(graph), self.model.train()
        code = self.shared(graph, lambda: model.encode(transformed))
        return model.loss(transformed.focused(self.view.train), code, self.criterion)

    def slope(self, graph: Graph) -> Slope:
        return differentiate(self.loss(graph), self.adam.parameters, graph)

    def evaluate(self, graph: Graph, focus: Tensor | None = None) -> Tensor:
        """The logits without dropout: of all nodes, or perhaps just of those in ``focus``."""
        transformed, model = self.pipeline.transformed(graph), self.model.train(False)
        code = self.share(graph, model.encode(transformed))
        with torch.set_grad_enabled(graph.requires_grad):
            return model.decode(transformed if focus is None else transformed.focused(focus), code)

    def share(self, graph: Graph, work: Any) -> Any:
        """Leave ``work`` for the next update, if that is on the same graph."""
        self._shared = None if graph.requires_grad else (graph, work, current_recording())
        return work

    def shared(self, graph: Graph, otherwise: Callable[[], Any]) -> Any:
        (left_on, work, source), self._shared = self._shared or (None,) * 3, None
        # A recording can count only on tensors that another one renews.
        is_renewed = current_recording() is None or (source is not None and source.is_sound)
        return work if left_on is graph and is_renewed else otherwise()

    def changing_state(self) -> dict[str, Tensor]:
        """What is copied at each best epoch."""
        return self.pipeline.state_dict()

    def is_spent(self) -> bool:
        """Whether to end after this epoch, whatever the patience."""
        return False

    def is_steady(self, graph: Graph) -> bool:
        """Whether every epoch after the first launches the same kernels on the same tensors."""
        transformed = self.pipeline.transformed
        return is_replayable(self, self.model) and transformed(graph) is transformed(graph)

    def replayed(self, work: Work, graph: Graph) -> Work:
        """``work``, which is some part of each epoch, as a ``Replay`` where that is safe."""

        def by_itself(*inputs: Tensor) -> Sequence[Tensor]:
            outputs, self._shared = work(*inputs), None
            return outputs

        device = graph.nodes.device
        if graph.nodes.size > _REPLAY_UP_TO or not self.is_steady(graph):
            return work
        if device.type == "cpu":
            return Replay(work, device) if self.settings.epochs >= _RECORD_FROM else work
        return Replay(by_itself, device)

    def run(self, graph: Graph, apply: Callable[[Update, int], Tensor] | None = None) -> Fitted:
        """Train, and leave the pipeline with the weights of its best epoch.

        ``apply`` makes an update of some epoch, in place of the update itself.
        """
        stopping = EarlyStopping(self.view, self.changing_state())

        def step() -> Sequence[Tensor]:
            updates = self.updates(stopping.epoch)
            return [apply(update, stopping.epoch) if apply else update(graph) for update in updates]

        def judge(loss: Tensor) -> Sequence[Tensor]:
            as_one_step(stopping.observe, self.evaluate(graph, self.view.val), loss)
            return ()

        # The first step stands apart. The judge is then recorded before the step that it shares with.
        replayed_judge = self.replayed(judge, graph)
        later_step = step if apply else self.replayed(step, graph)
        for epoch in stopping.epochs(self.settings.epochs, self.settings.patience):
            replayed_judge((step if epoch == 1 else later_step)()[-1])
            if self.is_spent():
                break
        best = stopping.best()
        self.pipeline.load_state_dict({**self.pipeline.state_dict(), **best.weights})
        if len(best.logits) < graph.nodes.size:
            return replace(best, logits=self.evaluate(graph))
        return best
