"""The attack loss, and the greedy loop around its meta-gradient."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Literal

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import one_hot

from attacks.constraints import DegreeTest
from attacks.mettack.choice import best_flip
from attacks.mettack.inner import Descent, train_unrolled, train_with_adam
from attacks.mettack.rows import TrainingRows
from attacks.surrogates import LINEAR_GCN, linear_logits, outside_training, self_labels, whole
from elrdgl.adversary.ascent import flipped
from elrdgl.adversary.gradients import PairGradient, pair_gradient
from elrdgl.core.dataset import Dataset
from elrdgl.core.hashing import seeded
from elrdgl.core.incremental_attacks import GreedyAttack
from elrdgl.core.memory import require_memory
from elrdgl.core.settings import BelowOne, Count, Positive
from elrdgl.core.view import View
from elrdgl.nn.graph import Nodes, Normalised
from elrdgl.nn.layers import glorot
from elrdgl.sparse.matrix import Operator, SparseMatrix

_TRAINING_SHARE = {"self": 0.0, "train": 1.0, "both": 0.5}
_BYTES_PER_NUMBER, _BLOCK_COLUMNS = 32, 128


@dataclass(frozen=True, kw_only=True)
class Mettack(GreedyAttack):
    """Greedy flips along the meta-gradient of a linear GCN's training (Zügner and Günnemann, 2019).

    Each flip is the pair with the largest ``(1 - 2 A) dL/dA``, where L is the loss of
    ``A^2 X W1 W2`` after ``steps`` of training on A itself.

    Attributes:
        variant: L is on self-training labels of the other nodes, on the training nodes, or both.
        approximate: sum dL/dA along the training run, and do not differentiate through it.
        lr: of the inner training; by default 0.1, or 0.01 for the approximation's Adam.
        redraw: draw new initial weights for each flip, rather than once.
        degree_test: allow only flips that keep the degrees' power law, by Nettack's likelihood
            test.
        hidden, steps, momentum: the width, the steps and the momentum of the inner training.
    """

    variant: Literal["self", "train", "both"] = "self"
    approximate: bool = False
    degree_test: bool = False
    redraw: bool = False
    hidden: Count = 16
    steps: Count = 100
    lr: Positive | None = None
    momentum: BelowOne = 0.9

    @property
    def surrogate(self) -> str:
        return LINEAR_GCN

    def check(self, dataset: Dataset, budget: float) -> None:
        train, links = dataset.split.train, dataset.adjacency != 0
        width = dataset.num_nodes if dataset.features is None else dataset.features.shape[1]
        columns = min(width, len(train)) + self.approximate * self.steps * len(dataset.class_names)
        paths = int((links[train] @ (links.sum(1) + 1)).sum())
        numbers = (dataset.num_nodes + width) * max(columns, _BLOCK_COLUMNS) + 3 * paths
        require_memory(_BYTES_PER_NUMBER * numbers, self, "prbcd")

    def next_flips(self, view: View, done: np.ndarray, seed: int) -> Iterator[tuple[int, int]]:
        targets = self.targets(view, self_labels(view, linear_logits(view, seed)))
        limits, owned = (
            self.node_limits(view.adjacency_matrix),
            self.controlled_nodes(view.node_ids),
        )
        controlled = None if owned is None else torch.tensor(owned, device=view.device)
        test = DegreeTest(view.adjacency.counts()) if self.degree_test else None
        flips = torch.tensor(done, device=view.device)
        adjacency, nodes = flipped(view.adjacency, flips), whole(view).nodes
        descent = self.descent(view, targets)
        while True:
            sizes = (nodes.features.shape[1], self.hidden), (self.hidden, view.num_classes)
            with seeded(seed + self.redraw * len(flips), view.device):
                first, second = (glorot(*size, view.device).detach() for size in sizes)
            gradient = self.meta_gradient(view, adjacency, nodes, targets, (first, second), descent)
            full = None
            if limits is not None:
                used = flips.flatten().bincount(minlength=view.num_nodes)
                full = used >= used.new_tensor(limits)
            if (pair := best_flip(gradient, adjacency, flips, test, full, controlled)) is None:
                return
            yield tuple(pair.tolist())
            del gradient  # on a large graph it is most of the memory
            flips = torch.cat([flips, pair[None]])
            adjacency = flipped(adjacency, flips[-1:])

    def targets(self, view: View, labels: Tensor) -> Tensor:
        """Weighted one-hot rows T (nodes, classes): the attack loss is ``-sum(T log P)``."""
        share, others = _TRAINING_SHARE[self.variant], outside_training(view)
        weights = torch.full((view.num_nodes,), (1 - share) / len(others), device=view.device)
        weights[view.train] = share / len(view.train)
        return one_hot(labels, view.num_classes) * weights[:, None]

    def descent(self, view: View, like: Tensor) -> Descent:
        labels = one_hot(view.labels[view.train], view.num_classes).T.to(like).contiguous()
        return Descent(labels, self.steps, self.lr or 0.1, self.momentum)

    def meta_gradient(
        self,
        view: View,
        adjacency: SparseMatrix,
        nodes: Nodes,
        targets: Tensor,
        start: tuple[Tensor, Tensor],
        descent: Descent,
    ) -> PairGradient:
        rows = TrainingRows(adjacency, view.train, nodes)
        inputs = rows.inputs.requires_grad_(not self.approximate)
        if self.approximate:
            weights = train_with_adam(inputs, descent.labels, start, self.steps, self.lr or 0.01)
        else:
            weights = train_unrolled(inputs, start, descent)

        ones = adjacency.ones()

        def loss(tap: Operator) -> Tensor:
            normalised = Normalised(tap, ones)
            logits = normalised @ (normalised @ (nodes.features @ weights))
            by_step = logits.view(view.num_nodes, -1, view.num_classes)
            return -(by_step.log_softmax(2) * targets[:, None]).sum()

        if self.approximate:
            return pair_gradient(adjacency, ones, loss)
        return rows.add_gradient(pair_gradient(adjacency, ones, loss, inputs))
