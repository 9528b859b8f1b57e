"""The dataset objects of DGL, PyG and OGB, which wrap one graph and may hold its split."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import dgl
import networkx as nx
import numpy as np
import torch

from elrdgl.core.dataset import Split
from elrdgl.data.objects import array
from elrdgl.data.splits import splits_in
from elrdgl.errors import InputError


class Unwrapped(NamedTuple):
    """A graph, with the labels and splits that lay beside it and not in it."""

    graph: Any
    labels: np.ndarray | None = None
    splits: Sequence[Split] = ()


def _is_graph(value: Any) -> bool:
    return isinstance(value, dgl.DGLGraph | nx.Graph) or hasattr(value, "edge_index")


def unwrapped(source: Any) -> Unwrapped:
    """Anything else than such a dataset, or an item of one, stays as it is."""
    is_dataset = isinstance(source, dgl.data.DGLDataset | torch.utils.data.Dataset)
    if not (is_dataset or hasattr(source, "get_idx_split")):
        return _item(source)
    if len(source) != 1:
        raise InputError(
            f"{type(source).__name__} holds {len(source):,} graphs. Give a dataset of one graph, "
            "for node classification."
        )
    parts = source.get_idx_split() if hasattr(source, "get_idx_split") else {}
    splits = splits_in({name: array(nodes) for name, nodes in parts.items()})
    return _item(source[0])._replace(splits=splits)


def _item(item: Any) -> Unwrapped:
    """OGB gives ``(graph, labels)``, and without DGL or PyG the graph is a dict of arrays."""
    match item:
        case ({"edge_index": edges, "num_nodes": size} as fields, labels):
            graph = dgl.graph(tuple(torch.as_tensor(edges)), num_nodes=size)
            if fields.get("node_feat") is not None:
                graph.ndata["feat"] = torch.as_tensor(fields["node_feat"])
            return Unwrapped(graph, array(labels))
        case (graph, labels) if _is_graph(graph):
            return Unwrapped(graph, array(labels))
    return Unwrapped(item)
