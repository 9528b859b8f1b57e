"""The CPU's counterpart of a CUDA graph: the operations of one call, to be run again as they are.

On a graph of a few thousand nodes, Python, autograd and the allocator take up to half of an epoch.
A recording keeps each operation with its very tensors, and none of those three run again.
"""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from functools import cache, partial
from typing import Any

import torch
from torch import Tensor
from torch.utils._python_dispatch import TorchDispatchMode

aten = torch.ops.aten
# A recording reuses no memory. Beyond this, what it loses in the cache outweighs what it gains.
_MOST_BYTES = 24 * 2**20
_UNREPEATABLE = {
    torch.Tag.data_dependent_output,
    torch.Tag.dynamic_output_shape,
    torch.Tag.inplace_view,
}
_UNWRITTEN = {aten.empty, aten.empty_like, aten.new_empty}
# These write straight into an ``out``, as pointwise operations do. Some others would resize it.
_DIRECT = {
    aten.mm,
    aten.addmm,
    aten.sum,
    aten.cat,
    aten.stack,
    aten.index_select,
    aten.elu_backward,
}
_DIRECT |= {aten._softmax, aten._log_softmax, aten._log_softmax_backward_data}

_current: ContextVar["Recording | None"] = ContextVar("recording", default=None)
current_recording = _current.get


class Recording(TorchDispatchMode):
    """Records what runs within ``listening``. Call it to run all that again.

    Attributes:
        is_sound: false if that would not do what the Python did, as it read a number or a size
            from a tensor; or if the tensors are too large.
    """

    def __init__(self) -> None:
        super().__init__()
        self.is_sound, self._bytes = True, 0
        self._steps: list[Callable[[], Any]] = []

    @classmethod
    def _should_skip_dynamo(cls) -> bool:
        return False  # to skip it, torch would first import it

    @contextmanager
    def listening(self) -> Iterator[None]:
        with self, _as_current(self):
            yield

    def __call__(self) -> None:
        with torch.inference_mode():
            for step in self._steps:
                step()

    def __torch_dispatch__(self, op: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        result = op(*args, **(kwargs := kwargs or {}))
        if self.is_sound and current_recording() is self:
            self._note(op, args, kwargs, result)
            self.is_sound = self._bytes <= _MOST_BYTES and _is_repeatable(op, args)
            self._steps = self._steps if self.is_sound else []
        return result

    def _note(self, op: Any, args: Any, kwargs: dict[str, Any], result: Any) -> None:
        if op._schema.is_mutable:
            self._steps.append(partial(op._op, *args, **kwargs))
        elif not op.is_view and op is not aten._unsafe_view.default:
            results = result if isinstance(result, list | tuple) else [result]
            sizes = [each.nbytes for each in results if isinstance(each, Tensor)]
            self._bytes += sum(sizes)
            if sizes and op.overloadpacket not in _UNWRITTEN:
                self._steps.append(_rewriting(op, args, kwargs, results))


@contextmanager
def _as_current(recording: Recording | None) -> Iterator[None]:
    token = _current.set(recording)
    try:
        yield
    finally:
        _current.reset(token)


def as_one_step(function: Callable[..., Any], *arguments: Any) -> None:
    """Call ``function``, which works in place. A recording keeps the call, and not its operations."""
    if (recording := current_recording()) is None or not recording.is_sound:
        function(*arguments)
        return
    recording._steps.append(partial(function, *arguments))
    with _as_current(None):
        function(*arguments)


def _is_repeatable(op: Any, args: Any) -> bool:
    if op is aten.index.Tensor:  # only a mask makes its size depend on the data
        return all(index is None or index.dtype != torch.bool for index in args[1])
    # A tensor that is made of Python's data is written by no operation.
    return op is not aten.lift_fresh.default and _UNREPEATABLE.isdisjoint(op.tags)


def _rewriting(op: Any, args: Any, kwargs: dict[str, Any], results: Any) -> Callable[[], Any]:
    """What writes the outcome of ``op`` into the ``results`` that it gave before."""
    if op in (aten._to_copy.default, aten.clone.default):
        return partial(results[0].copy_, args[0])
    if op is aten.new_zeros.default:
        return results[0].zero_
    is_direct = torch.Tag.pointwise in op.tags or op.overloadpacket in _DIRECT
    if is_direct and (variant := _out_variant(op)):
        names = (argument.name for argument in variant._schema.arguments if argument.is_out)
        return partial(variant._op, *args, **kwargs, **dict(zip(names, results, strict=True)))

    def copy_over() -> None:
        new = op(*args, **kwargs)
        for kept, fresh in zip(results, [new] if isinstance(new, Tensor) else new, strict=True):
            if kept is not None:
                kept.copy_(fresh)

    return copy_over


@cache
def _out_variant(op: Any) -> Any:
    """The overload that has the same arguments and an ``out``, if torch has written one by hand."""

    def inputs(overload: Any) -> list[tuple[str, str]]:
        return [(a.name, str(a.type)) for a in overload._schema.arguments if not a.is_out]

    others = (getattr(op.overloadpacket, name) for name in op.overloadpacket.overloads())
    writers = (
        each for each in others if each._schema.is_mutable and torch.Tag.generated not in each.tags
    )
    return next((each for each in writers if inputs(each) == inputs(op)), None)
