"""Wrong training labels, chosen through linear models that have a closed form."""

from dataclasses import dataclass
from functools import partial

import torch
from torch import Tensor
from torch.nn.functional import normalize, one_hot

from attacks.routes import JudgedAttack, Proposal, stepped
from attacks.surrogates import whole
from attacks.victims import Victim
from elrdgl.adversary.blocks import relative
from elrdgl.adversary.losses import margins, runners_up
from elrdgl.core.attack import Flips
from elrdgl.core.node_attacks import LabelAttack
from elrdgl.core.settings import Count
from elrdgl.core.view import View
from elrdgl.progress import track
from elrdgl.sparse.primitives import budget_shift

_MOST_COLUMNS = 256
_RARITY = 0.25  # a column is divided by this power of the number of nodes that have it
_TEMPERATURES = 0.5, 0.1  # times the mean size of a clean margin
_LONGEST_STEP = 0.25
# Hops, ridge, and whether the search starts with flips from one large class to the next.
_FOR_A_GCN = (2, 0.5, False), (2, 0.25, False), (2, 1.0, False), (2, 0.5, True)
_FOR_OTHERS = (2, 0.5, False), (2, 0.5, True), (0, 0.5, False), (6, 0.25, False)


@dataclass(frozen=True)
class LinearModel:
    """Ridge regression on Z, the unit rows of ``A^hops X``. Its logits are linear in the labels.

    Attributes:
        rows: Z in a basis of its training rows, (nodes, rank).
        solver: ``(Z_train^T Z_train + ridge I)^-1 Z_train^T``, (rank, training nodes).
    """

    rows: Tensor
    solver: Tensor

    @classmethod
    def of(cls, view: View, hops: int, ridge: float) -> "LinearModel":
        graph, train = whole(view).model_graph, view.train
        features = graph.nodes.sparse
        counts = features.pattern.columns.bincount(minlength=features.shape[1])
        scale = (counts[:, None] + 1) ** -_RARITY

        def smoothed(values: Tensor) -> Tensor:
            for _ in range(hops):
                values = graph.normalised() @ values
            return values

        # Mixtures of the training rows span them all, unless there are too many.
        mixtures = scale.new_zeros(view.num_nodes, min(len(train), _MOST_COLUMNS))
        mixtures[train] = torch.randn_like(mixtures[train])
        basis = torch.linalg.qr(scale * (features.T @ smoothed(mixtures))).Q
        rows = normalize(smoothed(features @ (scale * basis)))
        gram = rows[train].T @ rows[train]
        gram.diagonal().add_(ridge)
        return cls(rows, torch.linalg.solve(gram, rows[train].T))


@dataclass(frozen=True, kw_only=True)
class LabelFlips(JudgedAttack, LabelAttack):
    """Gives wrong classes to the training nodes that sway a linear model most (Lingam et al., 2024).

    PGD on soft labels makes a proposal for each of a few linear models, and a real fit of the victim
    chooses among them. With ``validation``, the validation nodes that the flips turn wrong then get
    that wrong class, so that the poisoned model looks the better one.

    Attributes:
        steps: of gradient ascent, for each linear model.
    """

    steps: Count = 150

    def proposals(self, victim: Victim, count: int) -> list[Proposal]:
        ways = _FOR_A_GCN if self.victim_is_gcn else _FOR_OTHERS
        return [partial(self.through, victim, count, *way) for way in ways]

    def through(self, victim: Victim, count: int, hops: int, ridge: float, paired: bool) -> Flips:
        view, model = victim.view, LinearModel.of(victim.view, hops, ridge)
        owned = self.allowance(view, count).owned(model.rows[:, 0]) > 0
        given = one_hot(view.labels[view.train], view.num_classes).to(model.rows)
        allowed, start = (given == 0) & owned[view.train, None], torch.zeros_like(given)
        if paired:
            largest, second = given.sum(0).topk(2).indices
            start[:, second] = (given[:, largest] * count / given[:, largest].sum()).clamp(max=1)
        scores, classes = self.search(victim, model, given, allowed, start * allowed, count).max(1)
        chosen = _highest(scores, count)
        flips = [torch.stack([view.train[chosen], classes[chosen]], 1)]

        poisoned = given.index_copy(0, chosen, one_hot(classes[chosen], view.num_classes).to(given))
        logits, labels = model.rows[view.val] @ (model.solver @ poisoned), view.labels[view.val]
        rivals = runners_up(logits, labels)
        before = margins(model.rows[view.val] @ (model.solver @ given), labels)
        turned = before.minimum(-margins(logits, labels)).masked_fill(~owned[view.val], -torch.inf)
        chosen = _highest(turned, self.validation_count(count, len(view.train), len(view.val)))
        flips.append(torch.stack([view.val[chosen], rivals[chosen]], 1))
        method = f"linear model of {hops} hops, ridge {ridge:g}" + ", from two classes" * paired
        return Flips(labels=torch.cat(flips), method=method)

    def search(
        self,
        victim: Victim,
        model: LinearModel,
        given: Tensor,
        allowed: Tensor,
        odds: Tensor,
        count: int,
    ) -> Tensor:
        """How strongly each class is wanted for each training node, (training nodes, classes)."""
        rows, steps = model.rows[victim.nodes], self.scaled(self.steps)

        def leads(labels: Tensor) -> Tensor:
            return margins(rows @ (model.solver @ labels), victim.labels)

        unit, (first, last) = leads(given).abs().mean().clamp(min=1e-12), _TEMPERATURES
        for step in track(range(steps), steps, "steps"):
            soft = given * (1 - odds.requires_grad_().sum(1, keepdim=True)) + odds
            wrong = (leads(soft) / (-unit * first * (last / first) ** (step / steps))).sigmoid()
            gradient = torch.autograd.grad(wrong.mean(), odds)[0] * allowed
            gains = relative(gradient.flatten(), count).view_as(odds)
            moved = stepped(odds.detach(), gains, step / steps, _LONGEST_STEP)
            moved = moved.masked_fill(~allowed, -torch.inf)
            top = moved.max(1, keepdim=True)  # a node gets one other class at most
            best = torch.zeros_like(moved).scatter(1, top.indices, top.values.clamp(min=0))
            odds = (best - budget_shift(best.flatten(), count)).clamp(0, 1)
        return moved


def _highest(scores: Tensor, count: int) -> Tensor:
    """The positions of up to ``count`` of the finite ``scores`` (k,)."""
    top = scores.topk(min(count, len(scores)))
    return top.indices[top.values.isfinite()]
