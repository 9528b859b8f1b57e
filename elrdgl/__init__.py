"""Attack and defend graph neural networks.

>>> clean = elrdgl.load("synthetic")
>>> poisoned = clean.perturbed(elrdgl.get_attack("random").perturb(clean, 0.2))
>>> poisoned.accuracy(elrdgl.get_defense("elr_gnn").fit(poisoned).predictions)
"""

import sys
from importlib import import_module
from importlib.util import find_spec
from typing import TYPE_CHECKING, Any

if "_elrdgl_compat" not in sys.modules:  # a checkout that is not installed
    import_module("elrdgl.compat")

if TYPE_CHECKING:
    from elrdgl.api import *  # noqa: F403

__version__ = "0.3.0"


def __getattr__(name: str) -> Any:
    # Lazy, because the interface needs torch and DGL, and `elrdgl --help` should not wait for them.
    if name == "__all__" or not (name.startswith("_") or find_spec(f"elrdgl.{name}")):
        return getattr(import_module("elrdgl.api"), name)
    raise AttributeError(f"module 'elrdgl' has no attribute '{name}'")
