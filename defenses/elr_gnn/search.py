"""ELR-GNN's choice of its own settings: a short race on the validation nodes.

Five alternatives train for a twentieth of the epochs, and the best one or two then meet the defaults
for a quarter. Those skip the first round, which is too short for what learning the graph gains. With
the fit itself that makes at most twice its epochs. Early epochs cost the most, so to stay within three
times its time, that fit stops after a quarter with no better one. One SVD serves every rank.

On a large graph the best epoch comes early, so the rounds and the patience shrink. So does the rate of
U_d, whose rows are shorter there, and the estimate's size is capped.
"""

from dataclasses import dataclass, replace
from itertools import starmap
from typing import TYPE_CHECKING, Any, cast

from torch import Tensor

from defenses.elr_gnn.pruning import edge_limit
from defenses.elr_gnn.transform import (
    DEFAULT_EPSILON,
    DEFAULT_RANK,
    LearnedEstimate,
    LowRankEstimate,
)
from elrdgl.core.hashing import seeded
from elrdgl.core.view import View
from elrdgl.errors import FitError
from elrdgl.nn.graph import Graph
from elrdgl.nn.layers import cross_entropy
from elrdgl.sparse.differentiable_svd import Eigenspace
from elrdgl.sparse.spectral import resolve_rank

if TYPE_CHECKING:
    from defenses.elr_gnn.defense import ELRGNN

_HEAT, _FINAL = 20, 4  # the epochs over these are a round's
_LARGE_ABOVE = 20_000  # nodes
_SHORTEST_HEAT, _SHORTEST_FINAL = 12, 30
_MOST_PAIRS, _MOST_PAIRS_PER_NODE = 30_000_000, 400  # a denser estimate would take too long
_MOST_ENTRIES = 5_000_000  # of U_d, for a rank above the default
_SAMPLED_PAIRS, _FEWEST_SAMPLED_ROWS = 2**23, 100


def _rates(lr: float, sim: float, fr: float, *, self_loops: bool) -> dict[str, Any]:
    """Without self-loops a pruned node has no input, so there its pruned entries have a gradient."""
    rates = {"structure_lr": lr, "lambda_sim": sim, "lambda_fr": fr}
    return rates | {"self_loops": self_loops, "straight_through": not self_loops}


# All were found on the validation nodes of Table I's graphs.
_CITATIONS = _rates(0.03, 1e-4, 2e-3, self_loops=True)
_SLOW = _rates(1e-4, 0.1, 0.03, self_loops=True)
_REWIRING = _rates(1e-4, 0.1, 0.3, self_loops=False)
_WITH_FEATURES = {"rank": DEFAULT_RANK, "epsilon": DEFAULT_EPSILON} | _CITATIONS
_WITHOUT_FEATURES = {"rank": 17, "epsilon": 0.067} | _rates(1e-4, 0.15, 1.9, self_loops=False)


def defaults(view: View) -> dict[str, Any]:
    """The one setting of best mean validation accuracy over the graphs of Table I."""
    return _WITH_FEATURES if view.has_features else _WITHOUT_FEATURES


def _shrinkage(nodes: int) -> float:
    return min(1, _LARGE_ABOVE / nodes)


def _alternatives(view: View) -> list[tuple[int, int, dict[str, Any]]]:
    """Each is a rank, the pairs a node that survive pruning at the start, and the rest."""
    classes = view.num_classes
    if view.has_features:
        sizes = (classes, 150), (16, 40), (32, 40), (128, 60), (256, 25)
        return [(rank, pairs, _CITATIONS) for rank, pairs in sizes]
    return [
        (classes, 120, _SLOW),
        (4 * classes, 120, _SLOW),
        *((factor * classes, 60, _REWIRING) for factor in (1, 4, 16)),
    ]


@dataclass(frozen=True, kw_only=True)
class _FromSVD(LowRankEstimate):
    """Takes its singular vectors from a ``space`` of at least its rank."""

    space: Any

    def eigenspace(self, graph: Graph) -> Eigenspace:
        values, vectors = self.space.values[: self.rank], self.space.vectors[:, : self.rank]
        return Eigenspace(values, vectors.contiguous(), values.diag())


