"""What the targeted attacks share: the choice of targets, and the two protocols."""

from abc import abstractmethod
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Literal, NamedTuple

import numpy as np
import torch
from torch import Tensor

from attacks.surrogates import linear_logits
from attacks.white_box import VictimAttack
from elrdgl.adversary.ascent import certain, flipped
from elrdgl.adversary.blocks import Block
from elrdgl.adversary.losses import margins
from elrdgl.core.attack import Flips
from elrdgl.core.dataset import Dataset
from elrdgl.core.targeted_attack import TargetedAttack
from elrdgl.core.view import View
from elrdgl.errors import InputError, unknown
from elrdgl.nn.graph import Graph
from elrdgl.progress import track
from elrdgl.sparse.matrix import SparseMatrix

_EXTREME, _RANDOM = 10, 20


@dataclass(frozen=True)
class State:
    """The graph under attack, and the flips (k, 2) that made it; none of them is ever undone.

    Attributes:
        controlled: (nodes,), whether a flip may start at each node.
    """

    adjacency: SparseMatrix
    edge_flips: Tensor
    feature_flips: Tensor
    controlled: Tensor

    def flip_edges(self, pairs: Tensor) -> "State":
        done = torch.cat([self.edge_flips, pairs])
        return replace(self, adjacency=flipped(self.adjacency, pairs), edge_flips=done)

    def flip_feature(self, node: int, feature: int) -> "State":
        flip = self.feature_flips.new_tensor([[node, feature]])
        return replace(self, feature_flips=torch.cat([self.feature_flips, flip]))

    def closed_to(self, node: int) -> Tensor:
        """Those that ``node`` may not flip with: itself, past partners, and any out of reach."""
        done, beyond = self.edge_flips, (~(self.controlled | self.controlled[node])).nonzero()[:, 0]
        return torch.cat([done[(done == node).any(1)].flatten(), done.new_tensor([node]), beyond])


class Aim(NamedTuple):
    """To take ``node`` away from the class ``label``, or ``towards`` it."""

    node: int
    label: int
    towards: bool

    def margins(self, logits: Tensor) -> Tensor:
        """What the attacker lowers, (k,), for k alternative ``logits`` (classes, k) of the node."""
        others = logits.clone()
        others[self.label] = -torch.inf
        lead = logits[self.label] - others.amax(0)
        return -lead if self.towards else lead


class TargetAttacker(NamedTuple):
    """``attack`` goes from a state, an aim and a number of flips to the attacked state."""

    attack: Callable[[State, Aim, int], State]
    method: str = ""
    warnings: str = ""


def star(graph: Graph, node: int) -> Block:
    """The block of every pair that ``node`` is in."""
    others = torch.arange(graph.nodes.size, device=graph.nodes.device)
    pairs = torch.stack([torch.full_like(others, node), others], dim=1)
    return Block.of(graph, certain(pairs[:0], graph.edges), pairs)[0]


@dataclass(frozen=True, kw_only=True)
class TargetByTarget(VictimAttack, TargetedAttack):
    """Attacks its targets in turn.

    Attributes:
        targets: "degree" for the test nodes of degree above ``min_degree``; a list of node ids; or
            "margin" for 40 test nodes that the surrogate gets right: the 10 surest, the 10 least
            sure and 20 at random. That choice is the experimenter's, and reads the test labels.
        protocol: "shared" puts all flips in one graph; "separate" makes a graph per target.
        target_class: the class that the targets should get; by default, any but their own.
    """

    poisons_through_gcn = True

    targets: Literal["degree", "margin"] | tuple[str | int, ...] = "degree"
    protocol: Literal["shared", "separate"] = "shared"
    target_class: str | int | None = None

    @abstractmethod
    def prepare(self, view: View, seed: int) -> TargetAttacker: ...

    @property
    def picks_by_label(self) -> bool:
        return self.knows_labels or self.targets == "margin"

    def wanted_class(self, names: np.ndarray) -> int | None:
        known = names.astype(str).tolist()
        if self.target_class is not None and str(self.target_class) not in known:
            raise unknown("target_class", self.target_class, known)
        return None if self.target_class is None else known.index(str(self.target_class))

    def check(self, dataset: Dataset, budget: float) -> None:
        super().check(dataset, budget)
        self.wanted_class(dataset.class_names)

    def choose_targets(self, dataset: Dataset, seed: int) -> np.ndarray:
        if self.targets != "margin":
            return super().choose_targets(dataset, seed)
        test, logits = dataset.split.test, linear_logits(dataset.view(), seed)
        lead = margins(logits[test].softmax(1), torch.tensor(dataset.labels[test])).numpy()
        ranked = test[lead > 0][np.argsort(lead[lead > 0], kind="stable")]
        if not len(ranked):
            raise InputError("the surrogate gets no test node right. List the targets instead.")
        middle = np.random.default_rng(seed).permutation(ranked[_EXTREME:-_EXTREME])[:_RANDOM]
        return np.unique(np.concatenate([ranked[:_EXTREME], ranked[-_EXTREME:], middle]))

    def choose_flips(self, view: View, count: int, seed: int) -> Flips:
        (attack, method, warnings), none = self.prepare(view, seed), view.adjacency.pairs[:0]
        controlled = self.allowance(view, count).owned(view.labels) > 0
        state = clean = State(view.adjacency, none, none, controlled)
        targets, wanted, states = view.test.tolist(), self.wanted_class(view.class_names), []
        for target in track(targets, len(targets), "targets"):
            label = int(view.labels[target]) if wanted is None else wanted
            aim = Aim(target, label, towards=wanted is not None)
            state = attack(state if self.protocol == "shared" else clean, aim, count)
            if self.protocol == "separate":
                states.append((state.edge_flips, state.feature_flips))
        if self.protocol == "shared":
            return Flips(
                state.edge_flips, state.feature_flips.cpu().numpy(), None, method, warnings
            )
        edges, features = zip(*states, strict=True)
        owners = np.repeat(targets * 2, [len(flips) for flips in (*edges, *features)])
        return Flips(torch.cat(edges), torch.cat(features).cpu().numpy(), owners, method, warnings)
