"""Injected nodes and flipped features on Cora, beside GreatX: the same GCN, budget and labels.

The peer's Python needs torch, torch-geometric and greatx, and must find this folder's parent.
"""

import argparse
from pathlib import Path
from tempfile import TemporaryDirectory

import torch
from torch_geometric.nn import GCN

import elrdgl
from benchmarks.processes import ask, print_row

HIDDEN, DEGREE = 16, 20
CASES = {"node_injection": (0.025, {"degree": DEGREE}), "feature_flips": (0.05, {})}


def compare(name: str, peer: str, efforts: list[float]) -> None:
    dataset, (budget, params) = elrdgl.load("cora"), CASES[name]
    fitted = elrdgl.from_model(lambda i, o: GCN(i, HIDDEN, 2, o, dropout=0.5)).fit(dataset)
    view, model = dataset.view(), fitted.model.module
    params = params | {"victim": fitted, "mode": "evasion", "knows_labels": True}

    def row(who: str, elapsed: float, logits: torch.Tensor) -> None:
        print_row(name, who, f"{elapsed:.2f}", f"{dataset.accuracy(logits.argmax(1)):.1f}")

    row("none", 0, fitted.logits)
    elrdgl.get_attack(name, effort=0.02, **params).perturb(dataset, budget)  # compiles the kernels
    for effort in efforts:
        attack = elrdgl.get_attack(name, effort=effort, **params)
        made = attack.perturb(dataset, budget)
        row(f"ours, effort {effort:g}", made.seconds, fitted.predict(dataset.perturbed(made)))
    with TemporaryDirectory() as folder:
        task = {
            "x": view.features,
            "edge_index": torch.stack(view.graph.edges()),
            "y": torch.tensor(dataset.labels),
            "test": view.test,
            "weights": model.state_dict(),
            "hidden": HIDDEN,
            "count": attack.count(dataset, budget),
            "degree": DEGREE,
            "words": round(dataset.features.nnz / dataset.num_nodes),
        }
        torch.save(task, Path(folder, "task.pt"))
        elapsed = ask(peer, "greatx_peer", name, folder)["seconds"]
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
