"""Repeating the operations of an epoch without its Python: a recording, or a CUDA graph.

On a graph of a few thousand nodes, Python takes longer to launch a kernel than a GPU to run it.
"""

import gc
import os
import warnings
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import cache
from typing import Any

import torch
from torch import Tensor

from elrdgl.core.recording import Recording
from elrdgl.errors import FitError

Work = Callable[..., Sequence[Tensor]]

_replayable: set[type] = set()
# Each device's last graph, which keeps the memory pool alive for the next.
_latest: dict[int, Any] = {}


def replayable[Kind: type](kind: Kind) -> Kind:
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
    # Asked for, since it has never run on a GPU, and a failed capture cannot be recovered from.
    if device.type != "cuda" or os.environ.get("ELRDGL_CUDA_GRAPHS") != "1":
        return False
    return torch.cuda.current_stream(device) == _stream(device.index)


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


@contextmanager
def _undisturbed() -> Iterator[None]:
    """Keep a graph that is being captured apart from the others, which may be freed at any time.

    Freeing one spoils a capture, and frees the cuBLAS workspace of its stream. So each graph gets
    a workspace in the pool, as those of ``torch.compile`` do.
    """
    collects = gc.isenabled()
    gc.disable()
    torch._C._cuda_clearCublasWorkspaces()
    try:
        yield
    finally:
        torch._C._cuda_clearCublasWorkspaces()
        if collects:
            gc.enable()


def _capture(work: Work) -> tuple[Callable[[], None], Sequence[Tensor]]:
    """Run ``work`` once. Gives a function that runs it again, and the tensors that both fill."""
    graph, index = torch.cuda.CUDAGraph(), torch.cuda.current_device()
    # Not torch.cuda.graph, which waits for the device and empties the allocator's cache.
    with _undisturbed():
        graph.capture_begin(_latest[index].pool() if index in _latest else None, "thread_local")
        try:
            outputs = work()
        finally:
            graph.capture_end()
    _latest[index] = graph
    graph.replay()
    return graph.replay, outputs


class Replay:
    """Calls ``work``, from tensors to tensors, until it has its operations; then repeats those.

    The first call fills caches. On a CPU the second is recorded. On CUDA it is watched, and the third
    is captured. Work that reads a number or a size from a tensor is never replayed. It may change
    older tensors in place, but must keep none that it makes; its arguments must keep their shapes.
    """

    def __init__(self, work: Work, device: torch.device) -> None:
        self.work, self._is_cpu = work, device.type == "cpu"
        self._is_on, self._calls = self._is_cpu or _can_capture(device), 0
        self._replay: Callable[[], None] | None = None
        self._inputs: list[Tensor] = []

    def __call__(self, *inputs: Tensor) -> Sequence[Tensor]:
        self._calls += 1
        if not self._is_on or self._calls == 1:
            return self.work(*inputs)
        if self._replay:
            for kept, tensor in zip(self._inputs, inputs, strict=True):
                kept.copy_(tensor.detach())
            self._replay()
        elif self._is_cpu or self._calls > 2:
            self._inputs = [tensor.detach().clone() for tensor in inputs]
            self._outputs = self._record() if self._is_cpu else self._capture()
        else:
            with _watching_waits() as waits:
                outputs = self.work(*inputs)
            self._is_on = not waits
            return outputs
        return [tensor.clone() for tensor in self._outputs]

    def _record(self) -> Sequence[Tensor]:
        self._replay = recording = Recording()
        with recording.listening():
            outputs = self.work(*self._inputs)
        self._is_on = recording.is_sound
        return outputs

    def _capture(self) -> Sequence[Tensor]:
        try:
            self._replay, outputs = _capture(lambda: self.work(*self._inputs))
        except RuntimeError as error:
            # It leaves torch's generator unusable, so there is no retry.
            raise FitError(
                f"CUDA could not capture a graph ({error!s:.300}). Unset ELRDGL_CUDA_GRAPHS."
            ) from error
        return outputs
