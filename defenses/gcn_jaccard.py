"""Drops the edges between nodes that share almost no features."""

from dataclasses import dataclass

import dgl
import numpy as np
import scipy.sparse as sp
import torch
from torch import Tensor

from elrdgl.core.graphs import FEATURES
from elrdgl.core.settings import Share
from elrdgl.errors import InputError, NotApplicableError
from elrdgl.nn.defense import EdgeScores
from elrdgl.nn.gcn import GCNDefense
from elrdgl.nn.graph import Graph, Nodes
from elrdgl.nn.transform import Transform, WeightKind
from elrdgl.sparse.similarity import pair_dots


def jaccard(features: sp.csr_array, pairs: Tensor) -> Tensor:
    """``|F_i and F_j| / |F_i or F_j|`` for the sets F of non-zero features, (pairs,)."""
    present = sp.csr_array(features != 0, dtype=np.float32)
    both, sizes = pair_dots(present, pairs), torch.tensor(present.sum(1), device=pairs.device)
    return both / (sizes[pairs].sum(1) - both).clamp(min=1)


def _similarities(graph: Graph) -> Tensor:
    return jaccard(graph.nodes.matrix, graph.edges.pairs)


@dataclass(frozen=True, kw_only=True)
class JaccardFilter(Transform):
    """Removes edges whose ends have a Jaccard similarity below ``threshold`` in ``ndata[field]``.

    Attributes:
        threshold: the least similarity at which an edge stays.
        field: the key of the features in a DGL graph's ``ndata``.
    """

    threshold: Share = 0.01
    field: str = FEATURES

    @property
    def weight_kind(self) -> WeightKind:
        return "kept"

    def check(self, nodes: Nodes) -> None:
        if nodes.matrix is None:
            raise NotApplicableError("the Jaccard filter needs node features; there are none.")

    def transform(self, graph: Graph) -> Graph:
        return graph.select(graph.memo(_similarities) >= self.threshold)

    def edge_scores(self, graph: Graph) -> EdgeScores:
        return self.apply(graph).matrix, graph.edges.with_values(graph.memo(_similarities))

    def __call__(self, graph: dgl.DGLGraph) -> dgl.DGLGraph:
        """Any graph will do here, a directed one too, and its edge data is kept."""
        if self.field not in graph.ndata:
            raise InputError(f"the graph has no ndata['{self.field}']. Put its features there.")
        features = sp.csr_array(graph.ndata[self.field].detach().cpu().numpy())
        weak = jaccard(features, torch.stack(graph.edges(), dim=1).long()) < self.threshold
        return dgl.remove_edges(graph, weak.nonzero()[:, 0].to(graph.idtype))


@dataclass(frozen=True, kw_only=True)
class GCNJaccard(GCNDefense):
    """A GCN on the edges whose ends share enough of their features (Wu et al., 2019).

    Attributes:
        threshold: the least Jaccard similarity of features at which an edge stays.
    """

    needs_features = True

    threshold: Share = 0.01

    def build_transform(self) -> JaccardFilter:
        return JaccardFilter(threshold=self.threshold)
