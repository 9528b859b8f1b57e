"""What an attack or a defense may see of a dataset."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import dgl
import numpy as np
import scipy.sparse as sp
import torch
from torch import Tensor

from elrdgl.core.graphs import FEATURES, canonical, to_graph, to_scipy
from elrdgl.core.hashing import fingerprint
from elrdgl.core.perturbation import HIDDEN, Perturbation
from elrdgl.errors import InputError
from elrdgl.nn.graph import Graph, Nodes
from elrdgl.sparse.matrix import Features, SparseMatrix
from elrdgl.sparse.pattern import Layout


@dataclass(frozen=True, eq=False)
class View:
    """A graph, its features and the visible labels. Test labels are not in it, unless granted.

    Attributes:
        adjacency_matrix: (nodes, nodes), symmetric.
        feature_matrix: (nodes, features), or None for a graph without features.
        labels: (nodes,) classes, -1 where hidden or unknown.
        train, val, test: node ids. Like every tensor here, they are on ``device``. An audit lists
            a node of a rare class several times, so that it weighs more.
        node_ids, class_names, preparation: as in the dataset.
        unseen: the nodes that are absent in training, with their edges; None if all are there.
    """

    adjacency_matrix: sp.csr_array
    feature_matrix: sp.csr_array | None
    labels: Tensor
    train: Tensor
    val: Tensor
    test: Tensor
    node_ids: np.ndarray
    class_names: np.ndarray
    preparation: Mapping[str, Any]
    unseen: np.ndarray | None = None

    @property
    def device(self) -> torch.device:
        return self.labels.device

    @property
    def num_nodes(self) -> int:
        return self.labels.shape[0]

    @property
    def num_classes(self) -> int:
        return len(self.class_names)

    @property
    def has_features(self) -> bool:
        return self.feature_matrix is not None

    @property
    def inductive(self) -> bool:
        return self.unseen is not None

    @cached_property
    def graph(self) -> dgl.DGLGraph:
        """With ``edata["weight"]``, and ``feat``, ``label`` and the three masks in ``ndata``.

        It stays on the CPU, as PyPI's DGL must.
        """
        graph = to_graph(self.adjacency_matrix)
        graph.ndata["label"] = self.labels.cpu().clone()
        for name in ("train", "val", "test"):
            graph.ndata[f"{name}_mask"] = self.mask(getattr(self, name)).cpu()
        if self.has_features:
            graph.ndata[FEATURES] = self.features.cpu()
        return graph

    @cached_property
    def adjacency(self) -> SparseMatrix:
        """The graph as a symmetric matrix, which stores each edge once."""
        return SparseMatrix.from_scipy(self.adjacency_matrix, Layout.SYMMETRIC).to(self.device)

    @cached_property
    def seen(self) -> np.ndarray:
        """Whether each node is there in training, (nodes,)."""
        return ~np.isin(np.arange(self.num_nodes), () if self.unseen is None else self.unseen)

    @cached_property
    def nodes(self) -> Nodes:
        if not self.inductive:
            return Nodes(self.feature_matrix, self.num_nodes, self.device)
        origin = np.where(self.seen, self.seen.cumsum() - 1, -1)
        return Nodes(self.feature_matrix, self.num_nodes, self.device, origin, int(self.seen.sum()))

    @cached_property
    def model_graph(self) -> Graph:
        """The graph as transforms and models take it."""
        return Graph(self.adjacency, self.nodes)

    @property
    def features(self) -> Tensor:
        """(nodes, features); the identity for a graph without features."""
        return self.nodes.dense

    @property
    def inputs(self) -> Features:
        """The features, sparse or dense, whichever multiplies faster."""
        return self.nodes.features

    @cached_property
    def fingerprint(self) -> str:
        """That of the dataset which this is a view of."""
        matrices, split = (
            (self.adjacency_matrix, self.feature_matrix),
            (self.train, self.val, self.test),
        )
        return fingerprint(*matrices, self.without_test_labels().labels, split, self.num_classes)

    def mask(self, nodes: Tensor) -> Tensor:
        return torch.zeros_like(self.labels, dtype=torch.bool).index_fill_(0, nodes, True)

    def without_test_labels(self) -> "View":
        return self._hidden or self

    @cached_property
    def _hidden(self) -> "View | None":
        labels = torch.where(self.mask(torch.cat([self.train, self.val])), self.labels, HIDDEN)
        return None if torch.equal(labels, self.labels) else replace(self, labels=labels)

    @property
    def training(self) -> "View":
        """The part that training sees."""
        return self._seen_part if self.inductive else self

    @cached_property
    def _seen_part(self) -> "View":
        kept = np.flatnonzero(self.seen)
        place, features = torch.tensor(self.nodes.origin, device=self.device), self.feature_matrix
        return replace(
            self,
            adjacency_matrix=canonical(self.adjacency_matrix[kept][:, kept]),
            feature_matrix=None if features is None else features[kept],
            labels=self.labels[place >= 0],
            train=place[self.train],
            val=place[self.val],
            test=self.test[:0],
            node_ids=self.node_ids[kept],
            unseen=None,
        )

    def training_part(self, graph: Graph) -> Graph:
        """What training sees of another ``graph`` on these nodes."""
        if not self.inductive:
            return graph
        return graph.induced(torch.tensor(self.seen, device=self.device), self.training.nodes)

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
        return replace(self, adjacency_matrix=to_scipy(graph))

    def with_adjacency(self, adjacency: SparseMatrix) -> "View":
        """``with_graph`` for a matrix, which keeps what has been made of the features."""
        view = replace(self, adjacency_matrix=adjacency.to_scipy())
        vars(view).update(adjacency=adjacency, nodes=self.nodes)
        return view

    def perturbed(self, changes: Perturbation) -> "View":
        """This view as an attack would leave it."""
        labels = changes.changed_labels(self.labels.cpu().numpy())
        view = replace(
            self,
            adjacency_matrix=changes.changed_edges(self.adjacency_matrix),
            feature_matrix=changes.changed_features(self.feature_matrix),
            labels=torch.tensor(labels, device=self.device),
            node_ids=changes.changed_ids(self.node_ids),
        )
        if len(changes) == len(changes.label_flips) and not changes.new_nodes:
            vars(view).update(adjacency=self.adjacency, nodes=self.nodes)
        return view

    def to(self, device: torch.device | str) -> "View":
        if torch.empty(0, device=device).device == self.device:
            return self
        names = "labels", "train", "val", "test"
        return replace(self, **{name: getattr(self, name).to(device) for name in names})
