"""The conditions under which every attack and defense runs."""

from collections.abc import Iterator
from contextlib import contextmanager

import torch

from elrdgl.core.hashing import role_seed, seeded
from elrdgl.core.memory import recycling_memory
from elrdgl.core.replay import capture_stream


@contextmanager
def running(role: str, seed: int, nodes: int, device: torch.device | str) -> Iterator[int]:
    """Yield the seed for ``role``, with gradients on whatever the caller has set."""
    own, device = role_seed(role, seed), torch.device(device)
    with capture_stream(device), seeded(own, device), torch.enable_grad(), recycling_memory(nodes):
        yield own
