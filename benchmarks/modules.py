"""A user's module on one thread: its training beside a plain loop, and attacks on it beside PyG's."""

import argparse
import sys
from pathlib import Path
from tempfile import TemporaryDirectory

import dgl
import torch
from torch import nn
from torch.nn.functional import cross_entropy, dropout
from torch_geometric.nn import GAT, GCN, GraphSAGE

import elrdgl
from benchmarks.peers.pyg_evasion import model_for
from benchmarks.processes import ask, print_row, seconds
from tests.models import SAGE


class TwoLayers(nn.Module):
    def __init__(self, first: nn.Module, second: nn.Module) -> None:
        super().__init__()
        self.first, self.second = first, second

    def forward(self, graph: dgl.DGLGraph, features: torch.Tensor) -> torch.Tensor:
        hidden = self.first(graph, features).flatten(1).relu()
        return self.second(graph, dropout(hidden, 0.5, self.training)).flatten(1)


MODELS = {
    "DGL `GraphConv`": lambda i, o: TwoLayers(dgl.nn.GraphConv(i, 16), dgl.nn.GraphConv(16, o)),
    "DGL `SAGEConv`, batch norm": SAGE,
    "DGL `GATConv`": lambda i, o: TwoLayers(dgl.nn.GATConv(i, 8, 8), dgl.nn.GATConv(64, o, 1)),
    "PyG `GCN`": lambda i, o: GCN(i, 16, 2, o, dropout=0.5),
    "PyG `GraphSAGE`": lambda i, o: GraphSAGE(i, 16, 2, o, dropout=0.5),
    "PyG `GAT`": lambda i, o: GAT(i, 64, 2, o, dropout=0.5, heads=8),
}
EPOCHS = 100


def plain_loop(module: nn.Module, view: elrdgl.View) -> torch.Tensor:
    """The logits of the epoch that validation chooses."""
    inputs = dgl.add_self_loop(view.graph), view.features
    if type(module).__module__.startswith("torch_geometric"):
        inputs = view.features, torch.stack(view.graph.edges())
    optimiser, best = torch.optim.Adam(module.parameters(), 0.01, weight_decay=5e-4), (-1, None)
    for _ in range(EPOCHS):
        optimiser.zero_grad()
        cross_entropy(module.train()(*inputs)[view.train], view.labels[view.train]).backward()
        optimiser.step()
        with torch.no_grad():
            logits = module.eval()(*inputs)
        if (hits := (logits[view.val].argmax(1) == view.labels[view.val]).sum()) > best[0]:
            best = hits, logits
    return best[1]


def training(datasets: list[elrdgl.Dataset]) -> None:
    print_row("module", "graph", "plain loop", "ours", "faster", "its accuracy", "ours")
    print_row("---", "---", *["--:"] * 5)
    torch.optim.Adam([torch.zeros(1)])  # its first use imports the compiler stack
    for name, model in MODELS.items():
        for dataset in datasets:
            view, logits = dataset.view(), []
            module = model(view.features.shape[1], view.num_classes)
            elrdgl.from_model(model, training={"epochs": 2}).fit(dataset)
            defense = elrdgl.from_model(model, training={"epochs": EPOCHS})
            plain = seconds(lambda: logits.append(plain_loop(module, view)))  # noqa: B023
            ours = seconds(lambda: logits.append(defense.fit(dataset).logits))  # noqa: B023
            scores = (f"{dataset.accuracy(each.argmax(1)):.1f}" for each in logits)
            print_row(
                name,
                dataset.name,
                f"{plain:.2f} s",
                f"{ours:.2f} s",
                f"{plain / ours:.1f}x",
                *scores,
            )


def attacks(dataset: elrdgl.Dataset, peer: str, budgets: list[float]) -> None:
    print_row("attack", "budget", "PyG", "ours", "faster", "PyG leaves", "we leave")
    print_row("---", *["--:"] * 6)
    view, module = dataset.view(), elrdgl.from_model(model_for).fit(dataset).model.module
    victim = elrdgl.from_trained(module, dataset)
    task = {"x": view.features, "edge_index": torch.stack(view.graph.edges()), "test": view.test}
    task |= {"y": torch.tensor(dataset.labels), "weights": module.state_dict()}
    for name in ("prbcd", "grbcd"):
        attack = elrdgl.get_attack(name, victim=victim, mode="evasion", knows_labels=True)
        attack.perturb(dataset, 1.5 / dataset.num_edges)
        for budget in budgets:
            with TemporaryDirectory() as folder:
                torch.save(
                    task | {"budget": attack.count(dataset, budget)}, Path(folder, "task.pt")
                )
                theirs = ask(peer, "peers.pyg_evasion", name, folder)["seconds"]
                edges = torch.load(Path(folder, "edges.pt"), weights_only=True)
            made = attack.perturb(dataset, budget)
            logits = module(view.features, edges), victim.predict(dataset.perturbed(made))
            times = f"{theirs:.1f} s", f"{made.seconds:.2f} s", f"{theirs / made.seconds:.0f}x"
            scores = (f"{dataset.accuracy(each.argmax(1)):.1f}" for each in logits)
            print_row(f"`{name}`", f"{budget:.0%}", *times, *scores)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("part", choices=["training", "attacks"])
    parser.add_argument("--peer", default=sys.executable, metavar="PYTHON", help="one that has PyG")
    parser.add_argument("--budgets", type=float, nargs="+", default=[0.05, 0.15])
    options = parser.parse_args()
    torch.set_num_threads(1)
    torch.manual_seed(0)
    cora = elrdgl.load("cora")
    if options.part == "attacks":
        return attacks(cora, options.peer, options.budgets)
    # Dense features, which leave us nothing to skip.
    noise = torch.randn(cora.num_nodes, 32) + torch.randn(7, 32)[cora.labels] / 2
    dense = elrdgl.load(
        cora.adjacency, labels=cora.labels, features=noise, name="cora, 32 dense features"
    )
    return training([cora, dense])


if __name__ == "__main__":
    main()
