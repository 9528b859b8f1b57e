"""The candidates, and the vote among them on validation nodes."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import NamedTuple, Self

import torch
from torch import Tensor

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
_RIDGES = 0.25, 2.0
_FEW_FEATURES = 16
_VECTORS_PER_CLASS = 1, 8
_NEGLIGIBLE_VOTE = 0.05


class _Candidate(NamedTuple):
    source: int
    trusted: bool
    teleport: float
    ridge: float = 0.0
    sign: int = 1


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

    def smoothings(
        self, adjacency: SparseMatrix, candidates: list[_Candidate]
    ) -> Iterator[tuple[Smoothing, Tensor]]:
        """Each candidate's operator on ``adjacency``, with the trust that its source gives."""
        source = None
        for candidate in candidates:
            if candidate.source != source:
                embedding, edges, trust = self.read(adjacency, source := candidate.source)
            weighted = edges.with_values(edges.values * trust) if candidate.trusted else edges
            yield Smoothing(weighted, candidate.teleport, embedding), trust


@dataclass(frozen=True, kw_only=True)
class ELRPlus(Defense):
    """Weighs each edge by the chance that it is genuine, then self-trains on low-rank features.

    The logits are ``unit(PPR(A * trust) Z) W``, where Z (nodes, rank) is a truncated SVD of the
    features, or of the graph if it has none. A few candidates differ in how far they lean on the
    graph; those of about the best validation accuracy vote.

    Attributes:
        use_trust, distrust_labelled, self_training, allow_reversal: switches for the ablation.
    """

    rank: Count | None = None
    use_trust: bool = True
    distrust_labelled: bool = True
    self_training: Whole = 2
    allow_reversal: bool = True

    def resolved(self, view: View) -> Self:
        rank = self.rank or min(DEFAULT_RANK, view.num_nodes)
        return replace(self, rank=resolve_rank(rank, DEFAULT_RANK, view.num_nodes))

    def learn(self, view: View, seed: int) -> Fitted:
        evidence = _Evidence(self, view, seed)
        plain = [
            _Candidate(source, *smoothing)
            for source in range(len(evidence.sources))
            for smoothing in _SMOOTHINGS
            if self.use_trust or not smoothing[0]
        ]
        entries = []
        smoothings = track(evidence.smoothings(view.adjacency, plain), len(plain), "candidates")
        for candidate, (smoothing, trust) in zip(plain, smoothings, strict=True):
            reversible = (
                self.allow_reversal
                and view.num_classes == 2
                and evidence.sources[candidate.source][1]
            )
            for ridge in _RIDGES:
                weights = self_train(smoothing.inputs, view, self.self_training, ridge)
                logits = smoothing.logits(weights)
                # An attack can move the labelled nodes of two communities into each other's.
                for sign in (1, -1) if reversible else (1,):
                    own = candidate._replace(ridge=ridge, sign=sign)
                    entries.append((own, sign * weights, sign * logits, trust))

        candidates, solutions, outputs, trusts = zip(*entries, strict=True)
        hits = torch.stack(
            [(own[view.val].argmax(1) == view.labels[view.val]).sum() for own in outputs]
        )
        # The standard error of the hits is at most sqrt(n) / 2; a quarter of it costs a factor e.
        votes = ((hits - hits.max()) / (len(view.val) ** 0.5 / 8)).exp()
        votes = votes * (votes > _NEGLIGIBLE_VOTE)
        trust, voters = trusts[int(votes.argmax())], votes.nonzero()[:, 0].tolist()
        kept = {f"weights.{number}": solutions[voter] for number, voter in enumerate(voters)}
        kept["candidates"] = torch.tensor(
            [candidates[voter] for voter in voters], dtype=torch.float64
        )
        kept |= {"votes": votes[voters], "seed": torch.tensor(seed)}
        edges = view.adjacency
        return Fitted(
            _vote(votes[voters], [outputs[voter] for voter in voters]),
            adjacency=edges.with_values(edges.values * trust),
            weights=kept,
            trust=edges.with_values(trust),
        )

    def relax(self, view: View, fitted: Fitted, retrain: bool = False) -> Relaxation:
        """Every step is smooth in the edge weights, training included, so this needs no stand-in."""
        evidence = _Evidence(self, view, int(fitted.weights["seed"]))
        rows = fitted.weights["candidates"].tolist()
        candidates = [
            _Candidate(int(row[0]), bool(row[1]), row[2], row[3], int(row[4])) for row in rows
        ]

        def logits(adjacency: SparseMatrix) -> Tensor:
            each = []
            for number, (smoothing, _) in enumerate(evidence.smoothings(adjacency, candidates)):
                weights = fitted.weights[f"weights.{number}"]
                if retrain:
                    weights = candidates[number].sign * self_train(
                        smoothing.inputs, view, self.self_training, candidates[number].ridge
                    )
                each.append(smoothing.logits(weights))
            return _vote(fitted.weights["votes"], each)

        return logits

    def infer(self, view: View, fitted: Fitted, attacked: View) -> Tensor:
        return self.relax(view, fitted)(attacked.adjacency)


def _vote(votes: Tensor, logits: list[Tensor]) -> Tensor:
    """The logarithm of the weighted mean of the probabilities."""
    shares = (votes / votes.sum()).log()[:, None, None]
    return (torch.stack(logits).log_softmax(2) + shares).logsumexp(0)
