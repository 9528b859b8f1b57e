"""The candidates, and the vote among them on validation nodes."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import lru_cache, partial
from itertools import groupby
from operator import attrgetter
from typing import NamedTuple, Self

import torch
from torch import Tensor
from torch.nn.functional import normalize

from defenses.elr_plus.classifier import Smoothing, self_train
from defenses.elr_plus.embedding import (
    DEFAULT_RANK,
    feature_embedding,
    in_edges,
    structure_basis,
    structure_embedding,
    structure_matrix,
)
from defenses.elr_plus.trust import edge_trust
from elrdgl.core.defense import Defense, Relaxation
from elrdgl.core.fitted import Fitted
from elrdgl.core.memory import require_memory
from elrdgl.core.settings import Count, Whole
from elrdgl.core.view import View
from elrdgl.progress import track
from elrdgl.sparse.matrix import SparseMatrix
from elrdgl.sparse.spectral import resolve_rank

# Whether trust weighs the edges, and PageRank's teleport probability.
_SMOOTHINGS = (True, 0.1), (True, 0.3), (False, 0.0), (False, 0.1), (False, 1.0)
_RIDGE = 0.25
_FEW_FEATURES = 16
_COARSE_RANK = 64
_BYTES_PER_COLUMN, _BYTES_PER_CLASS = 40, 300  # for each node
_MOST_VOTERS, _NEGLIGIBLE_VOTE = 12, 0.05


class _Candidate(NamedTuple):
    """A fitted model stores each voter as a row of these numbers, in this order."""

    source: int
    trusted: bool
    teleport: float
    ridge: float = _RIDGE
    sign: int = 1
    starts_without_edges: bool = False
    self_trained: bool = True


class _Source(NamedTuple):
    """An embedding, or eigenvectors (nodes, rank) of the ``matrix`` that is made of a graph."""

    vectors: Tensor
    matrix: Callable[[SparseMatrix], SparseMatrix] | None = None


class _Evidence:
    """What is fixed when a model is fitted: the sources of embeddings, and the random pairs."""

    def __init__(self, settings: "ELRPlus", view: View, seed: int) -> None:
        generator = torch.Generator(view.device).manual_seed(seed)
        self.settings, rank = settings, settings.rank or DEFAULT_RANK
        self.unit = view.adjacency.values.mean()
        self.labelled = torch.zeros_like(view.labels, dtype=torch.bool)
        self.labelled[view.train] = settings.distrust_labelled
        self.strangers = torch.randperm(view.num_nodes, generator=generator, device=view.device)
        # A fitted model names its sources by their place in this list.
        self.sources: list[_Source] = []
        if view.feature_matrix is not None:
            features = feature_embedding(view.feature_matrix, rank, generator)
            self.sources.append(_Source(features))
            if features.shape[1] > _COARSE_RANK:  # the leading directions are the last columns
                self.sources.append(_Source(normalize(features[:, -_COARSE_RANK:])))
        if view.feature_matrix is None or view.feature_matrix.shape[1] < _FEW_FEATURES:
            # Normalising shows small communities; the plain graph's hubs outweigh random edges.
            normalised = partial(structure_matrix, labelled=self.labelled)
            for matrix, per_class in ((normalised, (1, 8)), (in_edges, (4,))):
                ranks = sorted({min(each * view.num_classes, rank) for each in per_class})
                basis = structure_basis(matrix(view.adjacency), ranks[-1])
                self.sources += [_Source(basis[:, :width], matrix) for width in ranks]

    def read(self, adjacency: SparseMatrix, source: int) -> tuple[Tensor, SparseMatrix, Tensor]:
        """The embedding, the graph in units of edges, and the trust in each edge."""
        adjacency = adjacency.with_values(adjacency.values / self.unit)
        embedding, matrix = self.sources[source]
        if matrix:
            embedding = structure_embedding(matrix(adjacency), embedding)
        if not self.settings.use_trust:
            return embedding, adjacency, torch.ones_like(adjacency.values)
        return embedding, adjacency, edge_trust(adjacency, embedding, self.labelled, self.strangers)

    def candidates(self, view: View) -> list[_Candidate]:
        settings = self.settings
        reversible = settings.allow_reversal and view.num_classes == 2
        return [
            _Candidate(number, trusted, teleport, _RIDGE, sign, without_edges, self_trained)
            for number, source in enumerate(self.sources)
            for trusted, teleport in _SMOOTHINGS
            if settings.use_trust or not trusted
            # An attack can give the labelled nodes neighbours that teach the wrong classes,
            for without_edges in _choices(settings.start_without_edges and teleport < 1)
            for self_trained in _choices(settings.self_training > 0)
            # or move those of two communities into each other's.
            for sign in ((1, -1) if reversible and source.matrix else (1,))
        ]

    def smoothings(
        self, adjacency: SparseMatrix, candidates: list[_Candidate]
    ) -> Iterator[tuple[Smoothing, Tensor]]:
        """Each candidate's operator on ``adjacency``, with the trust that its source gives."""
        for source, alike in groupby(candidates, attrgetter("source")):
            embedding, edges, trust = self.read(adjacency, int(source))
            for (trusted, teleport), same in groupby(alike, attrgetter("trusted", "teleport")):
                weighted = edges.with_values(edges.values * trust) if trusted else edges
                smoothing = Smoothing(weighted, teleport, embedding)
                yield from ((smoothing, trust) for _ in same)


