"""Delete internally, connect externally."""

from dataclasses import dataclass

import numpy as np

from attacks.sampling import Quota, require_candidates
from attacks.surrogates import LINEAR_GCN, best_guess, linear_logits
from elrdgl.core.attack import Attack, Pairs
from elrdgl.core.settings import Share
from elrdgl.core.view import HIDDEN, View


@dataclass(frozen=True, kw_only=True)
class DICE(Attack):
    """Removes random edges inside a class and adds random ones between (Waniek et al., 2018).

    A hidden label is taken from a surrogate's prediction. Each flip is a removal with probability
    ``removal_share``, for as long as both kinds have candidates.

    Attributes:
        removal_share: the probability that a flip removes an edge.
    """

    removal_share: Share = 0.5

    @property
    def surrogate(self) -> str:
        return LINEAR_GCN

    def choose_flips(self, view: View, count: int, seed: int) -> Pairs:
        labels = view.labels.cpu().numpy()
        if (labels == HIDDEN).any():
            labels = best_guess(view, linear_logits(view, seed, brief=True)).cpu().numpy()
        random = np.random.default_rng(seed)
        quota = Quota(self.allowance(view, count), len(labels), random)
        edges = quota.allowed(view.adjacency.pairs.cpu().numpy())

        def crosses(pairs: np.ndarray) -> np.ndarray:
            return labels[pairs[:, 0]] != labels[pairs[:, 1]]

        inside = edges[~crosses(edges)]
        free = quota.pairs_between(labels) - crosses(edges).sum()
        require_candidates(count, len(inside) + free, "edges inside or gaps between classes")
        removals = np.clip(random.binomial(count, self.removal_share), count - free, len(inside))
        removed = quota.take(random.permutation(inside), removals)
        added = quota.sample(count - len(removed), edges, crosses)
        return random.permutation(np.concatenate([removed, added]))
