"""A GCN that is trained against an attack on its graph."""

from collections.abc import Iterator
from dataclasses import dataclass

from torch import Tensor

from elrdgl.adversary.all_pairs import AllPairs, all_pairs_bytes
from elrdgl.adversary.ascent import ascend, certain, flip_changes
from elrdgl.adversary.blocks import BYTES_PER_PAIR, Blocks, factored
from elrdgl.adversary.budget import Budget
from elrdgl.core.memory import require_memory
from elrdgl.core.settings import Count, Positive, Share
from elrdgl.core.view import View
from elrdgl.nn.gcn import GCNDefense
from elrdgl.nn.graph import Graph
from elrdgl.nn.layers import cross_entropy
from elrdgl.nn.model import Pipeline
from elrdgl.nn.training import Slope, Trainer, Update, differentiate
from elrdgl.sparse.matrix import Sum

_PAPERS_RATE, _PAPERS_NODES = 200.0, 2500


class AdversarialTrainer(Trainer):
    """Trains on the attacked graph, and is judged on the graph as given.

    To an attack that goes through this training, its own flips and pseudo-labels are constants.
    """

    settings: "AdversarialTraining"

    def start(self, graph: Graph) -> list[tuple[Tensor, Tensor]]:
        self.given = graph.with_weights(graph.matrix.detach().without_zeros())
        teacher = Trainer(self.settings, self.settings.untrained(self.view), self.view)
        self.labels = self.view.self_labels(teacher.run(self.given).logits)
        self.flips = certain(self.given.edges.pairs[:0], self.given.edges)
        return []

    def error(self, graph: Graph, training: bool = False) -> Tensor:
        return cross_entropy(self.model.train(training)(graph), self.labels)

    def updates(self, epoch: int) -> Iterator[Update]:
        settings, edges = self.settings, self.given.edges
        budget = Budget(max(1, int(settings.budget * len(self.view.adjacency.pattern))))
        rate = settings.first_step(self.view.num_nodes)
        exact = AllPairs(self.given, self.error, lambda step: rate / (step + 1) ** 0.5, budget)
        steps, size = settings.attack_steps, settings.block_size
        search = Blocks(self.given, factored(self.error), size, steps) if size else exact
        self.flips = ascend(self.flips, search, exact.stride, budget, steps)
        changes = self.flips.with_values(
            self.flips.values * flip_changes(edges.at(self.flips.pairs))
        )

        def slope(graph: Graph) -> Slope:
            attacked = graph.with_weights(Sum(graph.adjacency, changes))
            return differentiate(self.error(attacked, training=True), self.adam.parameters, graph)

        yield Update([self.adam], slope)


@dataclass(frozen=True, kw_only=True)
class AdversarialTraining(GCNDefense):
    """``min_W max_s`` of a GCN's loss, over flip probabilities s within ``budget`` (Xu et al., 2019).

    Each epoch takes ``attack_steps`` of PGD, from where the last epoch left off, and one of Adam.
    The loss covers all nodes; a plain GCN labels those outside the training set.

    Attributes:
        budget: the flips that it trains against, as a share of the edges.
        attack_steps: PGD's steps in each epoch.
        attack_lr: the length of the first; by default the paper's 200, and more above 2,500 nodes.
        block_size: if set, an approximation: a step looks at so many random pairs and not at all of
            them (Geisler et al., 2021). Time and memory are then linear in the graph.
    """

    budget: Share = 0.05
    attack_steps: Count = 2
    attack_lr: Positive | None = None
    block_size: Count | None = None

    def first_step(self, nodes: int) -> float:
        """A mean loss has gradients of order 1 / N, and there are about N pairs for each flip.

        A step that did not grow with both would spread the budget thinly over millions of pairs.
        """
        return self.attack_lr or _PAPERS_RATE * max(1, nodes / _PAPERS_NODES) ** 2

    def check(self, view: View) -> None:
        needed = BYTES_PER_PAIR * (self.block_size or 0) or all_pairs_bytes(view.num_nodes)
        require_memory(needed, self, "a small block_size, or elr_plus", view.device)

    def build_trainer(self, pipeline: Pipeline, view: View) -> Trainer:
        return AdversarialTrainer(self, pipeline, view)
