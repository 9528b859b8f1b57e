"""Flips that give the nodes of fewest friends a majority of neighbours in another class.

It needs no gradient, and beats one where a model counts its neighbours much as a vote does.
"""

import torch
from torch import Tensor
from torch.nn.functional import one_hot

from attacks.victims import Victim
from elrdgl.adversary.ascent import new_edges
from elrdgl.adversary.budget import Budget
from elrdgl.adversary.losses import runners_up

_HUBS = 64


def outvoting_flips(victim: Victim, budget: Budget) -> Tensor:
    """New edges (k, 2) from attacked nodes that are still right to the hubs of their runner-up."""
    view, edges, nodes = victim.view, victim.clean.edges, victim.nodes
    logits = victim.predict(victim.no_flips)[0]
    classes = one_hot(logits.argmax(1), view.num_classes).to(logits)
    votes = edges.with_values(torch.ones_like(edges.values)) @ classes
    rivals = runners_up(logits[nodes], victim.labels)
    costs = (votes[nodes, victim.labels] - votes[nodes, rivals] + 1).clamp(min=1).long()
    is_open = (classes[nodes, victim.labels] > 0) & (costs <= _HUBS)
    order = costs.masked_fill(~is_open, budget.total + 1).argsort(stable=True)
    order = order[is_open[order] & (costs[order].cumsum(0) <= 2 * budget.total)]

    support = classes * (2 * votes - votes.sum(1, keepdim=True))  # friends less strangers
    hubs = support.topk(min(_HUBS, len(votes)), dim=0).indices
    owners = order.repeat_interleave(costs[order])
    turns = torch.arange(len(owners), device=view.device) % len(hubs)
    pairs = torch.stack([nodes[owners], hubs[turns, rivals[owners]]], dim=1)
    return budget.take(new_edges(pairs, edges))
