"""The attack interface. An author chooses flips; the base class checks them and the budget."""

import math
import time
from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from fractions import Fraction
from pathlib import Path
from typing import Any, ClassVar

import numpy as np
import scipy.sparse as sp
import torch

from elrdgl.adversary.budget import Budget
from elrdgl.core.dataset import Dataset
from elrdgl.core.defense import Defense
from elrdgl.core.graphs import canonical
from elrdgl.core.memory import sharing
from elrdgl.core.perturbation import Perturbation, no_pairs
from elrdgl.core.running import running
from elrdgl.core.settings import FilePath, NonNegative, Settings
from elrdgl.core.threats import EDGES, THREATS, Threat
from elrdgl.core.view import View
from elrdgl.errors import InputError, NotApplicableError, located

Device = torch.device | str
Pairs = torch.Tensor | np.ndarray | Sequence[Any]


@dataclass(frozen=True)
class Flips:
    """For an attack that has more to report than its edges; see ``Perturbation``."""

    edges: Pairs = ()
    features: Pairs = ()
    owners: np.ndarray | None = None
    method: str = ""
    warnings: str = ""
    values: np.ndarray | None = None
    labels: Pairs = ()
    injected: sp.sparray | np.ndarray | None = None

    def perturbation(self, fingerprint: str = "") -> Perturbation:
        """Not yet checked against any budget."""
        features = _as_pairs(self.features)
        if self.values is not None and np.shape(self.values) != (len(features),):
            raise InputError("it must return one value for each feature that it changes.")
        return Perturbation(
            np.sort(_as_pairs(self.edges), axis=1),
            fingerprint,
            features,
            owners=self.owners,
            method=self.method,
            warnings=self.warnings,
            feature_values=None if self.values is None else np.asarray(self.values, np.float32),
            label_flips=_as_pairs(self.labels),
            injected=None if self.injected is None else canonical(self.injected),
        )


def _as_pairs(given: Pairs) -> np.ndarray:
    given = given.cpu() if isinstance(given, torch.Tensor) else given
    pairs = np.asarray(given) if len(given) else no_pairs()
    if pairs.ndim != 2 or pairs.shape[1] != 2 or pairs.dtype.kind not in "iu":
        raise InputError(f"it must return node ids of shape (k, 2), not {pairs.shape}.")
    return pairs.astype(np.int64)


