"""ELR-GNN's low-rank estimate, as a DGL transform in front of a model of your own."""

import dgl
import torch

import elrdgl
from defenses.elr_gnn import LowRankEstimate


class YourModel(torch.nn.Module):
    def __init__(self, features: int, classes: int) -> None:
        super().__init__()
        # The transform has normalised the weights; GraphConv's own norm would ignore them.
        self.first = dgl.nn.GraphConv(features, 32, norm="none", activation=torch.tanh)
        self.second = dgl.nn.GraphConv(32, classes, norm="none")

    def forward(self, graph: dgl.DGLGraph, features: torch.Tensor) -> torch.Tensor:
        weights = graph.edata["weight"]
        return self.second(
            graph, self.first(graph, features, edge_weight=weights), edge_weight=weights
        )


clean = elrdgl.load("synthetic")
noisy = clean.perturbed(elrdgl.get_attack("random").perturb(clean, 1))
view = noisy.view()
graph = LowRankEstimate(rank=4, epsilon=0.05)(view.graph)

torch.manual_seed(0)
model = YourModel(view.features.shape[1], view.num_classes)
optimiser = torch.optim.Adam(model.parameters(), lr=0.01, weight_decay=5e-4)
for _ in range(60):
    optimiser.zero_grad()
    logits = model(graph, view.features)
    torch.nn.functional.cross_entropy(logits[view.train], view.labels[view.train]).backward()
    optimiser.step()
print(f"your model: {noisy.accuracy(model(graph, view.features).argmax(1)):.1f}%")
