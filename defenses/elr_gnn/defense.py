"""Equations 8 to 11: the estimate and a GCN, learned together."""

from dataclasses import dataclass, replace
from typing import Any, Literal, Self

import torch
from torch import Tensor

from defenses.elr_gnn.estimate import Estimate
from defenses.elr_gnn.pruning import Pruner
from defenses.elr_gnn.transform import DEFAULT_EPSILON, DEFAULT_RANK, MAX_EDGES
from elrdgl.core.defense import Relaxation
from elrdgl.core.fitted import Fitted
from elrdgl.core.memory import require_memory
from elrdgl.core.settings import BelowOne, Count, NonNegative
from elrdgl.core.view import View
from elrdgl.nn.gcn import GCNDefense, GCNModel
from elrdgl.nn.optim import Adam, Momentum
from elrdgl.nn.training import Supervisor
from elrdgl.sparse.matrix import SparseMatrix, inverse_power
from elrdgl.sparse.spectral import leading_eigenpairs, resolve_rank

_BYTES_PER_NODE_AND_COLUMN = 60  # without the kept pairs, which max_edges limits
# The settings of best mean validation accuracy over the graphs of Table I.
_WITH_FEATURES: dict[str, Any] = {
    "rank": DEFAULT_RANK,
    "epsilon": DEFAULT_EPSILON,
    "structure_lr": 0.03,
    "lambda_sim": 1e-4,
    "lambda_fr": 2e-3,
    "self_loops": True,
    "straight_through": False,
}
_WITHOUT_FEATURES: dict[str, Any] = {
    "rank": 17,
    "epsilon": 0.067,
    "structure_lr": 1e-4,
    "lambda_sim": 0.15,
    "lambda_fr": 1.9,
    "self_loops": False,
    "straight_through": True,
}


