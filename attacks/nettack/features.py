"""Binary features under attack, and the test that keeps an added one unnoticeable."""

import numpy as np
import scipy.sparse as sp
import torch
from torch import Tensor


class BinaryFeatures:
    def __init__(self, matrix: sp.csr_array, device: torch.device) -> None:
        self._matrix, self._device = matrix, device
        together = sp.csr_array(matrix.T @ matrix > 0, dtype=np.float32)
        self._together = together - sp.diags_array(together.diagonal())
        self._steps = 1 / np.maximum(self._together.sum(1), 1)

    def original(self, node: int) -> Tensor:
        return torch.tensor(self._matrix[[node]].toarray()[0], device=self._device)

    def allowed(self, node: int) -> Tensor:
        """Which features of ``node`` may flip, (features,).

        One that it has may go. One may come if a step of a random walk on the co-occurrence graph,
        from the node's own features, reaches it with over half of the greatest possible probability.
        """
        own = self._matrix[[node]].toarray()[0]
        steps = own * self._steps
        return torch.tensor(
            (own > 0) | (self._together @ steps > steps.sum() / 2), device=self._device
        )
