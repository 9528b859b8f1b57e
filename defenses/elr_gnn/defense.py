"""ELR-GNN's settings, and its three parts: the learned estimate, a GCN and their trainer."""

from dataclasses import dataclass, replace
from typing import Any, Literal, Self, cast

from defenses.elr_gnn.estimate import Estimate
from defenses.elr_gnn.objective import Objective
from defenses.elr_gnn.search import defaults, search
from defenses.elr_gnn.training import Alternation, Joint
from defenses.elr_gnn.transform import LearnedEstimate, LowRankEstimate
from elrdgl.core.fitted import Fitted
from elrdgl.core.memory import require_memory
from elrdgl.core.settings import BelowOne, Count, NonNegative
from elrdgl.core.view import View
from elrdgl.nn.defense import EdgeScores
from elrdgl.nn.gcn import GCNDefense
from elrdgl.nn.graph import Graph
from elrdgl.nn.model import Pipeline
from elrdgl.nn.training import Trainer
from elrdgl.sparse.spectral import resolve_rank

_BYTES_PER_NODE_AND_COLUMN = 60
_BYTES_PER_NODE_FOR_PAIRS = 5000


@dataclass(frozen=True, kw_only=True)
class ELRGNN(GCNDefense):
    """A GCN on a low-rank, sparse estimate of the graph that is learned along with it.

    With ``Lambda = U_d S_d^1/2`` from a truncated SVD and B the pruned, normalised
    ``Lambda Lambda^T``, each epoch takes an Adam step on the GCN for ``L_CE``, then an SGD step on
    U_d (nodes, rank) for ``L_CE + lambda_sim ||A - B||^2 + lambda_fr ||Lambda||^2``.

    Without a rank, each fit chooses that and the other settings that are None on its validation
    nodes; ``fitted.defense`` has them. With one, the others take fixed defaults.

    Attributes:
        rank: d, the singular values that are kept.
        epsilon: the least entry of ``Lambda Lambda^T`` that survives pruning.
        lambda_sim, lambda_fr: the weights of the distance from the input, and of Lambda's norm.
        structure_lr: the learning rate of U_d.
        max_edges: fail if more pairs than this survive pruning; by default 30 million, or 120 a node.
        stop_at_edges: if set, training ends once more pairs than this survive.
        landmarks: if set, an approximation: a pair is kept only if one of its nodes has one of
            so many longest rows of Lambda. Time and memory are then linear in the nodes.
        use_sim, use_fr, prune: false is an ablation, without that term or without pruning.
        init: U_d starts from the SVD, or as an ablation at random.
        update: the GCN and U_d step in turn, or as an ablation together.
        self_loops: whether I is added before normalising.
        degrees: whose degrees normalise the estimate: its own, or the input's.
        similarity: whether A is compared with the estimate after normalising, or before.
        squared_norms: whether both norms are squared, as in the paper's equations.
        straight_through: whether pruned entries have a gradient.
    """

    rank: Count | None = None
    epsilon: NonNegative | None = None
    lambda_sim: NonNegative | None = None
    lambda_fr: NonNegative | None = None
    structure_lr: NonNegative | None = None
    hidden: Count = 64
    input_dropout: BelowOne = 0.5
    epochs: Count = 1000
    max_edges: Count | None = None
    stop_at_edges: Count | None = None
    landmarks: Count | None = None

    # The five ablations of Table III.
    use_sim: bool = True
    use_fr: bool = True
    prune: bool = True
    init: Literal["svd", "random"] = "svd"
    update: Literal["alternating", "joint"] = "alternating"

    # Where the paper can be read in more than one way; see docs/elr-gnn.md.
    self_loops: bool | None = None
    degrees: Literal["estimate", "input"] = "estimate"
    similarity: Literal["normalised", "unnormalised"] = "normalised"
    squared_norms: bool = True
    straight_through: bool | None = None

    def filled(self, settings: dict[str, Any]) -> Self:
        """With those of ``settings`` that are not set yet."""
        return replace(self, **{k: v for k, v in settings.items() if getattr(self, k) is None})

    def with_defaults(self, view: View) -> Self:
        usual = defaults(view)
        return self.filled(usual | {"rank": resolve_rank(self.rank, usual["rank"], view.num_nodes)})

    def resolved(self, view: View) -> Self:
        # A search must see the graph as it is after an attack, so it waits for the fit.
        return self if self.rank is None else self.with_defaults(view)

    def tuned(self, view: View, seed: int) -> Self:
        if self.rank is not None:
            return self.resolved(view)
        return cast(Self, search(self, view.training, seed))

    def check(self, view: View) -> None:
        super().check(view)
        columns = (self.with_defaults(view).rank or 1) + self.hidden // 2
        needed = view.num_nodes * (_BYTES_PER_NODE_AND_COLUMN * columns + _BYTES_PER_NODE_FOR_PAIRS)
        require_memory(needed, self, "a lower rank, or gcn_jaccard", view.device)

    def build_transform(self) -> LearnedEstimate:
        epsilon = self.prune * (self.epsilon or 0.0)
        first = LowRankEstimate(rank=self.rank, epsilon=epsilon, max_edges=self.max_edges)
        return LearnedEstimate(
            first, self.landmarks, bool(self.self_loops), self.degrees == "input"
        )

    @property
    def objective(self) -> Objective:
        return Objective(
            lambda_sim=self.use_sim * (self.lambda_sim or 0.0),
            lambda_fr=self.use_fr * (self.lambda_fr or 0.0),
            compares_normalised=self.similarity == "normalised",
            squared_norms=self.squared_norms,
            has_own_degrees=self.degrees == "estimate",
        )

    def build_trainer(self, pipeline: Pipeline, view: View) -> Trainer:
        return (Joint if self.update == "joint" else Alternation)(self, pipeline, view)

    def retrainer(self, view: View, fitted: Fitted) -> Trainer:
        if self.rank is not None:
            return super().retrainer(view, fitted)
        return replace(cast(Self, fitted.defense), epochs=self.epochs).retrainer(view, fitted)

    def edge_scores(self, pipeline: Pipeline, graph: Graph) -> EdgeScores:
        """The estimate before normalisation, and the share of each edge's weight that it keeps."""
        transform, edges = cast(LearnedEstimate, pipeline.transform), graph.matrix
        estimate = Estimate.of(transform.factor(graph), transform.pruner)
        trust = (estimate.weights_on(edges) / edges.values).clamp(max=1)
        return estimate.to_matrix(), edges.with_values(trust)
