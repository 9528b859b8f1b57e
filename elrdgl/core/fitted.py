"""A fitted model."""

from collections.abc import Mapping
from copy import deepcopy
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

import dgl
import numpy as np
import pandas as pd
import torch
from torch import Tensor

from elrdgl.core.dataset import Dataset
from elrdgl.core.graphs import canonical, to_graph
from elrdgl.core.hashing import seeded
from elrdgl.core.view import HIDDEN, View
from elrdgl.errors import InputError, NotApplicableError
from elrdgl.nn.graph import Graph, Nodes
from elrdgl.nn.model import Calibration, Model, Pipeline
from elrdgl.sparse.matrix import SparseMatrix
from elrdgl.sparse.pattern import Layout

if TYPE_CHECKING:
    from elrdgl.core.defense import Defense


@dataclass(frozen=True, eq=False)
class Source:
    """The graph that a model was fitted to, as far as reading another one needs it.

    Attributes:
        seen: whether each node was there in training, (nodes,).
        num_features: None for a graph without features.
    """

    node_ids: np.ndarray
    seen: np.ndarray
    class_names: np.ndarray
    num_features: int | None
    preparation: Mapping[str, Any]
    fingerprint: str

    @classmethod
    def of(cls, view: View) -> "Source":
        width = None if view.feature_matrix is None else view.feature_matrix.shape[1]
        return cls(
            view.node_ids, view.seen, view.class_names, width, view.preparation, view.fingerprint
        )

    def positions(self, node_ids: np.ndarray) -> np.ndarray:
        """Where each of ``node_ids`` is among ours, or -1."""
        if np.array_equal(node_ids, self.node_ids):
            return np.arange(len(node_ids))
        return pd.Index(map(str, self.node_ids)).get_indexer([*map(str, node_ids)])

    def nodes(self, view: View, order: np.ndarray | slice = slice(None)) -> Nodes:
        """The nodes of ``view``, in some ``order``, as the model must see them."""
        features = view.feature_matrix
        own, wanted = (about.get("features") for about in (view.preparation, self.preparation))
        if features is not None and own and wanted and own != wanted:
            from elrdgl.data.preparation import converted  # late: it brings the readers with it

            features = converted(features, own, wanted)
        if (width := None if features is None else features.shape[1]) != self.num_features:
            raise InputError(
                f"the model takes {self.num_features or 'no'} features, and this graph has "
                f"{width or 'none'}. Give it the features that it was fitted with."
            )
        names = self.class_names.astype(str).tolist()
        if view.class_names.astype(str).tolist() != names and (view.labels != HIDDEN).any():
            raise InputError(
                f"the model's classes, {', '.join(names[:10])}, are not this graph's. Label a "
                "node of each, or read the graph without labels, by fitted.read."
            )
        places = self.positions(view.node_ids)[order]
        origin = np.append(np.where(self.seen, self.seen.cumsum() - 1, -1), -1)[places]
        features = None if features is None else features[order]
        count = int(self.seen.sum())
        same = np.array_equal(origin, np.arange(count))
        return Nodes(features, view.num_nodes, view.device, None if same else origin, count)


