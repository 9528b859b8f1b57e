"""The losses that gradient attacks climb, and the rounding of their probabilities to flips."""

from collections.abc import Callable
from typing import Literal

import torch
from torch import Tensor
from torch.nn.functional import cross_entropy

from attacks.surrogates import margins, outside_training
from elrdgl.adversary.ascent import flipped
from elrdgl.core.view import View
from elrdgl.sparse.matrix import SparseMatrix

Loss = Literal["cross_entropy", "margin", "tanh_margin"]
Nodes = Literal["unlabelled", "train", "all"]
_DRAWS = 20


def attack_loss(kind: Loss, logits: Tensor, labels: Tensor) -> Tensor:
    """What the attacker raises; a mean over the rows of ``logits`` (k, classes)."""
    if kind == "cross_entropy":
        return cross_entropy(logits, labels)
    lead = margins(logits, labels)
    return -(lead.clamp(min=0) if kind == "margin" else lead.tanh()).mean()


def attacked_nodes(view: View, nodes: Nodes) -> Tensor:
    if nodes == "all":
        return torch.arange(view.num_nodes, device=view.device)
    return view.train if nodes == "train" else outside_training(view)


def rounded(
    adjacency: SparseMatrix,
    chances: SparseMatrix,
    budget: int,
    loss: Callable[[SparseMatrix], Tensor],
    generator: torch.Generator,
) -> Tensor:
    """The flips (k, 2) of highest ``loss`` among the likeliest ``budget`` and 20 random draws."""
    chances = chances.select(chances.values > 0)
    order = chances.values.argsort(descending=True, stable=True)
    pairs, odds = chances.pairs[order], chances.values[order]
    draws = [pairs[:budget]]
    draws += [pairs[torch.bernoulli(odds, generator=generator) > 0][:budget] for _ in range(_DRAWS)]
    return max(draws, key=lambda flips: float(loss(flipped(adjacency, flips)).detach()))
