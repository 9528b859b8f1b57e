"""What the targeted attacks share: the choice of targets, and the two protocols."""

from abc import abstractmethod
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Literal

import numpy as np
import torch
from torch import Tensor

from attacks.surrogates import margins, train_linear
from elrdgl.adversary.ascent import flipped
from elrdgl.core.attack import Flips, TargetedAttack
from elrdgl.core.dataset import Dataset
from elrdgl.core.perturbation import no_pairs
from elrdgl.core.view import View
from elrdgl.errors import InputError
from elrdgl.progress import track
from elrdgl.sparse.matrix import SparseMatrix

_EXTREME, _RANDOM = 10, 20


@dataclass(frozen=True)
class State:
    """The graph under attack, and the flips (k, 2) that made it; none of them is ever undone."""

    adjacency: SparseMatrix
    edge_flips: Tensor
    feature_flips: Tensor

    def flip_edges(self, pairs: Tensor) -> "State":
        done = torch.cat([self.edge_flips, pairs])
        return replace(self, adjacency=flipped(self.adjacency, pairs), edge_flips=done)

    def flip_feature(self, node: int, feature: int) -> "State":
        flip = self.feature_flips.new_tensor([[node, feature]])
        return replace(self, feature_flips=torch.cat([self.feature_flips, flip]))

    def closed_to(self, node: int) -> Tensor:
        """The nodes that ``node`` may not flip with: itself, and those it has flipped with."""
        done = self.edge_flips
        return torch.cat([done[(done == node).any(1)].flatten(), done.new_tensor([node])])


Strike = Callable[[State, int, int], State]


@dataclass(frozen=True, kw_only=True)
class TargetByTarget(TargetedAttack):
    """Attacks its targets in turn.

    Attributes:
        targets: "degree" for the test nodes of degree above ``min_degree``; a list of node ids; or
            "margin" for 40 test nodes that the surrogate gets right: the 10 surest, the 10 least
            sure and 20 at random. That choice is the experimenter's, and reads the test labels.
        protocol: "shared" puts all flips in one graph; "separate" makes a graph per target.
    """

    targets: Literal["degree", "margin"] | tuple[str | int, ...] = "degree"
    protocol: Literal["shared", "separate"] = "shared"

    @abstractmethod
    def prepare(self, view: View, seed: int) -> Strike:
        """A function from a state, a target and a number of flips to the attacked state."""

    def choose_targets(self, dataset: Dataset, seed: int) -> np.ndarray:
        if self.targets != "margin":
            return super().choose_targets(dataset, seed)
        test, logits = dataset.split.test, train_linear(dataset.view(), seed)[1]
        lead = margins(logits[test].softmax(1), torch.tensor(dataset.labels[test])).numpy()
        ranked = test[lead > 0][np.argsort(lead[lead > 0], kind="stable")]
        if not len(ranked):
            raise InputError("the surrogate gets no test node right. List the targets instead.")
        middle = np.random.default_rng(seed).permutation(ranked[_EXTREME:-_EXTREME])[:_RANDOM]
        return np.unique(np.concatenate([ranked[:_EXTREME], ranked[-_EXTREME:], middle]))

    def choose_flips(self, view: View, count: int, seed: int) -> Flips:
        strike, none = self.prepare(view, seed), torch.tensor(no_pairs(), device=view.device)
        state = clean = State(view.adjacency, none, none)
        targets, states = view.test.tolist(), []
        for target in track(targets, len(targets), "targets"):
            state = strike(state if self.protocol == "shared" else clean, target, count)
            if self.protocol == "separate":
                states.append((state.edge_flips, state.feature_flips))
        if self.protocol == "shared":
            return Flips(state.edge_flips, state.feature_flips.cpu().numpy())
        edges, features = zip(*states, strict=True)
        owners = np.repeat(targets * 2, [len(flips) for flips in (*edges, *features)])
        return Flips(torch.cat(edges), torch.cat(features).cpu().numpy(), owners)
