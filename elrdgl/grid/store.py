"""Finished perturbations and fits, by key. Several grids may share a store at the same time."""

import logging
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from elrdgl.core import records
from elrdgl.core.dataset import Dataset
from elrdgl.core.perturbation import Perturbation
from elrdgl.errors import InputError
from elrdgl.metrics import Metric, auroc, macro_f1

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Outcome:
    """What is kept of a fit. It holds no accuracy, so test labels never travel to a worker.

    Attributes:
        predictions: (nodes,) classes.
        train_seconds: the part of ``fit_seconds`` that is not pre-processing.
        log_probabilities: (nodes, classes), if a metric needs them.
        chosen: the settings that the fit chose for itself, as text.
    """

    predictions: np.ndarray
    fit_seconds: float
    train_seconds: float
    epoch: int | None = None
    log_probabilities: np.ndarray | None = None
    chosen: str = ""

    def measure(self, metric: Metric, dataset: Dataset, nodes: np.ndarray | None = None) -> float:
        """In percent, on ``nodes``: by default the test nodes."""
        nodes = dataset.split.test if nodes is None else nodes
        if metric == "accuracy":
            return dataset.accuracy(self.predictions, nodes)
        if metric == "macro_f1":
            return macro_f1(dataset.labels[nodes], self.predictions[nodes])
        assert self.log_probabilities is not None
        return auroc(dataset.labels[nodes], self.log_probabilities[nodes])


class Store:
    def __init__(self, cache: Path) -> None:
        self.folder = cache / "store-v1"  # of the folders; each file states its own format
        self._warned = False

    def path(self, kind: str, key: str) -> Path:
        return self.folder / kind / key[:2] / f"{key}.npz"

    def get[Stored: (Outcome, Perturbation)](self, cls: type[Stored], key: str) -> Stored | None:
        """None if the entry is absent, fails its checksum, or belongs under another key."""
        kind = cls.__name__.lower()
        try:
            fields = records.read(self.path(kind, key), kind)
            return cls(**fields) if fields.pop("key", None) == key else None
        except (InputError, TypeError):
            return None

    def put(self, key: str, value: Outcome | Perturbation) -> None:
        kind = type(value).__name__.lower()
        fields: Mapping[str, Any] = {"key": key, **vars(value)}
        try:
            records.write(self.path(kind, key), kind, fields)
        except OSError as error:
            if not self._warned:
                log.warning(
                    "Cannot store results in %s (%s). This run goes on and reports them, but a "
                    "later one repeats them. Free some space, or set ELRDGL_CACHE.",
                    self.folder,
                    error.strerror,
                )
            self._warned = True
