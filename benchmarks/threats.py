"""Injected nodes and flipped features on Cora, beside GreatX: the same GCN, budget and labels.

Times are CPU seconds on one thread. The peer's Python needs torch, torch-geometric and greatx.
"""

import argparse
from pathlib import Path
from tempfile import TemporaryDirectory
from time import process_time

import torch
from torch_geometric.nn import GCN

import elrdgl
from benchmarks.processes import ask, print_row

HIDDEN, DEGREE = 16, 20
CASES = {"node_injection": (0.025, {"degree": DEGREE}), "feature_flips": (0.05, {})}


def as_pyg(fitted: elrdgl.Fitted) -> GCN:
    layers = [*fitted.model.children()]
    model = GCN(len(layers[0].weight), HIDDEN, 2, fitted.logits.shape[1]).eval()
    for theirs, ours in zip(model.convs, layers, strict=True):
        theirs.load_state_dict({"lin.weight": ours.weight.T, "bias": ours.bias})
    return model


def compare(name: str, peer: str, efforts: list[float]) -> None:
    dataset, (budget, params) = elrdgl.load("cora"), CASES[name]
    fitted, view = elrdgl.get_defense("gcn", hidden=HIDDEN).fit(dataset), dataset.view()
    model, edges = as_pyg(fitted), torch.stack(view.graph.edges())
    torch.testing.assert_close(model(view.features, edges), fitted.logits, atol=1e-4, rtol=1e-4)
    params = params | {"victim": fitted, "mode": "evasion", "knows_labels": True}

    def row(who: str, elapsed: float, logits: torch.Tensor) -> None:
        print_row(name, who, f"{elapsed:.3g}", f"{dataset.accuracy(logits.argmax(1)):.1f}")

    row("none", 0, fitted.logits)
    elrdgl.get_attack(name, effort=0.02, **params).perturb(dataset, budget)  # compiles the kernels
    for effort in efforts:
        attack = elrdgl.get_attack(name, effort=effort, **params)
        started, made = process_time(), attack.perturb(dataset, budget)
        row(
            f"ours, effort {effort:g}",
            process_time() - started,
            fitted.predict(dataset.perturbed(made)),
        )
    with TemporaryDirectory() as folder:
        task = {
            "x": view.features,
            "edge_index": edges,
            "y": torch.tensor(dataset.labels),
            "test": view.test,
            "weights": model.state_dict(),
            "hidden": HIDDEN,
            "count": attack.count(dataset, budget),
            "degree": DEGREE,
            "words": round(dataset.features.nnz / dataset.num_nodes),
        }
        torch.save(task, Path(folder, "task.pt"))
        elapsed = ask(peer, "peers.greatx_threats", name, folder)["seconds"]
        attacked = torch.load(Path(folder, "attacked.pt"), weights_only=True)
    row("GreatX", elapsed, model(*attacked))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("attacks", nargs="*", default=[*CASES])
    parser.add_argument("--peer", required=True, metavar="PYTHON")
    parser.add_argument("--efforts", type=float, nargs="+", default=[0.05, 0.2, 1])
    options = parser.parse_args()
    torch.set_num_threads(1)
    print_row("attack", "by", "seconds", "accuracy")
    print_row("---", "---", "--:", "--:")
    for name in options.attacks:
        compare(name, options.peer, options.efforts)


if __name__ == "__main__":
    main()
