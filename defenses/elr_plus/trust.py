"""The probability that each edge is genuine."""

from dataclasses import dataclass, replace

import dgl
import torch
from torch import Tensor

from defenses.elr_plus.embedding import (
    DEFAULT_RANK,
    feature_axes,
    structure_basis,
    structure_embedding,
    structure_matrix,
)
from elrdgl.core.graphs import reweighted
from elrdgl.core.settings import Count, Whole
from elrdgl.nn.defense import EdgeScores
from elrdgl.nn.graph import Graph, Nodes
from elrdgl.nn.layers import squared_lengths
from elrdgl.nn.transform import Transform, WeightKind, from_dgl
from elrdgl.sparse.matrix import SparseMatrix, inverse_power
from elrdgl.sparse.pattern import Layout, Pattern
from elrdgl.sparse.primitives import sampled

_ROUNDS = 3
_MIXTURE_STEPS = 15
_OWN_WEIGHT = 2
# A node's suspicion is shrunk towards its group's as if by this many more edges.
_PRIOR_EDGES = 30
_LABELLED_EDGE_WEIGHT = 0.02
_TINY = 1e-6


def _partner_dots(left: Tensor, right: Tensor, partners: Tensor | None = None) -> Tensor:
    """``left[i] . right[partners[i]]``, (nodes,), with no array of their size. By default i itself."""
    offsets = torch.arange(len(left) + 1, device=left.device)
    pattern = Pattern(offsets, offsets[:-1] if partners is None else partners, (len(left),) * 2)
    return sampled(pattern, Layout.PLAIN, left, right)


def agreement(edges: SparseMatrix, embedding: Tensor, partners: Tensor) -> tuple[Tensor, Tensor]:
    """For each edge, the cosine between its ends' neighbourhoods without that edge, (edges,).

    A neighbourhood is ``h = 2 z + A z``. Leaving the edge out stops it from vouching for itself, and
    makes its cosine comparable with those of each node and its random partner, (nodes,), given too.
    """
    around = (edges @ embedding).add_(embedding, alpha=_OWN_WEIGHT)
    weight, first, second = edges.values, edges.pattern.rows, edges.pattern.columns
    own, lengths = _partner_dots(around, embedding), squared_lengths(around)[:, 0]
    norms = squared_lengths(embedding)[:, 0]
    direct = weight * weight * edges.dots(embedding, embedding)
    inner = edges.dots(around, around) - weight * (own[first] + own[second]) + direct
    left = lengths[first] + weight * (weight * norms[second] - 2 * edges.dots(around, embedding))
    right = lengths[second] + weight * (weight * norms[first] - 2 * edges.dots(embedding, around))
    chance = _partner_dots(around, around, partners) * inverse_power(lengths * lengths[partners])
    return inner * (left * right).clamp(min=_TINY).rsqrt(), chance


def genuine(edges: SparseMatrix, cosines: Tensor, chance: Tensor, labelled: Tensor) -> Tensor:
    """The posterior of a mixture, fitted by EM, in which a false edge agrees like a random pair.

    ``chance`` holds the cosines of random pairs. The prior odds that edge i - j is false are
    ``u_i + u_j``: each node has a suspicion u, shrunk to that of the labelled or unlabelled nodes.
    """
    first, second = edges.pattern.rows, edges.pattern.columns
    weight, group = edges.values, labelled.long()
    trust, suspicion = torch.full_like(cosines, 0.8), torch.full_like(chance, 0.1)
    chance_variance, chance_mean = torch.var_mean(chance)
    for _ in range(_MIXTURE_STEPS):
        share = weight * trust / (weight.dot(trust) + _TINY)
        mean = share.dot(cosines)
        variance = (share.dot((cosines - mean).square()) + chance_variance) / 2 + _TINY
        # Where neighbours agree less than random pairs do, agreement is no evidence.
        evidence = (
            (mean - chance_mean).clamp(min=0) / variance * (cosines - (mean + chance_mean) / 2)
        )
        odds = suspicion.gather(0, first) + suspicion.gather(0, second)
        trust = (evidence - odds.log()).sigmoid()

        false = suspicion * edges.with_values(weight * (1 - trust) / odds).row_sums()
        true = edges.with_values(weight * trust).row_sums()
        totals = [part.new_full((2,), _TINY).scatter_add(0, group, part) for part in (false, true)]
        usual = (totals[0] / totals[1]).gather(0, group)
        suspicion = (false + _PRIOR_EDGES * usual) / (true + _PRIOR_EDGES) + 1e-4
    return trust


def edge_trust(adjacency: SparseMatrix, embedding: Tensor, labelled: Tensor, seed: int) -> Tensor:
    """The trust in each stored edge, (edges,). ``seed`` draws the random pairs.

    The constants here count edges, so a typical weight in ``adjacency`` should be 1.
    """
    generator, trust = torch.Generator().manual_seed(seed), torch.ones_like(adjacency.values)
    partners = torch.randperm(len(embedding), generator=generator, device="cpu").to(trust.device)
    for _ in range(_ROUNDS):
        trusted = adjacency.with_values(adjacency.values * trust)
        trust = genuine(adjacency, *agreement(trusted, embedding, partners), labelled)
    return trust


def mean_weight(graph: Graph) -> Tensor:
    count = len(graph.edges.pattern) if graph.presence is None else graph.presence.sum()
    return (graph.matrix.values.sum() / count).detach().nan_to_num(1)


def _feature_embedding(nodes: Nodes, rank: int, seed: int) -> Tensor:
    return nodes.memo(feature_axes, rank, seed).embed(nodes)


@dataclass(frozen=True, kw_only=True)
class TrustWeights(Transform):
    """Multiplies each weight by the probability that the edge is genuine.

    It reads ``ndata["feat"]`` and ``ndata["train_mask"]`` if they are there, and no labels.

    Attributes:
        rank: of the features' embedding.
        communities: the leading eigenvectors that it judges by if there are no features.
        seed: of the embedding, and of the random pairs that edges are compared with.
    """

    rank: Count = DEFAULT_RANK
    communities: Count = 8
    seed: Whole = 0

    @property
    def weight_kind(self) -> WeightKind:
        return "plain"

    def _weighted(self, graph: Graph, labelled: Tensor) -> Graph:
        adjacency = graph.matrix.with_values(graph.matrix.values / mean_weight(graph))
        if graph.nodes.matrix is not None:
            embedding = graph.nodes.memo(_feature_embedding, self.rank, self.seed)
        else:
            # An attacker gains most from the labelled nodes' edges; communities show without them.
            damping = torch.where(labelled[adjacency.pairs].any(1), _LABELLED_EDGE_WEIGHT, 1)
            matrix = structure_matrix(adjacency.with_values(adjacency.values * damping))
            embedding = structure_embedding(matrix, structure_basis(matrix, self.communities))
        trust = edge_trust(adjacency, embedding, labelled, self.seed)
        return replace(graph, weights=graph.edges.with_values(graph.edges.values * trust))

    def transform(self, graph: Graph) -> Graph:
        return self._weighted(graph, torch.zeros_like(graph.nodes.ones[:, 0], dtype=torch.bool))

    def edge_scores(self, graph: Graph) -> EdgeScores:
        weighted = self.apply(graph).matrix
        return weighted, weighted.with_values(weighted.values / graph.matrix.values)

    def __call__(self, graph: dgl.DGLGraph) -> dgl.DGLGraph:
        labelled = graph.ndata.get("train_mask", torch.zeros(graph.num_nodes())).bool().cpu()
        return reweighted(graph, self._weighted(from_dgl(graph), labelled).matrix.to_scipy())
