"""The greedy loop."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from attacks.constraints import DegreeTest, keeps_connected
from attacks.nettack.features import BinaryFeatures
from attacks.nettack.scores import TargetLogits
from attacks.surrogates import LINEAR_GCN, linear_weights, whole
from attacks.targets import Aim, State, TargetAttacker, TargetByTarget, star
from attacks.victims import Victim, presence_gradient
from elrdgl.adversary.ascent import flipped
from elrdgl.core.attack import Attack
from elrdgl.core.dataset import Dataset
from elrdgl.core.defense import Defense
from elrdgl.core.settings import Whole
from elrdgl.core.view import View
from elrdgl.errors import InputError

# The margin that a flip leaves, whether it is of a feature, the attacker, and its partner.
Option = tuple[float, bool, int, int]
_SHORTLIST = 12


@dataclass(frozen=True, kw_only=True)
class Nettack(TargetByTarget):
    """Greedy flips that lower a target's logit margin under ``A^2 X W`` (Zügner et al., 2018).

    With a ``victim``, that linear model and the victim's gradient each propose a few flips, and the
    victim's own prediction chooses among them.

    Attributes:
        influencers: 0 attacks the target itself; otherwise this many random neighbours attack.
        structure, features: whether to flip edges, and binary features.
        degree_test: allow only flips that keep the degrees' power law, by a likelihood test.
    """

    influencers: Whole = 0
    structure: bool = True
    features: bool = False
    degree_test: bool = True

    def check(self, dataset: Dataset, budget: float) -> None:
        super().check(dataset, budget)
        if not (self.structure or self.features):
            raise InputError("structure and features are both off. Turn one on.")
        if self.features and self.victim is not None:
            raise InputError("through a victim, nettack flips edges alone. Set features to false.")
        if self.features and (dataset.features is None or (dataset.features.data != 1).any()):
            raise InputError(
                f"{dataset.name} has no binary features to flip. Set features to false."
            )

    def against(self, defense: Defense) -> Attack:
        return self if self.victim is None else super().against(defense)

    @property
    def surrogate(self) -> Defense | str | None:
        return LINEAR_GCN if self.victim is None else super().surrogate

    def prepare(self, view: View, seed: int) -> TargetAttacker:
        return TargetAttacker(_Attacker(self, view, seed).attack)


class _Attacker:
    def __init__(self, settings: Nettack, view: View, seed: int) -> None:
        self.settings, self.seed, self.clean_features = settings, seed, view.feature_matrix
        self.weights = linear_weights(view, seed)
        self.messages = whole(view).inputs @ self.weights
        self.features = (
            BinaryFeatures(view.feature_matrix, view.device) if settings.features else None
        )
        self.victim = settings.victim and Victim.of(settings.model, view, "test", seed)

    def attack(self, state: State, aim: Aim, count: int) -> State:
        target = aim.node
        attackers = [target]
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
                for option in self._options(state, logits, aim, attacker, test)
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
        self, state: State, logits: TargetLogits, aim: Aim, attacker: int, test: DegreeTest | None
    ) -> Iterator[Option]:
        if self.settings.structure:
            weights, degrees = state.adjacency.row(attacker), state.adjacency.counts()
            allowed = (weights == 0) | keeps_connected(degrees[attacker], degrees)
            if test:
                allowed &= test.allows_around(degrees, attacker, weights > 0)
            allowed[state.closed_to(attacker)] = allowed[logits.target] = False
            margins = aim.margins(logits.after_flips(attacker, weights))
            if self.victim:
                margins = _through(self.victim, state, aim, attacker, margins, allowed)
            yield _lowest(margins, allowed, False, attacker)
        if self.features and state.controlled[attacker]:
            allowed, signs = (
                self.features.allowed(attacker),
                1 - 2 * self.features.original(attacker),
            )
            allowed[state.feature_flips[state.feature_flips[:, 0] == attacker, 1]] = False
            after = logits.now()[:, None] + logits.influence(attacker) * signs * self.weights.T
            yield _lowest(aim.margins(after), allowed, True, attacker)


def _through(
    victim: Victim, state: State, aim: Aim, attacker: int, guesses: Tensor, allowed: Tensor
) -> Tensor:
    """The victim's margin after the flip with each shortlisted node, and infinity for the rest."""
    pipeline, graph, rankings = (
        victim.pipelines[0],
        victim.clean.with_weights(state.adjacency),
        [guesses],
    )
    if victim.has_gradient:
        block = star(graph, attacker)
        relaxed = block.graph(torch.zeros_like(block.signs))
        slopes = presence_gradient(aim.margins(pipeline(relaxed)[aim.node, :, None]).sum(), relaxed)
        rankings.append(block.weights.with_values(slopes * block.signs).row(attacker))
    count = min(2 * _SHORTLIST // len(rankings), int(allowed.sum()))
    shortlists = [torch.where(allowed, -each, -torch.inf).topk(count).indices for each in rankings]
    margins = torch.full_like(guesses, torch.inf)
    for partner in torch.cat(shortlists).unique().tolist():
        after = flipped(state.adjacency, state.edge_flips.new_tensor([[attacker, partner]]))
        with torch.no_grad():
            margins[partner] = aim.margins(pipeline(graph.with_weights(after))[aim.node, :, None])
    return margins


def _lowest(margins: Tensor, allowed: Tensor, is_feature: bool, attacker: int) -> Option:
    margin, partner = torch.where(allowed, margins, torch.inf).min(0)
    return float(margin), is_feature, attacker, int(partner)
