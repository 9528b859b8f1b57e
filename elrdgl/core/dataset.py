"""A graph with all of its labels. Attacks and defenses get views of it, never the dataset."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import Any, NamedTuple

import dgl
import numpy as np
import scipy.sparse as sp
import torch

from elrdgl.core.graphs import to_graph
from elrdgl.core.hashing import fingerprint
from elrdgl.core.perturbation import Perturbation
from elrdgl.core.view import HIDDEN, View
from elrdgl.errors import InputError


class Split(NamedTuple):
    """Disjoint, ascending node ids."""

    train: np.ndarray
    val: np.ndarray
    test: np.ndarray


class Benchmark(NamedTuple):
    """The published benchmark that a dataset is, split included, and where its files may be."""

    name: str
    folder: Path | None


@dataclass(frozen=True, eq=False, repr=False)
class Dataset:
    """Make one with ``elrdgl.load``, which checks and cleans its input.

    Attributes:
        adjacency: (nodes, nodes), symmetric, positive and loop-free.
        features: (nodes, features), or None.
        labels: (nodes,) positions in ``class_names``, -1 for an unlabelled node.
        node_ids, class_names: the user's own names.
        notes: what was changed while reading.
        preparation: how the user's columns became ``features``, and the unit of the weights, as
            data that JSON can hold.
        aliases: for a fingerprint of the same input unprepared, and whether features are flipped,
            the fingerprint that it stands for.
        inductive: whether the test nodes and their edges are absent in training.
    """

    name: str
    adjacency: sp.csr_array
    features: sp.csr_array | None
    labels: np.ndarray
    split: Split
    node_ids: np.ndarray
    class_names: np.ndarray
    notes: tuple[str, ...] = ()
    benchmark: Benchmark | None = None
    preparation: dict[str, Any] = field(default_factory=dict)
    aliases: Mapping[tuple[str, bool], str] = field(default_factory=dict)
    inductive: bool = False

    @property
    def num_nodes(self) -> int:
        return len(self.labels)

    @property
    def num_edges(self) -> int:
        return self.adjacency.nnz // 2

    @property
    def graph(self) -> dgl.DGLGraph:
        return to_graph(self.adjacency)

    @cached_property
    def fingerprint(self) -> str:
        """A hash of all that a view shows, and so not of the test labels."""
        labels = self.without_test_labels().labels
        return fingerprint(self.adjacency, self.features, labels, self.split, len(self.class_names))

    def __repr__(self) -> str:
        features = "no" if self.features is None else f"{self.features.shape[1]:,}"
        train, val, test = map(len, self.split)
        return (
            f"{self.name}: {self.num_nodes:,} nodes, {self.num_edges:,} edges, {features} features, "
            f"{len(self.class_names)} classes; {train:,} training, {val:,} validation and "
            f"{test:,} test nodes"
        )

    def find_targets(self, ids: Sequence[str | int]) -> np.ndarray:
        """The positions of test nodes that are given by the user's own ids."""
        test = {str(self.node_ids[node]): node for node in self.split.test}
        for name in ids:
            if str(name) not in test:
                raise InputError(
                    f"target {name} is not a test node of {self.name}. Choose another."
                )
        if not ids:
            raise InputError("the list of targets is empty. Name at least one test node.")
        return np.array([test[name] for name in dict.fromkeys(map(str, ids))])

    def without_test_labels(self, granted: np.ndarray | None = None) -> "Dataset":
        """Only training and validation nodes keep their label, and those ``granted``."""
        labels = np.full_like(self.labels, HIDDEN)
        for nodes in (self.split.train, self.split.val, granted):
            if nodes is not None:
                labels[nodes] = self.labels[nodes]
        return replace(self, labels=labels)

    def view(self, device: torch.device | str = "cpu", granted: np.ndarray | None = None) -> View:
        """A copy that shows training and validation labels, and those of the ``granted`` nodes."""
        visible = self.without_test_labels(granted).labels
        labels, train, val, test = (
            torch.tensor(ids, device=device) for ids in (visible, *self.split)
        )
        features = None if self.features is None else self.features.copy()
        names = self.node_ids.copy(), self.class_names.copy(), self.preparation
        unseen = self.split.test.copy() if self.inductive else None
        return View(self.adjacency.copy(), features, labels, train, val, test, *names, unseen)

    def perturbed(self, perturbation: Perturbation) -> "Dataset":
        """This dataset as the attack leaves it. Test labels never change, and new nodes come last."""
        made_for = perturbation.fingerprint, bool(len(perturbation.feature_flips))
        if self.aliases.get(made_for, perturbation.fingerprint) != self.fingerprint:
            raise InputError(
                f"the perturbation was made for another graph or split than {self.name}'s. "
                "Load the dataset as it was loaded then, or attack it again."
            )
        if perturbation.owners is not None:
            raise InputError("it holds one graph per target: apply each of its graphs() in turn.")
        return replace(
            self,
            adjacency=perturbation.changed_edges(self.adjacency),
            features=perturbation.changed_features(self.features),
            labels=perturbation.changed_labels(self.labels),
            node_ids=perturbation.changed_ids(self.node_ids),
            benchmark=None,
        )

    def accuracy(
        self, predictions: np.ndarray | torch.Tensor, nodes: np.ndarray | None = None
    ) -> float:
        """The percentage of ``nodes`` (by default the test nodes) that are predicted right."""
        nodes = self.split.test if nodes is None else nodes
        guesses = predictions.cpu() if isinstance(predictions, torch.Tensor) else predictions
        hits = np.asarray(guesses)[nodes] == self.labels[nodes]
        return 100 * float(hits.mean()) if len(nodes) else float("nan")
