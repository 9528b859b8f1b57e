"""The candidates, and the vote among them on validation nodes."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import lru_cache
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
    structure_basis,
    structure_embedding,
    structure_matrix,
)
from defenses.elr_plus.trust import edge_trust
from elrdgl.core.defense import Defense, Relaxation
from elrdgl.core.fitted import Fitted
from elrdgl.core.settings import Count, Whole
from elrdgl.core.view import View
from elrdgl.progress import track
from elrdgl.sparse.matrix import SparseMatrix
from elrdgl.sparse.spectral import resolve_rank

# Whether trust weighs the edges, and PageRank's teleport probability.
_SMOOTHINGS = (True, 0.1), (True, 0.3), (False, 0.0), (False, 0.1), (False, 1.0)
_RIDGE = 0.25
_FEW_FEATURES = 16
_VECTORS_PER_CLASS = 1, 8
_COARSE_RANK = 64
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


class _Evidence:
    """What is fixed when a model is fitted: the sources of embeddings, and the random pairs."""

    def __init__(self, settings: "ELRPlus", view: View, seed: int) -> None:
        generator = torch.Generator(view.device).manual_seed(seed)
        self.settings, rank = settings, settings.rank or DEFAULT_RANK
        self.unit = view.adjacency.values.mean()
        self.labelled = torch.zeros_like(view.labels, dtype=torch.bool)
        self.labelled[view.train] = settings.distrust_labelled
        self.strangers = torch.randperm(view.num_nodes, generator=generator, device=view.device)
        self.sources: list[tuple[Tensor, bool]] = []  # with whether it is a basis of the graph's
        if view.feature_matrix is not None:
            self.sources.append((feature_embedding(view.feature_matrix, rank, generator), False))
            # The leading directions are the last columns.
            if (features := self.sources[0][0]).shape[1] > _COARSE_RANK:
                self.sources.append((normalize(features[:, -_COARSE_RANK:]), False))
        if view.feature_matrix is None or view.feature_matrix.shape[1] < _FEW_FEATURES:
            ranks = {min(each * view.num_classes, rank) for each in _VECTORS_PER_CLASS}
            basis = structure_basis(structure_matrix(view.adjacency, self.labelled), max(ranks))
            self.sources += [(basis[:, :width], True) for width in sorted(ranks)]

    def read(self, adjacency: SparseMatrix, source: int) -> tuple[Tensor, SparseMatrix, Tensor]:
        """The embedding, the graph in units of edges, and the trust in each edge."""
        adjacency = adjacency.with_values(adjacency.values / self.unit)
        embedding, is_basis = self.sources[source]
        if is_basis:
            embedding = structure_embedding(structure_matrix(adjacency, self.labelled), embedding)
        if not self.settings.use_trust:
            return embedding, adjacency, torch.ones_like(adjacency.values)
        return embedding, adjacency, edge_trust(adjacency, embedding, self.labelled, self.strangers)

    def candidates(self, view: View) -> list[_Candidate]:
        settings = self.settings
        return [
            _Candidate(source, trusted, teleport, _RIDGE, sign, without_edges, self_trained)
            for source, (_, is_basis) in enumerate(self.sources)
            for trusted, teleport in _SMOOTHINGS
            if settings.use_trust or not trusted
            # An attack can give the labelled nodes neighbours that teach the wrong classes,
            for without_edges in _choices(settings.start_without_edges and teleport < 1)
            for self_trained in _choices(settings.self_training > 0)
            # or move those of two communities into each other's.
            for sign in (1, -1)[
                : 1 + (settings.allow_reversal and is_basis and view.num_classes == 2)
            ]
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
