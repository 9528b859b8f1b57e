"""ELR+ on the model layer."""

from copy import deepcopy
from dataclasses import dataclass, replace
from typing import Self, cast

import torch
from torch import Tensor

from defenses.elr_plus.embedding import DEFAULT_RANK
from defenses.elr_plus.inputs import FeatureInputs
from defenses.elr_plus.model import ELRPlusModel, Parts
from defenses.elr_plus.network import Network
from defenses.elr_plus.solver import Solver
from defenses.elr_plus.student import count_anchors
from elrdgl.core.fitted import Fitted, Source
from elrdgl.core.memory import require_memory, start_afresh
from elrdgl.core.running import running
from elrdgl.core.view import View
from elrdgl.nn.defense import EdgeScores, ModelDefense
from elrdgl.nn.graph import Graph
from elrdgl.nn.model import Criterion, Pipeline
from elrdgl.nn.unrolling import meta_gradient
from elrdgl.progress import phase
from elrdgl.sparse.spectral import resolve_rank

# For each node.
_BYTES_PER_COLUMN, _BYTES_PER_ANCHOR, _BYTES_PER_CLASS, _BYTES_OF_NETWORK = 20, 12, 100, 2000


def _scores(graph: Graph, trust: Tensor) -> EdgeScores:
    edges = graph.matrix
    return edges.with_values(edges.values * trust), edges.with_values(trust)


@dataclass(frozen=True, kw_only=True)
class ELRPlus(Parts, ModelDefense):
    """Edges teach a model of the features, and overrule it only within a bound.

    The teacher is self-trained on ``unit(PageRank(A * trust) Z)``, where Z (nodes, rank) is a
    truncated SVD of the features, or of the graph if it has none. The student learns the teacher's
    beliefs from Z alone. With their log-probabilities t and s, the logits are
    ``s + reach / 2 tanh((t - s) / (reach / 2))``.
    """

    def resolved(self, view: View) -> Self:
        rank = self.rank or min(DEFAULT_RANK, view.num_nodes)
        return replace(self, rank=resolve_rank(rank, DEFAULT_RANK, view.num_nodes))

    def check(self, view: View) -> None:
        rank, features, nodes = self.resolved(view).rank or 1, view.feature_matrix, view.num_nodes
        width = min(rank, 4 * view.num_classes if features is None else features.shape[1])
        each = _BYTES_PER_COLUMN * width + _BYTES_PER_ANCHOR * count_anchors(nodes)
        each += _BYTES_PER_CLASS * view.num_classes + _BYTES_OF_NETWORK
        require_memory(nodes * each, self, "a lower rank, or gcn_jaccard", view.device)

    def build_model(self, in_features: int, num_classes: int) -> ELRPlusModel:
        return ELRPlusModel(self, in_features, num_classes)

    def train(self, pipeline: Pipeline, view: View) -> Fitted:
        model, graph, epoch = cast(ELRPlusModel, pipeline.model), view.model_graph, None
        if self.use_network:
            with phase(0, 0.5):
                epoch = Network().train(Pipeline(None, model.network), view).epoch
        with torch.no_grad():
            if view.has_features:
                start_afresh()
                model.features = view.nodes.memo(FeatureInputs.of, model.rank)
            start_afresh()
            model.survey(graph, view)
            solution, logits = (solver := Solver(model, graph, view)).solve()
        model.keep(**solution._asdict())
        adjacency, trust = _scores(graph, solver.reading.trust)
        return Fitted(logits, adjacency=adjacency, trust=trust, epoch=epoch)

    def refit(self, view: View, fitted: Fitted, seed: int) -> Fitted:
        shared = cast(ELRPlusModel, fitted.model).features  # with all that has been derived from it
        pipeline = deepcopy(fitted.parts()[0], {id(shared): shared})
        view = view.without_test_labels()
        model, seen = cast(ELRPlusModel, pipeline.model), view.training
        with running("defense", seed, view.num_nodes, view.device):
            if model.solution.mixture[1]:
                network = Network(epochs=fitted.epoch or 1, patience=None)
                network.train(untrained := network.untrained(seen), seen)
                model.network.load_state_dict(untrained.model.state_dict())
            model.mark_labelled(seen)
            model.keep(**Solver(model, seen.model_graph, seen, model.solution).solve()[0]._asdict())
            logits, weights = pipeline(view.model_graph).cpu(), pipeline.state_dict()
        return replace(
            fitted, logits=logits, weights=weights, pipeline=pipeline, source=Source.of(view)
        )

    def edge_scores(self, pipeline: Pipeline, graph: Graph) -> EdgeScores:
        return _scores(graph, cast(ELRPlusModel, pipeline.model).read(graph).trust)

    def meta_gradient(
        self, view: View, graph: Graph, loss: Criterion, fitted: Fitted, epochs: int
    ) -> tuple[Tensor, Tensor]:
        """The features' axes are held, and so is a network that has no share in ``fitted``."""
        clean, seen = cast(ELRPlusModel, fitted.model), view.training_part(graph)
        model = cast(ELRPlusModel, self.untrained(view.training).model)
        model.features = clean.features
        model.survey(seen, view.training)

        def final_loss() -> Tensor:
            solution, logits = Solver(model, seen, view.training).solve()
            return loss(model.logits(graph, solution) if view.inductive else logits)

        if clean.solution.mixture[1]:
            settings = Network(epochs=epochs)
            trainer = settings.build_trainer(Pipeline(None, model.network), view.training)
            return meta_gradient(trainer, seen, final_loss, graph.variable)
        model.network = clean.network
        value = final_loss()
        return value.detach(), torch.autograd.grad(value, graph.variable, materialize_grads=True)[0]
