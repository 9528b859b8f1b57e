"""CUDA graphs: one launch in place of the hundreds of small kernels in an epoch.

On a graph of a few thousand nodes, Python takes ten times as long to launch a kernel as the GPU
takes to run it.
"""

import gc
import warnings
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import cache
from typing import Any, TypeVar

import torch
from torch import Tensor

Work = Callable[..., Sequence[Tensor]]
Kind = TypeVar("Kind", bound=type)

_replayable: set[type] = set()
# Each device's last graph, which keeps the memory pool alive for the next.
_latest: dict[int, Any] = {}


def replayable(kind: Kind) -> Kind:
    """Marks a model or trainer whose Python does the same in each epoch after the first.

    It draws randomness from torch alone. Subclasses do not inherit the mark.
    """
    _replayable.add(kind)
    return kind


def is_replayable(*parts: object) -> bool:
    return all(type(part) in _replayable for part in parts)


@cache
def _stream(index: int) -> torch.cuda.Stream:
    return torch.cuda.Stream(index)


@contextmanager
def capture_stream(device: torch.device) -> Iterator[None]:
    """Run the block where a ``Replay`` can capture, which the default stream does not allow."""
    if device.type != "cuda":
        yield
        return
    with torch.cuda.device(device):
        outer, own = torch.cuda.current_stream(), _stream(torch.cuda.current_device())
        own.wait_stream(outer)
        try:
            # Handing each backward pass to another thread costs more than a small one takes.
            with torch.cuda.stream(own), torch.autograd.set_multithreading_enabled(False):
                yield
        finally:
            outer.wait_stream(own)


def _can_capture(device: torch.device) -> bool:
    return device.type == "cuda" and torch.cuda.current_stream(device) == _stream(device.index)


@contextmanager
def _watching_waits() -> Iterator[Sequence[object]]:
    """Yields a list that gains an entry whenever the host waits for the device."""
    usual = torch.cuda.get_sync_debug_mode()
    with warnings.catch_warnings(record=True) as waits:
        warnings.simplefilter("ignore")
        warnings.filterwarnings("always", "called a synchronizing CUDA operation")
        torch.cuda.set_sync_debug_mode("warn")
        try:
            yield waits
        finally:
            torch.cuda.set_sync_debug_mode(usual)


def _capture(work: Work) -> tuple[Callable[[], None], Sequence[Tensor]]:
    """Run ``work`` once. Gives a function that runs it again, and the tensors that both fill."""
    graph, index, collects = torch.cuda.CUDAGraph(), torch.cuda.current_device(), gc.isenabled()
    # Not torch.cuda.graph, which waits for the device and empties the allocator's cache.
    pool = _latest[index].pool() if index in _latest else None
    graph.capture_begin(pool, capture_error_mode="thread_local")
    gc.disable()  # to free another graph now would spoil this one
    try:
        outputs = work()
    finally:
        graph.capture_end()
        if collects:
            gc.enable()
    _latest[index] = graph
    graph.replay()
    return graph.replay, outputs


class Replay:
    """Calls ``work``, from tensors to tensors. On CUDA, the third call is captured and then replayed.

    The first call fills caches, and the second shows whether ``work`` waits for the device, in which
    case it is never captured. It may change older tensors in place, but must keep none that it
    makes; its arguments must keep their shapes.
    """

    def __init__(self, work: Work, device: torch.device) -> None:
        self.work, self.is_on = work, _can_capture(device)
        self._calls = 0
        self._inputs: list[Tensor] = []

    def __call__(self, *inputs: Tensor) -> Sequence[Tensor]:
        self._calls += 1
        if not self.is_on or self._calls == 1:
            return self.work(*inputs)
        if self._calls == 2:
            with _watching_waits() as waits:
                outputs = self.work(*inputs)
            self.is_on = not waits
            return outputs
        if self._calls == 3:
            self._inputs = [tensor.detach().clone() for tensor in inputs]
            self._replay, self._outputs = _capture(lambda: self.work(*self._inputs))
        else:
            for kept, tensor in zip(self._inputs, inputs, strict=True):
                kept.copy_(tensor.detach())
            self._replay()
        return [tensor.clone() for tensor in self._outputs]
