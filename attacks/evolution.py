"""A search for flips that needs nothing of a model but its predictions.

A flip acts mostly on its two ends and their neighbours. One prediction therefore tries a hundred
flips at once: each is credited with the change around it. A generation tries some new flips, tries
the graph without some old ones, and exchanges them where that promises a gain. A third prediction
decides whether the child replaces its parent.
"""

from dataclasses import replace

import torch
from torch import Tensor

from attacks.victims import Victim
from elrdgl.adversary.ascent import certain
from elrdgl.adversary.blocks import random_entries, similar_nodes, weighted_draws
from elrdgl.adversary.budget import Budget
from elrdgl.adversary.losses import margins, runners_up
from elrdgl.progress import track
from elrdgl.sparse.matrix import inverse_power

_NODES_PER_TRIAL = 20
_TOURNAMENT = 12
_REMOVALS = 0.15
_TEMPERATURE = 0.15  # times the mean size of a clean margin


class _Evolution:
    def __init__(self, victim: Victim, budget: Budget) -> None:
        self.victim, self.budget, self.clean = victim, budget, victim.clean
        self.neighbours = self.clean.edges.compressed()
        self.degrees, self.open = self.clean.edges.counts(), self.clean.nodes.ones[:, 0]
        if budget.limits is not None:
            self.open = torch.tensor(budget.limits > 0).to(self.open)
        self.trials = max(2, self.clean.nodes.size // _NODES_PER_TRIAL)
        leads = self._margins(victim.predict(victim.no_flips))
        self.unit = (_TEMPERATURE * leads.abs().mean()).clamp(min=1e-12)

    def _margins(self, logits: list[Tensor]) -> Tensor:
        return torch.stack(
            [margins(each[self.victim.nodes], self.victim.labels) for each in logits]
        )

    def harm(self, flips: Tensor) -> tuple[Tensor, Tensor]:
        """How wrong each node is, from 0 to 1, (nodes,); and the mean logits."""
        logits = self.victim.predict(flips)
        wrong = (self._margins(logits) / -self.unit).sigmoid().mean(0)
        return torch.zeros_like(self.degrees).index_copy(0, self.victim.nodes, wrong), torch.stack(
            logits
        ).mean(0)

    def credit(self, flips: Tensor, change: Tensor) -> Tensor:
        """``change`` (nodes,), shared among the ``flips`` (k, 2) at each node or next to it."""
        reach = self.clean.edges.with_values(torch.ones_like(self.clean.edges.values))
        reach = reach.scaled(inverse_power(self.degrees + 1)[:, None])
        ends = flips.flatten().bincount(minlength=len(change)).to(change)[:, None]
        shares = change[:, None] * inverse_power(ends + reach @ ends, 1)
        return (shares + reach @ shares)[flips, 0].sum(1)

    def mutations(self, flips: Tensor, wrong: Tensor, logits: Tensor) -> Tensor:
        """New flips at nodes that are still right, but not by much."""
        victim, count, size = self.victim, self.trials, len(wrong)
        rivals = torch.zeros(size, dtype=torch.int64, device=wrong.device)
        rivals[victim.nodes] = runners_up(logits[victim.nodes], victim.labels)
        exposed = victim.view.mask(victim.nodes) * (wrong + 1e-3).pow(0.3) * (1 - wrong)
        exposed = (exposed + 1e-9) * self.open / (self.degrees + 1)
        first = weighted_draws(exposed, count)

        # Each node's partner is the best of a few: sure of its rival class, and of low degree.
        among = first.repeat_interleave(_TOURNAMENT)
        pools = (
            weighted_draws(self.open / (self.degrees + 1), len(among)),
            weighted_draws(exposed, len(among)),
            similar_nodes(self.clean.nodes, among),
        )
        kinds = torch.randint_like(first, len(pools)).repeat_interleave(_TOURNAMENT)
        entrants = torch.stack(pools).gather(0, kinds[None]).view(count, _TOURNAMENT)
        if self.budget.controlled is not None:
            owned = self.budget.owned(self.open) * self.open
            own = weighted_draws(owned / (self.degrees + 1), len(among)).view_as(entrants)
            entrants = torch.where(owned[first, None] > 0, entrants, own)
        pull = (
            logits[entrants, rivals[first, None]] - logits[entrants, logits[first].argmax(1, True)]
        )
        winners = (pull * self.open[entrants] / (self.degrees[entrants] + 1).sqrt()).argmax(
            1, keepdim=True
        )
        removes = torch.rand(count, device=first.device) < _REMOVALS
        second = torch.where(
            removes, random_entries(self.neighbours, first), entrants.gather(1, winners)[:, 0]
        )
        pairs = certain(torch.stack([first, second], 1)[first != second], self.clean.edges).pairs
        if self.budget.controlled is not None:
            pairs = pairs[self.budget.allows(pairs)]
        return pairs[certain(flips, self.clean.edges).at(pairs) == 0]

    def child(self, flips: Tensor, wrong: Tensor, logits: Tensor, room: int) -> Tensor:
        """The best of some mutations: ``room`` of them for free, others in place of worse flips."""
        new = self.mutations(flips, wrong, logits)
        gains, order = self.credit(new, self.harm(torch.cat([flips, new]))[0] - wrong).sort(
            descending=True
        )
        new, swaps = new[order], 0
        if not room:
            flips = flips[torch.randperm(len(flips), device=flips.device)]
            tried, others = flips[: len(new)], flips[len(new) :]
            losses, order = self.credit(tried, wrong - self.harm(others)[0]).sort()
            # Credit is a guess, so the surer half of the exchanges is the likelier to hold.
            swaps = (int((gains[: len(losses)] > losses).sum()) + 1) // 2
            flips = torch.cat([others, tried[order[swaps:]]])
        return replace(self.budget, total=len(flips) + room + swaps).take(torch.cat([flips, new]))


def evolve(victim: Victim, budget: Budget, generations: int, start: Tensor) -> Tensor:
    """The flips (k, 2) after so many ``generations`` from ``start``."""
    evolution, flips = _Evolution(victim, budget), start
    wrong, logits = evolution.harm(flips)
    for generation in track(range(generations), generations, "generations"):
        # The budget fills up over the first half of the generations.
        due = min(budget.total, -(-2 * budget.total * (generation + 1) // generations))
        room = max(0, due - len(flips))
        child = evolution.child(flips, wrong, logits, room)
        tried = evolution.harm(child)
        if room or tried[0].sum() >= wrong.sum():
            flips, (wrong, logits) = child, tried
    return flips
