"""The new nodes while they are optimised: each has a quota of edges, and one of sparse features."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np
import scipy.sparse as sp
import torch
from torch import Tensor
from torch.nn.functional import cosine_similarity

from attacks.routes import Route
from elrdgl.core.attack import Flips
from elrdgl.core.feature_ranges import FeatureRanges
from elrdgl.core.view import View
from elrdgl.nn.graph import Graph
from elrdgl.nn.model import Criterion
from elrdgl.sparse.matrix import SparseMatrix
from elrdgl.sparse.pattern import Layout, Pattern

_CONTENDERS = 6  # times a quota: so many entries of a row may have a probability
_BISECTIONS = 14


def within_quota(values: Tensor, quota: int) -> Tensor:
    """The nearest probabilities to ``values`` (rows, k) whose rows sum to ``quota``."""
    if quota == 0:
        return torch.zeros_like(values)
    top = values.topk(min(_CONTENDERS * quota, values.shape[1]))
    low, high = top.values[:, quota - 1, None] - 1, top.values[:, :1]
    for _ in range(_BISECTIONS):
        middle = (low + high) / 2
        fits = (top.values - middle).clamp_(0, 1).sum(1, keepdim=True) <= quota
        low, high = low.where(fits, middle), middle.where(fits, high)
    return torch.zeros_like(values).scatter_(1, top.indices, (top.values - high).clamp_(0, 1))


def _top(odds: Tensor, quota: int) -> Tensor:
    """1 at the ``quota`` largest ``odds`` (rows, k) of each row."""
    return torch.zeros_like(odds).scatter_(1, odds.topk(quota).indices, 1)


@dataclass(frozen=True, eq=False)
class Profiles:
    """The features that a new node may have: ``start + shares * (end - start)``, (features,).

    A sparse column goes from 0 to its largest value, and a node has ``quota`` of those, as many as
    a real one has on average. Any other column goes from its least value to its greatest.
    """

    start: Tensor
    end: Tensor
    sparse: Tensor
    quota: int

    @classmethod
    def of(cls, features: sp.csr_array | None, device: torch.device) -> Self:
        if features is None:
            nothing = torch.empty(0, device=device)
            return cls(nothing, nothing, nothing.long(), 0)
        ranges = FeatureRanges.of(features)
        is_sparse = ranges.is_sparse & (ranges.low <= 0) & (ranges.high >= 0)
        start = np.where(is_sparse, 0, ranges.low)
        end = np.where(is_sparse & (-ranges.low > ranges.high), ranges.low, ranges.high)
        quota = round(ranges.row_counts.mean()) - (ranges.is_sparse & ~is_sparse).sum()
        first, last, sparse = (
            torch.tensor(part, device=device) for part in (start, end, np.flatnonzero(is_sparse))
        )
        return cls(first, last, sparse, int(np.clip(quota, 0, len(sparse))))

    @property
    def filled(self) -> int:
        """How many features a new node has."""
        return self.quota + len(self.start) - len(self.sparse)

    def values(self, shares: Tensor) -> Tensor:
        return torch.lerp(self.start, self.end, shares)

    def project(self, shares: Tensor) -> Tensor:
        sparse = within_quota(shares.index_select(1, self.sparse), self.quota)
        return shares.clamp(0, 1).index_copy_(1, self.sparse, sparse)

    def rounded(self, shares: Tensor) -> Tensor:
        sparse = _top(shares.index_select(1, self.sparse), self.quota)
        return shares.index_copy(1, self.sparse, sparse)


@dataclass(frozen=True, eq=False)
class NewNodes:
    """Their possible neighbours and features.

    Attributes:
        options, odds: (new nodes, k) old nodes, and the probability of an edge to each.
        shares: (new nodes, features); see ``Profiles``.
    """

    options: Tensor
    odds: Tensor
    shares: Tensor


def with_blank_nodes(view: View, count: int) -> View:
    """With ``count`` more nodes, which have neither edges nor features."""
    width = 0 if view.feature_matrix is None else view.feature_matrix.shape[1]
    return view.perturbed(Flips(injected=sp.csr_array((count, width))).perturbation())


class Relaxation:
    """The graph with ``count`` new nodes as ``route`` takes it, and the gradient in those.

    ``homophily`` is the weight of HAO's term: the mean cosine between a new node's features and
    the normalised sum of its neighbours' (Chen et al., 2022).
    """

    def __init__(self, route: Route, count: int, homophily: float) -> None:
        view, self.route, self.homophily = route.victim.view, route, homophily
        self.view = with_blank_nodes(view, count)
        self.old, self.clean = route.graph(view), route.graph(self.view)
        self.profiles = Profiles.of(self.old.nodes.matrix, view.device)
        self.ids = torch.arange(count, device=view.device) + view.num_nodes
        self._options: Tensor | None = None

    def graph(self, new: NewNodes) -> Graph:
        """Its variable is the odds and then the shares, flattened."""
        if new.options is not self._options:
            self._list_edges(new.options)
        source = torch.cat([new.odds.flatten(), new.shares.flatten()]).requires_grad_()
        odds, shares = source.split([new.odds.numel(), new.shares.numel()])
        presence, nodes = self._is_old.index_add(0, self._places, odds), self.clean.nodes
        if len(shares):
            old, values = self.old.features, self.profiles.values(shares.view_as(new.shares))
            nodes = nodes.with_features(
                torch.cat([old, values])
                if isinstance(old, Tensor)
                else SparseMatrix(self._stacked, torch.cat([old.values, values.flatten()]))
            )
        return Graph(self._weights, nodes, presence, source=source)

    def _list_edges(self, options: Tensor) -> None:
        edges, ends = self.old.edges, self.ids[:, None].expand_as(options)
        pairs = torch.cat([edges.pairs, torch.stack([options, ends], 2).view(-1, 2)])
        pattern, place = Pattern.of_pairs(pairs, self.view.num_nodes)
        old, self._places = place.split([len(edges.pattern), options.numel()])
        weights = edges.values.new_ones(len(pattern)).index_copy_(0, old, edges.values)
        self._weights = SparseMatrix(replace(pattern, mostly_zero=True), weights, Layout.SYMMETRIC)
        self._is_old, self._options = torch.zeros_like(weights).index_fill_(0, old, 1), options

    @cached_property
    def _stacked(self) -> Pattern:
        """That of the old features, over a full row for each new node."""
        old, count = self.old.nodes.sparse.pattern, len(self.ids)
        size, width = old.shape
        offsets = torch.cat([old.offsets, len(old) + width * (self.ids - size + 1)])
        columns = torch.arange(width, device=self.ids.device).repeat(count)
        return Pattern(offsets, torch.cat([old.columns, columns]), (size + count, width), True)

    def gradients(self, new: NewNodes, loss: Criterion, step: int) -> tuple[Tensor, Tensor]:
        """In the odds and in the shares."""
        gradient = self.route.gradient(self.view, self.graph(new), loss, step)
        in_odds, in_shares = gradient.split([new.odds.numel(), new.shares.numel()])
        in_odds, in_shares = in_odds.view_as(new.odds), in_shares.view_as(new.shares)
        if not self.homophily:
            return in_odds, in_shares
        odds, shares = (each.detach().requires_grad_() for each in (new.odds, new.shares))
        likeness = cosine_similarity(self.profiles.values(shares), self._around(new.options, odds))
        more = torch.autograd.grad(self.homophily * likeness.mean(), [odds, shares])
        return in_odds + more[0], in_shares + more[1]

    def _around(self, options: Tensor, odds: Tensor) -> Tensor:
        """The sum of each new node's neighbours' features over their root degrees."""
        weights = (odds * (self.old.edges.counts() + 1).rsqrt()[options]).flatten()
        rows = self.old.nodes.sparse.take_rows(options.flatten())
        places = rows.pattern.rows // options.shape[1] * rows.shape[1] + rows.pattern.columns
        total = weights.new_zeros(len(options) * rows.shape[1])
        return total.index_add(0, places, rows.values * weights[rows.pattern.rows]).view(
            len(odds), -1
        )
