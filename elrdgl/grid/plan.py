"""From a grid file to its cells. Everything that can be checked is checked here, before any work."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import product
from pathlib import Path
from typing import Any

from elrdgl.core.attack import Attack
from elrdgl.core.dataset import Dataset
from elrdgl.core.defense import Defense
from elrdgl.core.hashing import fingerprint
from elrdgl.core.perturbation import Perturbation
from elrdgl.core.view import View
from elrdgl.data.loading import BUILT_IN, load
from elrdgl.data.synthetic import Synthetic
from elrdgl.errors import InputError, NotApplicableError, located, unknown
from elrdgl.grid.provenance import identity
from elrdgl.grid.schema import DatasetEntry, DefenseEntry, GridFile
from elrdgl.registry import attack_class, defense_class
from elrdgl.yamlfile import Text, place

AXES = "dataset", "attack", "budget", "defense", "seed"
MAX_CELLS = 1_000_000
_SOURCES = "use", "path", "edges", "graph", "synthetic"


@dataclass(frozen=True, eq=False)
class Poisoning:
    """One attack on one dataset, at one budget and seed. ``ready`` is its result, if read already."""

    dataset: Dataset
    label: str
    attack: Attack
    budget: float
    seed: int
    device: str
    ready: Perturbation | None = None

    @cached_property
    def run_key(self) -> str:
        """The same for every budget."""
        targets = self.dataset.labels if self.attack.targeted else None  # their labels are granted
        ids = self.dataset.node_ids.astype(str).tolist() if self.attack.targeted else None
        parts = identity(self.attack), self.dataset.fingerprint, targets, ids
        return fingerprint(*parts, self.seed, self.device)

    @cached_property
    def key(self) -> str:
        return fingerprint(self.run_key, self.budget)


@dataclass(frozen=True, eq=False)
class Cell:
    """One fit. ``skipped`` says why it is not applicable; ``turn`` is the rank of its seed."""

    poisoning: Poisoning
    label: str
    defense: Defense
    seed: int
    turn: int = 0
    skipped: str | None = None


@dataclass(frozen=True)
class Plan:
    path: Path
    file: GridFile
    device: str
    cells: list[Cell]


@dataclass
class Selection:
    """``--only dataset=cora,defense=GCN``. Values of one axis are alternatives."""

    wanted: dict[str, list[str]] = field(default_factory=dict)

    @classmethod
    def parse(cls, text: str | None, file: GridFile) -> "Selection":
        known: dict[str, list[Any]] = {
            "dataset": [entry.name for entry in file.datasets],
            "attack": list(file.attacks),
            "budget": [budget for entry in file.attacks.values() for budget in entry.budgets],
            "defense": list(file.defenses),
            "seed": [
                seed for entry in file.defenses.values() for seed in entry.seeds or file.seeds
            ],
        }
        selection, axis = cls(), ""
        with located("--only"):
            for item in text.split(",") if text else ():
                axis, value = map(str.strip, item.split("=", 1) if "=" in item else (axis, item))
                if axis not in AXES:
                    raise unknown("key", axis or value, AXES)
                names = set(map(cls._text, known[axis]))
                if axis == "budget" and value.replace(".", "", 1).isdigit():
                    value = cls._text(float(value))
                if value not in names:
                    raise unknown(axis, value, names)
                selection.wanted.setdefault(axis, []).append(value)
        return selection

    @staticmethod
    def _text(value: object) -> str:
        return f"{value:g}" if isinstance(value, float) else str(value)

    def has(self, axis: str, value: object) -> bool:
        return axis not in self.wanted or self._text(value) in self.wanted[axis]


def load_entry(entry: DatasetEntry, data: Path | None) -> Dataset:
    sources = [value for key, value in entry if key in _SOURCES and value is not None]
    if len(sources) > 1:
        raise InputError(f"{entry.name} may have only one of {', '.join(_SOURCES)}.")
    source: Any = sources[0] if sources else entry.name
    if isinstance(source, dict):
        source = Synthetic.from_params(source)
    elif isinstance(source, str) and source not in BUILT_IN:
        raise InputError(f"{unknown('dataset', source, BUILT_IN)} Give your own a 'path'.")
    options = {key: value for key, value in entry if key not in _SOURCES}
    if isinstance(entry.split, Text):
        options["split"] = entry.split.as_path
    options["name"] = str(entry.name)
    return load(source, data=data, **options)


def _build(cls: Any, params: Mapping[str, Any], label: str, path: Path) -> Any:
    try:
        return cls.from_params(params)
    except InputError as error:
        culprit = next((name for name in params if name in str(error)[:60]), label)
        raise InputError(f"{place(culprit, path)}: {label}: {error}") from None


class _Defenses:
    """Resolves a label to a defense: ``like``, then params, per_dataset and per_graph."""

    def __init__(self, path: Path, file: GridFile) -> None:
        self.path, self.entries = path, file.defenses
        self._built: dict[str, Defense] = {}
        datasets = {*BUILT_IN, *(entry.name for entry in file.datasets)}
        for label, entry in self.entries.items():
            self._check_names([*entry.per_dataset, *entry.per_graph], "dataset", datasets)
            for dataset in {*entry.per_dataset, *entry.per_graph, *(d.name for d in file.datasets)}:
                self.get(label, dataset)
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
            if not entries[0].use or any(entry.use for entry in entries[1:]):
                raise InputError(f"{label} needs either 'use' or 'like', as in {{use: gcn}}.")
        return entries

    def get(self, label: str, dataset: str, attack: str = "", budget: float = 0) -> Defense:
        entries = self._lineage(label)
        params: dict[str, Any] = {}
        for entry in entries:
            params |= entry.params | entry.per_dataset.get(dataset, {})
            params |= entry.per_graph.get(dataset, {}).get(attack, {}).get(budget, {})
        if (key := repr((label, params))) not in self._built:
            with located(place(entries[0].use, self.path)):
                cls = defense_class(entries[0].use or "")
            self._built[key] = _build(cls, params, label, self.path)
        return self._built[key]


def poisonings(
    path: Path, file: GridFile, data: Path | None, device: str, only: Selection
) -> Iterator[Poisoning]:
    attacks = {}
    for label, entry in file.attacks.items():
        with located(place(entry.use, path)):
            cls = attack_class(entry.use)
        attacks[label] = _build(cls, entry.params, label, path)
    names = [entry.name for entry in file.datasets]
    for index, source in enumerate(file.datasets):
        with located(place(source.name, path)):
            if source.name in names[:index]:
                raise InputError(f"two datasets are named {source.name}. Rename one.")
            if not only.has("dataset", source.name):
                continue
            dataset = load_entry(source, data)
        for label, entry in file.attacks.items():
            attack = attacks[label]
            for budget, seed in product(entry.budgets, entry.seeds):
                if not (only.has("attack", label) and only.has("budget", budget)):
                    continue
                with located(f"{place(label, path)}: {label} on {dataset.name}"):
                    attack.check(dataset, budget)
                    at_hand = attack.stored or (budget == 0 and not attack.targeted)
                    ready = attack.perturb(dataset, budget, seed=seed) if at_hand else None
                yield Poisoning(dataset, str(label), attack, budget, seed, device, ready)


def make_plan(path: Path, file: GridFile, data: Path | None, device: str, only: str | None) -> Plan:
    graphs = sum(len(entry.budgets) * len(entry.seeds) for entry in file.attacks.values())
    fits = sum(len(entry.seeds or file.seeds) for entry in file.defenses.values())
    if len(file.datasets) * graphs * fits > MAX_CELLS:
        raise InputError(f"{path}: more than {MAX_CELLS:,} cells. Split the grid.")
    selection, defenses = Selection.parse(only, file), _Defenses(path, file)
    cells: list[Cell] = []
    views: dict[str, View] = {}
    for poisoning in poisonings(path, file, data, device, selection):
        name = poisoning.dataset.name
        if name not in views:
            views = {name: poisoning.dataset.view()}
        for label, entry in file.defenses.items():
            if not selection.has("defense", label):
                continue
            defense, skipped = defenses.get(label, name, poisoning.label, poisoning.budget), None
            own = poisoning
            with located(f"{place(label, path)}: {label} on {name}"):
                try:
                    defense.check(views[name])
                    defense = defense.resolved(views[name])
                    if (aimed := poisoning.attack.against(defense)) is not poisoning.attack:
                        own = replace(poisoning, attack=aimed)
                        aimed.check(own.dataset, own.budget)
                except NotApplicableError as error:
                    skipped = str(error)
            cells += [
                Cell(own, str(label), defense, seed, turn, skipped)
                for turn, seed in enumerate(entry.seeds or file.seeds)
                if selection.has("seed", seed)
            ]
    if not cells:
        raise InputError(f"--only {only} matches no cell of {path}. Loosen it.")
    return Plan(path, file, device, cells)
