"""The evidence on each edge, in words."""

import numpy as np

from elrdgl.audit.edges.evidence import Evidence
from elrdgl.core.view import HIDDEN

_ALIKE, _UNLIKE = 0.8, 0.6  # as shares of the random pairs that are less alike
_FEW_EDGES = 0.05  # the share of edges that join nodes with fewer
_BAD_COMPANY = 3


def reasons(evidence: Evidence, trust: np.ndarray) -> list[str]:
    """For each of ``evidence.edges``, the plain facts that bear on it, for it or against it."""
    edges, count = evidence.edges, len(evidence.edges)
    labels, doubted = evidence.labels[edges], trust < 0.5
    shared = np.expm1(evidence.measures["shared"][:count]).round().astype(int)
    busier = evidence.measures["higher degree"][:count]
    company = np.bincount(edges.ravel(), doubted.repeat(2))[edges].max(1).astype(int) - doubted

    def by_likeness(name: str, alike: str, unlike: str) -> np.ndarray:
        share = evidence.above_chance(name)
        return np.select([share > _ALIKE, share < _UNLIKE], [alike, unlike], "").astype(object)

    classes = np.where(
        (labels != HIDDEN).all(1),
        np.where(labels[:, 0] == labels[:, 1], "the same label", "different labels"),
        np.where(
            evidence.measures["classes"][:count] > 0.5, "probably one class", "probably two classes"
        ),
    )
    clauses = [
        classes,
        [f"{number or 'no'} shared neighbour{'s' * (number > 1)}" for number in shared.tolist()],
        by_likeness("votes", "", "neighbours of different classes"),
        np.where(
            busier < np.quantile(busier, _FEW_EDGES), "both ends have fewer edges than most", ""
        ),
        [f"one end has {n} more doubtful edges" * (n >= _BAD_COMPANY) for n in company.tolist()],
    ]
    # The detector reads more than these facts, and must not seem to doubt an edge for its merits.
    is_unexplained = doubted & (shared > 0) & (evidence.measures["classes"][:count] > 0.5)
    clauses.append(np.where(is_unexplained, "yet the links around it form an odd pattern", ""))
    if evidence.embedding is not None:
        clauses.insert(2, by_likeness("features", "similar features", "unrelated features"))
    return ["; ".join(filter(None, row)) for row in zip(*clauses, strict=True)]
