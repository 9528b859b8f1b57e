"""Two layers that no attack on edges can reach."""

from dataclasses import dataclass

from torch import Tensor

from elrdgl.core.replay import replayable
from elrdgl.nn.gcn import GCNDefense, GCNModel
from elrdgl.nn.graph import Graph
from elrdgl.sparse.matrix import Operator


@dataclass(frozen=True)
class _Identity:
    """The identity matrix, or some ``rows`` of it."""

    rows: Tensor | None = None

    def __matmul__(self, dense: Tensor) -> Tensor:
        return dense if self.rows is None else dense.index_select(0, self.rows)

    def take_rows(self, rows: Tensor) -> "_Identity":
        return _Identity(rows)


@replayable
class MLPModel(GCNModel):
    def operator(self, graph: Graph) -> Operator:
        return _Identity()


@dataclass(frozen=True, kw_only=True)
class MLP(GCNDefense):
    """The GCN without its graph: two layers on the features alone."""

    needs_features = True
    uses_edges = False

    def build_model(self, in_features: int, num_classes: int) -> MLPModel:
        return MLPModel(self, in_features, num_classes)
