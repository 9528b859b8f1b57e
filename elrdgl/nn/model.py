"""A model, and its composition with a transform."""

from collections.abc import Callable, Mapping
from typing import Any

from torch import Tensor, nn

from elrdgl.nn.graph import Graph

Criterion = Callable[[Tensor], Tensor]


def same_logits(first: Tensor, second: Tensor) -> bool:
    """Up to rounding, which grows with their size."""
    return first.shape == second.shape and bool(
        (first - second).abs().max() <= 1e-3 * second.abs().max()
    )


class Model(nn.Module):
    """From a ``Graph`` to logits, (nodes, classes). Write ``decode``.

    A model holds no graph, so it runs on any, and its gradient reaches their edges.
    """

    def encode(self, graph: Graph) -> Any:
        """Work that is the same with and without dropout: validation shares it with a step."""

    def decode(self, graph: Graph, code: Any) -> Tensor:
        raise NotImplementedError

    def forward(self, graph: Graph) -> Tensor:
        return self.decode(graph, self.encode(graph))

    def loss(self, graph: Graph, code: Any, criterion: Criterion) -> Tensor:
        """The training loss. ``criterion`` gives that of some logits on the training labels."""
        return criterion(self.decode(graph, code))

    def train(self, mode: bool = True) -> "Model":
        """A model passes its mode on by hand; telling each layer would cost 5% of a GCN's epoch."""
        vars(self)["training"] = mode
        return self


class Pipeline(nn.Module):
    """``model(transform(graph))``. A transform that learns is a module, and is saved with it."""

    def __init__(self, transform: Callable[[Graph], Graph] | None, model: Model) -> None:
        super().__init__()
        self.transform, self.model, self.calibration = transform, model, Calibration()

    def transformed(self, graph: Graph) -> Graph:
        return graph if self.transform is None else self.transform(graph)

    def forward(self, graph: Graph) -> Tensor:
        return self.calibration(self.model(self.transformed(graph)))

    def freeze(self) -> None:
        """End the training: no dropout, and no gradient but the graph's."""
        for tensor in (*self.eval().parameters(), *self.buffers()):
            tensor.requires_grad_(False)

    def restore(self, weights: Mapping[str, Tensor]) -> None:
        """Take saved ``weights``, those too whose shape only a fit could tell."""
        for name in weights.keys() - self.state_dict().keys():
            path, _, leaf = name.rpartition(".")
            if isinstance(owner := self.get_submodule(path), Learned):
                owner.keep(**{leaf: weights[name].clone()})
        self.load_state_dict(weights)


class Learned(nn.Module):
    """A module whose tensors take their shapes from the graph that it is fitted to."""

    def keep(self, **tensors: Tensor) -> None:
        """Those named "weights..." are parameters, which an attack may train on; others buffers."""
        for name, tensor in tensors.items():
            if name.startswith("weights"):
                self.register_parameter(name, nn.Parameter(tensor.detach(), requires_grad=False))
            else:
                self.register_buffer(name, tensor.detach())


class Calibration(Learned):
    """The last step of a pipeline. It does nothing until an audit has fitted it.

    The logits become ``slope logits + bias + favour``, so that the largest is still the answer.
    The probabilities are ``(1 - sum(floor)) softmax(slope logits + bias) + floor``, after which
    the answer's log odds are scaled and shifted by ``platt`` (2,), and the others share the rest.

    Attributes:
        bias, favour, floor: (classes,). ``favour`` leans the answer towards rare classes.
    """

    LOWEST_LOGIT = -50  # below a node's highest; a model may give minus infinity

    slope: Tensor
    bias: Tensor
    favour: Tensor
    floor: Tensor
    platt: Tensor

    @classmethod
    def among(cls, weights: Mapping[str, Tensor]) -> "Calibration":
        """That in a pipeline's ``weights``, on the CPU."""
        found, prefix = cls(), "calibration."
        own = [name for name in weights if name.startswith(prefix)]
        found.keep(**{name.removeprefix(prefix): weights[name].cpu() for name in own})
        return found

    def forward(self, logits: Tensor) -> Tensor:
        if not hasattr(self, "slope"):
            return logits
        relative = (logits - logits.amax(1, keepdim=True)).clamp(min=self.LOWEST_LOGIT)
        return self.slope * relative + self.bias + self.favour

    def probabilities(self, logits: Tensor) -> Tensor:
        """For ``logits`` that this has given."""
        if not hasattr(self, "slope"):
            return logits.softmax(1)
        plain = (1 - self.floor.sum()) * (logits - self.favour).softmax(1) + self.floor
        answer = logits.argmax(1, keepdim=True)
        sure = (self.platt[0] * plain.gather(1, answer).logit(1e-6) + self.platt[1]).sigmoid()
        others = nn.functional.normalize(plain.scatter(1, answer, 0), p=1)
        return ((1 - sure) * others).scatter(1, answer, sure)
