"""Imports the modules that bring torch with them."""

import gc
import sys
from importlib import import_module
from types import ModuleType


def import_heavy(name: str) -> ModuleType:
    """Torch makes a million objects that never die; collecting them costs half a second."""
    if "torch" in sys.modules:  # too late; and Triton, once frozen, reports leaks at exit
        return import_module(name)
    gc.disable()
    try:
        return import_module(name)
    finally:
        gc.freeze()
        gc.enable()
