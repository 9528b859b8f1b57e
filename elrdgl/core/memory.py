"""Refuses, before it starts, work that would not fit in memory."""

from pathlib import Path

import psutil
import torch

from elrdgl.errors import InputError

_CONTAINER_LIMIT = Path("/sys/fs/cgroup/memory.max")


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
            f"are {limit / 1e9:,.0f} GB. Use {instead}, whose memory grows with the edges."
        )