def _epsilon(factor: Tensor, pairs_per_node: float) -> float:
    """The threshold on ``factor @ factor.T`` that keeps about so many pairs, or a tenth of all."""
    size, places = len(factor), factor.norm(dim=1).argsort(stable=True).argsort()
    sample = slice(None, None, max(1, min(size**2 // _SAMPLED_PAIRS, size // _FEWEST_SAMPLED_ROWS)))
    # A pair counts for its shorter row. Else a sample would be all a hub's, or miss half the pairs.
    dots = (factor[sample] @ factor.T).masked_fill_(places <= places[sample, None], 0)
    kept = max(1, round(len(dots) * min(pairs_per_node, size / 10)))
    return max(float(f"{float(dots.flatten().topk(kept).values[-1]):.2g}"), 1e-6)


def _candidates(given: "ELRGNN", view: View) -> tuple[list["ELRGNN"], Eigenspace]:
    """The defaults first. Each keeps what the user has set."""
    size = view.num_nodes
    most_pairs, shrinkage = (given.stop_at_edges or 0) / size / 2, _shrinkage(size)
    first = given.with_defaults(view)
    alternatives = [
        (resolve_rank(None, rank, size), min(pairs, most_pairs), rest)
        for rank, pairs, rest in _alternatives(view)
        if rank <= min(256, max(DEFAULT_RANK, _MOST_ENTRIES // size))
    ]
    highest = max([first.rank or 1, *(rank for rank, _, _ in alternatives)])
    space = Eigenspace.of(view.model_graph.matrix, highest)
    factor = space.root()

    def candidate(rank: int, pairs: float, rest: dict[str, Any]) -> "ELRGNN":
        epsilon = max(rest.get("epsilon", 0), _epsilon(factor[:, :rank], pairs))
        slower = float(f"{shrinkage * rest['structure_lr']:.2g}")
        return given.filled(rest | {"rank": rank, "epsilon": epsilon, "structure_lr": slower})

    if shrinkage < 1:
        first = candidate(first.rank or 1, most_pairs, defaults(view))
    return list(dict.fromkeys([first, *starmap(candidate, alternatives)])), space


def _merit(
    candidate: "ELRGNN", epochs: int, view: View, space: Eigenspace, seed: int
) -> tuple[float, float] | None:
    """Validation accuracy and the negated loss, as for an epoch. None if it cannot train."""
    short = replace(candidate, epochs=epochs)
    try:
        with seeded(seed, view.device):
            pipeline = short.untrained(view)
            transform = cast(LearnedEstimate, pipeline.transform)
            transform.first = _FromSVD(rank=short.rank, space=space)
            fitted = short.train(pipeline, view)
    except FitError:
        return None
    if fitted.epoch == 1 and transform.pruner.kept > (short.stop_at_edges or 0):
        return None  # too dense from the start
    logits, labels = fitted.logits[view.val], view.labels[view.val]
    return float((logits.argmax(1) == labels).sum()), -float(cross_entropy(logits, labels))


def search(given: "ELRGNN", view: View, seed: int) -> "ELRGNN":
    """``given``, which has no rank, with the settings that validate best on ``view``."""
    if given.epochs < _HEAT:
        return given.with_defaults(view)
    heat, final = (
        min(whole, max(shortest, round(whole * _shrinkage(view.num_nodes))))
        for whole, shortest in (
            (given.epochs // _HEAT, _SHORTEST_HEAT),
            (given.epochs // _FINAL, _SHORTEST_FINAL),
        )
    )
    limit = edge_limit(given.max_edges, view.num_nodes) // 2  # room for a last step, and an attack
    most = max(1, min(limit, _MOST_PAIRS, _MOST_PAIRS_PER_NODE * view.num_nodes))
    bounded = given.filled({"patience": final, "stop_at_edges": most})
    (first, *others), space = _candidates(bounded, view)

    def ranked(candidates: list["ELRGNN"], epochs: int) -> list["ELRGNN"]:
        merits = {c: merit for c in candidates if (merit := _merit(c, epochs, view, space, seed))}
        return sorted(merits, key=merits.__getitem__, reverse=True)

    best = ranked(others, heat)[:2]
    if any((each.rank or 0) > DEFAULT_RANK for each in best):  # it costs as much as two
        del best[1:]
    # If none could train, a whole fit with the defaults does, or says why.
    return next(iter(ranked([first, *best], final)), given.with_defaults(view))
