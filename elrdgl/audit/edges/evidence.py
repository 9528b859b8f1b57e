"""What speaks for or against each edge, in units that mean the same on any graph."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import scipy.sparse as sp
from scipy.special import softmax
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.preprocessing import normalize
from sklearn.utils import gen_batches

from elrdgl.audit.descriptions import community_embedding, spread
from elrdgl.audit.edges.walks import short_paths
from elrdgl.core.view import HIDDEN

_RANDOM_PAIRS = 5000
_PAIRS_AT_ONCE = 4096
_OWN_WEIGHT = 2
_SHARPNESS = 6  # turns a least-squares fit of the classes into about their probabilities
_LEAST_SPREAD = 0.05  # lest a measure that hardly varies be blown up
_IN_CONTEXT = "lower degree", "shared", "surroundings", "classes", "votes", "community", "typical"


@dataclass(frozen=True, eq=False)
class Evidence:
    """Measures the edges of a graph, and random pairs of nodes to hold them against.

    Attributes:
        adjacency: (nodes, nodes). Its weights are not read.
        labels: (nodes,), -1 where unknown.
        embedding: of the features, (nodes, rank), or None.
    """

    adjacency: sp.csr_array
    labels: np.ndarray
    embedding: np.ndarray | None

    @cached_property
    def edges(self) -> np.ndarray:
        """Each edge once, (edges, 2)."""
        return np.column_stack(sp.triu(self.adjacency).nonzero()).astype(np.int64)

    @cached_property
    def _pairs(self) -> np.ndarray:
        """The edges, then pairs that are none."""
        drawn = np.random.default_rng(0).choice(self.edges.ravel(), (_RANDOM_PAIRS, 2))
        drawn = drawn[(drawn[:, 0] != drawn[:, 1]) & (self.adjacency[tuple(drawn.T)] == 0)]
        return np.concatenate([self.edges, drawn])

    @cached_property
    def _own_classes(self) -> np.ndarray:
        """Each node's label, or what its features alone suggest, (nodes, classes)."""
        known = self.labels != HIDDEN
        given = np.eye(self.labels.max() + 1, dtype=np.float32)[self.labels[known]]
        classes = np.zeros((len(known), given.shape[1]), np.float32)
        if self.embedding is not None:
            scores = Ridge().fit(self.embedding[known], given).predict(self.embedding)
            classes[:] = softmax(_SHARPNESS * scores.reshape(classes.shape), axis=1) / 2
        classes[known] = given
        return classes

    @cached_property
    def measures(self) -> dict[str, np.ndarray]:
        """For the edges and then the random pairs. An edge is taken out of its ends' paths and
        neighbourhoods, so that it does not vouch for itself."""
        pairs, graph = self._pairs, (self.adjacency != 0).astype(np.float32)
        direct = (np.arange(len(pairs)) < len(self.edges)).astype(np.float32)
        degrees = graph.sum(1)[pairs] - direct[:, None]
        shared, two_steps, three_steps = short_paths(graph, pairs, direct).T

        def likeness(own: np.ndarray, others: np.ndarray | None = None) -> np.ndarray:
            if others is None:
                return _cosines(own, own, pairs, 0 * direct)
            return _cosines(own + graph @ others, others, pairs, direct)

        own, known = self._own_classes, (self.labels != HIDDEN)[:, None]
        classes = np.where(known, own, normalize(spread(graph, own) ** 2, "l1"))
        communities = community_embedding(graph, min(2 * own.shape[1] + 2, 48))
        features = 0 * own if self.embedding is None else self.embedding
        measures = {
            "lower degree": np.log1p(degrees.min(1)),
            "higher degree": np.log1p(degrees.max(1)),
            "shared": np.log1p(shared),
            "overlap": np.sqrt(shared / (degrees.min(1) + 1)),
            "two steps": np.log(two_steps + 1e-2),
            "three steps": np.log(three_steps + 1e-3),
            "features": likeness(features),
            "surroundings": likeness(_OWN_WEIGHT * features, features),
            "own classes": likeness(own),
            "classes": likeness(classes),
            "votes": likeness(_OWN_WEIGHT * own, classes),
            "community": likeness(0 * communities, communities),
        }
        return measures | {"typical": _typicality(measures, len(self.edges))}

    def above_chance(self, name: str) -> np.ndarray:
        """For each edge, the share of random pairs with less of a measure. A tie counts half."""
        own, chance = np.split(self.measures[name].round(3), [len(self.edges)])
        chance.sort()
        ranks = chance.searchsorted(own, "left") + chance.searchsorted(own, "right")
        return (ranks + 1) / (2 * len(chance) + 2)

    def inputs(self) -> np.ndarray:
        """What a detector reads, (edges, k).

        Each measure comes as a standard score among the edges, and as ``above_chance``. Some come
        again as the mean over the other edges at either end, since planted edges come in numbers.
        """
        count, columns = len(self.edges), []
        for name, values in self.measures.items():
            own = values[:count]
            score = ((own - own.mean()) / (own.std() + _LEAST_SPREAD)).clip(-4, 4)
            columns += [score, 4 * self.above_chance(name) - 2]
            if name in _IN_CONTEXT:
                columns += [*self._at_ends(score).T]
        known = (self.labels != HIDDEN)[self.edges].sum(1)
        has_features = np.full(count, self.embedding is not None)
        return np.stack([*columns, known - known.mean(), has_features], 1, dtype=np.float32)

    def _at_ends(self, values: np.ndarray) -> np.ndarray:
        """The mean of ``values`` (edges,) over each end's other edges, the lower first, (edges, 2).

        It is shrunk towards the mean of all, as if by one more edge.
        """
        ends = self.edges.ravel()
        sums, counts = np.bincount(ends, values.repeat(2)), np.bincount(ends)
        return np.sort((sums[self.edges] - values[:, None] + values.mean()) / counts[self.edges])


def _typicality(measures: dict[str, np.ndarray], edges: int) -> np.ndarray:
    """The log odds that a pair is an edge and not random, by what tells them apart in this graph."""
    table = np.stack([*measures.values()], 1)
    if len(table) == edges:  # every pair is an edge
        return np.zeros(edges)
    table = (table - table.mean(0)) / (table.std(0) + _LEAST_SPREAD)
    rows = np.r_[0 : edges : 1 + edges // _RANDOM_PAIRS, edges : len(table)]
    model = LogisticRegression(alpha=10, class_weight="balanced", tol=1e-3)
    return model.fit(table[rows], rows < edges).decision_function(table)


def _cosines(
    totals: np.ndarray, parts: np.ndarray, pairs: np.ndarray, direct: np.ndarray
) -> np.ndarray:
    """Between ``totals_i - direct parts_j`` and ``totals_j - direct parts_i``, for each (i, j)."""
    cosines = np.empty(len(pairs), np.float32)
    for rows in gen_batches(len(pairs), _PAIRS_AT_ONCE):
        ends = totals[pairs[rows]] - direct[rows, None, None] * parts[pairs[rows, ::-1]]
        lengths = np.einsum("ijk,ijk->ij", ends, ends).prod(1)
        cosines[rows] = np.einsum("ik,ik->i", ends[:, 0], ends[:, 1]) / np.sqrt(lengths + 1e-6)
    return cosines