def _choices(offered: bool) -> tuple[bool, ...]:
    return (False, True) if offered else (False,)


@dataclass(frozen=True, kw_only=True)
class ELRPlus(Defense):
    """Weighs each edge by the chance that it is genuine, then self-trains on low-rank features.

    The logits are ``unit(PPR(A * trust) Z) W``, where Z (nodes, rank) is a truncated SVD of the
    features, or of the graph if it has none. A few candidates differ in how far they lean on the
    graph; those of about the best validation accuracy vote.

    Attributes:
        use_trust, distrust_labelled, start_without_edges, self_training, allow_reversal: switches
            for the ablation.
    """

    rank: Count | None = None
    use_trust: bool = True
    distrust_labelled: bool = True
    start_without_edges: bool = True
    self_training: Whole = 2
    allow_reversal: bool = True

    def resolved(self, view: View) -> Self:
        rank = self.rank or min(DEFAULT_RANK, view.num_nodes)
        return replace(self, rank=resolve_rank(rank, DEFAULT_RANK, view.num_nodes))

    def check(self, view: View) -> None:
        rank = self.resolved(view).rank or 1
        features = view.feature_matrix
        width = min(rank, 8 * view.num_classes if features is None else features.shape[1])
        needed = view.num_nodes * (_BYTES_PER_COLUMN * width + _BYTES_PER_CLASS * view.num_classes)
        require_memory(needed, self, "a lower rank, or gcn_jaccard", view.device)

    def _trainer(self, view: View) -> Callable[[Smoothing, _Candidate], Tensor]:
        """Gives a candidate's weights. Neighbours in the list of candidates share a training."""

        @lru_cache(maxsize=1)
        def train(smoothing: Smoothing, without_edges: bool, ridge: float) -> tuple[Tensor, Tensor]:
            first = smoothing.embedding if without_edges else smoothing.inputs
            return self_train(smoothing.inputs, first, view, self.self_training, ridge)

        def weights(smoothing: Smoothing, candidate: _Candidate) -> Tensor:
            both = train(smoothing, candidate.starts_without_edges, candidate.ridge)
            return candidate.sign * both[bool(candidate.self_trained)]

        return weights

    def learn(self, view: View, seed: int) -> Fitted:
        evidence, train = _Evidence(self, view, seed), self._trainer(view)
        candidates, entries = evidence.candidates(view), []
        smoothings = evidence.smoothings(view.adjacency, candidates)
        for candidate in track(candidates, len(candidates), "candidates"):
            smoothing, trust = next(smoothings)
            weights = train(smoothing, candidate)
            entries.append((weights, smoothing.logits(weights), trust))

        solutions, outputs, trusts = zip(*entries, strict=True)
        hits = torch.stack(
            [(own[view.val].argmax(1) == view.labels[view.val]).sum() for own in outputs]
        )
        # The standard error of the hits is at most sqrt(n) / 2; half of it costs a factor e.
        votes = ((hits - hits.max()) / (len(view.val) ** 0.5 / 4)).exp()
        best = votes.argsort(descending=True, stable=True)[:_MOST_VOTERS]
        voters = sorted(best[votes[best] > _NEGLIGIBLE_VOTE].tolist())
        kept = {f"weights.{number}": solutions[voter] for number, voter in enumerate(voters)}
        kept["candidates"] = torch.tensor(
            [candidates[voter] for voter in voters], dtype=torch.float64
        )
        kept |= {"votes": votes[voters], "seed": torch.tensor(seed)}
        edges, trust = view.adjacency, trusts[int(best[0])]
        return Fitted(
            _vote(votes[voters], [outputs[voter] for voter in voters]),
            adjacency=edges.with_values(edges.values * trust),
            weights=kept,
            trust=edges.with_values(trust),
        )

    def relax(self, view: View, fitted: Fitted, retrain: bool = False) -> Relaxation:
        """Every step is smooth in the edge weights, training included, so this needs no stand-in."""
        evidence = _Evidence(self, view, int(fitted.weights["seed"]))
        voters = [_Candidate(*row) for row in fitted.weights["candidates"].tolist()]

        def logits(adjacency: SparseMatrix) -> Tensor:
            each, train = [], self._trainer(view)
            for number, (smoothing, _) in enumerate(evidence.smoothings(adjacency, voters)):
                stored = fitted.weights[f"weights.{number}"]
                each.append(
                    smoothing.logits(train(smoothing, voters[number]) if retrain else stored)
                )
            return _vote(fitted.weights["votes"], each)

        return logits

    def infer(self, view: View, fitted: Fitted, attacked: View) -> Tensor:
        return self.relax(view, fitted)(attacked.adjacency)


def _vote(votes: Tensor, logits: list[Tensor]) -> Tensor:
    """The logarithm of the weighted mean of the probabilities."""
    shares = (votes / votes.sum()).log()[:, None, None]
    return (torch.stack(logits).log_softmax(2) + shares).logsumexp(0)
