"""What an attack or a defense may see of a dataset."""

from dataclasses import dataclass, replace
from functools import cached_property

import dgl
import scipy.sparse as sp
import torch
from torch import Tensor

from elrdgl.core.graphs import to_matrix
from elrdgl.errors import InputError
from elrdgl.sparse.matrix import Features, SparseMatrix

HIDDEN = -1
_SPARSE_BELOW_DENSITY = 0.2


@dataclass(frozen=True, eq=False)
class View:
    """A graph, its features and the visible labels. Test labels are not in it.

    Attributes:
        graph: undirected, with ``edata["weight"]``. It stays on the CPU, as PyPI's DGL must.
        feature_matrix: (nodes, features), or None for a graph without features.
        labels: (nodes,) classes, -1 where hidden or unknown.
        train, val, test: node ids. Like every tensor here, they are on ``device``.
    """

    graph: dgl.DGLGraph
    feature_matrix: sp.csr_array | None
    labels: Tensor
    train: Tensor
    val: Tensor
    test: Tensor
    num_classes: int

    @property
    def device(self) -> torch.device:
        return self.labels.device

    @property
    def num_nodes(self) -> int:
        return self.labels.shape[0]

    @property
    def has_features(self) -> bool:
        return self.feature_matrix is not None

    @cached_property
    def adjacency(self) -> SparseMatrix:
        """The graph as a symmetric matrix, which stores each edge once."""
        return to_matrix(self.graph).to(self.device)

    @cached_property
    def sparse_features(self) -> SparseMatrix:
        """(nodes, features); the identity for a graph without features."""
        matrix = self.feature_matrix
        if matrix is None:
            matrix = sp.eye_array(self.num_nodes, dtype="float32")
        return SparseMatrix.from_scipy(matrix).to(self.device)

    @cached_property
    def features(self) -> Tensor:
        """``sparse_features`` as an ordinary tensor."""
        return self.sparse_features.to_dense()

    @property
    def inputs(self) -> Features:
        """The features, sparse or dense, whichever multiplies faster."""
        rows, columns = self.sparse_features.shape
        is_sparse = len(self.sparse_features.pattern) < _SPARSE_BELOW_DENSITY * rows * columns
        return self.sparse_features if is_sparse else self.features

    def self_labels(self, logits: Tensor) -> Tensor:
        """The training labels, and for every other node the prediction of ``logits``, (nodes,)."""
        return logits.argmax(1).index_copy(0, self.train, self.labels[self.train])

    def with_graph(self, graph: dgl.DGLGraph) -> "View":
        """This view with other edges between the same nodes."""
        if graph.num_nodes() != self.num_nodes:
            raise InputError(
                f"the new graph has {graph.num_nodes()} nodes, not {self.num_nodes}. Keep every "
                "node: pass num_nodes to dgl.graph, or relabel_nodes=False to dgl.edge_subgraph."
            )
        return replace(self, graph=graph)
