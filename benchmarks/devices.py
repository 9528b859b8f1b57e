"""Run every attack and defense on a device and on the CPU; compare accuracies and times.

Random numbers differ between devices, so accuracies agree only within noise. Exits with 1 if a
method fails or differs by more than the tolerance.
"""

import argparse
import sys
from dataclasses import replace

import torch

import elrdgl
from benchmarks.processes import print_row, seconds
from elrdgl.registry import attack_class, registered

TOLERANCE = 5.0  # points of accuracy; three times as much on a targeted attack's few nodes
PRO_GNN = {"epochs": 30, "lr": 0.01}


def run(
    method: elrdgl.Attack | elrdgl.Defense, dataset: elrdgl.Dataset, device: str
) -> tuple[float, float]:
    """Seconds, and the accuracy of the defense or of a GCN after the attack."""
    made = []
    if isinstance(method, elrdgl.Defense):
        (replace(method, epochs=2) if "epochs" in method.params else method).fit(
            dataset, device=device
        )
        elapsed = seconds(lambda: made.append(method.fit(dataset, device=device)))
        return elapsed, dataset.accuracy(made[0].predictions)
    budget = 3 if method.targeted else 0.05
    elapsed = seconds(lambda: made.append(method.perturb(dataset, budget, device=device)))
    fitted = elrdgl.get_defense("gcn").fit(dataset.perturbed(made[0]))
    return elapsed, dataset.accuracy(fitted.predictions, made[0].targets)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--dataset", default="cora")
    parser.add_argument("--device", default="cuda")
    options = parser.parse_args()
    if options.device == "cuda" and not torch.cuda.is_available():
        parser.error("this torch finds no GPU")
    dataset, failures = elrdgl.load(options.dataset), 0
    methods = {
        name: elrdgl.get_attack(name)
        for name in registered("attack")
        if not attack_class(name).stored
    }
    for name in registered("defense"):
        methods[name] = elrdgl.get_defense(name, **(PRO_GNN if name.startswith("pro_gnn") else {}))
    print_row("method", "cpu", options.device, "verdict")
    print_row("---", "--:", "--:", "---")
    for name, method in methods.items():
        try:
            results = [run(method, dataset, device) for device in ("cpu", options.device)]
        except Exception as error:  # report it, and go on to the next method
            failures += 1
            print_row(name, "", "", f"{type(error).__name__}: {error}")
            continue
        agrees = abs(results[0][1] - results[1][1]) <= TOLERANCE * (
            1 + 2 * getattr(method, "targeted", 0)
        )
        failures += not agrees
        print_row(
            name,
            *(f"{time:.2f} s, {score:.1f}%" for time, score in results),
            "ok" if agrees else "differs",
        )
    return int(failures > 0)


if __name__ == "__main__":
    sys.exit(main())
