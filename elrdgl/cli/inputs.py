"""The graph and the parameters that ``attack`` and ``defend`` are given."""

from argparse import Namespace
from dataclasses import replace
from pathlib import Path
from typing import Any

from elrdgl import yamlfile
from elrdgl.cli import machine
from elrdgl.core.dataset import Dataset
from elrdgl.data.loading import load
from elrdgl.data.splits import RandomSplit
from elrdgl.errors import InputError
from elrdgl.paths import prepare_folder


def params(options: Namespace) -> dict[str, Any]:
    """Each ``--param key=value``, with the value read as YAML."""
    if bad := [item for item in options.param if "=" not in item]:
        raise InputError(f"--param {bad[0]}: write it as key=value.")
    lines = [item.replace("=", ": ", 1) for item in options.param]
    return yamlfile.parse("\n".join(lines), Path("--param")) if lines else {}


def dataset(options: Namespace, shares: RandomSplit) -> Dataset:
    """Load the graph and say what was read. ``shares`` is the split of a graph that has none."""
    is_seed = options.split and options.split.isdecimal()
    loaded = load(
        options.source,
        labels=options.labels,
        features=options.features,
        label_attribute=options.label_attribute,
        unlabelled=options.unlabelled,
        split=replace(shares, seed=int(options.split)) if is_seed else options.split,
        largest_component=options.largest_component,
        weighted=options.weighted,
        data=machine.data(options),
        default_split=shares,
    )
    print(loaded, *(f"  {note}" for note in loaded.notes), sep="\n", flush=True)
    return loaded


def prepare_out(options: Namespace, *names: str) -> None:
    """Make the output folder, and refuse to write one of ``names`` over an input."""
    given = options.source, options.labels, options.features, options.split
    inputs = [Path(path) for path in given if path and Path(path).is_file()]
    for path in (options.out / name for name in names):
        if path.exists() and any(path.samefile(source) for source in inputs):
            raise InputError(
                f"{path} is an input, and would be written over. Choose another --out."
            )
    prepare_folder(options.out)
