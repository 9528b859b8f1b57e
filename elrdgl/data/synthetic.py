"""A seeded graph that needs no download: communities, uneven degrees and a sparse bag of words."""

from dataclasses import dataclass
from typing import Annotated

import numpy as np
import scipy.sparse as sp
from pydantic import Field

from elrdgl.core.settings import Count, Positive, Settings, Share, Whole
from elrdgl.data.raw import MAX_NODES, RawGraph
from elrdgl.errors import InputError

_WORDS_PER_NODE = 12


@dataclass(frozen=True, kw_only=True)
class Synthetic(Settings):
    """A degree-corrected block model.

    Attributes:
        degree: the mean, before repeated edges are merged.
        homophily: the share of edges that are drawn inside a class; the rest go anywhere.
        signal: the share of a node's words that are drawn from those of its class.
        nodes, classes, features: how many of each. The classes are of equal size.
        seed: of all its randomness.
    """

    nodes: Annotated[int, Field(ge=10, le=MAX_NODES)] = 800
    classes: Annotated[int, Field(ge=2)] = 4
    degree: Positive = 12.0
    homophily: Share = 0.6
    features: Count = 200
    signal: Share = 0.25
    seed: Whole = 0

    def generate(self) -> RawGraph:
        if self.classes > min(self.nodes // 3, self.features) or self.degree >= self.nodes:
            raise InputError("synthetic needs more nodes or features for these classes and degree.")
        random = np.random.default_rng(self.seed)
        labels = np.arange(self.nodes) * self.classes // self.nodes
        # Nodes lie along a line, class by class, each as wide as its expected degree.
        ends = random.lognormal(sigma=0.8, size=self.nodes).cumsum()
        bounds = np.append(0, ends[np.searchsorted(labels, np.arange(self.classes), "right") - 1])
        count = round(self.nodes * self.degree / 2)
        sources = np.searchsorted(ends, random.uniform(0, ends[-1], count))
        inside = random.uniform(bounds[labels[sources]], bounds[labels[sources] + 1])
        anywhere = random.uniform(0, ends[-1], count)
        targets = np.searchsorted(
            ends, np.where(random.random(count) < self.homophily, inside, anywhere)
        )

        owners = np.repeat(np.arange(self.nodes), _WORDS_PER_NODE)
        words = random.integers(self.features, size=len(owners))
        topical = (words + labels[owners] * self.features) // self.classes
        words = np.where(random.random(len(owners)) < self.signal, topical, words)
        counts = sp.csr_array((np.ones(len(owners)), (owners, words)), (self.nodes, self.features))

        # Shuffled, so that a node's id says nothing of its class.
        order = random.permutation(self.nodes)
        edges = order.argsort()[np.column_stack([sources, targets])]
        return RawGraph.from_edges(
            edges, self.nodes, features=counts[order] > 0, labels=labels[order]
        )
