"""The floor that no attack on edges can push down."""

from dataclasses import dataclass

from torch import Tensor

from elrdgl.core.view import View
from elrdgl.nn.gcn import GCNDefense
from elrdgl.sparse.matrix import Operator


class _Identity:
    def __matmul__(self, dense: Tensor) -> Tensor:
        return dense


@dataclass(frozen=True, kw_only=True)
class MLP(GCNDefense):
    """The GCN without its graph: two layers on the features alone."""

    needs_features = True
    uses_edges = False

    def propagation(self, view: View) -> Operator:
        return _Identity()
