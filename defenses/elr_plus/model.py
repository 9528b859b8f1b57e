"""ELR+'s model: what it keeps of a fit, and how it predicts."""

from dataclasses import dataclass
from typing import NamedTuple

import torch
from torch import Tensor

from defenses.elr_plus import teacher
from defenses.elr_plus.embedding import DEFAULT_RANK
from defenses.elr_plus.inputs import Communities, FeatureInputs
from defenses.elr_plus.network import NetworkModel
from defenses.elr_plus.self_training import linear_logits
from defenses.elr_plus.trust import edge_trust, mean_weight
from defenses.elr_plus.verdict import verdict
from elrdgl.core.settings import Count, Positive, Settings, Whole
from elrdgl.core.view import View
from elrdgl.nn.graph import Graph
from elrdgl.nn.model import Learned, Model
from elrdgl.sparse.matrix import SparseMatrix

_FEW_FEATURES = 16
_LEAST_WEIGHT = 0.5


@dataclass(frozen=True, kw_only=True)
class Parts(Settings):
    """ELR+'s settings.

    Attributes:
        rank: of the embedding; by default 256. The teacher reads the leading 128 axes.
        reach: the most that edges can add to the log-odds of one class against another. Less is
            safer, and more is more accurate. By default it is chosen in the fit.
        self_training: the teacher's rounds of learning from its own predictions.
        use_trust: whether an edge that looks false weighs less. For the ablation.
        start_without_edges: whether the teacher's first fit avoids the edges. For the ablation.
        use_network: whether a network may join the teacher. For the ablation.
    """

    rank: Count | None = None
    reach: Positive | None = None
    self_training: Whole = 2
    use_trust: bool = True
    start_without_edges: bool = True
    use_network: bool = True


class Solution(NamedTuple):
    """All that depends on the labels, but for the network's weights.

    Attributes:
        weights: the linear teacher's, (rank + 1, classes).
        student: its weights, (columns, classes); without features, the classes' log-counts.
        own_part: what each node's own target added to the student's logits, (nodes, classes).
        filter: the position of the teacher's in ``FILTERS``.
        keeps_first_fit: whether self-training made the linear teacher clearly worse.
        mixture: the factors on the linear teacher's logits and on the network's, (2,).
        student_scale, scale: the factors that calibrate the student and the verdict.
        reaches: those of new and of known nodes, (2,).
    """

    weights: Tensor
    student: Tensor
    own_part: Tensor
    filter: Tensor
    keeps_first_fit: Tensor
    mixture: Tensor
    student_scale: Tensor
    reaches: Tensor
    scale: Tensor


class Reading(NamedTuple):
    """A graph's ``edges`` with their trust applied, and the teacher's ``embedding`` (nodes, rank)."""

    edges: SparseMatrix
    trust: Tensor
    embedding: Tensor


class ELRPlusModel(Model, Learned):
    unit: Tensor
    seed: Tensor
    labelled: Tensor

    def __init__(self, settings: Parts, in_features: int, num_classes: int) -> None:
        super().__init__()
        self.settings, self.rank = settings, settings.rank or DEFAULT_RANK
        self.features, self.communities = FeatureInputs(), Communities()
        self.network = NetworkModel(in_features, num_classes).train(False)

    def _edges(self, graph: Graph) -> SparseMatrix:
        return graph.matrix.with_values(graph.matrix.values / self.unit)

    def mark_labelled(self, view: View) -> None:
        self.keep(labelled=view.mask(view.train)[:, None].float())

    def survey(self, graph: Graph, view: View) -> None:
        """Keep what ``read`` needs of the training graph, but for the features' axes."""
        self.keep(unit=mean_weight(graph), seed=torch.randint(2**31, (), device="cpu"))
        self.mark_labelled(view)
        if view.feature_matrix is None or view.feature_matrix.shape[1] < _FEW_FEATURES:
            self.communities.fit(self._edges(graph), view, self.rank)

    def read(self, graph: Graph) -> Reading:
        edges, nodes = self._edges(graph), graph.nodes
        parts = [self.features.embedding(nodes)] if hasattr(self.features, "axes") else []
        if hasattr(self.communities, "basis"):
            parts.append(self.communities.embedding(edges, nodes))
        embedding = parts[0] if len(parts) == 1 else torch.cat(parts, 1) / 2**0.5
        if not self.settings.use_trust:
            return Reading(edges, torch.ones_like(edges.values), embedding)
        trust = edge_trust(edges, embedding, nodes.gather(self.labelled)[:, 0] > 0, int(self.seed))
        weights = edges.values * (_LEAST_WEIGHT + (1 - _LEAST_WEIGHT) * trust)
        return Reading(edges.with_values(weights), trust, embedding)

    def taught(self, graph: Graph, linear: Tensor, mixture: Tensor) -> Tensor:
        """The teacher's logits, from those of its ``linear`` part."""
        return mixture[0] * linear + (mixture[1] * self.network(graph) if mixture[1] else 0)

    def logits(self, graph: Graph, solution: Solution) -> Tensor:
        nodes, (edges, _, embedding) = graph.nodes, self.read(graph)
        inputs = teacher.smoothed(edges, int(solution.filter), embedding)
        taught = self.taught(graph, linear_logits(inputs, solution.weights), solution.mixture)
        design = self.features.design(nodes) if hasattr(self.features, "axes") else nodes.ones
        # Without its own part, the student remembers nothing of a node's edges.
        student = design @ solution.student - nodes.gather(solution.own_part)
        new, known = solution.reaches
        reach = torch.lerp(new, known, nodes.gather(torch.ones_like(self.labelled)))
        return solution.scale * verdict(student, taught, reach)

    @property
    def solution(self) -> Solution:
        return Solution(*(getattr(self, name) for name in Solution._fields))

    def decode(self, graph: Graph, code: None) -> Tensor:
        return self.logits(graph, self.solution)
