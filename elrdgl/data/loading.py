"""``load``: any supported source to a ``Dataset``."""

import os
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

from elrdgl.core.dataset import Benchmark, Dataset, Split
from elrdgl.data.benchmarks import BENCHMARKS, read_benchmark
from elrdgl.data.downloads import fetch
from elrdgl.data.npz import read_npz
from elrdgl.data.raw import RawGraph, assemble
from elrdgl.data.splits import RandomSplit, read_split, splits_in
from elrdgl.data.synthetic import Synthetic
from elrdgl.errors import InputError, located, unknown
from elrdgl.paths import data_folder

BUILT_IN = {**BENCHMARKS, "synthetic": "800 nodes in 4 communities, generated; no download"}


def load(
    source: Any,
    *,
    name: str | None = None,
    split: Any = None,
    largest_component: bool = False,
    weighted: bool | None = None,
    data: str | Path | None = None,
) -> Dataset:
    if isinstance(source, str) and source in BENCHMARKS:
        return _load_benchmark(source, name or source, split, data_folder(data))
    if isinstance(source, str) and source == "synthetic":
        source = Synthetic()
    if isinstance(source, Synthetic):
        raw, origin = source.generate(), "synthetic"
    else:
        path = Path(source)
        if not path.suffix and not path.exists() and len(path.parts) == 1:
            raise unknown("dataset", source, BUILT_IN)
        raw, origin = read_npz(path), str(path)
    return _assemble(name or Path(origin).stem, origin, raw, split, largest_component, weighted)


def _load_benchmark(benchmark: str, name: str, split: Any, folder: Path | None) -> Dataset:
    raw = read_benchmark(benchmark, folder)
    chosen = fetch(f"{benchmark}_prognn_splits.json", folder) if split is None else split
    dataset = _assemble(name, benchmark, raw, chosen, True, False)
    return replace(dataset, benchmark=Benchmark(benchmark, folder) if split is None else None)


def _assemble(
    name: str, origin: str, raw: RawGraph, split: Any, largest_component: bool, weighted: bool | None
) -> Dataset:
    if isinstance(split, str | os.PathLike):
        origin, split = f"{origin} with {split}", read_split(Path(split))
    with located(origin):
        return assemble(name, raw, _resolve_split(split, raw), largest_component, weighted)


def _resolve_split(split: Any, raw: RawGraph) -> RandomSplit | Split | int:
    if split is None:
        return 0 if raw.splits else RandomSplit()
    if isinstance(split, Mapping):
        if any(hasattr(nodes, "__len__") and not isinstance(nodes, str) for nodes in split.values()):
            split = next(iter(splits_in(split)), None)
        else:
            split = RandomSplit.from_params(split)
    if not isinstance(split, RandomSplit | Split | int):
        raise InputError(
            "a split is a JSON file, {seed: 7}, lists named train, val and test, or the number of "
            "one of the graph's own splits."
        )
    return split
