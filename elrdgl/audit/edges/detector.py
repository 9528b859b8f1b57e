"""The odds that each edge was planted, by a small network that comes trained.

``benchmarks/edge_detector.py`` trains it on clean and attacked graphs, and writes its weights.
"""

import json
from collections.abc import Sequence
from functools import cache
from pathlib import Path

import numpy as np

WEIGHTS_FILE = Path(__file__).with_name("detector.json")

# The weights (inputs + 1, outputs) of each layer; the last row is the bias.
Network = Sequence[np.ndarray]


@cache
def trained_network() -> Network:
    layers = json.loads(WEIGHTS_FILE.read_text(encoding="utf-8"))
    return [np.array(layer, np.float32) for layer in layers]


def log_odds(network: Network, inputs: np.ndarray) -> np.ndarray:
    """A perceptron with ReLU, from ``Evidence.inputs`` (edges, k) to (edges,)."""
    for layer in network[:-1]:
        inputs = (inputs @ layer[:-1] + layer[-1]).clip(0)
    return (inputs @ network[-1][:-1] + network[-1][-1])[:, 0].astype(np.float64)
