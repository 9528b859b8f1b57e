"""Fits the candidates, and holds the vote among them on validation nodes."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import lru_cache
from typing import Self

import torch
from torch import Tensor

from defenses.elr_plus.candidates import Candidate, Evidence, Switches
from defenses.elr_plus.classifier import Smoothing, self_train
from defenses.elr_plus.embedding import (
    DEFAULT_RANK,
)
from elrdgl.core.defense import Defense, Relaxation
from elrdgl.core.fitted import Fitted
from elrdgl.core.memory import require_memory
from elrdgl.core.view import View
from elrdgl.progress import track
from elrdgl.sparse.matrix import SparseMatrix
from elrdgl.sparse.spectral import resolve_rank

_BYTES_PER_COLUMN, _BYTES_PER_CLASS = 50, 300  # for each node
_MOST_VOTERS, _NEGLIGIBLE_VOTE = 12, 0.05


@dataclass(frozen=True, kw_only=True)
class ELRPlus(Switches, Defense):
    """Weighs each edge by the chance that it is genuine, then self-trains on low-rank features.

    The logits are ``unit(PPR(A * trust) Z) W``, where Z (nodes, rank) is a truncated SVD of the
    features, or of the graph if it has none. A few candidates differ in how far they lean on the
    graph; those of about the best validation accuracy vote.
    """

    def resolved(self, view: View) -> Self:
        rank = self.rank or min(DEFAULT_RANK, view.num_nodes)
        return replace(self, rank=resolve_rank(rank, DEFAULT_RANK, view.num_nodes))

    def check(self, view: View) -> None:
        rank = self.resolved(view).rank or 1
        features = view.feature_matrix
        width = min(rank, 8 * view.num_classes if features is None else features.shape[1])
        needed = view.num_nodes * (_BYTES_PER_COLUMN * width + _BYTES_PER_CLASS * view.num_classes)
        require_memory(needed, self, "a lower rank, or gcn_jaccard", view.device)

    def _trainer(self, view: View) -> Callable[[Smoothing, Candidate], Tensor]:
        """Gives a candidate's weights. Neighbours in the list of candidates share a training."""

        @lru_cache(maxsize=1)
        def train(smoothing: Smoothing, without_edges: bool, ridge: float) -> tuple[Tensor, Tensor]:
            first = smoothing.embedding if without_edges else smoothing.inputs
            return self_train(smoothing.inputs, first, view, self.self_training, ridge)

        def weights(smoothing: Smoothing, candidate: Candidate) -> Tensor:
            both = train(smoothing, candidate.starts_without_edges, candidate.ridge)
            return candidate.sign * both[bool(candidate.self_trained)]

        return weights

    def learn(self, view: View, seed: int) -> Fitted:
        evidence, train = Evidence(self, view, seed, {}), self._trainer(view)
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
        kept |= {"votes": votes[voters], "seed": torch.tensor(seed), **evidence.axes}
        # The raw source does not judge the edges, so the first one speaks for it.
        winner, edges = int(best[0]), view.adjacency
        trust = trusts[0 if evidence.sources[candidates[winner].source].is_raw else winner]
        return Fitted(
            _vote(votes[voters], [outputs[voter] for voter in voters]),
            adjacency=edges.with_values(edges.values * trust),
            weights=kept,
            trust=edges.with_values(trust),
        )

    def relax(self, view: View, fitted: Fitted, retrain: bool = False) -> Relaxation:
        """Every step is smooth in the edge weights, training included, so this needs no stand-in."""
        evidence = Evidence(self, view, int(fitted.weights["seed"]), fitted.weights)
        voters = [Candidate(*row) for row in fitted.weights["candidates"].tolist()]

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
