"""The primitives for the CPU, in Numba. ``torch_kernels`` has the same functions and defines them."""

from elrdgl.sparse.cpu.order import budget_shift, medians, peaks
from elrdgl.sparse.cpu.products import product, sampled
from elrdgl.sparse.cpu.scans import compact, scan

__all__ = ["budget_shift", "compact", "medians", "peaks", "product", "sampled", "scan"]
