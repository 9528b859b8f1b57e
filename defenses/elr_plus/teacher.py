"""The teacher: a linear model over personalised PageRank."""

import torch
from torch import Tensor
from torch.nn.functional import normalize, one_hot, pad

from defenses.elr_plus.self_training import fit_to_labels
from elrdgl.core.view import View
from elrdgl.sparse.matrix import SparseMatrix

RIDGE = 0.08
# Each is a teleport probability and a number of steps. The first is the default.
FILTERS = (0.12, 6), (0.0, 2), (0.4, 4), (1.0, 0)
_CENTROID_SCALE = 10.0


def smoothed(edges: SparseMatrix, filter_number: int, start: Tensor) -> Tensor:
    """Some steps of ``H = (1 - teleport) mean(H) + teleport start``, as unit rows, (nodes, k).

    The mean is over a node and its neighbours, so that a leaf, an attacker's favourite partner,
    counts no more than a hub.
    """
    teleport, steps = FILTERS[filter_number]
    stay, signal = (1 - teleport) / (edges.row_sums()[:, None] + 1), start
    for _ in range(steps):
        signal = ((edges @ signal).add_(signal) * stay).add_(start, alpha=teleport)
    return normalize(signal)


def filtered(edges: SparseMatrix, logits: Tensor) -> list[Tensor]:
    """``logits`` (nodes, classes) under each filter, which is cheaper than a fit under each."""
    centred = logits - logits.mean(1, keepdim=True)
    return [smoothed(edges, number, centred) for number in range(len(FILTERS))]


def _neighbour_votes(edges: SparseMatrix, view: View) -> Tensor:
    """Each node's training neighbours by class, times its other edges, (nodes, classes)."""
    known = view.mask(view.train)[:, None].to(edges.values)
    labels = one_hot(view.labels.clamp(min=0), view.num_classes) * known
    return (edges @ labels) * (edges @ (1 - known)) * (1 - known) + labels


def first_weights(edges: SparseMatrix, embedding: Tensor, view: View) -> Tensor:
    """Where self-training starts, (rank + 1, classes): a fit that new edges can hardly turn.

    With features, it reads no edge. Without them, a class is the mean of its training nodes'
    neighbours, each weighted by its degree. To swap two classes, an attack must then outweigh the
    edges of the hubs, and not just the few that most training nodes have.
    """
    if view.has_features:
        return fit_to_labels(embedding, view, RIDGE)
    centroids = normalize(embedding.T @ _neighbour_votes(edges, view), dim=0)
    return pad(_CENTROID_SCALE * (centroids - centroids.mean(1, keepdim=True)), (0, 0, 0, 1))


@torch.no_grad()
def first_skill(edges: SparseMatrix, logits: Tensor, view: View) -> float:
    """The share of the majority class's mistakes that the first fit's ``logits`` do not make.

    It is taken where new edges can hardly move it: on the validation nodes if there are features,
    and else on the votes that the fit was made from.
    """
    if view.has_features:
        logits, truth = logits[view.val], one_hot(view.labels[view.val], view.num_classes)
    else:
        truth = _neighbour_votes(edges, view)
    hits, majority = truth.gather(1, logits.argmax(1, True)).sum(), truth.sum(0).max()
    return float((hits - majority) / (truth.sum() - majority).clamp(min=1))
