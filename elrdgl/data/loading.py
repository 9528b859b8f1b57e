"""``load``: any supported source to a ``Dataset``."""

import re
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

from elrdgl.core.dataset import Benchmark, Dataset, Split
from elrdgl.data.benchmarks import BENCHMARKS, read_benchmark
from elrdgl.data.downloads import fetch
from elrdgl.data.raw import RawGraph, assemble
from elrdgl.data.sources import is_path, read_source
from elrdgl.data.splits import RandomSplit, read_split, splits_in
from elrdgl.data.synthetic import Synthetic
from elrdgl.errors import InputError, located, unknown
from elrdgl.paths import data_folder

BUILT_IN = {**BENCHMARKS, "synthetic": "800 nodes in 4 communities, generated; no download"}


def load(
    source: Any,
    *,
    labels: Any = None,
    features: Any = None,
    label_attribute: str | None = None,
    unlabelled: str | None = None,
    split: Any = None,
    largest_component: bool = False,
    weighted: bool | None = None,
    name: str | None = None,
    data: str | Path | None = None,
    default_split: RandomSplit | None = None,
) -> Dataset:
    """A checked, cleaned dataset. ``docs/your-graph.md`` has the formats and the rules.

    Args:
        source: a built-in name; a file (edge list, GraphML, GML, Matrix Market, .npz, .npy); a DGL,
            NetworkX or PyG graph; an adjacency matrix; or an array of edges.
        labels, features: a file, an array with a row per node, or for labels a mapping by node id.
            They take the place of the source's own.
        label_attribute: the column or node attribute that holds the labels.
        unlabelled: the text that marks a missing label in a table, beside an empty cell.
        split: a JSON file; ``{"seed": 7, "train": 0.1, "val": 0.1}``; lists named train, val and
            test; or the number of one of the source's own splits.
        weighted: whether edge weights count; by default, wherever the format has them.
        data: the folder of the published files; by default ``$ELRDGL_DATA``.
        default_split: for a source with no split of its own; by default 10/10/80 with seed 0.
    """
    if isinstance(source, str) and source in BENCHMARKS:
        if labels is not None or features is not None:
            raise InputError(f"{source} has its own labels and features. Leave those options out.")
        return _load_benchmark(source, name or source, split, data_folder(data))
    if isinstance(source, str) and source == "synthetic":
        source = Synthetic()
    if isinstance(source, Synthetic):
        raw, origin = source.generate(), "synthetic"
    else:
        origin = str(source) if is_path(source) else "graph"
        if isinstance(source, str) and re.fullmatch(r"\w+", source) and not Path(source).exists():
            raise unknown("dataset", source, BUILT_IN)
        raw = read_source(source, labels, features, label_attribute, unlabelled)
    name = name or Path(origin).stem
    origin += f" with {labels}" if is_path(labels) else ""
    split = default_split if split is None and not raw.splits else split
    return _assemble(name, origin, raw, split, largest_component, weighted)


def _load_benchmark(benchmark: str, name: str, split: Any, folder: Path | None) -> Dataset:
    raw = read_benchmark(benchmark, folder)
    chosen = fetch(f"{benchmark}_prognn_splits.json", folder) if split is None else split
    dataset = _assemble(name, benchmark, raw, chosen, True, False)
    return replace(dataset, benchmark=Benchmark(benchmark, folder) if split is None else None)


def _assemble(
    name: str,
    origin: str,
    raw: RawGraph,
    split: Any,
    largest_component: bool,
    weighted: bool | None,
) -> Dataset:
    if is_path(split):
        origin, split = f"{origin} with {split}", read_split(Path(split))
    with located(origin):
        return assemble(name, raw, _resolve_split(split, raw), largest_component, weighted)


def _resolve_split(split: Any, raw: RawGraph) -> RandomSplit | Split | int:
    if split is None:
        return 0 if raw.splits else RandomSplit()
    if isinstance(split, Mapping):
        if any(
            hasattr(nodes, "__len__") and not isinstance(nodes, str) for nodes in split.values()
        ):
            split = next(iter(splits_in(split)), None)
        else:
            split = RandomSplit.from_params(split)
    if not isinstance(split, RandomSplit | Split | int):
        raise InputError(
            "a split is a JSON file, {seed: 7}, lists named train, val and test, or the number of "
            "one of the graph's own splits."
        )
    return split
