"""The defense interface."""

from abc import ABC, abstractmethod
from collections.abc import Mapping
from dataclasses import dataclass, fields, replace
from typing import Any, ClassVar, Self

import torch

from elrdgl.core.dataset import Dataset
from elrdgl.core.fitted import Fitted, Source
from elrdgl.core.running import running
from elrdgl.core.settings import Settings
from elrdgl.core.view import View
from elrdgl.errors import FitError, NotApplicableError


@dataclass(frozen=True, kw_only=True)
class Defense(Settings, ABC):
    """Write ``learn``; callers use ``fit``."""

    needs_features: ClassVar[bool] = False
    uses_edges: ClassVar[bool] = True

    @abstractmethod
    def learn(self, view: View, seed: int) -> Fitted:
        """Train on ``view``, drawing all randomness from ``seed``."""

    @property
    def has_model(self) -> bool:
        """Whether a fit is a function of the graph, and not just the logits on one."""
        return False

    @property
    def display_name(self) -> str:
        from elrdgl.registry import registered_name  # which imports this module

        return registered_name("defense", type(self)) or type(self).__name__

    @property
    def choices(self) -> dict[str, Any]:
        """The parameters that a grid's ``params`` set, with their present values."""
        return self.params

    def updated(self, params: Mapping[str, Any]) -> Self:
        """With other values for some of ``choices``."""
        return self.from_params(
            {field.name: getattr(self, field.name) for field in fields(self)} | {**params}
        )

    def resolved(self, view: View) -> Self:
        """This defense with the defaults that depend on the graph filled in."""
        return self

    def check(self, view: View) -> None:
        """Raise an ``InputError`` if this defense cannot run on ``view``. It must be quick."""
        self.resolved(view)
        if self.needs_features and not view.has_features:
            raise NotApplicableError(f"{type(self).__name__} needs node features; there are none.")

    def require_model(self) -> None:
        if not self.has_model:
            raise NotApplicableError(
                f"{type(self).__name__} predicts only on the graph that it learned from. Give it "
                "as a model and a transform; see docs/your-model.md."
            )

    def check_view(self, view: View) -> None:
        """``check``, and what holds for every defense."""
        if view.inductive:
            self.require_model()
        self.check(view.training)

    def fit(
        self, data: Dataset | View, *, seed: int = 0, device: torch.device | str | None = None
    ) -> Fitted:
        """Fit on ``device``: by default the CPU for a dataset, and a view's own."""
        view = data.view(device or "cpu") if isinstance(data, Dataset) else data
        view = view.to(device or view.device).without_test_labels()
        self.check_view(view)
        with running("defense", seed, view.num_nodes, view.device) as own_seed:
            fitted = self.learn(view, own_seed)
        shape = view.num_nodes, view.num_classes
        if not isinstance(fitted, Fitted) or fitted.logits.shape != shape:
            raise TypeError(
                f"{type(self).__name__}.learn must return Fitted(logits) of shape {shape}"
            )
        if fitted.logits.isnan().any() or not fitted.logits.amax(1).isfinite().all():
            raise FitError("the fit diverged: its logits are not finite. Lower the learning rate.")
        if not self.has_model:  # any pipeline is another defense's, and only a part of this one
            fitted = replace(fitted, pipeline=None, defense=self)
        adjacency = view.adjacency if fitted.adjacency is None else fitted.adjacency
        logits, source = fitted.logits.detach().cpu(), Source.of(view)
        return replace(fitted, logits=logits, adjacency=adjacency.to("cpu"), source=source)

    def refit(self, view: View, fitted: Fitted, seed: int) -> Fitted | None:
        """Train on more labels, and keep what validation chose for ``fitted``. None if it cannot.

        The validation nodes of ``view`` are training nodes too, so they must choose nothing new.
        """
        if not fitted.epoch or "epochs" not in {field.name for field in fields(self)}:
            return None
        return replace(self, epochs=fitted.epoch).fit(view, seed=seed)  # type: ignore[call-arg]
