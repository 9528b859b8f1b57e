"""The graph as transforms and models see it: tensors on one device, through which gradients flow."""

from collections.abc import Callable, Hashable
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import numpy as np
import scipy.sparse as sp
import torch
from torch import Tensor

from elrdgl.sparse.matrix import Features, Operator, SparseMatrix, inverse_power, take_rows
from elrdgl.sparse.pattern import Pattern

_SPARSE_BELOW_DENSITY = 0.2


class NoEdgeListError(TypeError):
    """A model asked for the edges of a graph that is known only by its products."""


@dataclass(frozen=True, eq=False)
class _Memo:
    _results: dict[Hashable, Any] = field(default_factory=dict, init=False, repr=False)

    def memo[T](self, function: Callable[..., T], *arguments: Hashable) -> T:
        """``function(self, *arguments)``, computed once."""
        key = function, arguments
        if key not in self._results:
            with torch.enable_grad():  # a later caller may need the gradient that this one does not
                self._results[key] = function(self, *arguments)
        return self._results[key]


@dataclass(frozen=True, eq=False)
class Nodes(_Memo):
    """The nodes of a graph and their features, which every change of its edges shares.

    Attributes:
        matrix: (nodes, features), or None. Each node that a model trained on is then a feature.
        origin: each node's position among the ``trained_on`` nodes of that model, or -1 for a new
            one, (nodes,). None if they are those very nodes.
    """

    matrix: sp.csr_array | None
    size: int
    device: torch.device
    origin: np.ndarray | None = None
    trained_on: int = 0

    @cached_property
    def _identity(self) -> SparseMatrix:
        """(nodes, nodes trained on), with a 1 where both are the same node."""
        origin = np.arange(self.size) if self.origin is None else self.origin
        rows, width = np.flatnonzero(origin >= 0), self.trained_on or self.size
        entries = np.ones(len(rows), np.float32), (rows, origin[rows])
        return SparseMatrix.from_scipy(sp.csr_array(entries, (self.size, width))).to(self.device)

    def gather(self, rows: Tensor) -> Tensor:
        """What a model learned of each node, (nodes trained on, k), for these; 0 for new ones."""
        return rows if self.origin is None else self._identity @ rows

    def renumber(self, learned: SparseMatrix) -> SparseMatrix:
        """A symmetric matrix over the nodes trained on, as one over these."""
        if self.origin is None:
            return learned
        place = learned.pairs.new_full((self.trained_on,), -1)
        place[self._identity.pattern.columns] = self._identity.pattern.rows
        pairs = place[learned.pairs]
        kept = (pairs >= 0).all(1)
        return SparseMatrix.symmetric(pairs[kept], learned.values[kept], self.size)

    @cached_property
    def sparse(self) -> SparseMatrix:
        if self.matrix is None:
            return self._identity
        return SparseMatrix.from_scipy(self.matrix).to(self.device)

    @cached_property
    def ones(self) -> Tensor:
        """(nodes, 1); an adjacency matrix times this is the degrees."""
        return self.sparse.values.new_ones(self.size, 1)

    @cached_property
    def dense(self) -> Tensor:
        return self.sparse.to_dense()

    @cached_property
    def features(self) -> Features:
        """Sparse or dense, whichever multiplies faster."""
        rows, columns = self.sparse.shape
        is_sparse = len(self.sparse.pattern) < _SPARSE_BELOW_DENSITY * rows * columns
        return self.sparse if is_sparse else self.dense

    @property
    def requires_grad(self) -> bool:
        return False

    def with_matrix(self, matrix: sp.csr_array) -> "Nodes":
        return Nodes(matrix, self.size, self.device, self.origin, self.trained_on)

    def with_features(self, features: Features) -> "Nodes":
        """These nodes with other ``features``, which a gradient reaches. Zeros may be stored."""
        return _RelaxedNodes(self, features)

    def detach(self) -> "Nodes":
        return self


class _RelaxedNodes(Nodes):
    """All that is a tensor is differentiable in ``features``; ``matrix`` has only their values."""

    def __init__(self, like: Nodes, features: Features) -> None:
        same = {name: getattr(like, name) for name in ("size", "device", "origin", "trained_on")}
        vars(self).update(same, _results={}, features=features)
        vars(self)["dense" if isinstance(features, Tensor) else "sparse"] = features

    @cached_property
    def matrix(self) -> sp.csr_array:
        return self.sparse.detach().without_zeros().to_scipy()

    @cached_property
    def sparse(self) -> SparseMatrix:
        with torch.enable_grad():
            rows, columns = self.dense.nonzero().T
            pattern = Pattern.from_rows(rows, columns, (self.size, self.dense.shape[1]))
            return SparseMatrix(pattern, self.dense[rows, columns])

    @cached_property
    def dense(self) -> Tensor:
        with torch.enable_grad():
            return self.sparse.to_dense()

    @cached_property
    def ones(self) -> Tensor:
        return self._values.new_ones(self.size, 1)

    @property
    def _values(self) -> Tensor:
        return self.features if isinstance(self.features, Tensor) else self.features.values

    @property
    def requires_grad(self) -> bool:
        return self._values.requires_grad

    def detach(self) -> Nodes:
        if isinstance(self.features, Tensor):
            return self.with_features(self.features.detach())
        return self.with_features(self.features.detach().without_zeros())


