"""The graphs that the audit's edge detector learns from, and that the audit is measured on."""

from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

import networkx as nx
import numpy as np
import scipy.sparse as sp
from scipy.special import softmax
from sklearn.datasets import load_digits
from sklearn.metrics.pairwise import euclidean_distances
from sklearn.neighbors import kneighbors_graph
from sklearn.preprocessing import normalize

import elrdgl
from elrdgl import Dataset
from elrdgl.data.splits import RandomSplit

PUBLISHED = "cora", "citeseer", "polblogs", "pubmed"
# The edges, the labels and the features of each, under the names that their authors gave them.
SAMPLES = {
    "email": ("email-Eu-core.txt", "email-Eu-core-department-labels.txt", None),
    "twitch": ("twitch_edges.csv", "twitch_target.csv", "twitch_features.csv"),
    "facebook": ("facebook_edges.csv", "facebook_target.csv", "facebook.json"),
    "actor": ("actor.npz", None, None),
    "chameleon": ("chameleon_filtered.npz", None, None),
}


def real_graph(name: str, samples: Path) -> Dataset:
    """With a 10/10/80 split."""
    if name in PUBLISHED:
        return elrdgl.load(name)
    edges, labels, features = (file and samples / file for file in SAMPLES[name])
    return elrdgl.load(edges, labels=labels, features=features, name=name, split={"seed": 0})


def piece(dataset: Dataset, size: int, seed: int) -> Dataset:
    """The subgraph that a fire reaches, if it spreads from each node to two of its neighbours."""
    random, rows = np.random.default_rng(seed), dataset.adjacency.tolil().rows
    burnt, front = set(), []
    while len(burnt) < size:
        node = front.pop(0) if front else int(random.integers(dataset.num_nodes))
        if node not in burnt:
            burnt.add(node)
            front += random.permutation([*set(rows[node]) - burnt]).tolist()[:2]
    kept = sorted(burnt)
    features = None if dataset.features is None else dataset.features[kept]
    adjacency = dataset.adjacency[kept][:, kept]
    return elrdgl.load(adjacency, labels=dataset.labels[kept], features=features)


def with_labels(dataset: Dataset, share: float, seed: int) -> Dataset:
    """A random ``share`` of the nodes to learn from. The others are test nodes."""
    split = RandomSplit(seed=seed, train=0.8 * share, val=0.2 * share)
    return replace(split.applied(dataset), name=dataset.name)


def block_models() -> Iterator[Dataset]:
    """Their edges between classes are as random as planted ones, and are genuine all the same."""
    for seed, (nodes, classes, degree, homophily, signal) in enumerate(
        [
            (800, 4, 12, 0.6, 0.25),
            (1000, 2, 6, 0.7, 0.15),
            (1200, 8, 4, 0.8, 0.5),
            (600, 5, 25, 0.45, 0.3),
            (800, 3, 8, 0.05, 0.5),
            (1000, 20, 10, 0.88, 0.6),
            (150, 3, 6, 0.7, 0.4),
        ]
    ):
        settings = {"degree": degree, "homophily": homophily, "signal": signal, "seed": 100 + seed}
        yield elrdgl.load(elrdgl.Synthetic(nodes=nodes, classes=classes, **settings))


def unusual_graphs() -> Iterator[Dataset]:
    """Shapes that no social or citation graph has."""
    random, digits = np.random.default_rng(0), load_digits()

    def dataset(graph: nx.Graph, labels: np.ndarray, noise: float) -> Dataset:
        centres = random.normal(size=(labels.max() + 1, 12))
        features = centres[labels] + noise * random.normal(size=(len(labels), 12))
        adjacency = sp.csr_array(nx.to_scipy_sparse_array(graph, sorted(graph), weight=None))
        return elrdgl.load(adjacency, labels=labels, features=features)

    nearest = kneighbors_graph(digits.data + 5 * random.normal(size=digits.data.shape), 3)
    yield elrdgl.load(sp.csr_array(nearest), labels=digits.target, features=digits.data)
    board = nx.strong_product(nx.path_graph(30), nx.path_graph(30))
    yield dataset(board, (random.random(900) < 0.2).astype(int), 4)
    yield dataset(
        nx.newman_watts_strogatz_graph(1500, 2, 0.3, 0), random.integers(12, size=1500), 1
    )
    tree = nx.barabasi_albert_graph(1200, 1, 0)
    labels = random.integers(4, size=1200)
    for parent, child in nx.bfs_edges(tree, 0):
        labels[child] = labels[parent] if random.random() < 0.75 else labels[child]
    yield dataset(tree, labels, 2)
    blocks = next(block_models())
    bipartite, side = nx.from_scipy_sparse_array(blocks.adjacency), random.random(800) < 0.3
    bipartite.remove_edges_from([(i, j) for i, j in bipartite.edges if side[i] == side[j]])
    yield dataset(bipartite, blocks.labels, 3)
    yield dataset(nx.powerlaw_cluster_graph(1000, 4, 0.6, 0), np.arange(1000) // 200, 2)
    crowd = nx.planted_partition_graph(3, 200, 0.04, 0.004, 0)
    yield dataset(crowd, np.arange(600) // 200, 2)
    yield dataset(nx.random_geometric_graph(80, 0.2, seed=0), random.integers(2, size=80), 2)


def social_graph(seed: int) -> Dataset:
    """Hubs, triangles and classes of uneven size: each node links to others near it in some space.

    The size, the density and how far the classes overlap vary with ``seed``. Odd seeds have words.
    """
    random = np.random.default_rng(seed)
    size, classes = int(random.integers(500, 1400)), int(random.choice([2, 2, 3, 5, 8, 25]))
    labels = random.choice(classes, size, p=random.dirichlet(np.full(classes, 6)))
    centres = normalize(random.normal(size=(classes, 8))) * random.uniform(2.5, 5)
    places = centres[labels] + random.normal(size=(size, 8)) * random.uniform(0.4, 1.1, 8)
    fame = random.lognormal(sigma=random.uniform(0.6, 1.5), size=size)
    pull = (1 + euclidean_distances(places, squared=True)) ** -random.uniform(2.5, 5)
    pull = (pull - np.eye(size)) * fame
    pull *= (fame / pull.sum(1))[:, None]
    degree = random.choice([4, 6, 10] if seed % 2 else [6, 14, 24, 36])
    linked = random.poisson(pull * degree * size / 2 / pull.sum()) > 0
    topics = softmax(places @ random.normal(size=(8, 300)) * random.uniform(0.15, 0.4), axis=1)
    words = random.multinomial(15, topics) > 0 if seed % 2 else None
    return elrdgl.load(sp.csr_array(linked), labels=labels, features=words, largest_component=True)
