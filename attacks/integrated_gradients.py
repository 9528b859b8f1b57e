"""IG-JSMA on the graph's structure."""

from collections.abc import Callable
from dataclasses import dataclass, replace

import torch
from torch import Tensor
from torch.nn.functional import cross_entropy

from attacks.nettack import Nettack
from attacks.targets import Aim, State, TargetAttacker, TargetByTarget, star
from attacks.victims import Victim, presence_gradient
from attacks.white_box import NO_GRADIENT
from elrdgl.adversary.gradients import pair_gradient
from elrdgl.core.settings import Count
from elrdgl.core.view import View
from elrdgl.nn.graph import Graph, NoEdgeListError
from elrdgl.sparse.matrix import SparseMatrix


@dataclass(frozen=True)
class _OnPath:
    """``share A + (1 - share) B``, where B is all ``baseline`` (0 or 1) off the diagonal."""

    adjacency: SparseMatrix
    share: float
    baseline: int

    def __matmul__(self, dense: Tensor) -> Tensor:
        own = self.share * (self.adjacency @ dense)
        return own + (1 - self.share) * (dense.sum(0) - dense) if self.baseline else own


@dataclass(frozen=True, kw_only=True)
class IntegratedGradients(TargetByTarget):
    """Flips a target's pairs with the largest integrated gradients of its loss (Wu et al., 2019).

    An edge is scored along the straight path from the empty graph to A, and a missing edge along
    that from the complete graph, each at ``steps`` points. For a model that works edge by edge,
    only the target's own pairs are complete.

    Attributes:
        steps: the points on a path at which the gradient is taken.
    """

    steps: Count = 20

    def prepare(self, view: View, seed: int) -> TargetAttacker:
        victim = Victim.of(self.model, view, "test", seed)
        if not victim.has_gradient:
            greedy = Nettack(victim=victim.copies[0], degree_test=False).prepare(view, seed)
            return greedy._replace(method="nettack", warnings=NO_GRADIENT)

        def attack(state: State, aim: Aim, count: int) -> State:
            def loss(graph: Graph) -> Tensor:
                logits = victim.pipelines[0](graph)[aim.node]
                error = cross_entropy(logits, view.labels.new_tensor(aim.label))
                return -error if aim.towards else error

            scores = self.scores(victim.clean.with_weights(state.adjacency), aim.node, loss)
            scores[state.closed_to(aim.node)] = -torch.inf
            best = scores.topk(min(count, len(scores)))
            partners = best.indices[best.values > -torch.inf]
            return state.flip_edges(torch.stack([torch.full_like(partners, aim.node), partners], 1))

        return TargetAttacker(attack)

    def scores(self, graph: Graph, target: int, loss: Callable[[Graph], Tensor]) -> Tensor:
        """The rise in ``loss`` that is attributed to the target's flip with each node, (nodes,)."""
        weights, shares = (
            graph.edges.row(target),
            [k / self.steps for k in range(1, self.steps + 1)],
        )

        def by_products(share: float, baseline: int) -> Tensor:
            path = _OnPath(graph.edges, share, baseline)
            gradient = pair_gradient(
                path, graph.nodes.ones, lambda tap: loss(graph.with_weights(tap))
            )
            row = gradient.rows(graph.edges.pairs.new_tensor([target]))[0]
            return row if baseline else row * weights

        def by_edges(share: float, baseline: int) -> Tensor:
            is_edge = block.weights.values.sign()
            presence = is_edge + (1 - share) * (1 - is_edge) if baseline else share * is_edge
            point = replace(block.graph(0 * is_edge), presence=presence.requires_grad_())
            return block.weights.with_values(presence_gradient(loss(point), point)).row(target)

        def mean(gradient: Callable[[float, int], Tensor]) -> Tensor:
            removal, addition = (sum(gradient(share, b) for share in shares) for b in (0, 1))
            return torch.where(weights > 0, -removal, addition) / self.steps

        try:
            return mean(by_products)
        except NoEdgeListError:
            block = star(graph, target)
            return mean(by_edges)
