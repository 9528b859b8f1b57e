"""Learns a dense graph that is close to the input, sparse, of low rank and smooth in the features."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import cast

from torch import Tensor

from elrdgl.adversary.gradients import pair_gradient
from elrdgl.core.fitted import Fitted
from elrdgl.core.memory import require_memory
from elrdgl.core.settings import Count, NonNegative, Positive
from elrdgl.core.view import View
from elrdgl.errors import NotApplicableError
from elrdgl.nn.defense import EdgeScores, HeldTransform
from elrdgl.nn.gcn import GCNDefense
from elrdgl.nn.graph import Graph, Nodes
from elrdgl.nn.model import Learned, Pipeline
from elrdgl.nn.optim import Momentum
from elrdgl.nn.training import EarlyStopping, Trainer, overwrite
from elrdgl.sparse.matrix import Operator, SparseMatrix, Sum
from elrdgl.sparse.spectral import shrink_spectrum

_BYTES_PER_PAIR = 40
_DEGREE_FLOOR = 1e-3


@dataclass(frozen=True)
class _Symmetric:
    matrix: Tensor

    def __matmul__(self, dense: Tensor) -> Tensor:
        # BLAS is about twice as fast with the thin factor on the left.
        return (dense.T @ self.matrix).T.contiguous()


class LearnedStructure(Learned):
    """S, carried over to another graph: an edge that has gone takes its entry of S with it, and a
    new one adds its own weight. On the graph that S was learned from, the result is S.
    """

    pairs: Tensor
    values: Tensor
    edge_pairs: Tensor
    edge_shares: Tensor

    def take(self, structure: Tensor, edges: SparseMatrix) -> None:
        """Keep S (nodes, nodes): on the ``edges`` as a share of their weights, and the rest."""
        upper, ends = structure.triu(), tuple(edges.pairs.T)
        self.keep(edge_pairs=edges.pairs, edge_shares=upper[ends] / edges.values)
        upper[ends] = 0
        self.keep(pairs=upper.nonzero(), values=upper[upper != 0])

    def parts(self, graph: Graph) -> tuple[SparseMatrix, SparseMatrix]:
        """The share of each edge's weight that stays, and the entries off the old edges."""
        shares, rest = graph.nodes.memo(_renumbered, self)
        return graph.edges.with_values(shares.at(graph.edges.pairs, absent=1)), rest

    def forward(self, graph: Graph) -> Graph:
        return graph.memo(_carried_over, self)


def _renumbered(nodes: Nodes, structure: LearnedStructure) -> tuple[SparseMatrix, SparseMatrix]:
    size = nodes.trained_on or nodes.size
    return (
        nodes.renumber(SparseMatrix.symmetric(structure.edge_pairs, structure.edge_shares, size)),
        nodes.renumber(SparseMatrix.symmetric(structure.pairs, structure.values, size)),
    )


def _carried_over(graph: Graph, structure: LearnedStructure) -> Graph:
    shares, rest = structure.parts(graph)
    return graph.with_weights(Sum(shares.with_values(shares.values * graph.matrix.values), rest))


def add_smoothness_gradient(out: Tensor, structure: Tensor, gram: Tensor, weight: float) -> Tensor:
    """``out += weight d/dS tr(X^T R (D - S) R X)``, for ``gram = X X^T`` and ``R = (D + 1e-3)^-1/2``.

    The part that comes through the degrees is returned instead: a vector c (nodes,) that stands
    for ``(c_i + c_j) / 2``.
    """
    roots = (structure.sum(1) + _DEGREE_FLOOR).rsqrt()
    scaled = gram * roots
    out.addcmul_(scaled, roots[:, None], value=-weight)
    pull = scaled.mul_(structure).sum(1)
    return weight * (_DEGREE_FLOOR * gram.diagonal() * roots**4 + pull * roots**3)


