"""From a grid file to its cells. Everything that can be checked is checked here, before any work."""

from collections.abc import Collection, Iterable, Iterator
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import product
from pathlib import Path
from typing import Any

from elrdgl.core.attack import Attack
from elrdgl.core.dataset import Dataset
from elrdgl.core.defense import Defense
from elrdgl.core.hashing import fingerprint
from elrdgl.core.incremental_attacks import CumulativeAttack
from elrdgl.core.perturbation import Perturbation
from elrdgl.core.settings import setting_text
from elrdgl.errors import InputError, NotApplicableError, located, unknown
from elrdgl.grid.entries import Defenses, build_attack, load_entry
from elrdgl.grid.provenance import identity
from elrdgl.grid.schema import AttackEntry, GridFile, Params
from elrdgl.yamlfile import place

AXES = "dataset", "split", "attack", "budget", "defense", "seed"
MAX_CELLS = 1_000_000


@dataclass(frozen=True, eq=False)
class Poisoning:
    """One attack on one dataset, at one budget and seed.

    Attributes:
        ready: its result, if that has been read already.
        split: the seed of the dataset's split, if the grid lists ``splits``.
        smaller: the budgets whose flips it builds on.
        victim: the label of the defense that the grid names as its victim, if it does.
        skipped: why the attack has no meaning on this dataset, if it has none.
    """

    dataset: Dataset
    label: str
    attack: Attack
    budget: float
    seed: int
    device: str
    ready: Perturbation | None = None
    split: int | None = None
    smaller: tuple[float, ...] = ()
    victim: str | None = None
    skipped: str | None = None

    @property
    def granted(self) -> Dataset:
        """The dataset, with its test labels only if the attack is granted any."""
        has_grant = self.attack.targeted or self.attack.knows_labels
        return self.dataset if has_grant else self.dataset.without_test_labels()

    @cached_property
    def run_key(self) -> str:
        """The same for every budget."""
        dataset, names = self.granted, (self.dataset.node_ids, self.dataset.class_names)
        controlled = self.attack.controlled_nodes(dataset.node_ids)
        ids = [each.astype(str).tolist() for each in names] if self.attack.targeted else None
        parts = identity(self.attack), self.dataset.fingerprint, dataset.labels, dataset.inductive
        return fingerprint(*parts, ids, controlled, self.seed, self.device)

    @cached_property
    def key(self) -> str:
        return fingerprint(self.run_key, self.budget, self.smaller)


@dataclass(frozen=True, eq=False)
class Cell:
    """One fit.

    Attributes:
        turn: the rank of its seed.
        skipped: why it is not applicable.
        setting: the values of the defense's swept parameters.
        keeps_probabilities: whether a metric needs more than the predicted classes.
    """

    poisoning: Poisoning
    label: str
    defense: Defense
    seed: int
    turn: int = 0
    skipped: str | None = None
    setting: Params = field(default_factory=dict)
    keeps_probabilities: bool = False

    @property
    def name(self) -> str:
        return f"{self.label} ({setting_text(self.setting)})" if self.setting else self.label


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
            "split": [seed for entry in file.datasets for seed in entry.splits or ()],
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


def _datasets(
    path: Path, file: GridFile, data: Path | None, only: Selection
) -> Iterator[tuple[int | None, Dataset]]:
    names = [entry.name for entry in file.datasets]
    for index, source in enumerate(file.datasets):
        with located(place(source.name, path)):
            if source.name in names[:index]:
                raise InputError(f"two datasets are named {source.name}. Rename one.")
            splits = list(load_entry(source, data)) if only.has("dataset", source.name) else []
        yield from (pair for pair in splits if pair[0] is None or only.has("split", pair[0]))


