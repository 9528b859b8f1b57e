"""The attack's settings, and the rounding of its search."""

from dataclasses import dataclass, replace
from functools import partial
from itertools import product
from typing import Literal

import numpy as np
import scipy.sparse as sp
import torch
from torch import Tensor

from attacks.injection.nodes import Profiles, Relaxation, with_blank_nodes
from attacks.injection.search import dealt, rewired, tdgia
from attacks.routes import Proposal, Route, RoutedAttack
from attacks.victims import Victim
from elrdgl.adversary.ascent import likeliest
from elrdgl.adversary.budget import Budget
from elrdgl.core.attack import Flips
from elrdgl.core.dataset import Dataset
from elrdgl.core.defense import Defense
from elrdgl.core.memory import require_memory
from elrdgl.core.node_attacks import InjectionAttack
from elrdgl.core.settings import Positive
from elrdgl.core.view import View
from elrdgl.errors import InputError, NotApplicableError
from elrdgl.progress import phase
from elrdgl.sparse.matrix import SparseMatrix

_BYTES_PER_FEATURE, _BYTES_PER_EDGE = 80, 1000  # of each new node
_NOT_REWIRED = (
    "The model has no usable gradient in its edges, so only a GCN's rewired the new nodes."
)


@dataclass(frozen=True, kw_only=True)
class NodeInjection(RoutedAttack, InjectionAttack):
    """Adds nodes that look like the data, by TDGIA (Zou et al., 2021), and then rewires them.

    Attributes:
        method: "random" links copies of random nodes to random test nodes.
        rewire: go on from TDGIA by PGD on the edges and features together. This step is ours.
        hao: keep new nodes like their neighbours (Chen et al., 2022). By default both ways are
            tried, unless the victim is a plain GCN.
        hao_weight: of that likeness in the loss.
    """

    method: Literal["tdgia", "random"] = "tdgia"
    rewire: bool = True
    hao: bool | None = None
    hao_weight: Positive = 1.0

    @property
    def surrogate(self) -> Defense | str | None:
        return None if self.method == "random" else super().surrogate

    def check(self, dataset: Dataset, budget: float) -> None:
        super().check(dataset, budget)
        width = 0 if dataset.features is None else dataset.features.shape[1]
        each = _BYTES_PER_FEATURE * width + _BYTES_PER_EDGE * self.edges_each(dataset.adjacency)
        require_memory(each * self.count(dataset, budget), self, "a lower budget or degree")
        if isinstance(victim := self.named_victim, Defense):
            try:
                victim.check_view(with_blank_nodes(dataset.view(), 1))
            except NotApplicableError:
                raise
            except InputError as error:  # as for a module with a weight for each node
                raise NotApplicableError(f"with one more node, {error}") from None

    def choose_flips(self, view: View, count: int, seed: int) -> Flips:
        is_futile = self.evades and isinstance(self.model, Defense) and not self.model.uses_edges
        if self.method != "random" and not is_futile:
            return super().choose_flips(view, count, seed)
        targets, degree = self.targets(view, view.test)
        options = dealt(targets[torch.randperm(len(targets), device=view.device)], count, degree)
        features, copied = view.feature_matrix, np.random.randint(view.num_nodes, size=count)
        injected = sp.csr_array((count, 0)) if features is None else features[copied]
        return Flips(self.edges(view, options, torch.ones_like(options)), injected=injected)

    def is_open(self, view: View) -> Tensor:
        """1 where a new edge may end, (nodes,)."""
        budget = self.allowance(view, 0)
        is_open = budget.owned(view.adjacency.ones()[:, 0])
        return is_open if budget.limits is None else is_open * is_open.new_tensor(budget.limits > 0)

    def targets(self, view: View, attacked: Tensor) -> tuple[Tensor, int]:
        """The open nodes among ``attacked``, or all open ones if those are too few; and the degree."""
        is_open, degree = self.is_open(view), self.edges_each(view.adjacency_matrix)
        targets = attacked[is_open[attacked] > 0]
        targets = targets if len(targets) >= degree else is_open.nonzero()[:, 0]
        if not len(targets):
            raise InputError("no node may take another edge. Raise degree_limit.")
        return targets, min(degree, len(targets))

    def retrains(self, view: View) -> bool:
        return self.rewire and super().retrains(view)  # TDGIA itself attacks a fixed model

    def proposals(self, victim: Victim, count: int) -> list[Proposal]:
        ways = (False, True) if self.hao is None and not self.victim_is_gcn else (bool(self.hao),)
        ways = ways if victim.view.has_features else (False,)
        routes = [
            each for each in self.routes(victim) if each.victim.has_gradient or not each.retrains
        ]
        return [partial(self.along, *each, count) for each in product(routes, ways)]

    def along(self, route: Route, hao: bool, count: int) -> Flips:
        view, homophily = route.victim.view, self.hao_weight * hao
        targets, degree = self.targets(view, route.victim.nodes)
        relaxed = Relaxation(replace(route, retrains=False), count, homophily)
        rewires = self.rewire and route.victim.has_gradient
        with phase(0, 0.3 if rewires else 1):
            new = tdgia(relaxed, targets, degree, max(1, self.steps_along(relaxed.route) // 10))
        if rewires:
            relaxed = Relaxation(route, count, homophily) if route.retrains else relaxed
            with phase(0.3, 1):
                new = rewired(relaxed, new, self.is_open(view), degree, self.steps_along(route))
        profiles = Profiles.of(view.feature_matrix, view.device)
        features = profiles.values(profiles.rounded(new.shares)).cpu().numpy()
        method = "tdgia" + " with hao" * hao + ", rewired" * rewires
        edges = self.edges(view, new.options, new.odds)
        warning = _NOT_REWIRED if self.rewire and not rewires else ""
        return Flips(edges, injected=features, method=f"{method} {route.name}", warnings=warning)

    def edges(self, view: View, options: Tensor, odds: Tensor) -> Tensor:
        """The likeliest edges (k, 2) from each new node to its ``options`` that the limits allow."""
        count, degree = len(options), self.edges_each(view.adjacency_matrix)
        new = torch.arange(count, device=view.device)[:, None].expand_as(options) + view.num_nodes
        pairs = torch.stack([options, new], 2).view(-1, 2)
        merged = SparseMatrix.symmetric(pairs, odds.flatten(), view.num_nodes + count)
        limits = self.node_limits(view.adjacency_matrix)
        limits = np.full(view.num_nodes, count) if limits is None else limits
        budget = Budget(count * degree, np.concatenate([limits, np.full(count, degree)]))
        return likeliest(merged, budget)
