"""``load``: any supported source to a ``Dataset``."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from elrdgl.core.dataset import Benchmark, Dataset, Split
from elrdgl.data.assembly import Preparation, assemble, assemble_unlabelled
from elrdgl.data.benchmarks import BENCHMARKS, read_benchmark
from elrdgl.data.downloads import fetch
from elrdgl.data.objects import array
from elrdgl.data.options import ColumnName, ColumnNames, Columns
from elrdgl.data.raw import RawGraph
from elrdgl.data.sources import is_path, read_source
from elrdgl.data.splits import RandomSplit, read_split, splits_in
from elrdgl.data.synthetic import Synthetic
from elrdgl.errors import InputError, located, unknown
from elrdgl.paths import data_folder
from elrdgl.progress import track

BUILT_IN = {**BENCHMARKS, "synthetic": "800 nodes in 4 communities, generated; no download"}


def load(
    source: Any,
    *,
    labels: Any = None,
    features: Any = None,
    label_attribute: str | None = None,
    unlabelled: str | None = None,
    source_column: ColumnName | None = None,
    target_column: ColumnName | None = None,
    weight_column: ColumnName | None = None,
    id_column: ColumnName | None = None,
    feature_columns: ColumnNames | None = None,
    ignore_columns: ColumnNames | None = None,
    bipartite: bool | None = None,
    split: Any = None,
    inductive: bool = False,
    largest_component: bool = False,
    weighted: bool | None = None,
    name: str | None = None,
    data: str | Path | None = None,
    default_split: RandomSplit | None = None,
    preparation: Preparation | None = None,
) -> Dataset:
    """A checked, cleaned dataset. ``docs/your-graph.md`` has the formats and the rules.

    Args:
        source: a built-in name; a file (edge list, GraphML, GML, Matrix Market, .npz, .npy) or OGB
            folder; a DGL, NetworkX or PyG graph; a dataset object of DGL, PyG or OGB; an adjacency
            matrix; or a DataFrame or array of edges.
        labels, features: a file, a DataFrame, an array with a row per node, or for labels a mapping
            by node id. They take the place of the source's own.
        label_attribute: the column or node attribute that holds the labels.
        unlabelled: the text that marks a missing label in a table, beside an empty cell.
        source_column, target_column, weight_column, id_column: a name, or a number from 1. By
            default each is chosen on the evidence, and the dataset's ``notes`` say which.
        feature_columns, ignore_columns: the only columns to use as features, or those not to use.
        bipartite: whether an id means one node as a source and another as a target.
        split: a JSON file; ``{"seed": 7, "train": 0.1, "val": 0.1}``; lists named train, val and
            test; or the number of one of the source's own splits.
        inductive: whether test nodes and their edges are absent in training. A split that is drawn
            is then 10/10/10, and hides the other labels.
        weighted: whether edge weights count; by default, wherever the format has them.
        data: the folder of the published files; by default ``$ELRDGL_DATA``.
        default_split: for a source with no split of its own; by default 10/10/80 with seed 0.
        preparation: that of another dataset, to prepare features and weights exactly as there.
    """
    options = Columns(
        source_column=source_column,
        target_column=target_column,
        weight_column=weight_column,
        id_column=id_column,
        feature_columns=feature_columns,
        ignore_columns=ignore_columns,
        bipartite=bipartite,
        weighted=weighted,
        label_attribute=label_attribute,
        unlabelled=unlabelled,
    )
    preparation, options = preparation or None, _as_fitted(options, preparation)
    folder, is_benchmark = data_folder(data), isinstance(source, str) and source in BENCHMARKS
    stages = track(range(2), 2, "stages")  # reading, then preparing
    next(stages)
    raw, origin = _read(source, labels, features, options, preparation, folder)
    next(stages)
    name, benchmark = name or Path(origin).stem, None
    origin += f" with {labels}" if is_path(labels) else ""
    if is_benchmark:
        largest_component, options = True, replace(options, weighted=None)
        if split is None and not inductive:
            split = fetch(f"{source}_prognn_splits.json", folder)
            benchmark = Benchmark(source, folder)
    if is_path(split):
        origin, split = f"{origin} with {split}", read_split(Path(split))
    with located(origin):
        split = _resolve_split(default_split if split is None and not raw.splits else split, raw)
        dataset = assemble(name, raw, split, options, largest_component, preparation)
        if inductive:
            if isinstance(split, RandomSplit):
                return split.applied(dataset, inductive=True)
            return replace(dataset, inductive=True)
    return replace(dataset, benchmark=benchmark) if benchmark else dataset


def load_unlabelled(
    source: Any,
    *,
    preparation: Preparation,
    class_names: Sequence[Any] | np.ndarray,
    features: Any = None,
    largest_component: bool = False,
    name: str | None = None,
    data: str | Path | None = None,
    **columns: Any,
) -> Dataset:
    """Another graph for a fitted model: no labels, no split, and features prepared as they were.

    Args:
        preparation, class_names: those of the dataset that the model was fitted to.
        columns: ``weighted``, ``bipartite`` and the column options of ``load``.
    """
    if not preparation:
        raise InputError("it is not known how the model's features were prepared. Fit it again.")
    options = _as_fitted(Columns(**columns), preparation)
    raw, origin = _read(source, None, features, options, preparation, data_folder(data), False)
    largest_component |= isinstance(source, str) and source in BENCHMARKS
    name, classes = name or Path(origin).stem, np.fromiter(class_names, object, len(class_names))
    with located(origin):
        return assemble_unlabelled(name, raw, classes, options, largest_component, preparation)


def _as_fitted(options: Columns, preparation: Preparation | None) -> Columns:
    """Unless the user says otherwise, edges are read as the model's own were."""
    if preparation and options.bipartite is None and preparation["bipartite"]:
        options = replace(options, bipartite=True)
    if preparation and options.weighted is None and preparation["weight_unit"] is None:
        options = replace(options, weighted=None if options.weight_column else False)
    return options


def _read(
    source: Any,
    labels: Any,
    features: Any,
    options: Columns,
    preparation: Preparation | None,
    folder: Path | None,
    labelled: bool = True,
) -> tuple[RawGraph, str]:
    """The graph, and what to call it."""
    if isinstance(source, str) and source in BENCHMARKS:
        if labels is not None or features is not None:
            raise InputError(f"{source} has its own labels and features. Leave those options out.")
        return read_benchmark(source, folder), source
    if isinstance(source, str) and source == "synthetic":
        source = Synthetic()
    if isinstance(source, Synthetic):
        return source.generate(), "synthetic"
    if isinstance(source, str) and re.fullmatch(r"\w+", source) and not Path(source).exists():
        raise unknown("dataset", source, BUILT_IN)
    recipe = preparation["features"] if preparation else None
    raw = read_source(source, labels, features, options, recipe, labelled)
    return raw, str(source) if is_path(source) else "graph"


def _resolve_split(split: Any, raw: RawGraph) -> RandomSplit | Split | int:
    if split is None:
        return 0 if raw.splits else RandomSplit()
    if isinstance(split, Mapping):
        if any(
            hasattr(nodes, "__len__") and not isinstance(nodes, str) for nodes in split.values()
        ):
            split = next(iter(splits_in({name: array(split[name]) for name in split})), None)
        else:
            split = RandomSplit.from_params(split)
    if not isinstance(split, RandomSplit | Split | int):
        raise InputError(
            "a split is a JSON file, {seed: 7}, lists named train, val and test, or the number of "
            "one of the graph's own splits."
        )
    return split
