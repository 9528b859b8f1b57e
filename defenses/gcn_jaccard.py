"""Drops the edges between nodes that share almost no features."""

from dataclasses import dataclass, replace

import dgl
import numpy as np
import scipy.sparse as sp
import torch
from torch import Tensor

from elrdgl.core.defense import Relaxation
from elrdgl.core.fitted import Fitted
from elrdgl.core.settings import Settings, Share
from elrdgl.core.view import View
from elrdgl.errors import InputError
from elrdgl.nn.gcn import GCNDefense, Normalised, gcn_normalised
from elrdgl.sparse.matrix import Operator, SparseMatrix
from elrdgl.sparse.similarity import pair_dots


def jaccard(features: sp.csr_array, pairs: Tensor) -> Tensor:
    """``|F_i and F_j| / |F_i or F_j|`` for the sets F of non-zero features, (pairs,)."""
    present = sp.csr_array(features != 0, dtype=np.float32)
    both, sizes = pair_dots(present, pairs), torch.tensor(present.sum(1), device=pairs.device)
    return both / (sizes[pairs].sum(1) - both).clamp(min=1)


@dataclass(frozen=True, kw_only=True)
class JaccardFilter(Settings, dgl.BaseTransform):
    """Removes edges whose ends have a Jaccard similarity below ``threshold`` in ``ndata[field]``."""

    threshold: Share = 0.01
    field: str = "feat"

    def __call__(self, graph: dgl.DGLGraph) -> dgl.DGLGraph:
        if self.field not in graph.ndata:
            raise InputError(f"the graph has no ndata['{self.field}']. Put its features there.")
        features = sp.csr_array(graph.ndata[self.field].detach().cpu().numpy())
        weak = jaccard(features, torch.stack(graph.edges(), dim=1).long()) < self.threshold
        return dgl.remove_edges(graph, weak.nonzero()[:, 0].to(graph.idtype))


@dataclass(frozen=True, kw_only=True)
class GCNJaccard(GCNDefense):
    """A GCN on the edges whose ends share enough of their features (Wu et al., 2019)."""

    needs_features = True

    threshold: Share = 0.01

    def _filtered(self, view: View, adjacency: SparseMatrix) -> tuple[SparseMatrix, Tensor]:
        """The edges that stay, and the similarity of every edge."""
        similarity = jaccard(view.feature_matrix, adjacency.pairs)
        return adjacency.select(similarity >= self.threshold), similarity

    def propagation(self, view: View) -> Operator:
        return gcn_normalised(self._filtered(view, view.adjacency)[0])

    def relax(self, view: View, fitted: Fitted, retrain: bool = False) -> Relaxation:
        """The filter does not depend on the edges, so this is exact."""
        respond, ones = self.response(view, fitted, retrain), view.adjacency.ones()
        return lambda adjacency: respond(Normalised(self._filtered(view, adjacency)[0], ones))

    def learn(self, view: View, seed: int) -> Fitted:
        kept, similarity = self._filtered(view, view.adjacency)
        fitted = self.learn_on(gcn_normalised(kept), view, seed)
        return replace(fitted, adjacency=kept, trust=view.adjacency.with_values(similarity))
