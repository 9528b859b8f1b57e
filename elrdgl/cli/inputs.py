"""The graphs, parameters and files that the commands are given."""

import sys
from argparse import Namespace
from collections.abc import Callable, Iterator
from dataclasses import fields, replace
from functools import partial
from pathlib import Path
from typing import Any

from elrdgl import yamlfile
from elrdgl.adapters.defense import from_model
from elrdgl.cli import machine
from elrdgl.cli.display import showing_loops
from elrdgl.core.dataset import Dataset
from elrdgl.core.defense import Defense
from elrdgl.data.loading import BUILT_IN, load, load_unlabelled
from elrdgl.data.options import Columns
from elrdgl.data.splits import RandomSplit
from elrdgl.errors import InputError, located
from elrdgl.grid.plan import Plan, make_plan
from elrdgl.grid.schema import GridFile
from elrdgl.paths import own_or_shipped
from elrdgl.registry import get_defense

_SLOW_FROM_BYTES = 5_000_000


def params(options: Namespace, option: str = "param") -> dict[str, Any]:
    """Each ``--param key=value``, or those of another option, with the value read as YAML."""
    items, flag = getattr(options, option), "--" + option.replace("_", "-")
    if bad := [item for item in items if "=" not in item]:
        raise InputError(f"{flag} {bad[0]}: write it as key=value.")
    lines = [item.replace("=", ": ", 1) for item in items]
    return yamlfile.parse("\n".join(lines), Path(flag)) if lines else {}


def defense_entry(options: Namespace, given: dict[str, Any]) -> dict[str, Any]:
    """``--defense`` or ``--model`` as a grid would have it, with the parameters ``given``."""
    if not options.model:
        for option in ("transform", "model_param", "transform_param", "training", "self_loops"):
            if getattr(options, option) not in (None, []):
                raise InputError(f"--{option.replace('_', '-')} goes with --model. Add that.")
        return {"use": options.defense, "params": given}
    transform = options.transform and {
        "use": options.transform,
        "params": params(options, "transform_param"),
    }
    return {
        "model": options.model,
        "params": given | params(options, "model_param"),
        "transform": transform,
        "training": params(options, "training"),
        "self_loops": options.self_loops,
    }


def defense(options: Namespace, given: dict[str, Any]) -> Defense | None:
    """The one that the options name, if they do."""
    entry = defense_entry(options, given)
    arguments = entry.pop("params")
    with located("--model" if options.model else "--defense"):
        if options.model:
            return from_model(entry.pop("model"), **entry).updated(arguments)
        return get_defense(options.defense, **arguments) if options.defense else None


def source(options: Namespace) -> str | Path:
    """A built-in dataset's name, or a path."""
    if options.input is None:
        return options.source
    return options.input if options.input in BUILT_IN else Path(options.input)


def dataset(options: Namespace, shares: RandomSplit) -> Dataset:
    """Load the graph and say what was read. ``shares`` is the split of a graph that has none."""
    is_seed = options.split and options.split.isdecimal()
    split = replace(shares, seed=int(options.split)) if is_seed else options.split
    return _read(options, partial(load, labels=options.labels, split=split, default_split=shares))


def unlabelled_dataset(
    options: Namespace, preparation: dict[str, Any], class_names: Any
) -> Dataset:
    """The same for a graph without labels, prepared as a fitted model's was."""
    return _read(
        options, partial(load_unlabelled, preparation=preparation, class_names=class_names)
    )


def _read(options: Namespace, loader: Callable[..., Dataset]) -> Dataset:
    size = sum(path.stat().st_size for path in files(options) if path.is_file())
    if size > _SLOW_FROM_BYTES:
        print(f"Reading {size / 1e6:,.0f} MB...", file=sys.stderr, flush=True)
    columns = {field.name: getattr(options, field.name, None) for field in fields(Columns)}
    with showing_loops("reading"):
        loaded = loader(
            source(options),
            features=options.features,
            largest_component=options.largest_component,
            data=machine.data(options),
            **columns,
        )
    _describe(loaded)
    return loaded


def _describe(loaded: Dataset) -> None:
    print(loaded, *(f"  {note}" for note in loaded.notes), sep="\n", flush=True)


def files(options: Namespace, *methods: Any) -> list[Path]:
    """The files that a command on one graph reads, with those that its ``methods`` name."""
    given = (
        getattr(options, name, None)
        for name in ("source", "input", "labels", "features", "split", "fitted")
    )
    named = [path for method in methods for path in _named_by(method)]
    return [*(Path(path) for path in given if path), *named]


def _named_by(method: Any) -> list[Path]:
    return [value for value in vars(method).values() if isinstance(value, Path)]


def stored_graph(attack: Any, dataset: Dataset, budget: float) -> list[Path]:
    """The file that an attack reads its flips from, if it does."""
    return [attack.locate(dataset, budget)] if budget and hasattr(attack, "locate") else []


def plan(options: Namespace, path: Path, file: GridFile) -> Plan:
    """Check a grid and read its graphs, and say how the user's own were read."""
    with showing_loops("reading"), machine.planning(options) as device:
        made = make_plan(path, file, machine.data(options), device, options.only)
    own = {entry.name for entry in file.datasets if entry.files or entry.python}
    for loaded in dict.fromkeys(cell.poisoning.dataset for cell in made.cells):
        if loaded.name in own:
            _describe(loaded)
    return made


def plan_files(made: Plan) -> list[Path]:
    """The grid, its includes, its data, and the files that its attacks and defenses name."""
    found = {*_with_includes(made.path)} if made.path.is_file() else set()
    found.update(*(entry.files for entry in made.file.datasets))
    found.update(*(_named_by(cell.defense) for cell in made.cells))
    for graph in {cell.poisoning for cell in made.cells}:
        found.update(
            _named_by(graph.attack), stored_graph(graph.attack, graph.dataset, graph.budget)
        )
    return list(found)


def _with_includes(path: Path) -> Iterator[Path]:
    yield path
    names = yamlfile.read(path).get("include", [])
    for name in names if isinstance(names, list) else [names]:
        yield from _with_includes(own_or_shipped(str(name), path.parent))
