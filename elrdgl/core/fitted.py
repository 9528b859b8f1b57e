"""A fitted model."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import dgl
import torch
from torch import Tensor

from elrdgl.core import records
from elrdgl.core.graphs import to_graph
from elrdgl.errors import InputError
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

    def save(self, path: str | Path) -> None:
        """Write everything to one ``.npz`` file of plain arrays."""
        tensors = {f"weights/{name}": weight for name, weight in self.weights.items()}
        tensors["logits"] = self.logits
        for name in ("adjacency", "trust"):
            if matrix := getattr(self, name):
                tensors |= {f"{name}/pairs": matrix.pairs, f"{name}/values": matrix.values}
        arrays = {name: tensor.detach().cpu().numpy() for name, tensor in tensors.items()}
        records.write(
            Path(path), "model", arrays | {"epoch": self.epoch, "train_seconds": self.train_seconds}
        )

    @classmethod
    def load(cls, path: str | Path) -> "Fitted":
        stored = records.read(Path(path), "model", scalars=("epoch", "train_seconds"))
        fields: dict[str, Any] = {
            name: stored.pop(name, None) for name in ("epoch", "train_seconds")
        }
        tensors = {name: torch.from_numpy(array) for name, array in stored.items()}
        logits = tensors.pop("logits")
        for name in ("adjacency", "trust"):
            if f"{name}/pairs" in tensors:
                pairs, values = tensors.pop(f"{name}/pairs"), tensors.pop(f"{name}/values")
                if len(pairs) and not 0 <= pairs.min() <= pairs.max() < len(logits):
                    raise InputError(
                        f"{path}: damaged: an edge names a node that it lacks. Replace it."
                    )
                fields[name] = SparseMatrix.symmetric(pairs, values, len(logits))
        weights = {name.removeprefix("weights/"): weight for name, weight in tensors.items()}
        return cls(logits, weights=weights, **fields)