@dataclass(frozen=True, kw_only=True)
class ProGNN(GCNDefense):
    """Alternates a GCN with proximal steps on a dense, symmetric graph S (Jin et al., 2020).

    S (nodes, nodes) minimises ``||S - A||_F + alpha ||S||_1 + beta ||S||_* + gamma L_CE +
    lambda_smooth tr(X^T L X)`` within [0, 1]. The nuclear norm's step is an eigendecomposition.

    Attributes:
        nuclear_every: above 1, an approximation: that step comes this rarely, and this many times
            as long.
        alpha, beta: the weights of sparsity, ``||S||_1``, and of low rank, ``||S||_*``.
        gamma: the weight of the GCN's loss.
        lambda_smooth: the weight of the features' smoothness over S.
        structure_lr: the learning rate of S.
        gcn_steps: the GCN's steps for each step on S.
    """

    alpha: NonNegative = 5e-4
    beta: NonNegative = 1.5
    gamma: NonNegative = 1.0
    lambda_smooth: NonNegative = 1e-3
    structure_lr: Positive = 0.01
    gcn_steps: Count = 2
    nuclear_every: Count = 1
    lr: Positive = 5e-4
    epochs: Count = 1000

    def check(self, view: View) -> None:
        if self.lambda_smooth and not view.has_features:
            raise NotApplicableError("Pro-GNN's smoothness needs node features; use pro_gnn_fs.")
        require_memory(_BYTES_PER_PAIR * view.num_nodes**2, self, "elr_gnn", view.device)

    def build_transform(self) -> LearnedStructure:
        return LearnedStructure()

    def train(self, pipeline: Pipeline, view: View) -> Fitted:
        gcn = Trainer(self, Pipeline(None, pipeline.model), view)
        observed, graph = view.adjacency.to_dense(), view.model_graph
        gram = view.inputs @ view.features.T if self.lambda_smooth else None
        structure, chosen = observed.clone(), observed.clone()
        ceiling = max(1.0, float(observed.max()))
        sgd = Momentum([structure], self.structure_lr)
        stopping = EarlyStopping(view, pipeline.state_dict())

        def loss(adjacency: Operator) -> Tensor:
            logits = pipeline.model.train(False)(graph.with_weights(adjacency))
            overwrite(chosen, structure, stopping.observe(logits, error := gcn.criterion(logits)))
            return self.gamma * error

        for epoch in stopping.epochs(self.epochs, self.patience):
            sgd.step([self.smooth_gradient(structure, observed, gram, graph.nodes.ones, loss)])
            if self.beta and epoch % self.nuclear_every == 0:
                shrink_spectrum(structure, self.nuclear_every * self.structure_lr * self.beta)
            # The l1 step and the projection in one: both take a negative entry to 0.
            structure.sub_(self.structure_lr * self.alpha).clamp_(0, ceiling)
            current = graph.with_weights(_Symmetric(structure))
            for _ in range(self.gcn_steps):
                gcn.adam.minimise(gcn.loss(current))
        loss(_Symmetric(structure))

        best = stopping.best()
        pipeline.load_state_dict(best.weights)
        cast(LearnedStructure, pipeline.transform).take(chosen, view.adjacency)
        return best

    def retrainer(self, view: View, fitted: Fitted) -> Trainer:
        """Learning S takes N^3 an epoch, so an attack retrains only the GCN, at the usual rate."""
        held = HeldTransform(defense=self, weight_decay=self.weight_decay, epochs=self.epochs)
        return held.retrainer(view, fitted)

    def edge_scores(self, pipeline: Pipeline, graph: Graph) -> EdgeScores:
        shares, rest = cast(LearnedStructure, pipeline.transform).parts(graph)
        whole = rest.plus(shares.pairs, shares.values * graph.matrix.values).without_zeros()
        return whole, shares.with_values(shares.values.clamp(max=1))

    def smooth_gradient(
        self,
        structure: Tensor,
        observed: Tensor,
        gram: Tensor | None,
        ones: Tensor,
        loss: Callable[[Operator], Tensor],
    ) -> Tensor:
        """The gradient in S of the differentiable terms, made symmetric."""
        gradient = structure - observed
        gradient /= gradient.flatten().dot(gradient.flatten()).sqrt().clamp(min=1e-12)
        by_pair = pair_gradient(_Symmetric(structure), ones, loss)
        if gram is not None:
            by_degree = add_smoothness_gradient(gradient, structure, gram, self.lambda_smooth)
            by_pair = replace(by_pair, own=by_pair.own + by_degree)
        left, right = by_pair.factors
        return gradient.addmm_(left, right.T, alpha=0.5)


@dataclass(frozen=True, kw_only=True)
class ProGNNFS(ProGNN):
    """Pro-GNN without its feature smoothness (Jin et al., 2020)."""

    lambda_smooth: NonNegative = 0.0
