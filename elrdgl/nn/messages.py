"""Message passing over directed edges that exist with a probability.

Where each probability is 0 or 1, every result is that of the graph with just the edges of
probability 1. In between it is smooth, to any order.
"""

from dataclasses import dataclass, replace
from functools import cached_property
from math import log
from weakref import WeakKeyDictionary

import torch
from torch import Tensor

from elrdgl.nn.graph import Graph
from elrdgl.sparse.matrix import SparseMatrix
from elrdgl.sparse.pattern import Pattern
from elrdgl.sparse.primitives import peaks

_LARGEST_EXPONENT = 30.0


def _column(values: Tensor, like: Tensor) -> Tensor:
    """``values`` (k,), shaped to scale the rows of ``like`` (k, ...)."""
    return values.to(like.dtype).view(-1, *[1] * (like.ndim - 1))


@dataclass(frozen=True, eq=False)
class EdgeList:
    """Edge e goes from ``sources[e]`` to ``targets[e]``, and exists with ``presence[e]``.

    Attributes:
        size: the number of nodes; in a block, of those that are targets.
        compressed: a row of sources for each target, if the edges are in that order.
    """

    sources: Tensor
    targets: Tensor
    size: int
    presence: Tensor | None = None
    compressed: Pattern | None = None

    def __len__(self) -> int:
        return len(self.sources)

    @cached_property
    def _rows(self) -> tuple[Pattern, Tensor | None]:
        """``compressed``, and each entry's edge unless they are in order."""
        if self.compressed is not None:
            return self.compressed, None
        rows, order = self.targets.sort(stable=True)
        pattern = Pattern.from_rows(rows, self.sources[order], (self.size, self.size))
        return replace(pattern, mostly_zero=self.presence is not None), order

    def block(self, nodes: Tensor) -> tuple["EdgeList", Tensor]:
        """The edges that end in ``nodes`` (k,), all of which exist, and the nodes that they start at.

        As in DGL's blocks, each end is numbered among its own kind, and targets lead the sources.
        """
        pattern, _ = self._rows[0].take_rows(nodes)
        is_other = nodes.new_zeros(self.size, dtype=torch.bool).index_fill_(
            0, pattern.columns, True
        )
        senders = torch.cat([nodes, is_other.index_fill_(0, nodes, False).nonzero()[:, 0]])
        places = nodes.new_zeros(self.size)
        places[senders] = torch.arange(len(senders), device=nodes.device)
        pattern = Pattern(pattern.offsets, places[pattern.columns], (len(nodes), len(senders)))
        return EdgeList(pattern.columns, pattern.rows, len(nodes), None, pattern), senders

    @cached_property
    def _ends(self) -> Pattern:
        columns = torch.stack([2 * self.targets, 2 * self.sources + 1], 1).flatten()
        offsets = 2 * torch.arange(len(self) + 1, device=columns.device)
        return Pattern(offsets, columns, (len(self), 2 * self._rows[0].shape[1]))

    def add_ends(self, values: Tensor) -> Tensor:
        """``values[targets, 0] + values[sources, 1]``, from (nodes, 2, k) to (edges, k)."""
        return SparseMatrix(self._ends, values.new_ones(2 * len(self))) @ values.flatten(0, 1)

    def weigh(self, messages: Tensor) -> Tensor:
        """``messages`` (edges, ...), each times the presence of its edge."""
        return messages if self.presence is None else messages * _column(self.presence, messages)

    def _matrix(self, values: Tensor) -> SparseMatrix:
        pattern, order = self._rows
        return SparseMatrix(pattern, values if order is None else values.index_select(0, order))

    @cached_property
    @torch.enable_grad()  # a later caller may need the gradient that the first does not
    def _adjacency(self) -> SparseMatrix:
        ones = torch.ones(len(self), device=self.sources.device)
        return self._matrix(ones if self.presence is None else self.presence)

    def degrees(self, ends: Tensor) -> Tensor:
        """The expected number of edges at each node, for ``ends`` that are sources or targets."""
        presence = torch.ones_like(ends) if self.presence is None else self.presence
        return presence.new_zeros(self.size).index_add(0, ends, presence)

    @cached_property
    @torch.enable_grad()
    def in_degrees(self) -> Tensor:
        return self.degrees(self.targets)

    @cached_property
    @torch.enable_grad()
    def out_degrees(self) -> Tensor:
        return self.degrees(self.sources)

    def propagate(self, values: Tensor, weights: Tensor | None = None) -> Tensor:
        """``sum(weights * values[sources])``, without a message for each edge in memory.

        ``values`` is (nodes, ..., k), and ``weights`` is (edges,) or (edges, ..., 1).
        """
        matrix = self._adjacency if weights is None else self._matrix(self.weigh(weights))
        if matrix.values.ndim > 2 or matrix.values.dtype != values.dtype:
            matrix = matrix.with_values(matrix.values.to(values.dtype).view(len(self), -1))
        return (matrix @ values.reshape(len(values), -1)).view(self.size, *values.shape[1:])

    def sum(self, messages: Tensor) -> Tensor:
        """(edges, ...) to (nodes, ...), by target."""
        totals = messages.new_zeros(self.size, *messages.shape[1:])
        return totals.index_add(0, self.targets, self.weigh(messages))

    def mean_scale(self, like: Tensor) -> Tensor:
        """What turns a sum ``like`` (nodes, ...) into a mean; a node without edges keeps its 0."""
        return 1 / _column(self.in_degrees, like).clamp(min=1)

    def _largest(self, messages: Tensor) -> Tensor:
        places = self.targets.view(-1, *[1] * (messages.ndim - 1)).expand_as(messages)
        zeros = messages.new_zeros(self.size, *messages.shape[1:])
        return zeros.scatter_reduce(0, places, messages, "amax", include_self=False)

    @cached_property
    @torch.enable_grad()
    def means(self) -> SparseMatrix:
        """(nodes, nodes): its product is each node's mean over its sources."""
        matrix = self._adjacency
        scale = self.mean_scale(matrix.values).index_select(0, matrix.pattern.rows)
        return matrix.with_values(matrix.values * scale)

    def max(self, messages: Tensor) -> Tensor:
        """(edges, ...) to (nodes, ...), by target; 0 for a node without edges.

        An unlikely message fades towards the least of all. One that is not the largest has no
        derivative in its presence, so it is given what it would add if it were there.
        """
        if self.presence is None:
            return self._largest(messages)
        least, presence = messages.detach().amin(0), _column(self.presence, messages)
        largest = self._largest(torch.lerp(least, messages, presence))
        largest = largest * self._largest(presence).detach()
        gains = (messages - largest.index_select(0, self.targets)).detach().relu()
        return largest.index_add(0, self.targets, (presence - presence.detach()) * gains)

    def exponentials(self, scores: Tensor) -> Tensor:
        """``exp(scores)`` (edges, ...), scaled for each target so that none overflows.

        An edge of presence p gets ``1 / (exp(-s) + 1 - p)``, in units of its target's usual sum.
        It then takes about a share p of the attention at most. With plain exponentials it could
        take all of it, and an attack would learn to use edges that hardly exist.
        """
        if self.presence is None:
            (pattern, order), fixed = self._rows, scores.detach().reshape(len(self), -1)
            largest = peaks(pattern, fixed if order is None else fixed.index_select(0, order))
            if order is not None:
                largest = torch.empty_like(largest).index_copy_(0, order, largest)
            # On a CPU, exp2 is four times as fast as exp.
            return (scores - largest.view(scores.shape)).mul_(1 / log(2)).exp2_()
        degrees = _column(self.in_degrees, scores).clamp(min=1e-6)
        usual = (self.sum(scores) / degrees + degrees.log()).index_select(0, self.targets)
        below = (usual - scores).clamp(-_LARGEST_EXPONENT, _LARGEST_EXPONENT)
        return 1 / (below.exp() + (1 - _column(self.presence, scores)))

    def softmax(self, scores: Tensor) -> Tensor:
        """``exp(s) / sum(p exp(s))`` by target. The sum of messages brings in the last p."""
        exponentials = self.exponentials(scores)
        totals = self.sum(exponentials)
        return exponentials / torch.where(totals > 0, totals, 1).index_select(0, self.targets)


