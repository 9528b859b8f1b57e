"""The candidates: what each one embeds, how far it leans on the edges, and how it is trained."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from functools import partial
from itertools import groupby
from operator import attrgetter
from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn.functional import normalize

from defenses.elr_plus.classifier import Smoothing
from defenses.elr_plus.embedding import (
    DEFAULT_RANK,
    feature_axes,
    feature_embedding,
    in_edges,
    structure_basis,
    structure_embedding,
    structure_matrix,
)
from defenses.elr_plus.trust import edge_trust
from elrdgl.core.settings import Count, Settings, Whole
from elrdgl.core.view import View
from elrdgl.sparse.matrix import SparseMatrix

# Whether trust weighs the edges, and PageRank's teleport probability.
_SMOOTHINGS = (True, 0.1), (True, 0.3), (False, 0.0), (False, 0.1), (False, 1.0)
_AS_A_GCN = ((False, 0.0),)
_RIDGE = 0.25
_FEW_FEATURES = 16
_COARSE_RANK = 64


@dataclass(frozen=True, kw_only=True)
class Switches(Settings):
    """ELR+'s settings. All but ``rank`` are there for the ablation."""

    rank: Count | None = None
    use_trust: bool = True
    distrust_labelled: bool = True
    start_without_edges: bool = True
    self_training: Whole = 2
    allow_reversal: bool = True


class Candidate(NamedTuple):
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
    is_raw: bool = False


class Evidence:
    """What is fixed when a model is fitted: the sources of embeddings, and the random pairs.

    Attributes:
        axes: the singular vectors behind the sources. A model keeps them, since their signs and
            order can change with the machine. Any that are ``known`` are not computed again.
    """

    def __init__(
        self, settings: Switches, view: View, seed: int, known: Mapping[str, Tensor]
    ) -> None:
        self.axes: dict[str, Tensor] = {}

        def axes(name: str, find: Callable[..., Tensor], *arguments: object) -> Tensor:
            self.axes[name] = known[name].to(view.device) if name in known else find(*arguments)
            return self.axes[name]

        generator = torch.Generator(view.device).manual_seed(seed)
        self.settings, rank = settings, settings.rank or DEFAULT_RANK
        self.unit = view.adjacency.values.mean()
        self.labelled = torch.zeros_like(view.labels, dtype=torch.bool)
        self.labelled[view.train] = settings.distrust_labelled
        self.strangers = torch.randperm(view.num_nodes, generator=generator, device=view.device)
        # A fitted model names its sources by their place in this list.
        self.sources: list[_Source] = []
        if view.feature_matrix is not None:
            found = axes("axes.features", feature_axes, view.feature_matrix, rank, generator)
            features = feature_embedding(view.feature_matrix, found)
            self.sources.append(_Source(features))
            if features.shape[1] > _COARSE_RANK:  # the leading directions are the last columns
                self.sources.append(_Source(normalize(features[:, -_COARSE_RANK:])))
        if view.feature_matrix is None or view.feature_matrix.shape[1] < _FEW_FEATURES:
            # Normalising shows small communities; the plain graph's hubs outweigh random edges.
            normalised = partial(structure_matrix, labelled=self.labelled)
            for matrix, per_class in ((normalised, (1, 8)), (in_edges, (4,))):
                ranks = sorted({min(each * view.num_classes, rank) for each in per_class})
                name = f"axes.{len(self.sources)}"
                basis = axes(name, structure_basis, matrix(view.adjacency), ranks[-1])
                self.sources += [_Source(basis[:, :width], matrix) for width in ranks]
        if view.feature_matrix is not None:
            # A plain linear GCN, for graphs where degrees and the sizes of features tell the class.
            self.sources.append(_Source(view.sparse_features @ found, is_raw=True))

    def read(self, adjacency: SparseMatrix, source: int) -> tuple[Tensor, SparseMatrix, Tensor]:
        """The embedding, the graph in units of edges, and the trust in each edge."""
        adjacency = adjacency.with_values(adjacency.values / self.unit)
        embedding, matrix, is_raw = self.sources[source]
        if matrix:
            embedding = structure_embedding(matrix(adjacency), embedding)
        if is_raw or not self.settings.use_trust:
            return embedding, adjacency, torch.ones_like(adjacency.values)
        return embedding, adjacency, edge_trust(adjacency, embedding, self.labelled, self.strangers)

    def candidates(self, view: View) -> list[Candidate]:
        settings = self.settings
        reversible = settings.allow_reversal and view.num_classes == 2
        return [
            Candidate(number, trusted, teleport, _RIDGE, sign, without_edges, self_trained)
            for number, source in enumerate(self.sources)
            for trusted, teleport in (_AS_A_GCN if source.is_raw else _SMOOTHINGS)
            if settings.use_trust or not trusted
            # An attack can give the labelled nodes neighbours that teach the wrong classes,
            for without_edges in _choices(
                settings.start_without_edges and teleport < 1 and not source.is_raw
            )
            for self_trained in _choices(settings.self_training > 0)
            # or move those of two communities into each other's.
            for sign in ((1, -1) if reversible and source.matrix else (1,))
        ]

    def smoothings(
        self, adjacency: SparseMatrix, candidates: list[Candidate]
    ) -> Iterator[tuple[Smoothing, Tensor]]:
        """Each candidate's operator on ``adjacency``, with the trust that its source gives."""
        for source, alike in groupby(candidates, attrgetter("source")):
            embedding, edges, trust = self.read(adjacency, int(source))
            for (trusted, teleport), same in groupby(alike, attrgetter("trusted", "teleport")):
                weighted = edges.with_values(edges.values * trust) if trusted else edges
                smoothing = Smoothing(
                    weighted, teleport, embedding, self.sources[int(source)].is_raw
                )
                yield from ((smoothing, trust) for _ in same)


def _choices(offered: bool) -> tuple[bool, ...]:
    return (False, True) if offered else (False,)
