"""Replaces the graph by its best approximation of low rank."""

from dataclasses import dataclass, replace
from typing import Self, cast

import torch
from torch import Tensor

from elrdgl.core.memory import require_memory
from elrdgl.core.settings import Count, NonNegative
from elrdgl.core.view import View
from elrdgl.errors import InputError
from elrdgl.nn.defense import EdgeScores
from elrdgl.nn.gcn import GCNDefense
from elrdgl.nn.graph import Graph, Nodes
from elrdgl.nn.transform import Transform, WeightKind
from elrdgl.sparse.differentiable_svd import Eigenspace
from elrdgl.sparse.matrix import SparseMatrix
from elrdgl.sparse.pattern import Layout
from elrdgl.sparse.primitives import scan
from elrdgl.sparse.spectral import resolve_rank

_DEFAULT_RANK = 50
_BYTES_PER_NODE_AND_RANK = 48


@dataclass(frozen=True)
class LowRank:
    """``left right^T``, both (nodes, rank). Its products use every entry."""

    left: Tensor
    right: Tensor
    min_weight: float
    max_edges: int

    def __matmul__(self, dense: Tensor) -> Tensor:
        return self.left @ (self.right.T @ dense)

    def to_matrix(self) -> SparseMatrix:
        """The entries that reach ``min_weight`` in magnitude."""
        parts = []
        for sign in (1, -1):
            if not (found := scan(sign * self.left, self.right, self.min_weight, self.max_edges)):
                raise InputError(f"over {self.max_edges:,} entries reach min_weight. Raise it.")
            parts.append(SparseMatrix(*found, Layout.SYMMETRIC))
        edges = parts[0].plus(parts[1].pairs, parts[1].values)
        diagonal = torch.linalg.vecdot(self.left, self.right)
        matrix = edges.with_values(edges.dots(self.left, self.right))
        return matrix.with_loops(diagonal * (diagonal.abs() >= self.min_weight)).without_zeros()


@dataclass(frozen=True, kw_only=True)
class TruncatedSVD(Transform):
    """Replaces the edges by ``U_k S_k V_k^T``, which has self-loops and negative weights.

    For a graph that must list its edges, entries below ``min_weight`` in magnitude are left out.
    Unlike ELR-GNN's estimate, this keeps the sign of each eigenvalue.

    Attributes:
        rank: the singular values that are kept; by default 50, or fewer on a small graph.
        min_weight: the least magnitude of an entry that is listed as an edge.
        max_edges: refuse to list more edges than this.
    """

    rank: Count | None = None
    min_weight: NonNegative = 0.01
    max_edges: Count = 30_000_000

    @property
    def weight_kind(self) -> WeightKind:
        return "signed"

    def check(self, nodes: Nodes) -> None:
        resolve_rank(self.rank, _DEFAULT_RANK, nodes.size)

    def transform(self, graph: Graph) -> Graph:
        rank = resolve_rank(self.rank, _DEFAULT_RANK, graph.nodes.size)
        _, vectors, core = Eigenspace.of(graph.matrix, rank)
        return graph.with_weights(LowRank(vectors @ core, vectors, self.min_weight, self.max_edges))

    def edge_scores(self, graph: Graph) -> EdgeScores:
        """The approximation at the input's edges alone, since the whole of it is dense."""
        edges, factors = graph.matrix, cast(LowRank, self.apply(graph).weights)
        weights = edges.dots(factors.left, factors.right).clamp(min=0)
        return edges.with_values(weights), edges.with_values((weights / edges.values).clamp(max=1))


@dataclass(frozen=True, kw_only=True)
class GCNSVD(GCNDefense):
    """A GCN on the truncated SVD of the graph (Entezari et al., 2020).

    It uses every entry of ``U_k S_k V_k^T + I``, unclipped, through the factors alone.

    Attributes:
        rank: the singular values that are kept; by default 50, or fewer on a small graph.
    """

    rank: Count | None = None

    def resolved(self, view: View) -> Self:
        return replace(self, rank=resolve_rank(self.rank, _DEFAULT_RANK, view.num_nodes))

    def check(self, view: View) -> None:
        needed = _BYTES_PER_NODE_AND_RANK * view.num_nodes * (self.resolved(view).rank or 1)
        require_memory(needed, self, "a lower rank, or gcn_jaccard")

    def build_transform(self) -> TruncatedSVD:
        return TruncatedSVD(rank=self.rank)
