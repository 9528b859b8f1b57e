"""A device that computes on the CPU, keeps CUDA's rules, and counts the host's waits for it.

Its tensors claim to be on "meta", the one other device that every build of torch knows.
"""

import warnings
from collections import Counter
from contextlib import contextmanager
from unittest.mock import patch

import numpy as np
import torch
from torch.overrides import TorchFunctionMode
from torch.utils import _device
from torch.utils._python_dispatch import TorchDispatchMode

DEVICE, CPU, aten = torch.device("meta"), torch.device("cpu"), torch.ops.aten
_INDEXING = aten.index, aten.index_put, aten.index_put_, aten._index_put_impl_
_READING = aten._local_scalar_dense, aten.equal, aten._linalg_check_errors, aten._linalg_eigh


class OnDevice(torch.Tensor):
    """Like every wrapper, it refuses ``numpy()``."""

    __torch_function__ = torch._C._disabled_torch_function_impl

    def __new__(cls, held):
        layout = held.shape, held.stride(), held.storage_offset()
        tensor = cls._make_wrapper_subclass(cls, *layout, dtype=held.dtype, device=DEVICE)
        tensor.held = held
        return tensor

    @classmethod
    def __torch_dispatch__(cls, function, types, args, kwargs):
        raise RuntimeError("the simulated device is used outside its block")

    def tolist(self):
        return self.cpu().tolist()

    def __deepcopy__(self, memo):
        copy = self.detach().clone().requires_grad_(self.requires_grad)
        vars(copy).update({name: value for name, value in vars(self).items() if name != "held"})
        return copy


def _tensors(nest):
    if isinstance(nest, list | tuple):
        return [tensor for part in nest for tensor in _tensors(part)]
    return [nest] if isinstance(nest, torch.Tensor) else []


def _mapped(function, nest):
    if isinstance(nest, list | tuple):
        return type(nest)([_mapped(function, part) for part in nest])
    return function(nest) if isinstance(nest, torch.Tensor) else nest


def _held(tensor):
    return getattr(tensor, "held", tensor)


class _Generator(torch.Generator):
    def __new__(cls, device=CPU):
        generator = super().__new__(cls)
        generator.place = torch.device(device)
        return generator

    def __init__(self, device=CPU):
        pass


class _Constructors(TorchFunctionMode):
    """What torch would do for "meta" without ever reaching the dispatcher."""

    def __torch_function__(self, function, types, args=(), kwargs=None):
        kwargs = kwargs or {}
        if function is torch.Tensor.new_tensor:
            like, *args = args
            function, kwargs = torch.tensor, {"dtype": like.dtype, "device": like.device} | kwargs
        if function in (torch.tensor, torch.as_tensor) and not torch.is_tensor(args[0]):
            place = kwargs.get("device") or _device.CURRENT_DEVICE or CPU
            return function(*args, **kwargs | {"device": CPU}).to(place)
        if function in (torch.Tensor.__getitem__, torch.Tensor.__setitem__):
            index = args[1] if isinstance(args[1], tuple) else (args[1],)
            index = (torch.as_tensor(i) if isinstance(i, list | np.ndarray) else i for i in index)
            args = args[0], tuple(index), *args[2:]
        result = function(*args, **kwargs)
        if (source := kwargs.get("generator")) and getattr(source, "place", CPU) != result.device:
            raise RuntimeError(f"{function.__name__}: the generator is on another device")
        return result


class Simulation(TorchDispatchMode):
    """``waits`` counts those for a "value", for a "size", and for an "upload" from the host."""

    def __init__(self):
        super().__init__()
        self.waits, self.replays, self._captured = Counter(), 0, None

    @classmethod
    def _should_skip_dynamo(cls):
        return False  # to skip it, torch would first import it

    def __torch_dispatch__(self, function, types, args=(), kwargs=None):
        kwargs, operation = dict(kwargs or {}), function.overloadpacket
        tensors = _tensors([args, *kwargs.values()])
        ours = {id(each.held): each for each in tensors if isinstance(each, OnDevice)}
        target = kwargs.get("device") or (DEVICE if ours else CPU)
        if target == CPU and not ours:
            return function(*args, **kwargs)
        if wait := self._wait(function, args, kwargs, tensors, target):
            self.waits[wait] += 1
            assert self._captured is None, f"{function} waits, and so cannot be captured"
        if operation not in (aten._to_copy, aten.copy_):
            # CUDA takes a number from the host, and an index too.
            checked = (args[0], *args[2:3]) if operation in _INDEXING else tensors
            if any(not isinstance(each, OnDevice) and each.ndim for each in checked):
                raise RuntimeError(f"{function}: expected all tensors to be on the same device")
        args, kwargs = _mapped(_held, args), {k: _mapped(_held, v) for k, v in kwargs.items()}
        kwargs |= {"device": CPU} if "device" in kwargs else {}
        result = function(*args, **kwargs)
        if self._captured is not None and not function.is_view:
            self._captured.append((function, args, kwargs, result))
        if target == CPU or (operation is aten.copy_ and not isinstance(tensors[0], OnDevice)):
            return result
        if torch.Tag.inplace_view in function.tags:  # such as squeeze_
            with torch._C._DisableTorchDispatch():
                ours[id(result)].as_strided_(result.shape, result.stride(), result.storage_offset())
        return _mapped(lambda new: ours[id(new)] if id(new) in ours else OnDevice(new), result)

    @staticmethod
    def _wait(function, args, kwargs, tensors, target):
        operation, on_host = function.overloadpacket, [each.is_cpu for each in tensors]
        if operation in _READING or target == CPU or (operation is aten.copy_ and on_host[0]):
            return "value"
        if operation in _INDEXING:
            indices = [index for index in args[1] if index is not None]
            if any(index.dtype == torch.bool for index in indices):
                return "size"
            return "upload" if any(on_host) else None
        if operation in (aten._to_copy, aten.copy_) and any(on_host):
            return "upload"
        sized = torch.Tag.dynamic_output_shape in function.tags and "output_size" not in kwargs
        return "size" if sized else None

    def capture(self, work):
        """As a CUDA graph does: a replay repeats the operations of ``work``, and none of its Python."""
        self._captured = captured = []
        try:
            outputs = work()
        finally:
            self._captured = None

        def replay():
            self.replays += 1
            with torch.no_grad(), torch._C._DisableTorchDispatch():
                for function, args, kwargs, old in captured:
                    new = function(*args, **kwargs)
                    for kept, fresh in zip(_tensors(old), _tensors(new), strict=True):
                        if kept is not fresh:
                            kept.copy_(fresh)

        return replay, outputs

    @contextmanager
    def watching(self):
        before, waits = self.waits.total(), []
        yield waits
        waits += [None] * (self.waits.total() - before)


@contextmanager
def simulated_device():
    """Within the block, ``DEVICE`` works as a GPU would. Yields the ``Simulation``."""
    simulation = Simulation()
    with (
        patch("torch.Generator", _Generator),
        patch("elrdgl.core.replay._can_capture", lambda device: device == DEVICE),
        patch("elrdgl.core.replay._capture", simulation.capture),
        patch("elrdgl.core.replay._watching_waits", simulation.watching),
        warnings.catch_warnings(),
        _Constructors(),
        simulation,
    ):
        warnings.filterwarnings("ignore", ".*copying from a non-meta parameter")
        yield simulation
