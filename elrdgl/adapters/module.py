"""A user's module as a ``Model``."""

import weakref
from copy import deepcopy
from dataclasses import replace
from typing import Any

import torch
from torch import Tensor, nn

from elrdgl.adapters.dgl_graph import DGLCaller
from elrdgl.adapters.features import LazyFeatures
from elrdgl.adapters.relaxation import arguments
from elrdgl.errors import InputError
from elrdgl.nn.graph import Graph, Nodes
from elrdgl.nn.model import Model, same_logits
from elrdgl.sparse.matrix import SparseMatrix


def is_pyg(module: nn.Module) -> bool:
    kinds = {kind.__module__ for layer in module.modules() for kind in type(layer).__mro__}
    has_layer = "torch_geometric.nn.conv.message_passing" in kinds
    return has_layer or "edge_index" in arguments(module)


def _has_weights(graph: Graph) -> bool:
    return graph.edges.values.requires_grad or bool((graph.edges.values != 1).any())


def _in_units(graph: Graph, unit: float) -> Graph:
    return replace(graph, weights=graph.edges.with_values(unit * graph.edges.values))


def _native(graph: Graph) -> Graph:
    """Without the edges that are absent, since the library would count them."""
    return (
        graph
        if graph.presence is None
        else graph.with_weights(graph.matrix.detach().without_zeros())
    )


class ModuleModel(Model):
    """Runs ``module`` on our kernels if it then answers as on its library's, and else on those.

    Attributes:
        self_loops: whether each node gets one; by default, for DGL and not for PyG.
        weight_unit: what edge weights are multiplied by.
    """

    def __init__(
        self,
        module: Any,
        num_classes: int,
        self_loops: bool | None = None,
        weight_unit: float = 1.0,
    ) -> None:
        super().__init__()
        if not isinstance(module, nn.Module):
            raise InputError(f"the model is a {type(module).__name__}, not a torch.nn.Module.")
        self.module, self.num_classes, self.weight_unit = module, num_classes, weight_unit
        self.self_loops = not is_pyg(module) if self_loops is None else self_loops
        self.caller: Any = DGLCaller
        if is_pyg(module):
            from elrdgl.adapters.pyg_graph import PyGCaller  # PyG is optional

            self.caller = PyGCaller
        self.caller = self.caller(module, self.self_loops)
        self._edge_weight = arguments(module).get("edge_weight")
        self._is_relaxed: bool | None = None
        self._last_graph: weakref.ref[Graph] | None = None

    def __deepcopy__(self, memo: dict[int, Any]) -> "ModuleModel":
        self._forget_graph()
        return ModuleModel(
            deepcopy(self.module, memo), self.num_classes, self.self_loops, self.weight_unit
        )

    def train(self, mode: bool = True) -> "ModuleModel":
        nn.Module.train(self, mode)
        return self

    def decode(self, graph: Graph, code: None) -> Tensor:
        if self._is_relaxed is None:
            self.try_out(graph)
        return self.call(graph, bool(self._is_relaxed))

    def try_out(self, graph: Graph) -> None:
        """Raise an ``InputError`` if the module fails on ``graph``; and choose whose kernels run."""
        was_training, graph, name = self.training, _native(graph), type(self.module).__name__
        self.train(False)
        outputs: list[Any] = []
        for relaxed in (False, True):
            try:
                with torch.no_grad(), torch.random.fork_rng([]):
                    self._forget_graph()
                    outputs.append(self.call(graph, relaxed))
            except Exception as error:  # a user's module may fail in any way
                outputs.append(error)
        real, ours = outputs
        self.train(was_training)
        self._forget_graph()
        if isinstance(real, Exception) and graph.nodes.device.type != "cpu":
            self._require_our_kernels(graph, ours)
            return
        if isinstance(real, Exception):
            raise InputError(
                f"{name}.forward failed: {type(real).__name__}: {str(real)[:300]}. It must take "
                "(graph, features) or (graph) for DGL, or (x, edge_index) or (data) for PyG."
            ) from real
        shape = graph.nodes.size, self.num_classes
        if not isinstance(real, Tensor) or real.shape != shape:
            found = tuple(real.shape) if isinstance(real, Tensor) else f"a {type(real).__name__}"
            raise InputError(f"{name}.forward must return logits of shape {shape}, not {found}.")
        self._is_relaxed = isinstance(ours, Tensor) and same_logits(ours, real)

    def _require_our_kernels(self, graph: Graph, ours: Any) -> None:
        """PyPI's DGL has no CUDA kernels, so ours must serve. They are compared on the CPU."""
        twin, nodes = deepcopy(self).cpu(), graph.nodes
        on_cpu = Nodes(
            nodes.matrix, nodes.size, torch.device("cpu"), nodes.origin, nodes.trained_on
        )
        twin.try_out(Graph(graph.matrix.detach().to("cpu"), on_cpu))
        if isinstance(ours, Exception) or not twin._is_relaxed:
            reason = (
                f" ({type(ours).__name__}: {ours!s:.200})" if isinstance(ours, Exception) else ""
            )
            raise InputError(
                f"{type(self.module).__name__} runs on the CPU, but on a GPU only with DGL's own "
                f"kernels, which this DGL lacks{reason}. Use --device cpu, or a CUDA build of DGL."
            )
        self._is_relaxed = True

    def _forget_graph(self) -> None:
        """With ``cached=True``, a layer would answer for the first graph that it ever saw."""
        self._last_graph = None
        for layer in self.module.modules():
            vars(layer).update({name: None for name in vars(layer) if name.startswith("_cached_")})

    def call(self, graph: Graph, relaxed: bool) -> Any:
        if graph.requires_grad or not self._last_graph or self._last_graph() is not graph:
            self._forget_graph()
            self._last_graph = weakref.ref(graph)
        graph = graph if self.weight_unit == 1 else graph.memo(_in_units, self.weight_unit)
        features, parameter = graph.features, self._edge_weight
        weighted = parameter and (parameter.default is parameter.empty or graph.memo(_has_weights))
        if not relaxed:
            return self.caller.real(self.module, _native(graph), graph.nodes.dense, weighted)
        if isinstance(features, SparseMatrix):
            features = LazyFeatures.of(features, lambda: graph.nodes.dense)
        logits = self.caller.relaxed(self.module, graph, features, weighted)
        return logits.dense() if isinstance(logits, LazyFeatures) else logits
