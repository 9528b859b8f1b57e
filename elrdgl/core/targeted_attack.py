"""The base of attacks on chosen nodes."""

from dataclasses import dataclass

import numpy as np

from elrdgl.core.attack import Attack
from elrdgl.core.dataset import Dataset
from elrdgl.core.settings import Whole
from elrdgl.errors import InputError


@dataclass(frozen=True, kw_only=True)
class TargetedAttack(Attack):
    """An attack on chosen nodes. Its view has them as ``test``, with their labels.

    A budget is a number of flips per target. ``targets`` is a list of node ids, or else the test
    nodes of degree above ``min_degree``.

    Attributes:
        min_degree: the degree that a test node must exceed to be a default target.
    """

    targets: str | tuple[str | int, ...] = "degree"
    min_degree: Whole = 10

    @property
    def targeted(self) -> bool:
        return True

    def check(self, dataset: Dataset, budget: float) -> None:
        if self.targets == "degree" or isinstance(self.targets, tuple):
            self.choose_targets(dataset, seed=0)

    def choose_targets(self, dataset: Dataset, seed: int) -> np.ndarray:
        if isinstance(self.targets, tuple):
            return dataset.find_targets(self.targets)
        test = dataset.split.test
        targets = test[np.diff(dataset.adjacency.indptr)[test] > self.min_degree]
        if not len(targets):
            raise InputError(
                f"no test node of {dataset.name} has a degree above {self.min_degree}. "
                "Lower min_degree, or list the targets."
            )
        return targets
