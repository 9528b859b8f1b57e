"""One timing of PyG's own models: ``python -m benchmarks.peers.pyg CASE DATASET``.

They have our sizes, and its fast options: a sparse adjacency matrix, and a cached normalisation.
"""

import torch
from torch.nn.functional import cross_entropy
from torch_geometric import nn
from torch_geometric.transforms import ToSparseTensor

from benchmarks.peers.common import as_pyg, fit_time, load, main


def build(case: str, features: int, classes: int) -> torch.nn.Module:
    def perceptron(hidden: int) -> tuple[nn.MLP, str]:
        return nn.MLP([features, hidden, classes], dropout=0.5, norm=None), "x -> x"

    if case == "gcn":
        return nn.GCN(features, 16, 2, classes, dropout=0.5, cached=True)
    if case == "gat":
        return nn.GAT(features, 64, 2, classes, dropout=0.5, heads=8)
    if case == "sage":
        return nn.GraphSAGE(features, 64, 2, classes, dropout=0.5)
    if case == "mlp":
        return nn.Sequential("x, edges", [perceptron(16)])
    spread = nn.APPNP(10, 0.1, dropout=0.5, cached=True), "x, edges -> x"
    return nn.Sequential("x, edges", [perceptron(64), spread])


def time_case(case: str, dataset: str) -> float:
    data = ToSparseTensor()(as_pyg(load(dataset, poisoned=True)))
    model = build(case, data.num_features, int(data.y.max()) + 1)
    adam = torch.optim.Adam(model.parameters(), 0.01, weight_decay=5e-4)

    def epoch() -> float:
        adam.zero_grad()
        cross_entropy(model.train()(data.x, data.adj_t)[data.train], data.y[data.train]).backward()
        adam.step()
        with torch.no_grad():
            guesses = model.eval()(data.x, data.adj_t)[data.val].argmax(1)
        return float((guesses == data.y[data.val]).sum())

    return fit_time(epoch)


if __name__ == "__main__":
    main(time_case)
