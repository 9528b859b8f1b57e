"""Flips at the labelled nodes that mislead the training or the validation.

A gradient seldom finds them by itself, since many nodes must be moved the same way at once.
"""

from typing import Literal

import torch
from torch import Tensor

from attacks.victims import Victim
from elrdgl.adversary.ascent import certain, new_edges
from elrdgl.adversary.budget import Budget
from elrdgl.adversary.losses import margins

_HUBS = 6
_FLATTERING_EDGES = 4
_FLATTERED_ONE_IN = 8  # flips of the budget


def confusing_flips(victim: Victim, budget: Budget, partners: Literal["leaves", "hubs"]) -> Tensor:
    """New edges (k, 2) from each training node to the class that is next in size.

    A model then learns the classes in a wrong order, and fails on nodes that no flip comes near.
    A leaf weighs most in a normalised sum, and a hub in a low-rank estimate.
    """
    view, edges = victim.view, victim.view.adjacency
    degrees, train = edges.counts(), view.train
    probabilities = victim.copies[0].predict(view).softmax(1).to(view.device)
    labels = view.self_labels(probabilities).index_copy(0, victim.nodes, victim.labels)
    # A node's k-th new edge comes in turn (k + 1) / sqrt(degree + 1), so hubs get more of them.
    depth = 2 * budget.total // len(train) + 2
    turns = torch.arange(1, depth + 1, device=view.device) / (degrees[train, None] + 1).sqrt()
    slots = turns.flatten().topk(min(2 * budget.total, turns.numel()), largest=False).indices
    nodes, others = train[slots // depth], train[slots // depth].clone()

    by_size = labels.bincount(minlength=view.num_classes).argsort(descending=True).tolist()
    usable = ~view.mask(train) & torch.tensor(view.seen, device=view.device)
    if (owned := budget.owned(degrees))[train].mean() < 0.5:  # so the other end must be controlled
        usable &= owned > 0
    for label, wanted in zip(by_size, by_size[1:] + by_size[:1], strict=True):
        pool = (usable & (labels == wanted)).nonzero()[:, 0]
        if not len(pool):
            continue
        own = (labels[nodes] == label).nonzero()[:, 0]
        if partners == "hubs":
            pool = pool[degrees[pool].topk(min(_HUBS, len(pool))).indices]
            places = slots[own] // depth + slots[own] % depth
        else:
            pool = pool[
                (probabilities[pool, wanted] / (degrees[pool] + 1)).argsort(descending=True)
            ]
            places = torch.arange(len(own), device=view.device)
        others[own] = pool[places % len(pool)]

    return budget.take(new_edges(torch.stack([nodes, others], dim=1), edges))


def flattering_flips(victim: Victim, budget: Budget) -> Tensor:
    """New edges (k, 2) that make the validation nodes of least margin come out right.

    A defense that asks validation how far to believe the graph then believes it more.
    """
    view, edges = victim.view, victim.view.adjacency
    logits, val = victim.copies[0].predict(view).to(view.device), view.val
    count = min(len(val), budget.total // (_FLATTERED_ONE_IN * _FLATTERING_EDGES))
    nodes = val[margins(logits[val], view.labels[val]).topk(count, largest=False).indices]
    unseen = ~torch.tensor(view.seen, device=view.device)
    sureness = logits.log_softmax(1).masked_fill(unseen[:, None], -torch.inf)
    surest = sureness.topk(min(len(logits), 10 * _FLATTERING_EDGES), dim=0).indices
    drawn = torch.randint(len(surest), (count, _FLATTERING_EDGES), device=view.device)
    partners = surest[drawn, view.labels[nodes, None]]
    pairs = torch.stack([nodes.repeat_interleave(_FLATTERING_EDGES), partners.flatten()], dim=1)
    pairs = certain(pairs[pairs[:, 0] != pairs[:, 1]], edges).pairs
    return pairs[edges.at(pairs) == 0]
