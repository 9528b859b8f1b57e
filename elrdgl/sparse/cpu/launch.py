"""Compiling a kernel, handing it tensors, and sharing its work among threads."""

import os
import re
from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor
from functools import cache
from typing import Any

import numba
import numpy as np
import torch
from torch import Tensor

Kernel = Callable[..., Any]

LINE = 16  # the numbers in a cache line
# Entries times columns. Less gains nothing, as torch's idle threads spin for some milliseconds.
_WORK_PER_THREAD = 2**26

# glibc hands freed memory back to the system, to be faulted in again on the next step, until it
# has once freed a block this large (M_MMAP_THRESHOLD in mallopt(3)). The block is never touched.
np.empty(30 * 2**20, np.uint8)


def compiled(kernel: Kernel, *variant: object) -> Kernel:
    # Numba names its cache files after the function. Processes that compile two variants under
    # one name at the same time can swap their files, so each variant has a name of its own.
    kernel.__qualname__ = "_".join([kernel.__name__, *re.findall(r"\w+", str(variant))])
    try:
        return numba.njit(cache=True, nogil=True)(kernel)
    except RuntimeError:  # neither the package nor the home folder can be written to
        return numba.njit(nogil=True)(kernel)


def array(tensor: Tensor) -> np.ndarray:
    return (tensor.detach() if tensor.requires_grad else tensor).contiguous().numpy()


def thread_count(entries: int, width: int) -> int:
    """As many as torch has, if there is enough work. Their number changes no bit of a result."""
    worthwhile = entries * max(width, LINE) // _WORK_PER_THREAD
    return min(torch.get_num_threads(), worthwhile) if worthwhile else 1


@cache
def _pool(threads: int, process: int) -> ThreadPoolExecutor:
    """One for each process, as a fork inherits no threads."""
    return ThreadPoolExecutor(threads)


def each(work: Callable[..., Any], parts: Iterable[Any], threads: int) -> list[Any]:
    """``work(*part)`` for all ``parts``."""
    if threads == 1:
        return [work(*part) for part in parts]
    return list(_pool(torch.get_num_threads(), os.getpid()).map(lambda part: work(*part), parts))
