"""From a grid file to its cells. Everything that can be checked is checked here, before any work."""

from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import product
from pathlib import Path
from typing import Any

from elrdgl.core.attack import Attack, CumulativeAttack
from elrdgl.core.dataset import Dataset
from elrdgl.core.defense import Defense
from elrdgl.core.hashing import fingerprint
from elrdgl.core.perturbation import Perturbation
from elrdgl.errors import InputError, NotApplicableError, located, unknown
from elrdgl.grid.entries import Defenses, build_attack, load_entry
from elrdgl.grid.provenance import identity
from elrdgl.grid.schema import AttackEntry, DefenseEntry, GridFile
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
    for entry in file.attacks.values():
        for name in {*(entry.datasets or ())} - {*names}:
            raise InputError(f"{place(name, path)}: {unknown('dataset', name, names)}")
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

    def defense(self, label: str, attack: str, budget: float) -> Defense:
        """Resolved, or a ``NotApplicableError``."""
        given = self.defenses.get(label, self.dataset.name, attack, budget)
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

    def cells(self, poisoning: Poisoning, label: str, entry: DefenseEntry) -> Iterator[Cell]:
        name, own, skipped = self.dataset.name, poisoning, None
        defense = self.defenses.get(label, name, poisoning.label, poisoning.budget)
        with located(f"{place(label, self.plan.path)}: {label} on {name}"):
            try:
                defense = self.defense(label, poisoning.label, poisoning.budget)
                if poisoning.skipped:
                    raise NotApplicableError(poisoning.skipped)
                if poisoning.attack.evades:
                    defense.require_model()
                if (aimed := poisoning.attack.against(defense)) is not poisoning.attack:
                    own = replace(poisoning, attack=aimed)
                    aimed.validate(own.dataset, own.budget)
            except NotApplicableError as error:
                skipped = str(error)
        for turn, seed in enumerate(entry.seeds or self.plan.file.seeds):
            if self.only.has("seed", seed):
                yield Cell(own, str(label), defense, seed, turn, skipped)


def make_plan(path: Path, file: GridFile, data: Path | None, device: str, only: str | None) -> Plan:
    splits = sum(len(entry.splits or [0]) for entry in file.datasets)
    graphs = sum(len(entry.budgets) * len(entry.seeds) for entry in file.attacks.values())
    fits = sum(len(entry.seeds or file.seeds) for entry in file.defenses.values())
    if splits * graphs * fits > MAX_CELLS:
        raise InputError(f"{path}: more than {MAX_CELLS:,} cells. Split the grid.")
    if file.verdict and file.verdict not in file.defenses:
        raise InputError(
            f"{place(file.verdict, path)}: {unknown('defense', file.verdict, file.defenses)}"
        )
    plan, selection, defenses = (
        Plan(path, file, device, []),
        Selection.parse(only, file),
        Defenses(path, file),
    )
    for label, attack in file.attacks.items():
        build_attack(label, attack, path)
    for split, dataset in _datasets(path, file, data, selection):
        planner = _Planner(plan, defenses, selection, split, dataset)
        for label, attack in file.attacks.items():
            if not selection.has("attack", label) or dataset.name not in (
                attack.datasets or [dataset.name]
            ):
                continue
            for poisoning, (name, entry) in product(
                planner.poisonings(label, attack), file.defenses.items()
            ):
                if selection.has("defense", name):
                    plan.cells.extend(planner.cells(poisoning, name, entry))
    if not plan.cells:
        raise InputError(f"--only {only} matches no cell of {path}. Loosen it.")
    return plan
