"""The attack for large graphs."""

from dataclasses import dataclass

import torch
from torch import Tensor

from attacks.blocks import BlockAscent, block_size, require_block_memory
from attacks.relaxation import Loss, Nodes, attack_loss, attacked_nodes, rounded
from attacks.surrogates import train_gcn
from elrdgl.core.attack import Attack, Pairs
from elrdgl.core.dataset import Dataset
from elrdgl.core.settings import Count, Positive
from elrdgl.core.view import View
from elrdgl.nn.gcn import Normalised
from elrdgl.sparse.matrix import SparseMatrix


@dataclass(frozen=True, kw_only=True)
class PRBCD(Attack):
    """Projected randomised block coordinate descent against a fixed GCN (Geisler et al., 2021).

    It is PGD on a block of pairs whose hopeless members are redrawn at each step. The step is
    ``lr budget / nodes``. By default a block has 20 pairs per flip, and at least 100,000.
    """

    loss: Loss = "tanh_margin"
    nodes: Nodes = "all"
    block_size: Count | None = None
    steps: Count = 125
    lr: Positive = 1000.0

    def check(self, dataset: Dataset, budget: float) -> None:
        require_block_memory(self, self.block_size, dataset, budget)

    def choose_flips(self, view: View, count: int, seed: int) -> Pairs:
        model, logits = train_gcn(view, seed)
        adjacency, features, nodes = view.adjacency, view.inputs, attacked_nodes(view, self.nodes)
        labels = view.self_labels(logits)[nodes]

        def loss(graph: SparseMatrix) -> Tensor:
            logits = model(Normalised(graph, graph.ones()), features)
            return attack_loss(self.loss, logits[nodes], labels)

        size = block_size(self.block_size, count, view.num_nodes)
        generator = torch.Generator(view.device).manual_seed(seed)
        ascent = BlockAscent(adjacency, count, size, self.steps, generator)
        chances = ascent.run(loss, lambda gradient: self.lr * count / view.num_nodes * gradient)
        return rounded(adjacency, chances, count, loss, generator)
