"""Refuses work that would not fit in memory, and recycles the arrays of large graphs."""

import ctypes
import platform
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import psutil
import torch

from elrdgl.errors import InputError

_CONTAINER_LIMIT = Path("/sys/fs/cgroup/memory.max")
# From about here, a method's arrays outgrow the 32 MB up to which glibc recycles by itself.
_RECYCLE_FROM_NODES = 30_000
# The parameters of mallopt(3), each with its value while recycling and its usual one.
_MALLOC = {
    -1: (-1, 64 * 2**20),  # M_TRIM_THRESHOLD
    -3: (32 * 2**20, 32 * 2**20),  # M_MMAP_THRESHOLD
    -4: (0, 65536),  # M_MMAP_MAX
}
_recyclers: list[None] = []


def memory_limit(device: torch.device) -> int:
    if device.type == "cuda":
        return torch.cuda.get_device_properties(device).total_memory
    limit = _CONTAINER_LIMIT.read_text().strip() if _CONTAINER_LIMIT.exists() else "max"
    total = psutil.virtual_memory().total
    return total if limit == "max" else min(total, int(limit))


def require_memory(
    needed: float, method: object, instead: str, device: torch.device | str = "cpu"
) -> None:
    """Raise an ``InputError`` that names the alternative if ``needed`` bytes are too many."""
    if needed > (limit := memory_limit(torch.device(device))):
        raise InputError(
            f"{type(method).__name__} needs about {needed / 1e9:,.0f} GB on this graph, and there "
            f"are {limit / 1e9:,.0f} GB. Use {instead}, which needs less."
        )


@contextmanager
def recycling_memory(nodes: int) -> Iterator[None]:
    """Keep freed arrays for reuse until the block ends.

    glibc returns each large array to the system, and faulting its pages in again takes several
    times as long as the arithmetic on them.
    """
    if nodes < _RECYCLE_FROM_NODES or platform.libc_ver()[0] != "glibc":
        yield
        return
    libc = ctypes.CDLL(None)
    for parameter, (recycling, _) in _MALLOC.items():
        libc.mallopt(parameter, recycling)
    _recyclers.append(None)
    try:
        yield
    finally:
        _recyclers.pop()
        if not _recyclers:  # an attack may fit a defense
            for parameter, (_, usual) in _MALLOC.items():
                libc.mallopt(parameter, usual)
            libc.malloc_trim(0)
