"""Flips that make the training nodes of each class look like those of another.

A model then learns the classes in a wrong order, and fails on nodes that no flip comes near. A
gradient seldom finds this by itself, since every training node must be moved the same way at once.
"""

from typing import Literal

import torch
from torch import Tensor

from attacks.victims import Victim
from elrdgl.adversary.ascent import certain
from elrdgl.adversary.budget import Budget

_HUBS = 6


def confusing_flips(victim: Victim, budget: Budget, partners: Literal["leaves", "hubs"]) -> Tensor:
    """New edges (k, 2) from each training node to the class that is next in size.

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

    pairs = torch.stack([nodes, others], dim=1)
    is_new = (nodes != others) & (edges.at(pairs) == 0) & (certain(pairs, edges).at(pairs) == 1)
    return budget.take(pairs[is_new])
