"""The greedy loop."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from attacks.constraints import DegreeTest, keeps_connected
from attacks.nettack.features import BinaryFeatures
from attacks.nettack.scores import TargetLogits
from attacks.surrogates import train_linear_fully
from attacks.targets import State, Strike, TargetByTarget
from elrdgl.core.dataset import Dataset
from elrdgl.core.settings import Whole
from elrdgl.core.view import View
from elrdgl.errors import InputError

# The margin that a flip leaves, whether it is of a feature, the attacker, and its partner.
Option = tuple[float, bool, int, int]


@dataclass(frozen=True, kw_only=True)
class Nettack(TargetByTarget):
    """Greedy flips that lower a target's logit margin under ``A^2 X W`` (Zügner et al., 2018).

    Attributes:
        influencers: 0 attacks the target itself; otherwise this many random neighbours attack.
        structure, features: whether to flip edges, and binary features.
    """

    influencers: Whole = 0
    structure: bool = True
    features: bool = False
    degree_test: bool = True

    def check(self, dataset: Dataset, budget: float) -> None:
        super().check(dataset, budget)
        if not (self.structure or self.features):
            raise InputError("structure and features are both off. Turn one on.")
        if self.features and (dataset.features is None or (dataset.features.data != 1).any()):
            raise InputError(
                f"{dataset.name} has no binary features to flip. Set features to false."
            )

    def prepare(self, view: View, seed: int) -> Strike:
        return _Attacker(self, view, seed).strike


class _Attacker:
    def __init__(self, settings: Nettack, view: View, seed: int) -> None:
        self.settings, self.labels, self.seed = settings, view.labels, seed
        self.weights = train_linear_fully(view, seed)
        self.messages = view.inputs @ self.weights
        self.clean_features = view.feature_matrix
        self.features = (
            BinaryFeatures(view.feature_matrix, view.device) if settings.features else None
        )

    def strike(self, state: State, target: int, count: int) -> State:
        attackers, label = [target], int(self.labels[target])
        if self.settings.influencers:
            neighbours = state.adjacency.row(target).nonzero()[:, 0].tolist()
            shuffled = np.random.default_rng([self.seed, target]).permutation(neighbours)
            attackers = shuffled[: self.settings.influencers].tolist()
        test = DegreeTest(state.adjacency.counts()) if self.settings.degree_test else None
        for _ in range(count):
            logits = TargetLogits(state.adjacency, self._messages(state), target)
            options = [
                option
                for attacker in attackers
                for option in self._options(state, logits, label, attacker, test)
            ]
            margin, is_feature, attacker, partner = min(options, default=(np.inf, False, 0, 0))
            if margin == np.inf:  # nothing is allowed any more
                break
            if is_feature:
                state = state.flip_feature(attacker, partner)
            else:
                state = state.flip_edges(state.edge_flips.new_tensor([[attacker, partner]]))
        return state

    def _messages(self, state: State) -> Tensor:
        """X W, for the features as they are now."""
        if not len(state.feature_flips) or self.clean_features is None:
            return self.messages
        nodes, features = state.feature_flips.T
        had = self.clean_features[nodes.tolist(), features.tolist()]
        signs = 1 - 2 * torch.tensor(had, device=nodes.device)
        return self.messages.index_add(0, nodes, signs[:, None] * self.weights[features])

    def _options(
        self, state: State, logits: TargetLogits, label: int, attacker: int, test: DegreeTest | None
    ) -> Iterator[Option]:
        if self.settings.structure:
            weights, degrees = state.adjacency.row(attacker), state.adjacency.counts()
            allowed = (weights == 0) | keeps_connected(degrees[attacker], degrees)
            if test:
                allowed &= test.allows_around(degrees, attacker, weights > 0)
            allowed[state.closed_to(attacker)] = allowed[logits.target] = False
            yield _lowest(logits.after_flips(attacker, weights), label, allowed, False, attacker)
        if self.features:
            allowed, signs = (
                self.features.allowed(attacker),
                1 - 2 * self.features.original(attacker),
            )
            allowed[state.feature_flips[state.feature_flips[:, 0] == attacker, 1]] = False
            after = logits.now()[:, None] + logits.influence(attacker) * signs * self.weights.T
            yield _lowest(after, label, allowed, True, attacker)


def _lowest(logits: Tensor, label: int, allowed: Tensor, is_feature: bool, attacker: int) -> Option:
    """The allowed column of ``logits`` (classes, flips) with the lowest margin for ``label``."""
    own = logits[label].clone()
    logits[label] = -torch.inf
    margin, partner = torch.where(allowed, own - logits.amax(0), torch.inf).min(0)
    return float(margin), is_feature, attacker, int(partner)
