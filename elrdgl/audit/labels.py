"""Which of the given labels are probably wrong."""

from collections.abc import Iterator

import numpy as np
import scipy.sparse as sp
from sklearn.preprocessing import normalize

from elrdgl.audit.descriptions import normalised, spread
from elrdgl.audit.softmax_fit import NoisySoftmax, standardised
from elrdgl.core.view import HIDDEN

_RIDGE = 0.3


def second_opinions(
    adjacency: sp.csr_array, embedding: np.ndarray | None, labels: np.ndarray, num_classes: int
) -> Iterator[np.ndarray]:
    """Scores (labelled nodes, classes), none of which has read the node's own label."""
    known = np.flatnonzero(labels != HIDDEN)
    given = np.eye(num_classes + 1, num_classes, dtype=np.float32)[labels]  # -1 is the empty row
    near = normalised(adjacency)
    one_hop = near @ given
    two_hops = (near @ one_hop - (near * near).sum(1)[:, None] * given).clip(0)
    for votes in (one_hop, two_hops):
        yield np.log(votes[known] + votes.mean() / 4 + 1e-9)
    if embedding is not None:
        for rows in (embedding, normalize(spread(adjacency, embedding))):
            yield _leaving_one_out(rows[known].astype(np.float64), given[known])


def _leaving_one_out(rows: np.ndarray, targets: np.ndarray) -> np.ndarray:
    """For each row, the prediction of a ridge regression on all the others, in closed form."""
    rows = np.pad(rows, ((0, 0), (0, 1)), constant_values=1)
    solved = np.linalg.solve(rows.T @ rows + _RIDGE * np.eye(rows.shape[1]), rows.T).T
    leverage = np.einsum("ij,ij->i", rows, solved)[:, None]
    return (rows @ (solved.T @ targets) - leverage * targets) / (1 - leverage)


def suspicion(opinions: list[np.ndarray], labels: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The probability that each of ``labels`` is wrong, and the likeliest other class.

    The ``opinions`` (labels, classes) are weighed, and the rate of noise is found, by how well
    they explain the labels. Bayes' rule does the rest.
    """
    scores, rows = np.stack([*map(standardised, opinions)]), np.arange(len(labels))
    model = NoisySoftmax.fit(scores, labels)
    true, drawn = model.true_class(scores), model.noise * model.shares[labels]
    wrong = drawn * (1 - true[rows, labels]) / model.label(scores)[rows, labels]
    true[rows, labels] = -1
    return wrong, true.argmax(1)
