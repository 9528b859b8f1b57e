"""``elrdgl list``."""

import json
import textwrap
from argparse import Namespace
from dataclasses import MISSING, Field, fields
from typing import Any, Literal, get_args, get_origin, get_type_hints

from elrdgl.core.settings import Settings
from elrdgl.data.benchmarks import BENCHMARKS
from elrdgl.data.loading import BUILT_IN
from elrdgl.data.synthetic import Synthetic
from elrdgl.docstrings import description, explanations
from elrdgl.errors import InputError, unknown
from elrdgl.registry import import_target, registered

_KINDS = "attack", "defense", "transform"
_WIDTH = 96


def run(options: Namespace) -> int:
    if options.name is None:
        _list_all()
    elif options.name in BENCHMARKS:
        print(f"{options.name}: {BENCHMARKS[options.name]}")
    else:
        _explain(options.name, _method(options.name))
    return 0


def _method(name: str) -> type[Settings]:
    targets = {known: target for kind in _KINDS for known, target in registered(kind).items()}
    if name == "synthetic":
        return Synthetic
    if name not in targets and ":" not in name:
        raise unknown("name", name, [*targets, *BUILT_IN])
    found = import_target(targets.get(name, name))
    if not (isinstance(found, type) and issubclass(found, Settings)):
        raise InputError(f"{name} is not an attack, a defense or a transform of elrdgl's kind.")
    return found


def _default(field: Field[Any]) -> str:
    value = field.default if field.default_factory is MISSING else field.default_factory()
    return "?" if value is MISSING else json.dumps(value, separators=(",", ":"), default=str)


def _print_indented(text: str, depth: int) -> None:
    for line in textwrap.wrap(text, _WIDTH - depth, break_long_words=False):
        print(" " * depth + line)


def _summarise(name: str, summary: str, cls: type[Settings] | None) -> None:
    print(f"  {name}: {summary}")
    _print_indented("  ".join(f"{f.name}={_default(f)}" for f in fields(cls)) if cls else "", 6)


def _list_all() -> None:
    for kind in _KINDS:
        print(f"{kind}s")
        for name in registered(kind):
            _summarise(name, description(cls := _method(name)).splitlines()[0], cls)
        print()
    print("datasets")
    for name, summary in BUILT_IN.items():
        _summarise(name, summary, None if name in BENCHMARKS else Synthetic)
    print("\nelrdgl list NAME explains one of these and its parameters.")


def _explain(name: str, cls: type[Settings]) -> None:
    print(f"{name}: {description(cls)}\n".replace("``", "`"))
    texts, hints = explanations(cls), get_type_hints(cls)
    for field in fields(cls):
        choices = get_args(hint) if get_origin(hint := hints[field.name]) is Literal else ()
        among = f"  (one of {', '.join(map(str, choices))})" if choices else ""
        print(f"  {field.name} = {_default(field)}{among}")
        _print_indented(texts.get(field.name, "").replace("``", "`"), 6)
