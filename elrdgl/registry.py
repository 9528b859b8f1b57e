"""From the names in ``yaml/registry.yaml``, or a user's ``module:Class``, to classes."""

import importlib
import inspect
import sys
from functools import cache
from pathlib import Path
from typing import Any, TypeVar

from elrdgl import yamlfile
from elrdgl.core.attack import Attack
from elrdgl.core.defense import Defense
from elrdgl.errors import InputError, unknown
from elrdgl.paths import shipped_folder

Method = TypeVar("Method", Attack, Defense)


@cache
def registered(kind: str) -> dict[str, str]:
    """Name to ``module:Class``, for the ``kind`` "attack" or "defense"."""
    entries = yamlfile.read(shipped_folder() / "registry.yaml")[f"{kind}s"]
    return {str(name): str(target) for name, target in entries.items()}


def attack_class(name: str) -> type[Attack]:
    return _find("attack", name, Attack)


def defense_class(name: str) -> type[Defense]:
    return _find("defense", name, Defense)


def get_attack(name: str, /, **params: Any) -> Attack:
    """The attack with a registered name, or ``module:Class``."""
    return attack_class(name).from_params(params)


def get_defense(name: str, /, **params: Any) -> Defense:
    """The defense with a registered name, or ``module:Class``."""
    return defense_class(name).from_params(params)


def _find(kind: str, name: str, base: type) -> Any:
    target = registered(kind).get(name, name)
    if ":" not in target:
        raise unknown(kind, name, registered(kind))
    if name not in registered(kind):
        # Last on the path, so that a user's folder never shadows an installed package.
        beside = [name.file.parent.absolute()] if isinstance(name, yamlfile.Text) else []
        sys.path += [str(folder) for folder in (*beside, Path.cwd()) if str(folder) not in sys.path]
    module_name, _, class_name = target.partition(":")
    try:
        module = importlib.import_module(module_name)
    except Exception as error:  # a user's module may fail in any way
        raise InputError(
            f"cannot import '{module_name}': {type(error).__name__}: {error}. "
            "It must be a working module beside the grid file, in this folder, or installed."
        ) from None
    classes = {
        label: value
        for label, value in vars(module).items()
        if isinstance(value, type) and issubclass(value, base) and value is not base
    }
    if class_name not in classes:
        raise unknown(f"subclass of elrdgl.{base.__name__} in {module_name},", class_name, classes)
    if inspect.isabstract(found := classes[class_name]):
        missing = ", ".join(sorted(getattr(found, "__abstractmethods__", ())))
        raise InputError(f"{target} lacks a method. Write {missing}.")
    return found
