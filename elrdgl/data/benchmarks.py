"""The published benchmark graphs, as Jin et al. (2020) use them."""

import pickle
import warnings
from pathlib import Path
from typing import Any

import numpy as np
import scipy.sparse as sp

from elrdgl.data.downloads import fetch
from elrdgl.data.npz import read_npz
from elrdgl.data.raw import RawGraph

BENCHMARKS = {
    "cora": "2,485 papers and their citations, 7 classes (Sen et al., 2008)",
    "citeseer": "2,110 papers and their citations, 6 classes (Sen et al., 2008)",
    "polblogs": "1,222 blogs and their links, 2 classes, no features (Adamic and Glance, 2005)",
    "pubmed": "19,717 papers and their citations, 3 classes (Sen et al., 2008)",
}


def read_benchmark(name: str, folder: Path | None) -> RawGraph:
    return _read_pubmed(folder) if name == "pubmed" else read_npz(fetch(f"{name}.npz", folder))


def _read_pubmed(folder: Path | None) -> RawGraph:
    def part(name: str) -> Any:
        # Safe only because fetch has matched the file against its published checksum.
        content = fetch(f"ind.pubmed.{name}", folder).read_bytes()
        with warnings.catch_warnings(action="ignore"):  # it names SciPy and NumPy modules of 2016
            return pickle.loads(content, encoding="latin1")

    features, labels = sp.vstack([part("allx"), part("tx")]), np.vstack([part("ally"), part("ty")])
    # The last rows are stored in the order of this list of node ids.
    stored_last = np.loadtxt(fetch("ind.pubmed.test.index", folder), dtype=int)
    rows = np.arange(len(labels))
    rows[stored_last] = np.sort(stored_last)
    edges = np.array([(node, other) for node, others in part("graph").items() for other in others])
    return RawGraph.from_edges(
        edges, len(labels), features=sp.csr_array(features)[rows], labels=labels.argmax(1)[rows]
    )
