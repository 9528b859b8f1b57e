"""The coarse estimate, as a DGL transform."""

from dataclasses import dataclass

import dgl

from defenses.elr_gnn.estimate import Estimate
from defenses.elr_gnn.pruning import Pruner
from elrdgl.core.graphs import reweighted, to_matrix
from elrdgl.core.settings import Count, NonNegative, Settings
from elrdgl.sparse.spectral import leading_eigenpairs, resolve_rank

DEFAULT_RANK = 64
DEFAULT_EPSILON = 0.01
MAX_EDGES = 30_000_000


@dataclass(frozen=True, kw_only=True)
class LowRankEstimate(Settings, dgl.BaseTransform):
    """Replaces the edges by ``prune(U_d S_d U_d^T)``, from a truncated SVD (equations 3 to 5).

    The weights are in ``edata["weight"]`` and node data is kept. With ``normalise``, self-loops
    are added and equation 6 is applied, which suits ``GraphConv(norm="none")``.
    """

    rank: Count | None = None
    epsilon: NonNegative = DEFAULT_EPSILON
    normalise: bool = True
    max_edges: Count = MAX_EDGES

    def __call__(self, graph: dgl.DGLGraph) -> dgl.DGLGraph:
        rank = resolve_rank(self.rank, DEFAULT_RANK, graph.num_nodes())
        values, vectors = leading_eigenpairs(to_matrix(graph), rank)
        pruner = Pruner(self.epsilon, self.max_edges)
        matrix = Estimate.of(vectors * values.abs().sqrt(), pruner).matrix()
        if self.normalise:
            matrix = matrix.with_loops().normalised()
        return reweighted(graph, matrix.to_scipy())