# An attack keeps one pattern for many steps, and sorting it takes longer than such a step.
_both_ways: WeakKeyDictionary[Pattern, dict[bool, tuple[EdgeList, Tensor]]] = WeakKeyDictionary()


def _directed(edges: SparseMatrix, self_loops: bool) -> tuple[EdgeList, Tensor]:
    """The list, and each edge's entry in ``edges``; one past the last for an added loop."""
    size, count, device = edges.shape[0], len(edges.pattern), edges.values.device
    whole = edges.with_values(torch.arange(count, device=device)).compressed()
    targets, sources, entries = whole.pattern.rows, whole.pattern.columns, whole.values
    if self_loops:
        lacking = torch.ones(size, dtype=torch.bool, device=device)
        loops = lacking.index_fill_(0, targets[targets == sources], False).nonzero()[:, 0]
        targets, order = torch.cat([targets, loops]).sort(stable=True)
        sources = torch.cat([sources, loops])[order]
        entries = torch.cat([entries, torch.full_like(loops, count)])[order]
    pattern = Pattern.from_rows(targets, sources, (size, size))
    pattern = replace(pattern, mostly_zero=edges.pattern.mostly_zero)
    return EdgeList(sources, targets, size, None, pattern), entries


def directed_edges(graph: Graph, self_loops: bool) -> tuple[EdgeList, Tensor]:
    """Each edge of ``graph`` in both directions, and the weights (edges,).

    With ``self_loops``, a node that has no loop gets one of weight 1.
    """
    edges = graph.edges
    known = _both_ways.setdefault(edges.pattern, {})
    if self_loops not in known:
        known[self_loops] = _directed(edges, self_loops)
    listed, entries = known[self_loops]

    def spread(values: Tensor) -> Tensor:
        return torch.cat([values, values.new_ones(1)]).index_select(0, entries)

    presence = None if graph.presence is None else spread(graph.presence)
    return replace(listed, presence=presence), spread(edges.values)
