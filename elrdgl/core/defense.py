"""The defense interface."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import ClassVar, Self

import torch
from torch import Tensor

from elrdgl.core.dataset import Dataset
from elrdgl.core.fitted import Fitted
from elrdgl.core.running import running
from elrdgl.core.settings import Settings
from elrdgl.core.view import View
from elrdgl.errors import FitError, NotApplicableError
from elrdgl.sparse.matrix import SparseMatrix

Relaxation = Callable[[SparseMatrix], Tensor]


@dataclass(frozen=True, kw_only=True)
class Defense(Settings, ABC):
    """Write ``learn``; callers use ``fit``."""

    needs_features: ClassVar[bool] = False
    uses_edges: ClassVar[bool] = True

    @abstractmethod
    def learn(self, view: View, seed: int) -> Fitted:
        """Train on ``view``, drawing all randomness from ``seed``."""

    def relax(self, view: View, fitted: Fitted, retrain: bool = False) -> Relaxation | None:
        """The fitted model's logits as a differentiable function of the adjacency matrix.

        This is how a defense joins the adaptive attack. The matrix it is given holds all of the
        graph's edges, and candidates whose weight may be 0. With ``retrain`` the gradient may go
        through training as well.
        """
        return None

    def infer(self, view: View, fitted: Fitted, attacked: View) -> Tensor:
        """The logits, on the graph of ``attacked``, of the model that was fitted to ``view``."""
        raise NotApplicableError(
            f"{type(self).__name__} predicts only on the graph it learned from."
        )

    def resolved(self, view: View) -> Self:
        """This defense with the defaults that depend on the graph filled in."""
        return self

    def check(self, view: View) -> None:
        """Raise an ``InputError`` if this defense cannot run on ``view``. It must be quick."""
        self.resolved(view)
        if self.needs_features and not view.has_features:
            raise NotApplicableError(f"{type(self).__name__} needs node features; there are none.")

    def fit(
        self, data: Dataset | View, *, seed: int = 0, device: torch.device | str = "cpu"
    ) -> Fitted:
        """Fit to a view, or to the view of a dataset on ``device``."""
        view = data.view(device) if isinstance(data, Dataset) else data
        self.check(view)
        with running("defense", seed, view.num_nodes, view.device) as own_seed:
            fitted = self.learn(view, own_seed)
        shape = view.num_nodes, view.num_classes
        if not isinstance(fitted, Fitted) or fitted.logits.shape != shape:
            raise TypeError(
                f"{type(self).__name__}.learn must return Fitted(logits) of shape {shape}"
            )
        if fitted.logits.isnan().any() or not fitted.logits.amax(1).isfinite().all():
            raise FitError("the fit diverged: its logits are not finite. Lower the learning rate.")
        adjacency = view.adjacency if fitted.adjacency is None else fitted.adjacency
        return replace(fitted, logits=fitted.logits.detach().cpu(), adjacency=adjacency.to("cpu"))
