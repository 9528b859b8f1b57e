"""Learns a dense graph that is close to the input, sparse, of low rank and smooth in the features."""

from collections.abc import Callable
from dataclasses import dataclass, replace

import torch
from torch import Tensor

from elrdgl.adversary.gradients import pair_gradient
from elrdgl.core.defense import Defense
from elrdgl.core.fitted import Fitted
from elrdgl.core.memory import require_memory
from elrdgl.core.settings import Count, NonNegative, Positive
from elrdgl.core.view import View
from elrdgl.errors import NotApplicableError
from elrdgl.nn.gcn import GCNDefense, GCNModel, Normalised
from elrdgl.nn.optim import Adam, Momentum
from elrdgl.nn.training import Supervisor
from elrdgl.sparse.matrix import Operator, SparseMatrix
from elrdgl.sparse.pattern import Layout, Pattern
from elrdgl.sparse.spectral import shrink_spectrum

_BYTES_PER_PAIR = 40
_DEGREE_FLOOR = 1e-3


@dataclass(frozen=True)
class _Symmetric:
    matrix: Tensor

    def __matmul__(self, dense: Tensor) -> Tensor:
        # BLAS is about twice as fast with the thin factor on the left.
        return (dense.T @ self.matrix).T.contiguous()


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

    infer = Defense.infer  # S is all that it knows of the graph

    def learn(self, view: View, seed: int) -> Fitted:
        model = GCNModel(self, view, torch.Generator(view.device).manual_seed(seed))
        observed, features, ones = view.adjacency.to_dense(), view.inputs, view.adjacency.ones()
        gram = features @ view.features.T if self.lambda_smooth else None
        structure = observed.clone()
        adam, sgd = (
            Adam(model.parameters(), self.lr, self.weight_decay),
            Momentum(structure, self.structure_lr),
        )
        supervisor = Supervisor(view, dict(model.named_parameters("model")))
        chosen, ceiling = structure.clone(), max(1.0, float(observed.max()))

        def loss(normalised: Operator) -> Tensor:
            logits = model(normalised, features)
            if supervisor.judge(logits):
                chosen.copy_(structure)
            return self.gamma * supervisor.loss(logits)

        for epoch in supervisor.epochs(self.epochs, self.patience):
            sgd.step(self.smooth_gradient(structure, observed, gram, loss))
            if self.beta and epoch % self.nuclear_every == 0:
                shrink_spectrum(structure, self.nuclear_every * self.structure_lr * self.beta)
            # The l1 step and the projection in one: both take a negative entry to 0.
            structure.sub_(self.structure_lr * self.alpha).clamp_(0, ceiling)
            normalised = Normalised(_Symmetric(structure), ones)
            for _ in range(self.gcn_steps):
                adam.minimise(supervisor.loss(model(normalised, features, noisy=True)))
        loss(normalised)

        rows, columns = chosen.triu().nonzero(as_tuple=True)
        pattern = Pattern.from_rows(rows, columns, view.adjacency.shape)
        edges, learned = (
            view.adjacency,
            SparseMatrix(pattern, chosen[rows, columns], Layout.SYMMETRIC),
        )
        trust = edges.with_values((chosen[tuple(edges.pairs.T)] / edges.values).clamp(max=1))
        return replace(supervisor.best(), adjacency=learned, trust=trust)

    def smooth_gradient(
        self,
        structure: Tensor,
        observed: Tensor,
        gram: Tensor | None,
        loss: Callable[[Operator], Tensor],
    ) -> Tensor:
        """The gradient in S of the differentiable terms, made symmetric."""
        gradient = structure - observed
        gradient /= gradient.flatten().dot(gradient.flatten()).sqrt().clamp(min=1e-12)
        by_pair = pair_gradient(_Symmetric(structure), structure.new_ones(len(structure), 1), loss)
        if gram is not None:
            by_degree = add_smoothness_gradient(gradient, structure, gram, self.lambda_smooth)
            by_pair = replace(by_pair, own=by_pair.own + by_degree)
        left, right = by_pair.factors
        return gradient.addmm_(left, right.T, alpha=0.5)


@dataclass(frozen=True, kw_only=True)
class ProGNNFS(ProGNN):
    """Pro-GNN without its feature smoothness (Jin et al., 2020)."""

    lambda_smooth: NonNegative = 0.0
