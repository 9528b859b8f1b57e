"""The low-rank estimate as a transform: straight from the SVD, and as ELR-GNN learns it."""

from dataclasses import dataclass

from torch import Tensor

from defenses.elr_gnn.estimate import Estimate
from defenses.elr_gnn.pruning import Pruner
from elrdgl.core.settings import Count, NonNegative
from elrdgl.nn.graph import Graph, Nodes
from elrdgl.nn.model import Learned
from elrdgl.nn.transform import Transform, WeightKind
from elrdgl.sparse.differentiable_svd import Eigenspace
from elrdgl.sparse.matrix import inverse_power
from elrdgl.sparse.spectral import resolve_rank

DEFAULT_RANK = 64
DEFAULT_EPSILON = 0.01


@dataclass(frozen=True, kw_only=True)
class LowRankEstimate(Transform):
    """Replaces the edges by ``prune(U_d S_d U_d^T)``, from a truncated SVD (equations 3 to 5).

    With ``normalise``, self-loops are added and equation 6 is applied, which suits
    ``GraphConv(norm="none")``.

    Attributes:
        rank: d, the singular values that are kept; by default 64, or fewer on a small graph.
        epsilon: the least entry that survives pruning.
        normalise: whether to add self-loops and normalise.
        max_edges: fail if more pairs than this survive.
    """

    rank: Count | None = None
    epsilon: NonNegative = DEFAULT_EPSILON
    normalise: bool = True
    max_edges: Count | None = None

    @property
    def weight_kind(self) -> WeightKind:
        return "normalised" if self.normalise else "plain"

    def check(self, nodes: Nodes) -> None:
        resolve_rank(self.rank, DEFAULT_RANK, nodes.size)

    def eigenspace(self, graph: Graph) -> Eigenspace:
        return Eigenspace.of(graph.matrix, resolve_rank(self.rank, DEFAULT_RANK, graph.nodes.size))

    def transform(self, graph: Graph) -> Graph:
        estimate = Estimate.of(self.eigenspace(graph).root(), Pruner(self.epsilon, self.max_edges))
        return graph.with_weights(
            estimate.normalised(self_loops=True) if self.normalise else estimate, self.normalise
        )


class LearnedEstimate(Learned):
    """``Lambda = vectors * roots`` begins as the factor of a ``LowRankEstimate``, and is trained.

    That first factor is ``A U_d sign(S_d) S_d^-1/2``, or ``A @ fold``. On another graph, each
    node's row therefore moves by the change in its row of that product.
    """

    vectors: Tensor
    roots: Tensor
    fold: Tensor
    first_factor: Tensor

    def __init__(
        self,
        first: LowRankEstimate,
        landmarks: int | None,
        self_loops: bool,
        input_degrees: bool,
    ) -> None:
        super().__init__()
        self.first, self.self_loops, self.input_degrees = first, self_loops, input_degrees
        self.pruner = Pruner(first.epsilon, first.max_edges, landmarks)

    def start(self, graph: Graph) -> Tensor:
        """Take the SVD. Gives U_d (nodes, rank), with its gradient in the graph."""
        space = self.first.eigenspace(graph)
        root, inverse_roots = space.root(), inverse_power(space.values.abs())
        self.keep(
            vectors=space.vectors.clone(),
            roots=space.values.abs().sqrt(),
            fold=space.vectors * space.values.sign() * inverse_roots,
            first_factor=root,
        )
        return root * inverse_roots

    def estimate(self, factor: Tensor, graph: Graph, straight_through: bool) -> Estimate:
        """Pruned and normalised."""
        degrees = graph.matrix.row_sums()[:, None] if self.input_degrees else None
        return Estimate.of(factor, self.pruner, straight_through).normalised(
            self.self_loops, degrees
        )

    def factor(self, graph: Graph) -> Tensor:
        learned = graph.nodes.gather(self.vectors * self.roots - self.first_factor)
        return learned + graph.matrix @ graph.nodes.gather(self.fold)

    def forward(self, graph: Graph) -> Graph:
        # Pruning has no gradient, so an attack's passes straight through it.
        estimate = self.estimate(self.factor(graph), graph, graph.requires_grad)
        return graph.with_weights(estimate, is_normalised=True)
