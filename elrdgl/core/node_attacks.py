"""The bases of attacks that add nodes, or change their features or labels, with their budgets."""

from dataclasses import dataclass
from fractions import Fraction

import numpy as np
import scipy.sparse as sp

from elrdgl.core import threats
from elrdgl.core.attack import Attack
from elrdgl.core.dataset import Dataset
from elrdgl.core.feature_ranges import FeatureRanges
from elrdgl.core.perturbation import Perturbation, entries
from elrdgl.core.settings import Count, Positive
from elrdgl.errors import InputError


@dataclass(frozen=True, kw_only=True)
class InjectionAttack(Attack):
    """Gives ``Flips`` with ``injected`` nodes, and edges from those to the ``controlled`` ones.

    Attributes:
        degree: the edges of each new node; by default the graph's mean.
    """

    threat = threats.NODES

    degree: Count | None = None

    def units(self, dataset: Dataset) -> Fraction:
        return Fraction(len(dataset.split.test) if dataset.inductive else dataset.num_nodes)

    def edges_each(self, adjacency: sp.csr_array) -> int:
        return self.degree or max(1, round(adjacency.nnz / adjacency.shape[0]))

    def enforce(self, dataset: Dataset, made: Perturbation, count: int) -> None:
        size, degree = dataset.num_nodes, self.edges_each(dataset.adjacency)
        if made.new_nodes > count:
            raise self.fault(f"injects {made.new_nodes} nodes, but the budget is {count}")
        if (made.flips[:, 1] < size).any():
            raise self.fault("flips a pair of nodes that are both there already")
        if (np.bincount(made.flips.ravel())[size:] > degree).any():
            raise self.fault(f"gives a new node more than {degree} edges")
        if (injected := made.injected) is None:
            return
        width = 0 if dataset.features is None else dataset.features.shape[1]
        if injected.shape[1] != width:
            raise self.fault(f"gives new nodes {injected.shape[1]} features, not {width}")
        if dataset.features is None:
            return
        ranges = FeatureRanges.of(dataset.features)
        never_zero = np.flatnonzero((ranges.low > 0) | (ranges.high < 0))
        lacks_one = injected[:, never_zero].nnz < len(never_zero) * made.new_nodes
        if lacks_one or not ranges.holds(injected.indices, injected.data):
            raise self.fault("gives a new node a feature outside the range or kind of its column")
        if np.diff(injected[:, ranges.is_sparse].indptr).max(initial=0) > ranges.row_counts.max():
            raise self.fault("gives a new node more features than any real one has")

    def touches_only(self, made: Perturbation, controlled: np.ndarray) -> bool:
        return bool(controlled[made.flips[made.flips < len(controlled)]].all())

    def limits_in_words(self) -> list[str]:
        each = f"{self.degree} edges" if self.degree else "the graph's mean degree"
        return [f"A new node has {each}.", *super().limits_in_words()]


@dataclass(frozen=True, kw_only=True)
class FeatureAttack(Attack):
    """Gives ``Flips`` with ``features``, and with their new ``values`` unless all are binary.

    Attributes:
        bound: how far a feature that is not binary may move, in standard deviations of its column.
            It also stays inside the column's range.
    """

    threat = threats.FEATURES

    bound: Positive = 1.0

    def inapplicable(self, dataset: Dataset) -> str | None:
        return "there are no node features to change." if dataset.features is None else None

    def units(self, dataset: Dataset) -> Fraction:
        if dataset.features is None:
            return Fraction(0)
        counts = np.diff(dataset.features.indptr)
        return Fraction(int((counts[dataset.split.test] if dataset.inductive else counts).sum()))

    def enforce(self, dataset: Dataset, made: Perturbation, count: int) -> None:
        super().enforce(dataset, made, count)
        assert dataset.features is not None
        old = entries(dataset.features, made.feature_flips)
        new = (old == 0) if made.feature_values is None else made.feature_values
        columns = made.feature_flips[:, 1]
        if not FeatureRanges.of(dataset.features).reaches(columns, old, new, self.bound):
            raise self.fault(f"takes a feature beyond bound {self.bound:g}, its range or its kind")

    def limits_in_words(self) -> list[str]:
        bound = f"A feature that is not binary moves by at most {self.bound:g} times its column's"
        return [f"{bound} standard deviation.", *super().limits_in_words()]


@dataclass(frozen=True, kw_only=True)
class LabelAttack(Attack):
    """Gives ``Flips`` with ``labels``.

    Attributes:
        validation: flip the same share of the validation labels too.
    """

    threat = threats.LABELS

    validation: bool = False

    def units(self, dataset: Dataset) -> Fraction:
        return Fraction(len(dataset.split.train))

    def check(self, dataset: Dataset, budget: float) -> None:
        if self.evades:
            raise InputError("labels matter only in training, so this only poisons. Remove mode.")
        controlled = self.controlled_nodes(dataset.node_ids)
        if controlled is not None and not controlled[dataset.split.train].any():
            raise InputError("no controlled node is a training node, so it has no label to flip.")
        super().check(dataset, budget)

    def validation_count(self, count: int, train: int, val: int) -> int:
        """The validation labels that go with ``count`` of ``train`` training labels."""
        return count * val // train if self.validation else 0

    def enforce(self, dataset: Dataset, made: Perturbation, count: int) -> None:
        (train, val, _), nodes = dataset.split, made.label_flips[:, 0]
        allowed = {
            "training": (train, count),
            "validation": (val, self.validation_count(count, len(train), len(val))),
            "other": (np.setdiff1d(nodes, np.concatenate([train, val])), 0),
        }
        for name, (among, most) in allowed.items():
            if (flipped := np.isin(nodes, among).sum()) > most:
                raise self.fault(f"flips {flipped} {name} labels, but the budget is {most}")

    def limits_in_words(self) -> list[str]:
        also = ["It flips the same share of the validation labels."] * self.validation
        return [*also, *super().limits_in_words()]
