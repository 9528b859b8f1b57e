"""Imports the modules that bring torch with them."""

import gc
from importlib import import_module
from types import ModuleType


def import_heavy(name: str) -> ModuleType:
    """Torch makes a million objects that never die; collecting them costs half a second."""
    gc.disable()
    try:
        return import_module(name)
    finally:
        gc.freeze()
        gc.enable()
