"""ELR+'s model: what it keeps of a fit, how it finds that, and how it predicts."""

from dataclasses import dataclass
from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn.functional import one_hot

from defenses.elr_plus import teacher
from defenses.elr_plus.embedding import DEFAULT_RANK
from defenses.elr_plus.inputs import Communities, FeatureInputs
from defenses.elr_plus.network import NetworkModel
from defenses.elr_plus.self_training import fit_to_labels, linear_logits, self_train
from defenses.elr_plus.trust import edge_trust, mean_weight
from defenses.elr_plus.validation import likeliest, likeliest_scale
from defenses.elr_plus.verdict import choose_reaches, verdict
from elrdgl.core.settings import Count, Positive, Settings, Whole
from elrdgl.core.view import View
from elrdgl.nn.graph import Graph
from elrdgl.nn.model import Learned, Model
from elrdgl.sparse.matrix import SparseMatrix

_FEW_FEATURES = 16
_LEAST_WEIGHT = 0.5
_NETWORK_SHARES = [step / 5 for step in range(6)]
_SOME_SKILL = 0.2
_SHARPENING = 2


@dataclass(frozen=True, kw_only=True)
class Parts(Settings):
    """
    Attributes:
        rank: of the embedding; by default 256.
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
        mixture: the factors on its logits and on the network's, (2,).
        student: its weights, (columns, classes); without features, the classes' log-shares.
        own_part: what each node's own target added to the student's logits, (nodes, classes).
        reaches: those of new and of known nodes, (2,).
        scale: the factor that calibrates the verdict.
    """

    weights: Tensor
    teleport: Tensor
    mixture: Tensor
    student: Tensor
    own_part: Tensor
    reaches: Tensor
    scale: Tensor


class Reading(NamedTuple):
    """A graph's ``edges`` with their trust applied, and the teacher's ``embedding`` (nodes, rank)."""

    edges: SparseMatrix
    trust: Tensor
    embedding: Tensor


class ELRPlusModel(Model, Learned):
    unit: Tensor
    labelled: Tensor

    def __init__(self, settings: Parts, in_features: int, num_classes: int) -> None:
        super().__init__()
        self.settings, self.rank = settings, settings.rank or DEFAULT_RANK
        self.features, self.communities = FeatureInputs(), Communities()
        self.network = NetworkModel(in_features, num_classes).train(False)

    def _edges(self, graph: Graph) -> SparseMatrix:
        return graph.matrix.with_values(graph.matrix.values / self.unit)

    def survey(self, graph: Graph, view: View) -> None:
        """Keep what ``read`` needs of the training graph, but for the features' axes."""
        self.keep(unit=mean_weight(graph), labelled=view.mask(view.train)[:, None].float())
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
        trust = edge_trust(edges, embedding, nodes.gather(self.labelled)[:, 0] > 0, seed=0)
        weights = edges.values * (_LEAST_WEIGHT + (1 - _LEAST_WEIGHT) * trust)
        return Reading(edges.with_values(weights), trust, embedding)

    def solve(self, graph: Graph, reading: Reading, view: View) -> tuple[Solution, Tensor]:
        """The solution and its logits, both differentiable in ``graph``."""
        (edges, _, embedding), val, labels = reading, view.val, view.labels[view.val]
        first = teacher.first_weights(edges, embedding, view)
        guesses = linear_logits(embedding, first)
        skill = teacher.first_skill(edges, guesses, view)
        teleport = teacher.choose_teleport(edges, guesses, view, doubt=skill > _SOME_SKILL)
        inputs = teacher.smoothed(edges, teleport, embedding)
        if not self.settings.start_without_edges:
            first = fit_to_labels(inputs, view, teacher.RIDGE)
        fits = self_train(inputs, first, view, self.settings.self_training, teacher.RIDGE), first
        weights = fits[likeliest([linear_logits(inputs[val], each) for each in fits], labels, 2)]
        taught, mixture = self._mix(linear_logits(inputs, weights), graph, view, skill)
        student, fitted, left_out = self._teach(taught, graph, view)

        if self.settings.reach:
            reaches = taught.new_full((2,), self.settings.reach)
        else:
            reaches = choose_reaches(left_out[val], taught[val], labels, skill * view.has_features)
        logits = verdict(left_out, taught, reaches[1])
        scale = likeliest_scale(logits[val], labels)
        chosen = weights, torch.tensor(teleport, dtype=torch.float64, device="cpu"), mixture
        return Solution(*chosen, student, fitted - left_out, reaches, scale), scale * logits

    def _mix(self, linear: Tensor, graph: Graph, view: View, skill: float) -> tuple[Tensor, Tensor]:
        """The teacher's calibrated logits, and their ``mixture``.

        An attack on the training nodes can mislead the network about every node. So where the first
        fit has some ``skill``, the network must clearly help to get a share. Without features it
        then gets none, as an attack could turn the validation nodes to match.
        """
        val, labels, is_wary = view.val, view.labels[view.val], skill > _SOME_SKILL
        both = torch.stack([linear, self.network(graph)], 2)
        scales = torch.stack([likeliest_scale(each, labels) for each in both[val].unbind(2)])
        is_offered = self.settings.use_network and (view.has_features or not is_wary)
        shares = _NETWORK_SHARES if is_offered else [0]
        mixtures = [scales * scales.new_tensor([1 - share, share]) for share in shares]
        mixture = mixtures[likeliest([both[val] @ each for each in mixtures], labels, 2 * is_wary)]
        mixture = mixture * likeliest_scale(both[val] @ mixture, labels)
        return (both @ mixture if mixture[1] else mixture[0] * linear), mixture

    def _teach(self, taught: Tensor, graph: Graph, view: View) -> tuple[Tensor, Tensor, Tensor]:
        """``Ridge.fit`` to the training labels and the teacher's beliefs, calibrated."""
        given = one_hot(view.labels[view.train], view.num_classes).to(taught)
        if not view.has_features:
            shares = (given.sum(0, keepdim=True) + 1).log()
            return shares, shares.expand_as(taught), shares.expand_as(taught)
        targets = (_SHARPENING * taught).softmax(1).index_copy(0, view.train, given)
        student, fitted, left_out = self.features.ridge(graph.nodes).fit(targets)
        labelled = torch.cat([view.train, view.val])
        scale = likeliest_scale(left_out[labelled], view.labels[labelled])
        return scale * student, scale * fitted, scale * left_out

    def logits(self, graph: Graph, solution: Solution) -> Tensor:
        nodes, (edges, _, embedding) = graph.nodes, self.read(graph)
        inputs = teacher.smoothed(edges, float(solution.teleport), embedding)
        taught = solution.mixture[0] * linear_logits(inputs, solution.weights)
        if solution.mixture[1]:
            taught = taught + solution.mixture[1] * self.network(graph)
        design = self.features.design(nodes) if hasattr(self.features, "axes") else nodes.ones
        # Without its own part, the student remembers nothing of a node's edges.
        student = design @ solution.student - nodes.gather(solution.own_part)
        reach = torch.lerp(*solution.reaches, nodes.gather(torch.ones_like(self.labelled)))
        return solution.scale * verdict(student, taught, reach)

    @property
    def solution(self) -> Solution:
        return Solution(*(getattr(self, name) for name in Solution._fields))

    def decode(self, graph: Graph, code: None) -> Tensor:
        return self.logits(graph, self.solution)
