"""The values that each feature takes in the data, which changed and injected ones must keep to."""

from dataclasses import dataclass

import numpy as np
import scipy.sparse as sp

_ROUNDING = 1e-5


@dataclass(frozen=True, eq=False)
class FeatureRanges:
    """Of each column, (features,).

    Attributes:
        is_binary: whether it holds only 0 and 1.
        is_sparse: whether it is binary, or else mostly zeros.
        row_counts: how many of the sparse columns each node has, (nodes,).
    """

    low: np.ndarray
    high: np.ndarray
    deviation: np.ndarray
    is_binary: np.ndarray
    is_sparse: np.ndarray
    row_counts: np.ndarray

    @classmethod
    def of(cls, features: sp.csr_array) -> "FeatureRanges":
        (rows, width), values = features.shape, features.data.astype(np.float64)

        def total(of: np.ndarray) -> np.ndarray:
            return np.bincount(features.indices, of, width)

        variance = total(values**2) / rows - (total(values) / rows) ** 2
        is_binary = total(values != 1) == 0
        is_sparse = is_binary | (2 * total(values != 0) <= rows)
        counted = np.concatenate([[0], is_sparse[features.indices].cumsum()])
        low, high = (ends.toarray().ravel() for ends in (features.min(0), features.max(0)))
        deviation = np.sqrt(variance.clip(0)).astype(np.float32)
        return cls(low, high, deviation, is_binary, is_sparse, np.diff(counted[features.indptr]))

    def holds(self, columns: np.ndarray, values: np.ndarray) -> bool:
        """Whether ``values`` (k,) are of the range and the kind of their ``columns`` (k,)."""
        inside = (self.low[columns] <= values) & (values <= self.high[columns])
        return bool((inside & (~self.is_binary[columns] | np.isin(values, (0, 1)))).all())

    def reach(
        self, columns: np.ndarray, values: np.ndarray, bound: float
    ) -> tuple[np.ndarray, np.ndarray]:
        """The least and the most that ``values`` (k,) may become by ``bound`` deviations."""
        step = np.where(self.is_binary, 1, bound * self.deviation)[columns]
        lowest = np.maximum(values - step, self.low[columns])
        return lowest, np.minimum(values + step, self.high[columns])

    def reaches(self, columns: np.ndarray, old: np.ndarray, new: np.ndarray, bound: float) -> bool:
        lowest, highest = self.reach(columns, old, bound * (1 + _ROUNDING))
        return self.holds(columns, new) and bool(((lowest <= new) & (new <= highest)).all())