@dataclass(frozen=True, kw_only=True)
class Attack(Settings, ABC):
    """Write ``choose_flips``; callers use ``perturb``. A budget is a share of the edges.

    Attributes:
        knows_labels: whether the view shows the test labels.
        degree_limit: no node takes part in more flips than this share of its degree.
        controlled: the attacker's nodes, as a file of ids or a list. Each flip has an end there.
    """

    # Whether the flips come from a file. Such an attack is read before a grid starts, every time.
    stored: ClassVar[bool] = False
    threat: ClassVar[Threat] = EDGES

    knows_labels: bool = False
    degree_limit: NonNegative | None = None
    controlled: FilePath | tuple[str | int, ...] | None = None

    @abstractmethod
    def choose_flips(self, view: View, count: int, seed: int) -> Pairs | Flips:
        """At most ``count`` distinct pairs of nodes, (k, 2), drawing all randomness from ``seed``."""

    @property
    def targeted(self) -> bool:
        return False

    @property
    def evades(self) -> bool:
        """Whether the flips come after training."""
        return False

    @property
    def picks_by_label(self) -> bool:
        """Whether ``choose_targets`` is granted the test labels."""
        return self.knows_labels

    @property
    def surrogate(self) -> Defense | str | None:
        """The model that the flips are made against, or its name; None if there is none."""
        return None

    def against(self, defense: Defense) -> "Attack":
        """This attack as aimed at ``defense``. Most attacks do not care."""
        return self

    def choose_targets(self, dataset: Dataset, seed: int) -> np.ndarray | None:
        """The nodes that a targeted attack is scored on, and whose labels it is granted."""
        return None

    def check(self, dataset: Dataset, budget: float) -> None:
        """Raise an ``InputError`` if this attack cannot run. It must be quick."""

    def inapplicable(self, dataset: Dataset) -> str | None:
        """Why this attack has no meaning on ``dataset``, if it has none. A grid then says n/a."""
        return None

    def validate(self, dataset: Dataset, budget: float) -> None:
        """``check``, which sees no test label, and what holds for every attack."""
        self.count(dataset, budget)
        if reason := self.inapplicable(dataset):
            raise NotApplicableError(reason)
        if self.targeted and self.degree_limit is not None:
            raise InputError("degree_limit is for global attacks, and this is targeted. Remove it.")
        if "flips" not in self.threat.fields and self.degree_limit is not None:
            raise InputError(
                f"degree_limit is for edges, and this {self.threat.action}. Remove it."
            )
        self.controlled_nodes(dataset.node_ids)
        self.check(dataset.without_test_labels(), budget)

    def count(self, dataset: Dataset, budget: float) -> int:
        """The number of flips that ``budget`` buys; for a targeted attack, per target."""
        if self.targeted:
            if not (budget >= 0 and float(budget).is_integer()):
                raise InputError(
                    f"budget {budget:g} is not a whole number. This attack is targeted, so its "
                    "budget is a number of flips per target, such as 5."
                )
            return int(budget)
        if not 0 <= budget <= 1:
            raise InputError(
                f"budget {budget:g} is not between 0 and 1. This attack is global, so its budget "
                f"is a share of {self.threat.unit}: write 0.05 for 5%."
            )
        return math.floor(Fraction(str(budget)) * self.units(dataset))

    def units(self, dataset: Dataset) -> Fraction:
        """What a global budget is a share of; with unseen nodes, theirs (Gosch et al., 2023)."""
        degrees = np.diff(dataset.adjacency.indptr)
        return Fraction(
            int((degrees[dataset.split.test] if dataset.inductive else degrees).sum()), 2
        )

    def controlled_nodes(self, node_ids: np.ndarray) -> np.ndarray | None:
        """Whether the attacker controls each node, (nodes,); None if it controls all."""
        if self.controlled is None:
            return None
        names = node_ids.astype(str)
        if isinstance(self.controlled, Path):
            from elrdgl.data.id_lists import read_ids  # late: it brings the readers with it

            wanted = {*names[read_ids(self.controlled, names)].tolist()}
        else:
            wanted = {*map(str, self.controlled)}
        for name in sorted(wanted.difference(names.tolist())):
            raise InputError(f"controlled: '{name:.40}' is not a node of the graph. Remove it.")
        if not wanted:
            raise InputError("controlled lists no node. Name some, or leave it out to allow all.")
        return np.isin(names, [*wanted])

    def without_files(self, dataset: Dataset) -> "Attack":
        """The same attack on ``dataset``, for a worker that lacks this machine's files."""
        if not isinstance(self.controlled, Path):
            return self
        ids = dataset.node_ids[self.controlled_nodes(dataset.node_ids)]
        return replace(self, controlled=tuple(ids.astype(str).tolist()))

    def allowance(self, view: View, count: int) -> Budget:
        """``count`` flips of edges, and where they may be."""
        limits = self.node_limits(view.adjacency_matrix)
        return Budget(count, limits, self.controlled_nodes(view.node_ids))

    def limits_in_words(self) -> list[str]:
        """Sentences for a report, on what confines the attacker beside its budget."""
        sentences = []
        if self.degree_limit is not None:
            most = f"at most {self.degree_limit:g} times its degree"
            sentences.append(f"A node takes part in {most} of flips.")
        if isinstance(self.controlled, Path):
            sentences.append(f"It is confined to the nodes in {self.controlled.name}.")
        elif self.controlled is not None:
            sentences.append(f"It is confined to {len(self.controlled):,} given nodes.")
        return sentences

    def node_limits(self, adjacency: sp.csr_array) -> np.ndarray | None:
        """The most flips that each node may take part in, (nodes,); None for any number."""
        if self.degree_limit is None:
            return None
        return np.floor(self.degree_limit * np.diff(adjacency.indptr) + 1e-9).astype(np.int64)

    def _view(self, dataset: Dataset, device: Device, targets: np.ndarray | None = None) -> View:
        view = dataset.view(device, granted=dataset.split.test if self.knows_labels else targets)
        return view if targets is None else replace(view, test=torch.tensor(targets, device=device))

    def perturb(
        self, dataset: Dataset, budget: float, *, seed: int = 0, device: Device = "cpu"
    ) -> Perturbation:
        """Attack ``dataset``; ``dataset.perturbed(result)`` is the poisoned dataset."""
        return self._perturb(dataset, budget, seed, device, self.choose_flips)

    def perturb_many(
        self,
        dataset: Dataset,
        budgets: Sequence[float],
        *,
        seed: int = 0,
        device: Device = "cpu",
        journal: Path | None = None,
    ) -> list[Perturbation]:
        """One for each of ``budgets``. An attack may keep its progress in ``journal``, and go on
        from there; that file belongs to one attack, dataset, seed and device.
        """
        made = {size: self.perturb(dataset, size, seed=seed, device=device) for size in {*budgets}}
        return [made[size] for size in budgets]

    def _perturb(
        self,
        dataset: Dataset,
        budget: float,
        seed: int,
        device: Device,
        choose: Callable[[View, int, int], Pairs | Flips],
    ) -> Perturbation:
        with sharing(device=device):
            self.validate(dataset, budget)
        started, count = time.perf_counter(), self.count(dataset, budget)
        with running("attack", seed, dataset.num_nodes, device) as own_seed:
            shown = dataset if self.picks_by_label else dataset.without_test_labels()
            targets = self.choose_targets(shown, own_seed)
            view = self._view(dataset, device, targets)
            too_small = f"A budget of {budget:g} of {self.threat.unit} rounds down to nothing."
            unspent = Flips(warnings=too_small if budget else "")
            chosen = choose(view, count, own_seed) if count else unspent
        seconds = time.perf_counter() - started if count else 0.0
        return replace(self._checked(dataset, chosen, count, targets), seconds=seconds)

    def _checked(
        self, dataset: Dataset, chosen: Pairs | Flips, count: int, targets: np.ndarray | None = None
    ) -> Perturbation:
        flips = chosen if isinstance(chosen, Flips) else Flips(chosen)
        with located(type(self).__name__):
            whole = flips.perturbation(dataset.fingerprint)
        whole = replace(whole, targets=targets, evasion=self.evades and count > 0)
        self._require_sound(dataset, whole)
        controlled = self.controlled_nodes(dataset.node_ids)
        if controlled is not None and not self.touches_only(whole, controlled):
            raise self.fault("reaches beyond the controlled nodes")
        if (limits := self.node_limits(dataset.adjacency)) is not None:
            flips_at = np.bincount(whole.flips.ravel(), minlength=len(limits))
            if (flips_at[: len(limits)] > limits).any():
                raise self.fault(f"does not keep to degree_limit {self.degree_limit:g}")
        for part in whole.graphs():
            self.enforce(dataset, part, count * (1 if part.targets is None else len(part.targets)))
            if _repeats(part.flips):
                raise self.fault("flips a pair twice; (i, j) and (j, i) are one pair")
            if _repeats(part.feature_flips) or _repeats(part.label_flips[:, :1]):
                raise self.fault("changes a feature or a label twice")
        return whole

    def _require_sound(self, dataset: Dataset, made: Perturbation) -> None:
        """What holds whatever the budget."""
        for name in {name for threat in THREATS.values() for name in threat.fields}:
            value = getattr(made, name)
            if name not in self.threat.fields and value is not None and value.shape[0]:
                raise self.fault(f"{self.threat.action}, so it cannot give {name}")
        size, features = dataset.num_nodes, dataset.features
        ends: dict[str, tuple[np.ndarray, Any]] = {
            "node": (made.flips, size + made.new_nodes),
            "feature": (made.feature_flips, (size, 0 if features is None else features.shape[1])),
            "label": (made.label_flips, (size, len(dataset.class_names))),
        }
        for kind, (pairs, end) in ends.items():
            if ((pairs < 0) | (pairs >= end)).any():
                raise self.fault(f"flips a {kind} outside 0 to {np.subtract(end, 1)}")
        if (made.flips[:, 0] == made.flips[:, 1]).any():
            raise self.fault("flips a self-loop. Choose pairs of different nodes")

    def enforce(self, dataset: Dataset, made: Perturbation, count: int) -> None:
        """Raise a ``fault`` if ``made``, which is one graph, is more than ``count`` buys."""
        if len(made) > count:
            raise self.fault(f"makes {len(made)} flips, but the budget is {count}")

    def touches_only(self, made: Perturbation, controlled: np.ndarray) -> bool:
        """Whether the nodes of the mask ``controlled`` (nodes,) could make these changes."""
        own = np.concatenate([made.feature_flips, made.label_flips])[:, 0]
        return bool(controlled[made.flips].any(1).all() and controlled[own].all())

    def fault(self, what: str) -> InputError:
        return InputError(f"{type(self).__name__} {what}.")


def _repeats(rows: np.ndarray) -> bool:
    keys = np.ravel_multi_index(rows.T, rows.max(0, initial=0) + 1)
    return len(np.unique(keys)) < len(keys)
