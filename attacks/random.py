"""The baseline that every attack must beat."""

from dataclasses import dataclass
from typing import Literal

import numpy as np

from attacks.sampling import Quota, require_candidates
from elrdgl.core.attack import Attack, Pairs
from elrdgl.core.perturbation import no_pairs
from elrdgl.core.view import View


@dataclass(frozen=True, kw_only=True)
class Random(Attack):
    """Uniformly random edges are added, or removed; ``flip`` draws from all pairs of nodes.

    Attributes:
        mode: whether to add edges, remove them, or flip any pair.
    """

    mode: Literal["add", "remove", "flip"] = "add"

    def choose_flips(self, view: View, count: int, seed: int) -> Pairs:
        random, edges = np.random.default_rng(seed), view.adjacency.pairs.cpu().numpy()
        quota = Quota(self.allowance(view, count), view.num_nodes, random)
        if self.mode == "remove":
            return quota.take(random.permutation(edges), count)
        excluded = edges if self.mode == "add" else no_pairs()
        free = quota.pairs_between(np.arange(view.num_nodes)) - len(quota.allowed(excluded))
        require_candidates(count, free, "as many unconnected pairs")
        return quota.sample(count, excluded)