@dataclass(frozen=True, kw_only=True)
class ELRGNN(GCNDefense):
    """A GCN on a low-rank, sparse estimate of the graph that is learned along with it.

    With ``Lambda = U_d S_d^1/2`` from a truncated SVD and B the pruned, normalised
    ``Lambda Lambda^T``, each epoch takes an Adam step on the GCN for ``L_CE``, then an SGD step on
    U_d (nodes, rank) for ``L_CE + lambda_sim ||A - B||^2 + lambda_fr ||Lambda||^2``.

    A setting that is None takes its default for a graph with features, or for one without.

    Attributes:
        landmarks: if set, an approximation: a pair is kept only if one of its nodes has one of
            so many longest rows of Lambda. Time and memory are then linear in the nodes.
    """

    rank: Count | None = None
    epsilon: NonNegative | None = None
    lambda_sim: NonNegative | None = None
    lambda_fr: NonNegative | None = None
    structure_lr: NonNegative | None = None
    hidden: Count = 64
    input_dropout: BelowOne = 0.5
    epochs: Count = 1000
    max_edges: Count = MAX_EDGES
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

    def resolved(self, view: View) -> Self:
        defaults = _WITH_FEATURES if view.has_features else _WITHOUT_FEATURES
        unset = {name: value for name, value in defaults.items() if getattr(self, name) is None}
        unset["rank"] = resolve_rank(self.rank, defaults["rank"], view.num_nodes)
        return replace(self, **unset)

    def check(self, view: View) -> None:
        super().check(view)
        columns = (self.resolved(view).rank or 1) + self.hidden // 2
        needed = _BYTES_PER_NODE_AND_COLUMN * view.num_nodes * columns
        require_memory(needed, self, "a lower rank, or gcn_jaccard", view.device)

    def start(self, view: View, generator: torch.Generator) -> tuple[Tensor, Tensor]:
        """U_d (nodes, rank), which is learned, and the diagonal of ``S_d^1/2``, which is fixed."""
        values, vectors = leading_eigenpairs(view.adjacency, self.rank or 1)
        if self.init == "random":
            torch.nn.init.xavier_normal_(vectors, generator=generator)
        return vectors.requires_grad_(), values.abs().sqrt()

    def pruner(self) -> Pruner:
        return Pruner(self.prune * (self.epsilon or 0.0), self.max_edges, self.landmarks)

    def estimate(
        self, factor: Tensor, adjacency: SparseMatrix, pruner: Pruner
    ) -> tuple[Estimate, Tensor | float]:
        """The normalised estimate, and ``lambda_sim L_Sim + lambda_fr L_Fr``."""
        pruned = Estimate.of(factor, pruner, bool(self.straight_through))
        degrees = adjacency.row_sums()[:, None] if self.degrees == "input" else None
        normalised, terms = pruned.normalised(bool(self.self_loops), degrees), []
        if self.use_sim and self.lambda_sim:
            compared = normalised if self.similarity == "normalised" else pruned
            terms.append((self.lambda_sim, compared.squared_distance(adjacency)))
        if self.use_fr and self.lambda_fr:
            terms.append((self.lambda_fr, factor.flatten().dot(factor.flatten())))
        norms = (weight * (norm if self.squared_norms else norm.sqrt()) for weight, norm in terms)
        return normalised, sum(norms)

    def relax(self, view: View, fitted: Fitted, retrain: bool = False) -> Relaxation:
        """A changed edge is folded into the learned factor, and pruning lets gradients through.

        The initial factor is ``A U_d S_d^-1/2`` up to signs, so a change in A moves it by
        ``(A' - A) U_d S_d^-1/2``.
        """
        respond, edges = self.response(view, fitted, retrain), view.adjacency
        values, vectors = leading_eigenpairs(edges, len(fitted.weights["roots"]))
        fold = vectors * values.sign() * inverse_power(values.abs())
        base = fitted.weights["vectors"] * fitted.weights["roots"] - edges @ fold
        smooth = replace(self.resolved(view), straight_through=True, use_sim=False, use_fr=False)

        def logits(adjacency: SparseMatrix) -> Tensor:
            estimate = smooth.estimate(base + adjacency @ fold, adjacency, smooth.pruner())[0]
            return respond(estimate)

        return logits

    def infer(self, view: View, fitted: Fitted, attacked: View) -> Tensor:
        return self.relax(view, fitted)(attacked.adjacency)

    def learn(self, view: View, seed: int) -> Fitted:
        return self.resolved(view)._learn(view, seed)

    def _learn(self, view: View, seed: int) -> Fitted:
        generator = torch.Generator(view.device).manual_seed(seed)
        model = GCNModel(self, view, generator)
        vectors, roots = self.start(view, generator)
        adam = Adam(model.parameters(), self.lr, self.weight_decay)
        sgd = Momentum(vectors, self.structure_lr or 0.0)
        weights = dict(model.named_parameters("model"), vectors=vectors, roots=roots)
        supervisor = Supervisor(view, weights)
        adjacency, features, pruner = view.adjacency, view.inputs, self.pruner()

        for _ in supervisor.epochs(self.epochs, self.patience):
            estimate, penalty = self.estimate(vectors * roots, adjacency, pruner)
            fixed = estimate.weights.detach()
            if self.update == "joint":
                with torch.no_grad():
                    supervisor.judge(model(fixed, features))
                loss = supervisor.loss(model(estimate, features, noisy=True)) + penalty
                gradient, *gradients = torch.autograd.grad(loss, [vectors, *adam.parameters])
                adam.step(gradients)
            else:
                adam.minimise(supervisor.loss(model(fixed, features, noisy=True)))
                # Frozen, the weights spare the backward pass a product.
                logits = model.requires_grad_(False)(estimate, features)
                model.requires_grad_(True)
                supervisor.judge(logits)
                (gradient,) = torch.autograd.grad(supervisor.loss(logits) + penalty, vectors)
            sgd.step(gradient)

        best = supervisor.best()
        estimate = Estimate.of(best.weights["vectors"] * roots, self.pruner())
        trust = (estimate.weights_on(adjacency) / adjacency.values).clamp(max=1)
        return replace(best, adjacency=estimate.matrix(), trust=adjacency.with_values(trust))
