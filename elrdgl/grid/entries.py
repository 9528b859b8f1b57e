"""From the entries of a grid file to datasets, attacks and defenses."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import replace
from functools import partial
from itertools import product
from math import prod
from pathlib import Path
from typing import Any

from elrdgl.adapters.defense import from_model
from elrdgl.core.attack import Attack
from elrdgl.core.dataset import Dataset
from elrdgl.core.defense import Defense
from elrdgl.data.loading import BUILT_IN, load
from elrdgl.data.splits import RandomSplit
from elrdgl.data.synthetic import Synthetic
from elrdgl.errors import InputError, located, unknown
from elrdgl.grid.schema import AttackEntry, DatasetEntry, DefenseEntry, GridFile, Params
from elrdgl.registry import attack_class, defense_class, import_target
from elrdgl.yamlfile import Text, place

_SOURCES = "use", "path", "edges", "graph", "synthetic", "python"
_MAX_SETTINGS = 1000


def _call_loader(target: str, params: Params) -> Any:
    loader = import_target(target)
    try:
        source = loader(**params)
    except InputError:
        raise
    except Exception as error:  # a user's code may fail in any way
        raise InputError(f"{target} failed: {type(error).__name__}: {error}") from None
    if source is None:
        raise InputError(f"{target} returned nothing. Return a graph, or a dataset of one.")
    return source


def _source(entry: DatasetEntry) -> Any:
    """What ``load`` takes, or a ``Dataset``."""
    sources = [value for key, value in entry if key in _SOURCES and value is not None]
    if len(sources) > 1:
        raise InputError(f"{entry.name} may have only one of {', '.join(_SOURCES)}.")
    if entry.python:
        return _call_loader(entry.python, entry.params)
    if entry.params:
        raise InputError(
            "a dataset's 'params' go with 'python'. Write other options beside 'name'."
        )
    source = sources[0] if sources else entry.name
    if isinstance(source, str) and source not in BUILT_IN:
        raise InputError(f"{unknown('dataset', source, BUILT_IN)} Give your own a 'path'.")
    return Synthetic.from_params(source) if isinstance(source, dict) else source


def _loaded(entry: DatasetEntry, data: Path | None) -> Dataset:
    """With all of its labels, if it is yet to be split."""
    source, name = _source(entry), str(entry.name)
    options = {key: value for key, value in entry if key not in (*_SOURCES, "params", "splits")}
    options["name"] = name
    if isinstance(entry.split, Text):
        options["split"] = entry.split.as_path
    if entry.splits:
        options.update(split=RandomSplit(), inductive=False)
    if not isinstance(source, Dataset):
        return load(source, data=data, **options)
    handled = {"name", "python", "params", "inductive", "splits", *["split"] * bool(entry.splits)}
    for key in sorted(entry.model_fields_set - handled):
        raise InputError(
            f"{entry.python} returns a loaded dataset. Give '{key}' to its elrdgl.load."
        )
    return replace(source, name=name, inductive=source.inductive or entry.inductive)


def load_entry(entry: DatasetEntry, data: Path | None) -> Iterator[tuple[int | None, Dataset]]:
    """The dataset; or, for an entry with ``splits``, each seed with the dataset that it splits."""
    if entry.splits is None:
        yield None, _loaded(entry, data)
        return
    shares = entry.split or {}
    if not isinstance(shares, dict) or not shares.keys() <= {"train", "val", "test"}:
        raise InputError(
            "beside 'splits', 'split' may give shares alone, as in {train: 0.6, val: 0.2}."
        )
    whole = _loaded(entry, data)
    for seed in entry.splits:
        split = RandomSplit.from_params(shares | {"seed": seed})
        yield seed, split.applied(whole, entry.inductive or whole.inductive)


def _build[T](
    make: Callable[[Mapping[str, Any]], T], params: Mapping[str, Any], label: str, path: Path
) -> T:
    try:
        return make(params)
    except InputError as error:
        culprit = next((name for name in params if name in str(error)[:60]), label)
        raise InputError(f"{place(culprit, path)}: {label}: {error}") from None


def build_attack(
    label: str, entry: AttackEntry, path: Path, victim: Defense | None = None
) -> Attack:
    """``victim`` stands for the label that the entry has under that name."""
    with located(place(entry.use, path)):
        cls = attack_class(entry.use)
    return _build(
        cls.from_params, entry.params | ({"victim": victim} if victim else {}), label, path
    )


def _module_defense(entries: list[DefenseEntry], params: Mapping[str, Any]) -> Defense:
    options: dict[str, Any] = {"training": {}}
    for entry in entries:
        options["training"] = options["training"] | entry.training
        options |= {
            key: value
            for key in ("transform", "self_loops")
            if (value := getattr(entry, key)) is not None
        }
    return from_model(entries[0].model or "", **options).updated(params)


class Defenses:
    """Resolves a label to a defense: ``like``, then params, per_dataset, per_graph and sweep."""

    def __init__(self, path: Path, file: GridFile) -> None:
        self.path, self.entries = path, file.defenses
        self._built: dict[str, Defense] = {}
        datasets = {*BUILT_IN, *(entry.name for entry in file.datasets)}
        for label, entry in self.entries.items():
            self._check_names([*entry.per_dataset, *entry.per_graph], "dataset", datasets)
            for dataset in {*entry.per_dataset, *entry.per_graph, *(d.name for d in file.datasets)}:
                for setting in self.settings(label):
                    self.get(label, dataset, setting=setting)
                self._check_names(entry.per_graph.get(dataset, {}), "attack", file.attacks)
                for attack, budgets in entry.per_graph.get(dataset, {}).items():
                    for budget in budgets:
                        self.get(label, dataset, attack, budget)

    def _check_names(self, names: Any, kind: str, known: Any) -> None:
        for name in names:
            # An included file of settings may well cover more than this grid runs.
            if name not in known and getattr(name, "file", self.path) == self.path:
                raise InputError(f"{place(name, self.path)}: {unknown(kind, name, known)}")

    def _lineage(self, label: str) -> list[DefenseEntry]:
        labels = [label]
        with located(place(label, self.path)):
            while like := self.entries[labels[0]].like:
                if like not in self.entries:
                    raise unknown("defense label", like, self.entries)
                if like in labels:
                    raise InputError(f"{label} is like itself. Give one of them a 'use'.")
                labels.insert(0, like)
            entries = [self.entries[name] for name in labels]
            named = [bool(entry.use) + bool(entry.model) for entry in entries]
            if named[0] != 1 or any(named[1:]):
                raise InputError(
                    f"{label} needs one of 'use', 'model' and 'like', as in {{use: gcn}}."
                )
            if entries[0].use and any(
                e.transform or e.training or e.self_loops is not None for e in entries
            ):
                raise InputError(
                    f"'transform', 'training' and 'self_loops' go with 'model'. Give {label} 'params'."
                )
        return entries

    def settings(self, label: str) -> list[Params]:
        """Each combination of the swept values; without a sweep, one that sets nothing."""
        sweep: dict[str, list[Any]] = {}
        for entry in self._lineage(label):
            sweep = {name: sweep[name] for name in sweep if name not in entry.params} | entry.sweep
        if (count := prod(map(len, sweep.values()))) > _MAX_SETTINGS:
            raise InputError(
                f"{place(label, self.path)}: {label} sweeps {count:,} settings, more than "
                f"{_MAX_SETTINGS:,}. Search such a space with elrdgl tune."
            )
        return [dict(zip(sweep, values, strict=True)) for values in product(*sweep.values())]

    def get(
        self,
        label: str,
        dataset: str,
        attack: str = "",
        budget: float = 0,
        setting: Params | None = None,
    ) -> Defense:
        entries = self._lineage(label)
        params: dict[str, Any] = {}
        for entry in entries:
            params |= entry.params | entry.per_dataset.get(dataset, {})
            params |= entry.per_graph.get(dataset, {}).get(attack, {}).get(budget, {})
        params |= setting or {}
        if (key := repr((label, params))) not in self._built:
            make: Callable[[Mapping[str, Any]], Defense] = partial(_module_defense, entries)
            if entries[0].use:
                with located(place(entries[0].use, self.path)):
                    make = defense_class(entries[0].use).from_params
            self._built[key] = _build(make, params, label, self.path)
        return self._built[key]
