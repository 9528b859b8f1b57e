"""Replaces the graph by its best approximation of low rank."""

from dataclasses import dataclass, replace
from typing import Self

import dgl
import torch
from torch import Tensor

from elrdgl.core.defense import Relaxation
from elrdgl.core.fitted import Fitted
from elrdgl.core.graphs import reweighted, to_matrix
from elrdgl.core.memory import require_memory
from elrdgl.core.settings import Count, NonNegative, Settings
from elrdgl.core.view import View
from elrdgl.errors import InputError
from elrdgl.nn.gcn import GCNDefense, Normalised
from elrdgl.sparse.matrix import Operator, SparseMatrix
from elrdgl.sparse.pattern import Layout
from elrdgl.sparse.primitives import scan
from elrdgl.sparse.spectral import leading_eigenpairs, resolve_rank

_DEFAULT_RANK = 50
_TRACKING_STEPS = 3
_BYTES_PER_NODE_AND_RANK = 48


@dataclass(frozen=True)
class LowRank:
    """``left right^T``, both (nodes, rank)."""

    left: Tensor
    right: Tensor

    @classmethod
    def of(cls, adjacency: SparseMatrix, rank: int | None) -> "LowRank":
        """``U_k S_k V_k^T``. Unlike ELR-GNN's estimate, it keeps the sign of each eigenvalue."""
        rank = resolve_rank(rank, _DEFAULT_RANK, adjacency.shape[0])
        values, vectors = leading_eigenpairs(adjacency, rank)
        return cls(vectors * values, vectors)

    def __matmul__(self, dense: Tensor) -> Tensor:
        return self.left @ (self.right.T @ dense)


@dataclass(frozen=True, kw_only=True)
class TruncatedSVD(Settings, dgl.BaseTransform):
    """Replaces the edges by the entries of ``U_k S_k V_k^T``, in ``edata["weight"]``.

    A graph must list its edges, so entries below ``min_weight`` in magnitude are left out. The
    weights can be negative, and the graph has self-loops.
    """

    rank: Count | None = None
    min_weight: NonNegative = 0.01
    max_edges: Count = 30_000_000

    def __call__(self, graph: dgl.DGLGraph) -> dgl.DGLGraph:
        factors, parts = LowRank.of(to_matrix(graph), self.rank), []
        for sign in (1, -1):
            found = scan(sign * factors.left, factors.right, self.min_weight, self.max_edges)
            if found is None:
                raise InputError(f"over {self.max_edges:,} entries reach min_weight. Raise it.")
            parts.append(SparseMatrix(found[0], sign * found[1], Layout.SYMMETRIC))
        diagonal = torch.linalg.vecdot(factors.left, factors.right)
        matrix = parts[0].plus(parts[1].pairs, parts[1].values)
        return reweighted(
            graph, matrix.with_loops(diagonal * (diagonal.abs() >= self.min_weight)).to_scipy()
        )


@dataclass(frozen=True, kw_only=True)
class GCNSVD(GCNDefense):
    """A GCN on the truncated SVD of the graph (Entezari et al., 2020).

    It uses every entry of ``U_k S_k V_k^T + I``, unclipped, through the factors alone.
    """

    rank: Count | None = None

    def resolved(self, view: View) -> Self:
        return replace(self, rank=resolve_rank(self.rank, _DEFAULT_RANK, view.num_nodes))

    def check(self, view: View) -> None:
        needed = _BYTES_PER_NODE_AND_RANK * view.num_nodes * (self.resolved(view).rank or 1)
        require_memory(needed, self, "a lower rank, or gcn_jaccard")

    def propagation(self, view: View) -> Operator:
        return Normalised(LowRank.of(view.adjacency, self.rank), view.adjacency.ones())

    def relax(self, view: View, fitted: Fitted, retrain: bool = False) -> Relaxation:
        """The SVD is stood in for by subspace iteration, which goes on from one call to the next."""
        respond = self.response(view, fitted, retrain)
        basis = LowRank.of(view.adjacency, self.rank).right

        def logits(adjacency: SparseMatrix) -> Tensor:
            nonlocal basis
            basis = basis.detach()
            for _ in range(_TRACKING_STEPS):
                basis = torch.linalg.qr(adjacency @ (adjacency @ basis)).Q
            factors = LowRank(basis @ (basis.T @ (adjacency @ basis)), basis)
            return respond(Normalised(factors, adjacency.ones()))

        return logits

    def learn(self, view: View, seed: int) -> Fitted:
        edges, factors = view.adjacency, LowRank.of(view.adjacency, self.rank)
        fitted = self.learn_on(Normalised(factors, edges.ones()), view, seed)
        weights = edges.dots(factors.left, factors.right).clamp(min=0)
        trust = edges.with_values((weights / edges.values).clamp(max=1))
        return replace(fitted, adjacency=edges.with_values(weights), trust=trust)
