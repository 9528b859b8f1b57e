"""Poisoned graphs that were made elsewhere: the published ones, and a user's files."""

from abc import abstractmethod
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from attacks.surrogates import LINEAR_GCN
from elrdgl.core.attack import Attack, Device, Pairs
from elrdgl.core.dataset import Benchmark, Dataset
from elrdgl.core.hashing import fingerprint
from elrdgl.core.perturbation import Perturbation, differences, no_pairs
from elrdgl.core.settings import FilePath
from elrdgl.core.view import View
from elrdgl.data.downloads import checksums, fetch
from elrdgl.data.npz import read_matrix, read_own_split
from elrdgl.data.raw import RawGraph, clean_adjacency
from elrdgl.data.splits import read_json
from elrdgl.errors import InputError, located
from elrdgl.paths import file_hash

# The fingerprint of the split that each benchmark's published attacks were made for.
_PUBLISHED_SPLITS = {
    "cora": "ada48663481e11beac5489a19d086a50",
    "citeseer": "2179000b9ce288cc68ae515d75d130e7",
    "polblogs": "ac48987889d867d618e4b942defd4a2c",
    "pubmed": "bd869ee89d64a98706ee11130cccea00",
}


@dataclass(frozen=True, kw_only=True)
class _StoredAttack(Attack):
    stored = True

    @abstractmethod
    def locate(self, dataset: Dataset, budget: float) -> Path:
        """The file with the poisoned adjacency matrix."""

    def choose_flips(self, view: View, count: int, seed: int) -> Pairs:
        raise TypeError("a stored attack reads its flips; call perturb")

    def perturb(
        self, dataset: Dataset, budget: float, *, seed: int = 0, device: Device = "cpu"
    ) -> Perturbation:
        self.validate(dataset, budget)
        count = self.count(dataset, budget)
        targets = self.choose_targets(dataset.without_test_labels(), seed)
        if budget == 0:
            return self._checked(dataset, no_pairs(), count, targets)
        matrix = read_matrix(path := self.locate(dataset, budget))
        with located(path):
            if matrix.shape != dataset.adjacency.shape:
                raise InputError(
                    f"its matrix is {matrix.shape[0]} x {matrix.shape[1]}, but {dataset.name} has "
                    f"{dataset.num_nodes} nodes. Check the dataset and its largest_component."
                )
            _check_split(path, dataset)
            flips = differences(dataset.adjacency, clean_adjacency(RawGraph.from_matrix(matrix)))
            # One flip of slack: other tools round a budget up or to the nearest.
            allowed = count + 1 if targets is None else count * len(targets)
            if len(flips) > allowed:
                raise InputError(
                    f"it differs from {dataset.name} in {len(flips):,} edges, more than the budget "
                    f"{budget:g} allows. Check the budget, the dataset and the order of its nodes."
                )
            return self._checked(dataset, flips, allowed, targets)


def _check_split(path: Path, dataset: Dataset) -> None:
    """An attack aims at one set of training nodes, and does little harm to another."""
    if (carried := read_own_split(path)) is not None:
        if not all(map(np.array_equal, map(np.sort, carried[:2]), dataset.split[:2])):
            raise InputError(
                f"it was made for another split than {dataset.name}'s, and would do little harm "
                "to this one. Give the dataset the split.json that was written beside it."
            )
        return
    digest = file_hash(path)
    for name, checksum in checksums().items():
        benchmark = name.partition("_")[0]
        if (
            checksum == digest
            and "_adj_" in name
            and _PUBLISHED_SPLITS[benchmark] != fingerprint(dataset.split)
        ):
            raise InputError(
                f"it is the published {name}, which was made for another split than "
                f"{dataset.name}'s and would do little harm to this one. Use {benchmark}'s own "
                f"split ({benchmark}_prognn_splits.json), or attack this one anew."
            )


@dataclass(frozen=True, kw_only=True)
class FromFile(_StoredAttack):
    """A poisoned adjacency matrix in an .npz file; ``path`` may hold {dataset} and {budget}.

    With ``targets``, a list of test nodes, a budget is a number of flips per target.

    Attributes:
        path: the file, which may hold {dataset} and {budget}.
        targets: the test nodes to score, if the attack was a targeted one.
    """

    path: FilePath = Path("{dataset}_adj_{budget}.npz")
    targets: tuple[str | int, ...] | None = None

    @property
    def targeted(self) -> bool:
        return self.targets is not None

    def choose_targets(self, dataset: Dataset, seed: int) -> np.ndarray | None:
        return None if self.targets is None else dataset.find_targets(self.targets)

    def locate(self, dataset: Dataset, budget: float) -> Path:
        template = str(self.path).replace("{dataset}", dataset.name)
        # A whole budget is written 5 by some and 5.0 by others.
        paths = [
            Path(template.replace("{budget}", text)) for text in (f"{budget:g}", f"{budget:.1f}")
        ]
        return (
            paths[1]
            if budget == int(budget) and not paths[0].exists() and paths[1].exists()
            else paths[0]
        )


def _benchmark(dataset: Dataset) -> Benchmark:
    if dataset.benchmark is None:
        raise InputError(
            f"there are no published graphs for {dataset.name}: they exist for cora, citeseer, "
            "polblogs and pubmed with their published splits. Use mettack, nettack or from_file."
        )
    return dataset.benchmark


def _published(dataset: Dataset, attack: str, budget: float) -> Path:
    name, folder = _benchmark(dataset)
    prefix = f"{name}_{attack}_adj_"
    files = {
        float(file.removeprefix(prefix).removesuffix(".npz")): file
        for file in checksums()
        if file.startswith(prefix)
    }
    if budget not in files:
        known = ", ".join(f"{published:g}" for published in sorted(files))
        raise InputError(f"no graph was published for budget {budget:g}. Choose from 0, {known}.")
    return fetch(files[budget], folder)


@dataclass(frozen=True, kw_only=True)
class _PublishedAttack(_StoredAttack):
    @property
    def surrogate(self) -> str:
        return LINEAR_GCN


@dataclass(frozen=True, kw_only=True)
class PublishedMettack(_PublishedAttack):
    """The mettack graphs that Jin et al. (2020) published and the paper uses, at 5% to 25%."""

    def locate(self, dataset: Dataset, budget: float) -> Path:
        return _published(dataset, "meta", budget)


@dataclass(frozen=True, kw_only=True)
class PublishedNettack(_PublishedAttack):
    """The nettack graphs that Jin et al. (2020) published, at 1 to 5 flips per target."""

    @property
    def targeted(self) -> bool:
        return True

    def choose_targets(self, dataset: Dataset, seed: int) -> np.ndarray:
        name, folder = _benchmark(dataset)
        nodes = read_json(fetch(f"{name}_nettacked_nodes.json", folder))
        return np.array(nodes["attacked_test_nodes"])

    def locate(self, dataset: Dataset, budget: float) -> Path:
        return _published(dataset, "nettack", budget)
