"""The floor of every plot: what can be had without reading a single edge."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import cast

import torch
from torch import Tensor
from torch.nn.functional import embedding_bag, normalize

from defenses.elr_plus.embedding import DEFAULT_RANK, FeatureAxes
from defenses.elr_plus.self_training import fit_to_labels, linear_logits, self_train
from defenses.mlp import MLP
from elrdgl.core.fitted import Fitted
from elrdgl.core.settings import Count
from elrdgl.core.view import View
from elrdgl.nn.defense import ModelDefense
from elrdgl.nn.graph import Graph, Nodes
from elrdgl.nn.model import Criterion, Learned, Model, Pipeline

_RIDGES, _SELF_TRAINING = (0.03, 0.1), 2
_MOST_ANCHORS = 5000  # which keeps the search for neighbours linear in the nodes
_NODES_AT_ONCE = 2048
_PERCEPTRON = MLP(hidden=64)


def _validation_votes(logits: list[Tensor], view: View) -> Tensor:
    """A weight for each of the ``logits`` (nodes, classes): 1 for the best on validation nodes."""
    labels = view.labels[view.val]
    hits = torch.stack([(own[view.val].argmax(1) == labels).sum() for own in logits])
    # The standard error of the hits is at most sqrt(n) / 2; half of it costs a factor e.
    return ((hits - hits.max()) / (len(view.val) ** 0.5 / 4)).exp()


def _mixture(logits: list[Tensor], votes: Tensor) -> Tensor:
    """The logarithm of the weighted mean of the probabilities."""
    shares = (votes / votes.sum()).log()[:, None, None]
    return (torch.stack(logits).log_softmax(2) + shares).logsumexp(0)


def _regressions(rows: Tensor, view: View) -> Iterator[Tensor]:
    for ridge in _RIDGES:
        yield (supervised := fit_to_labels(rows, view, ridge))
        yield self_train(rows, supervised, view, _SELF_TRAINING, ridge)


class EdgeFreeModel(Model, Learned):
    """A vote among a perceptron, and logistic regressions on three smoothings of the features."""

    anchors: Tensor
    weights: Tensor
    votes: Tensor
    shares: Tensor

    def __init__(self, settings: "EdgeFree", in_features: int, num_classes: int) -> None:
        super().__init__()
        self.settings = settings
        self.perceptron = _PERCEPTRON.build_model(in_features, num_classes).train(False)

    def smoothed(self, rows: Tensor, values: Tensor) -> Tensor:
        """For each of ``rows``, the mean of ``values`` (anchors, k) over its nearest anchors."""
        count = min(self.settings.neighbours, len(self.anchors))
        nearest = [
            (part @ self.anchors.T).topk(count).indices for part in rows.split(_NODES_AT_ONCE)
        ]
        return embedding_bag(torch.cat(nearest), values, mode="mean")

    def inputs(self, nodes: Nodes) -> Tensor:
        """The embedding with no, one and two steps towards similar nodes, (3, nodes, rank)."""
        rows, anchors = FeatureAxes.kept_in(self).embed(nodes), self.anchors
        once = torch.lerp(anchors, self.smoothed(anchors, anchors), 0.5)
        near, farther = self.smoothed(rows, torch.cat([anchors, once], 1)).chunk(2, 1)
        return normalize(torch.stack([rows, rows.lerp(near, 0.5), rows.lerp(farther, 0.7)]), dim=2)

    def voters(self, graph: Graph, inputs: Tensor) -> list[Tensor]:
        each = zip(inputs, self.weights, strict=True)
        linear = [linear_logits(rows, weights) for rows, several in each for weights in several]
        return [self.perceptron.train(False)(graph), *linear]

    def decode(self, graph: Graph, code: None) -> Tensor:
        if graph.nodes.matrix is None:
            return self.shares.log().repeat(graph.nodes.size, 1)
        return _mixture(self.voters(graph, self.inputs(graph.nodes)), self.votes)


@dataclass(frozen=True, kw_only=True)
class EdgeFree(ModelDefense):
    """The best that we can do without edges; without features too, the majority class.

    Each node's low-rank TF-IDF embedding is mixed with those of its nearest ``neighbours`` in it.
    Logistic regressions, self-trained or not, and an MLP then vote by their validation accuracy.

    Attributes:
        rank: the dimensions of the embedding.
        neighbours: how many of the nearest nodes in it are mixed in.
    """

    uses_edges = False

    rank: Count = DEFAULT_RANK
    neighbours: Count = 20

    def build_model(self, in_features: int, num_classes: int) -> EdgeFreeModel:
        return EdgeFreeModel(self, in_features, num_classes)

    def train(self, pipeline: Pipeline, view: View) -> Fitted:
        model, graph = cast(EdgeFreeModel, pipeline.model), view.model_graph
        if not view.has_features:
            counts = view.labels[view.train].bincount(minlength=view.num_classes)
            model.keep(shares=counts / counts.sum())
            return Fitted(model(graph))
        _PERCEPTRON.train(Pipeline(None, model.perceptron), view)
        axes = FeatureAxes.of(view.nodes, self.rank, torch.default_generator)
        chosen = torch.randperm(view.num_nodes, device=view.device)[:_MOST_ANCHORS]
        model.keep(**axes._asdict(), anchors=axes.embed(view.nodes)[chosen])
        inputs = model.inputs(view.nodes)
        model.keep(weights=torch.stack([torch.stack([*_regressions(r, view)]) for r in inputs]))
        voters = model.voters(graph, inputs)
        model.keep(votes=_validation_votes(voters, view))
        return Fitted(_mixture(voters, model.votes))

    def meta_gradient(
        self, view: View, graph: Graph, loss: Criterion, fitted: Fitted, epochs: int
    ) -> tuple[Tensor, Tensor]:
        return loss(fitted.logits.to(view.device)), torch.zeros_like(graph.edges.values)
