"""A defense that is a transform, a model and a trainer."""

from abc import abstractmethod
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any, Self

import torch
from torch import Tensor

from elrdgl.core.defense import Defense
from elrdgl.core.fitted import Fitted
from elrdgl.core.hashing import seeded
from elrdgl.core.view import View
from elrdgl.nn.graph import Graph
from elrdgl.nn.model import Criterion, Model, Pipeline
from elrdgl.nn.training import Trainer, Training
from elrdgl.nn.transform import Transform
from elrdgl.nn.unrolling import meta_gradient
from elrdgl.sparse.matrix import SparseMatrix

# The graph that a defense settled on, and its trust in each input edge; None where it has none.
EdgeScores = tuple[SparseMatrix | None, SparseMatrix | None]


@dataclass(frozen=True, kw_only=True)
class ModelDefense(Defense):
    """Its fit predicts on any graph, and attacks go through it with no further code."""

    @abstractmethod
    def build_model(self, in_features: int, num_classes: int) -> Model:
        """The untrained model."""

    def build_transform(self) -> Callable[[Graph], Graph] | None:
        return None

    @abstractmethod
    def train(self, pipeline: Pipeline, view: View) -> Fitted:
        """Train ``pipeline`` in place, with the global random generators. It may score the edges too."""

    @abstractmethod
    def meta_gradient(
        self, view: View, graph: Graph, loss: Criterion, fitted: Fitted, epochs: int
    ) -> tuple[Tensor, Tensor]:
        """``loss`` of the logits after a new training on ``graph``, and its gradient in its variable.

        ``fitted`` is a fit to ``view``, which has the clean graph. Training ends after ``epochs``.
        """

    def edge_scores(self, pipeline: Pipeline, graph: Graph) -> EdgeScores:
        transform = self.build_transform()
        return transform.edge_scores(graph) if isinstance(transform, Transform) else (None, None)

    @property
    def has_model(self) -> bool:
        # A ``learn`` of its own may do what the pipeline does not.
        return type(self).learn is ModelDefense.learn

    def build(self, in_features: int, num_classes: int, device: torch.device) -> Pipeline:
        transform = self.build_transform()
        with device:  # DGL's layers make their weights on the CPU all the same
            model = self.build_model(in_features, num_classes).to(device)
        return Pipeline(transform.apply if isinstance(transform, Transform) else transform, model)

    def untrained(self, view: View) -> Pipeline:
        return self.build(view.nodes.sparse.shape[1], view.num_classes, view.device)

    def tuned(self, view: View, seed: int) -> Self:
        """``resolved``, and with any settings that a fit chooses on its validation nodes."""
        return self.resolved(view)

    def learn(self, view: View, seed: int) -> Fitted:
        defense, graph = self.tuned(view, seed), view.model_graph
        with seeded(seed, view.device):
            pipeline = defense.untrained(view)
            fitted = defense.train(pipeline, view.training)
            pipeline.freeze()
            logits = pipeline(graph) if view.inductive else fitted.logits
            is_scored = fitted.trust is not None and not view.inductive
            adjacency, trust = (
                (fitted.adjacency, fitted.trust)
                if is_scored
                else defense.edge_scores(pipeline, graph)
            )
        learned = {"weights": pipeline.state_dict(), "pipeline": pipeline, "defense": defense}
        return replace(fitted, logits=logits, adjacency=adjacency, trust=trust, **learned)  # type: ignore[arg-type]


@dataclass(frozen=True, kw_only=True)
class GradientDefense(Training, ModelDefense):
    """Trained by the common protocol. Write ``build_model``."""

    def build_trainer(self, pipeline: Pipeline, view: View) -> Trainer:
        return Trainer(self, pipeline, view)

    def train(self, pipeline: Pipeline, view: View) -> Fitted:
        trainer = self.build_trainer(pipeline, view)
        trainer.start(view.model_graph)
        return trainer.run(view.model_graph)

    def retrainer(self, view: View, fitted: Fitted) -> Trainer:
        """A new pipeline's trainer, for an attack to go through."""
        return self.build_trainer(self.untrained(view), view)

    def meta_gradient(
        self, view: View, graph: Graph, loss: Criterion, fitted: Fitted, epochs: int
    ) -> tuple[Tensor, Tensor]:
        trainer = replace(self, epochs=min(epochs, self.epochs)).retrainer(view.training, fitted)

        def final_loss() -> Tensor:
            return loss(
                trainer.pipeline.eval()(graph) if view.inductive else trainer.evaluate(graph)
            )

        return meta_gradient(trainer, view.training_part(graph), final_loss, graph.variable)


@dataclass(frozen=True, kw_only=True)
class HeldTransform(GradientDefense):
    """For an attack to go through: ``defense``'s model trains anew, behind a fit's own transform."""

    defense: Any

    def build_model(self, in_features: int, num_classes: int) -> Model:
        return self.defense.build_model(in_features, num_classes)

    def retrainer(self, view: View, fitted: Fitted) -> Trainer:
        def transform(graph: Graph) -> Graph:
            return graph.memo(fitted.transform)

        return Trainer(self, Pipeline(transform, self.untrained(view).model), view)
