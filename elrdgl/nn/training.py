"""The training protocol: Adam on the training nodes, and the epoch chosen on validation nodes."""

import math
import time
from abc import abstractmethod
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn.functional import cross_entropy

from elrdgl.core.defense import Defense
from elrdgl.core.fitted import Fitted
from elrdgl.core.settings import BelowOne, Count, NonNegative, Positive
from elrdgl.core.view import View
from elrdgl.errors import FitError
from elrdgl.nn.optim import Adam
from elrdgl.progress import track

_DIVERGED_ABOVE = 1000  # times the first loss


class Supervisor:
    """Gives the training loss, and keeps the best epoch.

    The best epoch has the highest validation accuracy; the lower validation loss breaks a tie.
    """

    def __init__(self, view: View, weights: Mapping[str, Tensor]) -> None:
        self._train = view.train, view.labels[view.train]
        self._val = view.val, view.labels[view.val]
        self._weights = weights
        self._first_loss = self._peak_loss = torch.zeros((), device=view.device)
        self._score = -1, -math.inf
        self._best: Fitted | None = None
        self._epoch = self._best_epoch = 0
        self._started = time.perf_counter()

    def epochs(self, count: int, patience: int | None) -> Iterator[int]:
        """Count from 1, and stop after ``patience`` epochs without a better one."""
        for self._epoch in track(range(1, count + 1), count, "epochs"):
            if patience is not None and self._epoch - self._best_epoch > patience:
                return
            yield self._epoch

    def loss(self, logits: Tensor) -> Tensor:
        """The mean cross-entropy of the training nodes."""
        nodes, labels = self._train
        return self.watch(cross_entropy(logits.index_select(0, nodes), labels))

    def watch(self, loss: Tensor) -> Tensor:
        """Note ``loss``, to tell later whether training diverged."""
        if self._epoch <= 1:
            self._first_loss = loss.detach()
        self._peak_loss = torch.maximum(self._peak_loss, loss.detach())
        return loss

    def judge(self, logits: Tensor) -> bool:
        """Keep ``logits`` (nodes, classes) and the weights if they are the best so far."""
        nodes, labels = self._val
        chosen = logits.detach().index_select(0, nodes)
        hits = int(torch.count_nonzero(chosen.argmax(1) == labels))
        if hits < self._score[0]:
            return False
        score = hits, -float(cross_entropy(chosen, labels))
        if score <= self._score:
            return False
        weights = {name: weight.detach().clone() for name, weight in self._weights.items()}
        self._score, self._best_epoch = score, self._epoch
        self._best = Fitted(logits.detach(), weights=weights, epoch=self._epoch)
        return True

    def best(self) -> Fitted:
        """The best epoch. An early epoch of a run that later diverged is no result."""
        first, peak = float(self._first_loss), float(self._peak_loss)
        finite = all(weight.isfinite().all() for weight in self._weights.values())
        if self._best is None or not finite or not peak <= _DIVERGED_ABOVE * max(first, 1):
            raise FitError(
                f"the fit diverged: its loss went from {first:.3g} to {peak:.3g}. "
                "Lower the learning rate, or scale the features down."
            )
        return replace(self._best, train_seconds=time.perf_counter() - self._started)


class Classifier(nn.Module):
    """A model bound to its graph. ``forward(code, noisy)`` gives logits, (nodes, classes)."""

    def encode(self) -> Any:
        """The work before any dropout, which validation and the next step then share."""

    def loss(self, code: Any, supervisor: Supervisor) -> Tensor:
        return supervisor.loss(self(code, True))


@dataclass(frozen=True, kw_only=True)
class NeuralDefense(Defense):
    """A defense that trains a ``Classifier`` by the common protocol. Write ``build``."""

    hidden: Count = 16
    dropout: BelowOne = 0.5
    lr: Positive = 0.01
    weight_decay: NonNegative = 5e-4
    epochs: Count = 200
    patience: Count | None = None

    @abstractmethod
    def build(self, view: View, generator: torch.Generator) -> Classifier:
        """The untrained model."""

    def learn(self, view: View, seed: int) -> Fitted:
        return self.train(self.build(view, torch.Generator(view.device).manual_seed(seed)), view)

    def restore(self, view: View, fitted: Fitted) -> Any:
        """The classifier on ``view``, with the weights of ``fitted``, frozen."""
        classifier = self.build(view, torch.Generator(view.device))
        classifier.load_state_dict({name: fitted.weights[name] for name in classifier.state_dict()})
        return classifier.requires_grad_(False)

    def infer(self, view: View, fitted: Fitted, attacked: View) -> Tensor:
        classifier = self.restore(attacked, fitted)
        return classifier(classifier.encode(), False)

    def train(self, classifier: Classifier, view: View) -> Fitted:
        """Train ``classifier``, and leave it with the weights of its best epoch."""
        optimiser = Adam(classifier.parameters(), self.lr, self.weight_decay)
        supervisor = Supervisor(view, dict(classifier.named_parameters()))
        code = classifier.encode()
        for _ in supervisor.epochs(self.epochs, self.patience):
            optimiser.minimise(classifier.loss(code, supervisor))
            code = classifier.encode()
            with torch.no_grad():
                supervisor.judge(classifier(code, False))
        best = supervisor.best()
        classifier.load_state_dict(best.weights)
        return best