class Normalised:
    """``D^-power (A + I) D^-power``, where D holds the row sums of ``A + I``.

    A needs only to multiply. ``ones`` is (nodes, 1).
    """

    def __init__(self, adjacency: Operator, ones: Tensor, power: float = 0.5) -> None:
        self.adjacency, self.scale = adjacency, inverse_power(adjacency @ ones + 1, power)

    def __matmul__(self, dense: Tensor) -> Tensor:
        scaled = self.scale * dense
        return self.scale * (self.adjacency @ scaled + scaled)


def normalised_matrix(adjacency: SparseMatrix, power: float = 0.5) -> SparseMatrix:
    """``Normalised`` written out, which takes longer to make and less to multiply."""
    return adjacency.with_loops().scaled(Normalised(adjacency, adjacency.ones(), power).scale)


def _rows(graph: "Graph", operator: Any, nodes: Tensor) -> Operator:
    return operator.take_rows(nodes)


@dataclass(frozen=True, eq=False)
class Graph(_Memo):
    """Weighted edges between ``nodes``.

    Attributes:
        weights: (nodes, nodes). A ``SparseMatrix`` lists the edges. Another operator need not, or
            does so through a method ``to_matrix``.
        presence: the probability that each listed edge exists, (edges,); None if all do. Attacks
            take their gradients in it. It is not a weight: no model may ignore it.
        is_normalised: whether the weights have their self-loops and normalisation already.
        source: the tensor that an attack has made the presence and the features of, if it has.
        focus: the only nodes whose logits are wanted, (k,). A model may then give just their rows.
    """

    weights: Operator
    nodes: Nodes
    presence: Tensor | None = None
    is_normalised: bool = False
    source: Tensor | None = None
    focus: Tensor | None = field(default=None, init=False)  # a graph made from this one has none

    @property
    def features(self) -> Features:
        return self.nodes.features

    @property
    def requires_grad(self) -> bool:
        in_edges = self.presence is not None and self.presence.requires_grad
        return in_edges or self.nodes.requires_grad

    @property
    def variable(self) -> Tensor:
        """What an attack takes its gradient in."""
        variable = self.presence if self.source is None else self.source
        assert variable is not None
        return variable

    @property
    def edges(self) -> SparseMatrix:
        """The weight of each listed edge, however likely it is."""
        return self.memo(Graph._edges)

    def _edges(self) -> SparseMatrix:
        if isinstance(self.weights, SparseMatrix):
            return self.weights
        if to_matrix := getattr(self.weights, "to_matrix", None):
            return to_matrix()
        raise NoEdgeListError

    @property
    def adjacency(self) -> Operator:
        """The expected adjacency matrix: weight times presence."""
        return self.weights if self.presence is None else self.matrix

    @property
    def matrix(self) -> SparseMatrix:
        """``adjacency``, entry by entry."""
        return self.edges if self.presence is None else self.memo(Graph._matrix)

    def _matrix(self) -> SparseMatrix:
        assert self.presence is not None
        return self.edges.with_values(self.edges.values * self.presence)

    def normalised(self, power: float = 0.5) -> Operator:
        """``Normalised`` of the adjacency matrix, unless a transform has seen to that."""
        return self.adjacency if self.is_normalised else self.memo(Graph._normalised, power)

    def _normalised(self, power: float) -> Operator:
        adjacency = self.adjacency
        if self.presence is None and isinstance(adjacency, SparseMatrix):
            return normalised_matrix(adjacency, power)
        return Normalised(adjacency, self.nodes.ones, power)

    def focused(self, nodes: Tensor) -> "Graph":
        """This graph and all that it has memoised, with a ``focus`` if that would spare work."""
        if self.presence is not None or 2 * len(nodes) > self.nodes.size:
            return self
        twin = object.__new__(type(self))
        vars(twin).update(vars(self), focus=nodes)
        return twin

    def focus_rows(self, operator: Any) -> Operator | None:
        """The rows of ``operator`` at the focus, if there is one and they can be taken."""
        if self.focus is None or not hasattr(operator, "take_rows"):
            return None
        return self.memo(_rows, operator, self.focus)

    def with_weights(self, weights: Operator, is_normalised: bool = False) -> "Graph":
        """Other edges, all of which exist, between the same nodes."""
        return Graph(weights, self.nodes, None, is_normalised)

    def select(self, keep: Tensor) -> "Graph":
        """Only the listed edges where the mask ``keep`` (edges,) is true."""
        edges, presence = self.edges.select(keep), self.presence
        if presence is None:
            return replace(self, weights=edges)
        pattern = replace(edges.pattern, mostly_zero=self.edges.pattern.mostly_zero)
        return replace(self, weights=replace(edges, pattern=pattern), presence=presence[keep])

    def induced(self, keep: Tensor, nodes: Nodes) -> "Graph":
        """The subgraph on ``nodes``, which are those where the mask ``keep`` (nodes,) is true."""
        if self.nodes.requires_grad:
            nodes = nodes.with_features(take_rows(self.features, keep.nonzero()[:, 0]))
        inner, place = self.select(keep[self.edges.pairs].all(1)), keep.cumsum(0) - 1
        ends = place[inner.edges.pairs].T
        pattern = Pattern.from_rows(ends[0], ends[1], (nodes.size, nodes.size))
        pattern = replace(pattern, mostly_zero=inner.edges.pattern.mostly_zero)
        return replace(inner, weights=replace(inner.edges, pattern=pattern), nodes=nodes)

    def detach(self) -> "Graph":
        if self.presence is None and not self.nodes.requires_grad:
            return self
        presence = None if self.presence is None else self.presence.detach()
        return replace(self, nodes=self.nodes.detach(), presence=presence, source=None)
