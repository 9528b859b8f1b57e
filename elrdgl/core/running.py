"""The conditions under which every attack and defense runs."""

from collections.abc import Iterator
from contextlib import contextmanager

import torch

from elrdgl.core.hashing import seeded
from elrdgl.core.memory import recycling_memory


@contextmanager
def running(role: str, seed: int, nodes: int, device: torch.device | str) -> Iterator[int]:
    """Yield the seed for ``role``, with gradients on whatever the caller has set."""
    with (
        seeded(role, seed, torch.device(device)) as own,
        torch.enable_grad(),
        recycling_memory(nodes),
    ):
        yield own
