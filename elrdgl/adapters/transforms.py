"""A transform in front of a user's module: their own DGL transform, and whether the two suit."""

from dataclasses import dataclass, field

import dgl
import numpy as np
import torch
from torch import Tensor

from elrdgl.adapters.dgl_graph import real_graph
from elrdgl.adapters.module import ModuleModel
from elrdgl.adapters.relaxation import edges_within
from elrdgl.core.graphs import FEATURES, WEIGHT, canonical
from elrdgl.errors import InputError
from elrdgl.nn.graph import Graph
from elrdgl.nn.messages import directed_edges
from elrdgl.nn.transform import WeightKind
from elrdgl.sparse.matrix import SparseMatrix
from elrdgl.sparse.pattern import Pattern

_DGLS_WEIGHT = "w"  # where DGL's own transforms put theirs


@dataclass(frozen=True, eq=False)
class DGLTransform:
    """Any ``dgl.BaseTransform``. Each edge that it keeps has the presence that it had.

    That is exact for one that judges each edge alone. For others an attack finds no gradient.
    """

    transform: dgl.BaseTransform = field(repr=False)

    def __call__(self, graph: Graph) -> Graph:
        return graph.memo(_transformed, self)


def _transformed(graph: Graph, outer: DGLTransform) -> Graph:
    given, nodes, name = (
        real_graph(*directed_edges(graph, False)),
        graph.nodes,
        type(outer.transform),
    )
    if nodes.matrix is not None:
        given.ndata[FEATURES] = nodes.dense.detach().cpu().clone()
    result = outer.transform(given)
    if not isinstance(result, dgl.DGLGraph) or result.num_nodes() != nodes.size:
        raise InputError(f"{name.__name__} must return a DGLGraph with the same nodes.")
    if FEATURES in result.ndata and not torch.equal(result.ndata[FEATURES], nodes.dense.cpu()):
        if result.ndata[FEATURES].shape != nodes.dense.shape:
            raise InputError(
                f"{name.__name__} changes the number of features. Do that in the model."
            )
        nodes = nodes.with_matrix(canonical(np.asarray(result.ndata[FEATURES])))
    sources, targets, ids = result.edges("all")
    weights = result.edata.get(_DGLS_WEIGHT, result.edata.get(WEIGHT, torch.ones(len(ids))))
    if _DGLS_WEIGHT not in result.edata:  # DGL gives an added edge zeros for its data
        weights = torch.where(weights == 0, 1, weights)
    order = targets.argsort(stable=True)
    edges = edges_within(graph, sources[order], targets[order], nodes.size)
    pattern = Pattern.from_rows(edges.targets, edges.sources, (nodes.size, nodes.size))
    values = weights.flatten()[order].to(nodes.device, torch.float32)
    return Graph(SparseMatrix(pattern, values), nodes, edges.presence)


def require_suited(kind: WeightKind, transform: str, model: ModuleModel, graph: Graph) -> None:
    """Raise an ``InputError`` if ``model`` would misread weights of this kind.

    A few calls on ``graph`` show what it does with weights, whatever its code looks like.
    """
    if kind == "kept":
        return
    looped, name = graph.edges.with_loops(), type(model.module).__name__
    uneven = looped.with_values(torch.linspace(0.5, 1.5, len(looped.pattern)).to(looped.values))

    def logits(weights: SparseMatrix) -> Tensor:
        with torch.no_grad():
            return model.train(False)(graph.with_weights(weights))

    def differs(weights: SparseMatrix) -> bool:
        return not torch.allclose(
            logits(weights), usual, rtol=1e-4, atol=1e-5 * float(usual.abs().max())
        )

    usual = logits(uneven)
    if not differs(uneven.with_values(uneven.values.flip(0))):
        raise InputError(
            f"{transform} does its work through edge weights, and {name} ignores them. Give its "
            "forward an edge_weight that it passes to its layers, or use jaccard."
        )
    divides_by_weights = not differs(uneven.with_values(2 * uneven.values))
    if kind == "signed" and divides_by_weights:
        raise InputError(
            f"{transform} gives negative weights, and {name} divides by their sums. Use low_rank "
            "with normalise false, or layers that do not normalise."
        )
    nodes = torch.arange(graph.nodes.size, device=graph.nodes.device)
    weightless = uneven.plus(torch.stack([nodes, nodes.roll(1)], 1), graph.nodes.ones[:, 0] * 1e-12)
    if kind == "normalised" and (divides_by_weights or differs(weightless)):
        raise InputError(
            f"{transform} gives normalised weights, and {name} would normalise them again. Use "
            f'layers like GraphConv(norm="none"), or {transform} with normalise false.'
        )