class _Planner:
    """Makes the cells of one dataset."""

    def __init__(
        self, plan: Plan, defenses: Defenses, only: Selection, split: int | None, dataset: Dataset
    ) -> None:
        self.plan, self.defenses, self.only = plan, defenses, only
        self.split, self.dataset, self.view = split, dataset, dataset.view()
        self._checked: dict[int, Defense | NotApplicableError] = {}

    def defense(
        self, label: str, attack: str, budget: float, setting: Params | None = None
    ) -> Defense:
        """Resolved, or a ``NotApplicableError``."""
        given = self.defenses.get(label, self.dataset.name, attack, budget, setting)
        if id(given) not in self._checked:
            try:
                given.check_view(self.view)
                self._checked[id(given)] = given.resolved(self.view)
            except NotApplicableError as error:
                self._checked[id(given)] = error
        if isinstance(checked := self._checked[id(given)], NotApplicableError):
            raise checked
        return checked

    def poisonings(self, label: str, entry: AttackEntry) -> Iterator[Poisoning]:
        path, dataset, victim = self.plan.path, self.dataset, entry.params.get("victim")
        victim = victim if isinstance(victim, str) and victim in self.plan.file.defenses else None
        for budget, seed in product(entry.budgets, entry.seeds):
            if not self.only.has("budget", budget):
                continue
            with located(f"{place(label, path)}: {label} on {dataset.name}"):
                if victim and any(self.defenses.settings(victim)):
                    raise InputError(f"its victim, {victim}, has a sweep. Name one without.")
                named = self.defense(victim, label, budget) if victim else None
                attack = build_attack(label, entry, path, named)
                if not (skipped := attack.inapplicable(dataset)):
                    attack.validate(dataset, budget)
                at_hand = not skipped and (attack.stored or (budget == 0 and not attack.targeted))
                ready = attack.perturb(dataset, budget, seed=seed) if at_hand else None
            builds_on = entry.budgets if isinstance(attack, CumulativeAttack) else ()
            smaller = tuple(sorted(size for size in builds_on if 0 < size < budget))
            where = self.plan.device, ready, self.split, smaller, victim, skipped
            yield Poisoning(dataset, str(label), attack, budget, seed, *where)

    def cells(self, label: str, entry: AttackEntry) -> Iterator[Cell]:
        """Those of one attack."""
        met = [
            (name, setting)
            for name in self.plan.file.defenses
            if self.only.has("defense", name) and entry.meets(name, self.split)
            for setting in self.defenses.settings(name)
        ]
        poisonings = list(self.poisonings(label, entry)) if met else []
        evades = any(poisoning.attack.evades for poisoning in poisonings)
        if evades and any(setting for _, setting in met) and all(p.budget for p in poisonings):
            raise InputError(
                f"{place(label, self.plan.path)}: {label} comes after training, so a sweep chooses "
                "on the clean graph. Add 0 to its budgets, and to any --only."
            )
        for poisoning, (name, setting) in product(poisonings, met):
            yield from self._fits(poisoning, name, setting)

    def _fits(self, poisoning: Poisoning, label: str, setting: Params) -> Iterator[Cell]:
        file, name, own, skipped = self.plan.file, self.dataset.name, poisoning, None
        defense = self.defenses.get(label, name, poisoning.label, poisoning.budget, setting)
        with located(f"{place(label, self.plan.path)}: {label} on {name}"):
            try:
                defense = self.defense(label, poisoning.label, poisoning.budget, setting)
                if poisoning.skipped:
                    raise NotApplicableError(poisoning.skipped)
                if poisoning.attack.evades:
                    defense.require_model()
                if (aimed := poisoning.attack.against(defense)) is not poisoning.attack:
                    own = replace(poisoning, attack=aimed)
                    aimed.validate(own.dataset, own.budget)
            except NotApplicableError as error:
                skipped = str(error)
        for turn, seed in enumerate(file.defenses[label].seeds or file.seeds):
            if self.only.has("seed", seed):
                ranks = "auroc" in file.metrics
                yield Cell(own, str(label), defense, seed, turn, skipped, setting, ranks)


def _check_references(path: Path, file: GridFile) -> None:
    """That the labels, datasets and splits which one entry names are those of another."""
    datasets = {entry.name: entry.splits or [] for entry in file.datasets}

    def require(kind: str, names: Iterable[str], known: Collection[str]) -> None:
        for name in names:
            if name not in known:
                raise InputError(f"{place(name, path)}: {unknown(kind, name, known)}")

    def is_own(label: str) -> bool:
        """An included attack may well name a defense that this grid takes out."""
        return getattr(label, "file", path) == path

    require("defense", filter(None, [file.verdict]), file.defenses)
    for entry in file.attacks.values():
        require("dataset", entry.datasets or (), datasets)
        require("defense", filter(is_own, entry.defenses or ()), file.defenses)
        require("defense", filter(is_own, entry.splits), entry.defenses or file.defenses)
        seeds = {str(seed) for name in entry.datasets or datasets for seed in datasets[name]}
        for label in filter(is_own, entry.splits):
            for seed in {*map(str, entry.splits[label])} - seeds:
                raise InputError(f"{place(label, path)}: {unknown('split', seed, seeds)}")


def make_plan(path: Path, file: GridFile, data: Path | None, device: str, only: str | None) -> Plan:
    _check_references(path, file)
    plan, defenses = Plan(path, file, device, []), Defenses(path, file)
    splits = sum(len(entry.splits or [0]) for entry in file.datasets)
    graphs = sum(len(entry.budgets) * len(entry.seeds) for entry in file.attacks.values())
    fits = sum(
        len(entry.seeds or file.seeds) * len(defenses.settings(label))
        for label, entry in file.defenses.items()
    )
    if splits * graphs * fits > MAX_CELLS:
        raise InputError(f"{path}: more than {MAX_CELLS:,} cells. Split the grid.")
    selection = Selection.parse(only, file)
    for label, attack in file.attacks.items():
        build_attack(label, attack, path)
    for split, dataset in _datasets(path, file, data, selection):
        planner = _Planner(plan, defenses, selection, split, dataset)
        for label, attack in file.attacks.items():
            if selection.has("attack", label) and dataset.name in (
                attack.datasets or [dataset.name]
            ):
                plan.cells.extend(planner.cells(label, attack))
    if not plan.cells:
        raise InputError(f"--only {only} matches no cell of {path}. Loosen it.")
    for name in {cell.name for cell in plan.cells if cell.setting} & file.defenses.keys():
        raise InputError(f"{path}: the label {name} is also a sweep's setting. Rename it.")
    return plan