@dataclass(frozen=True, eq=False, repr=False)
class Fitted:
    """What a defense learned.

    Attributes:
        logits: (nodes, classes), on the graph that it was fitted to.
        adjacency: the symmetric graph that the defense settled on; by default, its input.
        weights: the tensors of the transform and the model at the chosen epoch.
        epoch: the epoch that validation chose.
        train_seconds: the time spent in the epochs, without pre-processing.
        trust: the defense's own score in [0, 1] for each input edge, if it has one.
        pipeline: the transform and the trained model, if the defense has them.
        defense: with the settings that it ran with.
        stored_settings, cannot_predict: for a fit from a file, what that says of its defense, and
            why there is no pipeline if there is none.
    """

    logits: Tensor
    adjacency: SparseMatrix | None = None
    weights: Mapping[str, Tensor] = field(default_factory=dict)
    epoch: int | None = None
    train_seconds: float | None = None
    trust: SparseMatrix | None = None
    pipeline: Pipeline | None = None
    defense: "Defense | None" = None
    source: Source | None = None
    stored_settings: Mapping[str, Any] = field(default_factory=dict)
    cannot_predict: str = ""

    def __repr__(self) -> str:
        return (
            f"Fitted({self.defense or 'trained elsewhere'}, logits of {tuple(self.logits.shape)})"
        )

    @property
    def predictions(self) -> Tensor:
        """The class of each node, (nodes,)."""
        return self.logits.argmax(1)

    @property
    def probabilities(self) -> Tensor:
        """(nodes, classes). They are calibrated if the fit is an audit's."""
        return Calibration.among(self.weights).probabilities(self.logits)

    @property
    def graph(self) -> dgl.DGLGraph:
        """The learned graph, with its weights in ``edata["weight"]``."""
        assert self.adjacency is not None, "Defense.fit fills it in"
        return to_graph(self.adjacency.to_scipy())

    @property
    def transform(self) -> Any:
        return self.parts()[0].transform

    @property
    def model(self) -> Model:
        return self.parts()[0].model

    @property
    def preparation(self) -> dict[str, Any]:
        """For ``elrdgl.load``, to prepare another graph's columns as those of the fit were."""
        return dict(self.parts()[1].preparation)

    def read(self, source: Any, **options: Any) -> Dataset:
        """Another graph to ``predict`` on: ``elrdgl.load`` without labels, prepared as in the fit."""
        from elrdgl.data.loading import load_unlabelled

        names = self.parts()[1].class_names
        return load_unlabelled(source, preparation=self.preparation, class_names=names, **options)

    def parts(self) -> tuple[Pipeline, Source]:
        """What a prediction needs, or an error that says why it is missing."""
        if self.pipeline is not None and self.source is not None:
            return self.pipeline, self.source
        if self.defense is not None:
            self.defense.require_model()
        raise NotApplicableError(self.cannot_predict or "these are logits alone, with no model.")

    def on(self, dataset: Dataset) -> "Fitted":
        """This fit if ``dataset`` has its nodes in its order; else its predictions for ``dataset``."""
        same = self.logits.shape == (dataset.num_nodes, len(dataset.class_names))
        if self.source is not None:
            places = self.source.positions(dataset.node_ids)
            same = same and np.array_equal(places, np.arange(dataset.num_nodes))
        if same:
            return self
        if self.pipeline is None:
            raise InputError(
                f"the model was not fitted to {dataset.name}. Load the graph it was fitted to."
            )
        return Fitted(self.predict(dataset), dataset.view().adjacency, self.weights)

    @property
    def device(self) -> torch.device:
        """Where the model runs. A loaded one is on the CPU."""
        tensors = (*self.pipeline.parameters(), *self.pipeline.buffers()) if self.pipeline else ()
        return next(iter(tensors), self.logits).device

    def to(self, device: torch.device | str) -> "Fitted":
        """This fit, or a copy of it whose model runs on ``device``."""
        if self.pipeline is None or torch.empty(0, device=device).device == self.device:
            return self
        pipeline = deepcopy(self.pipeline).to(device)
        return replace(self, pipeline=pipeline, weights=pipeline.state_dict())

    def predict(self, data: Dataset | View) -> Tensor:
        """The logits (nodes, classes) on a graph whose edges, features or nodes may be others.

        Nodes are known by their ids. The result is on the CPU, in the graph's order.
        """
        (pipeline, source), device = self.parts(), self.device
        view = data.view(device) if isinstance(data, Dataset) else data.to(device)
        # In the order of the fit, with new nodes last, so that a file's order changes nothing.
        order = np.argsort(source.positions(view.node_ids).astype(np.uint64), kind="stable")
        adjacency = view.adjacency_matrix
        if (np.diff(order) < 0).any():
            adjacency = canonical(adjacency[order][:, order])
        edges = SparseMatrix.from_scipy(adjacency, Layout.SYMMETRIC).to(device)
        with torch.no_grad(), seeded(0, device):
            logits = pipeline.eval()(Graph(edges, source.nodes(view, order)))
        return logits.detach().cpu()[torch.from_numpy(order.argsort())]

    def save(self, path: str | Path) -> None:
        """Write everything to one ``.npz`` file of plain arrays."""
        from elrdgl.model_files import save  # it needs the registry, which needs this module

        save(self, Path(path))

    @staticmethod
    def load(path: str | Path, *, model: Any = None, transform: Any = None) -> "Fitted":
        """Read a saved fit. Nothing that the file names is imported.

        To predict with your own class, give it again as ``model``, and likewise a ``transform``.
        """
        from elrdgl.model_files import load

        return load(Path(path), model, transform)
