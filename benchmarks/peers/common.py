"""The published graphs in ``$ELRDGL_DATA``, and the loop that times a peer's model on them."""

import contextlib
import json
import os
import sys
import tempfile
import warnings
from collections.abc import Callable
from pathlib import Path

import numpy as np
import scipy.sparse as sp
import torch
from deeprobust.graph.data import Dataset
from torch_geometric.data import Data
from torch_geometric.utils import from_scipy_sparse_matrix

from benchmarks.processes import answer, seconds

FOLDER = Path(os.environ["ELRDGL_DATA"]).absolute()
EPOCHS = 200
_LONGEST = 3  # seconds of epochs; the rest are taken to be as long


def load(name: str, poisoned: bool) -> Dataset:
    if not (FOLDER / f"{name}.npz").exists():  # DeepRobust would download it, unchecked
        raise SystemExit(f"{FOLDER} lacks {name}.npz")
    graph = Dataset(str(FOLDER), name, setting="prognn")
    if poisoned:
        graph.adj = sp.load_npz(FOLDER / f"{name}_meta_adj_0.25.npz")
    return graph


def as_pyg(graph: Dataset) -> Data:
    return Data(
        x=torch.tensor(graph.features.toarray(), dtype=torch.float32),
        edge_index=from_scipy_sparse_matrix(graph.adj)[0],
        y=torch.tensor(graph.labels, dtype=torch.int64),
        **{part: torch.tensor(getattr(graph, f"idx_{part}")) for part in ("train", "val", "test")},
    )


def per_target(graph: Dataset, strike: Callable[[int], object]) -> float:
    """The mean time on the published targets, after one that compiles any kernels."""
    listed = json.loads((FOLDER / f"{graph.name}_nettacked_nodes.json").read_text())
    first, *others = listed["attacked_test_nodes"][:6]
    strike(first)
    return seconds(lambda: [strike(target) for target in others]) / len(others)


def fit_time(epoch: Callable[[], object]) -> float:
    """Of ``EPOCHS`` calls. The first, which may fill caches, counts once."""
    first, later = seconds(epoch), [seconds(epoch)]
    while len(later) < EPOCHS - 1 and sum(later) < _LONGEST:
        later.append(seconds(epoch))
    return first + (EPOCHS - 1) * float(np.mean(later))


def main(time_case: Callable[[str, str], float]) -> None:
    warnings.simplefilter("ignore")
    torch.optim.Adam([torch.zeros(1, requires_grad=True)]).step()  # imports on first use
    torch.manual_seed(0)
    np.random.seed(0)
    # Some models write caches into the working folder.
    with tempfile.TemporaryDirectory() as scratch, contextlib.chdir(scratch):
        answer(seconds=time_case(*sys.argv[1:]))
