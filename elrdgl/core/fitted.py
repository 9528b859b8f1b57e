"""A fitted model."""

from collections.abc import Mapping
from dataclasses import dataclass, field

import dgl
from torch import Tensor

from elrdgl.core.graphs import to_graph
from elrdgl.sparse.matrix import SparseMatrix


@dataclass(frozen=True, eq=False)
class Fitted:
    """What a defense learned about one graph.

    Attributes:
        logits: (nodes, classes).
        adjacency: the symmetric graph that the defense settled on; by default, its input.
        weights: the model's tensors at the chosen epoch.
        epoch: the epoch that validation chose.
        train_seconds: the time spent in the epochs, without pre-processing.
        trust: the defense's own score in [0, 1] for each input edge, if it has one.
    """

    logits: Tensor
    adjacency: SparseMatrix | None = None
    weights: Mapping[str, Tensor] = field(default_factory=dict)
    epoch: int | None = None
    train_seconds: float | None = None
    trust: SparseMatrix | None = None

    @property
    def predictions(self) -> Tensor:
        """The class of each node, (nodes,)."""
        return self.logits.argmax(1)

    @property
    def probabilities(self) -> Tensor:
        return self.logits.softmax(1)

    @property
    def graph(self) -> dgl.DGLGraph:
        """The learned graph, with its weights in ``edata["weight"]``."""
        assert self.adjacency is not None, "Defense.fit fills it in"
        return to_graph(self.adjacency.to_scipy())
