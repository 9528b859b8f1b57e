import signal
import subprocess
import sys
from dataclasses import replace
from functools import partial
from pathlib import Path
from textwrap import dedent

import numpy as np
import pandas as pd
import pytest
import scipy.sparse as sp
import torch

from elrdgl.core.graphs import canonical
from elrdgl.grid.workers import attempt
from elrdgl.nn.graph import Graph, Nodes
from elrdgl.nn.training import EarlyStopping
from elrdgl.sparse.matrix import SparseMatrix

ROOT = Path(__file__).parent.parent
TINY = "{name: tiny, synthetic: {nodes: 60, classes: 2, degree: 6, features: 20}}"
needs_cuda = pytest.mark.skipif(not torch.cuda.is_available(), reason="no CUDA device")


class InlineWorkers:
    """Runs tasks in this process, the newest first, so that more of them finish out of order."""

    def __init__(self, capacity):
        self.capacity, self.tasks = capacity, []

    def submit(self, ticket, task):
        self.tasks.append((ticket, task))

    def finished(self, timeout):
        ticket, task = self.tasks.pop()
        yield ticket, attempt(task)

    def news(self):
        return iter(())

    def close(self):
        pass


def limited(method, **limits):
    """With those of ``limits`` that it has a parameter for."""
    return replace(method, **{key: limit for key, limit in limits.items() if key in method.params})


def write(name, text):
    path = Path(name)
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(dedent(text).lstrip("\n"), encoding="utf-8")
    return path


def start(*arguments):
    command = [sys.executable, "-m", "elrdgl", *map(str, arguments)]
    # A shell's background job ignores Ctrl-C, and its children would inherit that.
    listen = partial(signal.signal, signal.SIGINT, signal.SIG_DFL)
    return subprocess.Popen(
        command, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True, preexec_fn=listen
    )


def finish(process):
    output = process.communicate(timeout=200)[0]
    return process.returncode, output


def figures(folder):
    """results.csv without its times."""
    rows = pd.read_csv(Path(folder, "results.csv"), keep_default_na=False)
    return rows.drop(columns=[name for name in rows if name.endswith("_seconds")])


def generator(seed=0):
    return torch.Generator().manual_seed(seed)


def random_graph(size, seed=0, density=0.2, weighted=True):
    """A symmetric, loop-free SparseMatrix in double precision."""
    source = generator(seed)
    pairs = (torch.rand(size, size, generator=source) < density).triu(1).nonzero()
    weights = 0.5 + torch.rand(len(pairs), generator=source, dtype=torch.float64)
    return SparseMatrix.symmetric(pairs, weights if weighted else torch.ones_like(weights), size)


def dense_normalised(adjacency):
    looped = adjacency + torch.eye(len(adjacency), dtype=adjacency.dtype)
    scale = looped.sum(1).rsqrt()
    return scale[:, None] * looped * scale


def with_weights(dataset):
    upper = sp.triu(dataset.adjacency).tocoo()
    upper.data = np.random.default_rng(0).uniform(0.5, 2, upper.nnz)
    return replace(dataset, adjacency=canonical(upper + upper.T))


def with_other_test_labels(dataset, spared=()):
    labels, nodes = dataset.labels.copy(), np.setdiff1d(dataset.split.test, spared)
    labels[nodes] = (labels[nodes] + 1) % len(dataset.class_names)
    return replace(dataset, labels=labels)


def as_graph(edges):
    """A graph without features, in the precision of its edges."""
    size = edges.shape[0]
    features = sp.eye_array(size, dtype=edges.values.numpy().dtype, format="csr")
    return Graph(edges, Nodes(features, size, torch.device("cpu")))


def observed_logits(monkeypatch):
    """A list that gathers the logits which validation sees."""
    seen, observe = [], EarlyStopping.observe

    def spy(self, logits, loss):
        seen.append(logits.detach())
        return observe(self, logits, loss)

    monkeypatch.setattr(EarlyStopping, "observe", spy)
    return seen
