"""Refuses work that would not fit in memory, and recycles the arrays of large graphs."""

import ctypes
import platform
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import numpy as np
import psutil
import torch

from elrdgl.errors import InputError

_OWN_GROUPS, _GROUPS = Path("/proc/self/cgroup"), Path("/sys/fs/cgroup")
_IS_GLIBC = platform.libc_ver()[0] == "glibc"
# From about here, a method's arrays outgrow the 32 MB up to which glibc recycles by itself.
_RECYCLE_FROM_NODES = 30_000
# The parameters of mallopt(3), each with its value while recycling and its usual one.
_MALLOC = {
    1: (0, 128),  # M_MXFAST: the scraps beside an aligned array would keep it from being reused
    -1: (-1, 64 * 2**20),  # M_TRIM_THRESHOLD
    -3: (32 * 2**20, 32 * 2**20),  # M_MMAP_THRESHOLD
    -4: (0, 65536),  # M_MMAP_MAX
}
_HUGE_BYTES_PER_NODE = 8000
_recyclers: list[int] = []  # the nodes of each


@dataclass(frozen=True)
class Share:
    """The memory that a method may count on.

    Attributes:
        device: where it will run, if that is not where it is checked.
        jobs: how many run there at once.
        limit: in bytes, where it is not the device's.
        needs: what the methods checked so far have asked for.
    """

    device: torch.device | str | None = None
    jobs: int = 1
    limit: float | None = None
    needs: list[float] = field(default_factory=list)


_share: ContextVar[Share | None] = ContextVar("share", default=None)


@contextmanager
def sharing(**changes: Any) -> Iterator[Share]:
    """Check methods against a ``Share`` with these ``changes``."""
    token = _share.set(share := replace(_share.get() or Share(), **changes))
    try:
        yield share
    finally:
        _share.reset(token)


def _group_limits() -> Iterator[int]:
    """Those of this process's control groups and their parents: a container's, or a Slurm job's."""
    lines = _OWN_GROUPS.read_text().splitlines() if _OWN_GROUPS.exists() else []
    for _, controllers, group in (line.split(":", 2) for line in lines):
        if controllers and "memory" not in controllers.split(","):
            continue
        root = _GROUPS / "memory" if controllers else _GROUPS
        name, own = (
            "memory.limit_in_bytes" if controllers else "memory.max",
            Path(group.lstrip("/")),
        )
        for folder in (own, *own.parents):
            with suppress(OSError, ValueError):  # hidden by a container, or "max"
                yield int((root / folder / name).read_text())


def memory_limit(device: torch.device) -> int:
    if device.type == "cuda":
        return torch.cuda.get_device_properties(device).total_memory
    return min([psutil.virtual_memory().total, *_group_limits()])


def require_memory(
    needed: float, method: object, instead: str, device: torch.device | str = "cpu"
) -> None:
    """Raise an ``InputError`` that names the alternative if ``needed`` bytes are too many."""
    share = _share.get() or Share()
    share.needs.append(needed)
    place = torch.device(share.device or device)
    limit = share.limit or memory_limit(place)
    if needed * share.jobs <= limit:
        return
    problem = f"{type(method).__name__} needs about {needed / 1e9:,.1f} GB on this graph, and "
    problem += f"{'the GPU has' if place.type == 'cuda' else 'there are'} {limit / 1e9:,.1f} GB"
    if needed <= limit:
        raise InputError(f"{problem} for {share.jobs} jobs at once. Lower --jobs.")
    raise InputError(f"{problem}. Use {instead}, which needs less.")


def usual_allocator() -> None:
    """Have glibc keep freed arrays of up to 32 MB, whatever the environment has told it."""
    if _IS_GLIBC:
        for parameter, (_, usual) in _MALLOC.items():
            ctypes.CDLL(None).mallopt(parameter, usual)


def start_afresh() -> None:
    """While recycling, return the arrays that are free, before a stage whose own have other sizes."""
    if not _recyclers:
        return
    ctypes.CDLL(None).malloc_trim(0)
    # NumPy asks for huge pages under this block. It is never touched, and later arrays take its place.
    with suppress(MemoryError):
        np.empty(_HUGE_BYTES_PER_NODE * _recyclers[-1], np.uint8)


@contextmanager
def recycling_memory(nodes: int) -> Iterator[None]:
    """Keep freed arrays for reuse until the block ends.

    glibc returns each large array to the system, and faulting its pages in again takes several
    times as long as the arithmetic on them.
    """
    if nodes < _RECYCLE_FROM_NODES or not _IS_GLIBC:
        yield
        return
    libc = ctypes.CDLL(None)
    for parameter, (recycling, _) in _MALLOC.items():
        libc.mallopt(parameter, recycling)
    _recyclers.append(nodes)
    start_afresh()
    try:
        yield
    finally:
        _recyclers.pop()
        if not _recyclers:  # an attack may fit a defense
            usual_allocator()
            libc.malloc_trim(0)
