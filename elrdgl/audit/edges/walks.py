"""Short paths between the two nodes of a pair, other than the edge between them."""

import numpy as np
import scipy.sparse as sp

from elrdgl.sparse.cpu.launch import compiled

_HUB_DEGREE = 2000  # a path through such a node says nothing, and listing them is quadratic


@compiled
def _walks(
    offsets: np.ndarray, columns: np.ndarray, pairs: np.ndarray, direct: np.ndarray
) -> np.ndarray:
    degrees, found = np.diff(offsets), np.zeros((len(pairs), 3), np.float32)
    # The paths of two steps from ``start`` to each node; stale where ``owner`` is another.
    counts, reach = np.zeros(len(degrees)), np.zeros(len(degrees))
    owner, start = np.full(len(degrees), -1), -1
    for row, (first, second) in enumerate(pairs):
        if first != start:
            start = first
            for middle in columns[offsets[start] : offsets[start + 1]]:
                if degrees[middle] <= _HUB_DEGREE:
                    for end in columns[offsets[middle] : offsets[middle + 1]]:
                        if owner[end] != start:
                            owner[end], counts[end], reach[end] = start, 0, 0
                        counts[end] += 1
                        reach[end] += 1 / (degrees[middle] + 1)
        if owner[second] == start:
            found[row, 0], found[row, 1] = counts[second], reach[second]
        by_the_edge = direct[row] * (degrees[second] <= _HUB_DEGREE) / (degrees[second] + 1)
        for last in columns[offsets[second] : offsets[second + 1]]:
            if last != start and owner[last] == start:
                found[row, 2] += max(reach[last] - by_the_edge, 0) / (degrees[last] + 1)
    return found


def short_paths(adjacency: sp.csr_array, pairs: np.ndarray, direct: np.ndarray) -> np.ndarray:
    """``A A``, ``A D^-1 A`` and ``A D^-1 A D^-1 A`` at ``pairs`` (k, 2), as columns, (k, 3).

    D is the degrees plus 1. ``direct`` (k,) is 1 where a pair is an edge, which no path may take.
    """
    degrees = np.diff(adjacency.indptr)
    # The end with more neighbours goes first: its paths are listed once for all of its pairs.
    pairs = np.where((degrees[pairs[:, 0]] < degrees[pairs[:, 1]])[:, None], pairs[:, ::-1], pairs)
    order = np.argsort(pairs[:, 0], kind="stable")
    offsets, columns = (part.astype(np.int64) for part in (adjacency.indptr, adjacency.indices))
    return _walks(offsets, columns, pairs[order], direct[order])[order.argsort()]
