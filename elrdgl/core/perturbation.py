"""The outcome of an attack."""

from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from itertools import count, islice
from pathlib import Path

import numpy as np
import scipy.sparse as sp

from elrdgl.core import records
from elrdgl.core.graphs import canonical
from elrdgl.core.hashing import fingerprint

HIDDEN = -1


def no_pairs() -> np.ndarray:
    return np.empty((0, 2), np.int64)


@dataclass(frozen=True, eq=False)
class Perturbation:
    """Changes to the edges, nodes, features and labels of one dataset. Its length counts them.

    Attributes:
        flips: (k, 2) pairs of nodes, the lower id first. A flip removes the edge if there is one,
            and adds it with weight 1 otherwise. New nodes are numbered after the dataset's.
        fingerprint: that of the dataset, which covers its graph, features and split.
        feature_flips: (m, 2) rows of (node, feature). Each is toggled, or set to its value.
        targets: the nodes that a targeted attack is scored on; None for the test nodes.
        owners: under one graph per target, the target of each flip, then of each feature flip.
        evasion: whether the flips come after training, rather than before it.
        seconds: the time that the attack took.
        method: where an attack has several ways, the one that made these flips.
        warnings: signs that a stronger attack may exist, as sentences.
        feature_values: (m,) what the features become, in the units that models see.
        label_flips: (l, 2) rows of (node, the class that it is given).
        injected: (new nodes, features); it has no columns for a graph without features.
    """

    flips: np.ndarray
    fingerprint: str
    feature_flips: np.ndarray = field(default_factory=no_pairs)
    targets: np.ndarray | None = None
    owners: np.ndarray | None = None
    evasion: bool = False
    seconds: float = 0.0
    method: str = ""
    warnings: str = ""
    feature_values: np.ndarray | None = None
    label_flips: np.ndarray = field(default_factory=no_pairs)
    injected: sp.csr_array | None = None

    def __len__(self) -> int:
        return len(self.flips) + len(self.feature_flips) + len(self.label_flips)

    @property
    def new_nodes(self) -> int:
        return 0 if self.injected is None else self.injected.shape[0]

    @property
    def effect(self) -> str:
        """A hash of all that a fit depends on; not of which nodes are scored afterwards."""
        separate = (self.targets, self.owners) if self.owners is not None else None
        features = self.feature_flips, self.feature_values, self.injected
        changes = self.flips, features, self.label_flips
        return fingerprint(self.fingerprint, changes, separate, self.evasion)

    def changed_edges(self, adjacency: sp.csr_array) -> sp.csr_array:
        if self.new_nodes:
            adjacency = adjacency.copy()
            adjacency.resize((adjacency.shape[0] + self.new_nodes,) * 2)
        return toggled(adjacency, np.concatenate([self.flips, self.flips[:, ::-1]]))

    def changed_features(self, features: sp.csr_array | None) -> sp.csr_array | None:
        if features is not None and len(self.feature_flips):
            features = toggled(features, self.feature_flips, self.feature_values)
        if features is not None and self.new_nodes:
            features = canonical(sp.vstack([features, self.injected], format="csr"))
        return features

    def changed_labels(self, labels: np.ndarray) -> np.ndarray:
        """New nodes have none."""
        labels = np.concatenate([labels, np.full(self.new_nodes, HIDDEN, labels.dtype)])
        labels[self.label_flips[:, 0]] = self.label_flips[:, 1]
        return labels

    def changed_ids(self, node_ids: np.ndarray) -> np.ndarray:
        """New nodes are ``injected_1`` and so on, past any of these names that is taken."""
        if not self.new_nodes:
            return node_ids
        taken, names = {*node_ids.tolist()}, (f"injected_{number}" for number in count(1))
        new = [*islice((name for name in names if name not in taken), self.new_nodes)]
        return np.concatenate([node_ids.astype(object), np.array(new, object)])

    def save(self, path: str | Path) -> None:
        records.write(Path(path), "perturbation", vars(self))

    @classmethod
    def load(cls, path: str | Path) -> "Perturbation":
        return cls(**records.read(Path(path), "perturbation"))

    def graphs(self) -> Iterator["Perturbation"]:
        """One perturbation for each graph that a defense must be fitted on."""
        if self.owners is None or self.targets is None:
            yield self
            return
        for target in self.targets:
            edges, features = np.split(self.owners == target, [len(self.flips)])
            flips, feature_flips = self.flips[edges], self.feature_flips[features]
            yield replace(
                self, flips=flips, feature_flips=feature_flips, targets=target[None], owners=None
            )


def entries(matrix: sp.csr_array, places: np.ndarray) -> np.ndarray:
    """The values (k,) at ``places`` (k, 2)."""
    return matrix[tuple(places.T)] if len(places) else matrix.data[:0]


def toggled(
    matrix: sp.csr_array, places: np.ndarray, values: np.ndarray | None = None
) -> sp.csr_array:
    """``matrix`` with ``values`` (k,) at ``places`` (k, 2); by default 0 if present, and else 1."""
    old = entries(matrix, places)
    before, after = (
        sp.csr_array((each.astype(np.float32), tuple(places.T)), matrix.shape)
        for each in (old, old == 0 if values is None else values)
    )
    return canonical(matrix - before + after)


def differences(first: sp.csr_array, second: sp.csr_array) -> np.ndarray:
    """The flips, (k, 2), that turn the edges of one symmetric matrix into those of the other."""
    changed = canonical(sp.triu((first != 0) != (second != 0), k=1))
    return np.column_stack(changed.nonzero()).astype(np.int64)
