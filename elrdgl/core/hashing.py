"""Stable fingerprints and seeds."""

import hashlib
import json
import os
import random
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np
import scipy.sparse as sp
import torch
import torch.utils.deterministic


def _plain(value: object) -> object:
    if isinstance(value, sp.csr_array):
        return [value.shape, value.indptr, value.indices, value.data]
    array = np.asarray(value.cpu() if isinstance(value, torch.Tensor) else value)
    if array.dtype.kind not in "biuf":
        raise TypeError(f"cannot fingerprint {type(value).__name__}")
    # SciPy picks its index type by platform and history.
    array = np.ascontiguousarray(array, "<f8" if array.dtype.kind == "f" else "<i8")
    return [array.shape, hashlib.sha256(array.data).hexdigest()]


def fingerprint(*parts: object) -> str:
    """A hash of plain data, arrays and CSR matrices that is the same in every process."""
    text = json.dumps(parts, sort_keys=True, default=_plain)
    return hashlib.sha256(text.encode()).hexdigest()[:32]


def role_seed(role: str, seed: int) -> int:
    """The seed for ``role``, so that an attacker never shares its victim's random numbers."""
    return int(fingerprint(role, seed)[:8], 16)


@contextmanager
def _ordered_sums(device: torch.device) -> Iterator[None]:
    """On a GPU, keep torch from atomic additions, whose order changes from run to run."""
    if device.type != "cuda" or torch.get_deterministic_debug_mode():
        yield
        return
    os.environ.setdefault("CUBLAS_WORKSPACE_CONFIG", ":4096:8")  # older torch asks for it
    deterministic: Any = torch.utils.deterministic
    fills, deterministic.fill_uninitialized_memory = deterministic.fill_uninitialized_memory, False
    torch.set_deterministic_debug_mode("warn")  # a user's layer may have no repeatable form
    try:
        yield
    finally:
        torch.set_deterministic_debug_mode("default")
        deterministic.fill_uninitialized_memory = fills


@contextmanager
def seeded(seed: int, device: torch.device) -> Iterator[None]:
    """Make the block repeatable: seed the global generators, and put them back after it."""
    python_state, numpy_state = random.getstate(), np.random.get_state()
    gpus = [device] if device.type == "cuda" else []
    with torch.random.fork_rng(gpus), _ordered_sums(device):
        random.seed(seed)
        np.random.seed(seed % 2**32)
        torch.default_generator.manual_seed(seed)
        for gpu in gpus:
            with torch.cuda.device(gpu):
                torch.cuda.manual_seed(seed)
        try:
            yield
        finally:
            random.setstate(python_state)
            np.random.set_state(numpy_state)
