"""Run every attack and defense on a device and on one CPU thread; compare accuracies and times.

Random numbers differ between devices, so accuracies agree only within noise. Exits with 1 if a
method fails or differs by more than the tolerance.
"""

import argparse
import sys
from dataclasses import replace

import loky
import torch

import elrdgl
from benchmarks.processes import ONE_THREAD, print_row, seconds
from elrdgl.registry import attack_class, registered

TOLERANCE = 5.0  # points of accuracy; three times as much on a targeted attack's few nodes
# The slowest are cut short.
PARAMS = {
    "pro_gnn": {"epochs": 30, "lr": 0.01},
    "pro_gnn_fs": {"epochs": 30, "lr": 0.01},
    "gpr_gnn_adversarial": {"epochs": 30},
    "meta_pgd": {"effort": 0.25},
    "worst_case": {"effort": 0.25},
}
WARM_UP = {"epochs": 4, "effort": 0.02}


def measure(name: str, graph: str, device: str) -> tuple[float, float]:
    """Seconds, and the accuracy of the defense or of a GCN after the attack."""
    dataset, made = elrdgl.load(graph), []
    get = elrdgl.get_defense if name in registered("defense") else elrdgl.get_attack
    method = get(name, **PARAMS.get(name, {}))
    short = replace(method, **{key: size for key, size in WARM_UP.items() if key in method.params})
    if isinstance(method, elrdgl.Defense):
        short.fit(dataset, device=device)
        elapsed = seconds(lambda: made.append(method.fit(dataset, device=device)))
        return elapsed, dataset.accuracy(made[0].predictions)
    short.perturb(dataset, 1 if method.targeted else 0.005, device=device)
    budget = 3 if method.targeted else 0.05
    elapsed = seconds(lambda: made.append(method.perturb(dataset, budget, device=device)))
    attacked = dataset.perturbed(made[0])
    fitted = elrdgl.get_defense("gcn").fit(attacked, device=device)
    return elapsed, dataset.accuracy(fitted.predictions[: dataset.num_nodes], made[0].targets)


def main() -> int:
    attacks = [name for name in registered("attack") if not attack_class(name).stored]
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("methods", nargs="*", default=[*registered("defense"), *attacks])
    parser.add_argument("--dataset", default="cora")
    parser.add_argument("--device", default="cuda")
    parser.add_argument("--jobs", type=int, default=1, help="processes for the CPU's column")
    options = parser.parse_args()
    if options.device == "cuda" and not torch.cuda.is_available():
        parser.error("this torch finds no GPU")
    pool, failures = loky.ProcessPoolExecutor(options.jobs, env=ONE_THREAD), 0
    on_cpu = [pool.submit(measure, name, options.dataset, "cpu") for name in options.methods]
    on_device: list[tuple[float, float] | Exception] = []
    for name in options.methods:
        try:
            on_device.append(measure(name, options.dataset, options.device))
        except Exception as error:  # report it, and go on to the next method
            on_device.append(error)
        print(name, on_device[-1], file=sys.stderr, flush=True)

    print_row("method", "cpu", options.device, "faster", "verdict")
    print_row("---", "--:", "--:", "--:", "---")
    for name, future, there in zip(options.methods, on_cpu, on_device, strict=True):
        here = future.exception() or future.result()
        if errors := [each for each in (here, there) if isinstance(each, Exception)]:
            failures += 1
            print_row(name, "", "", "", f"{type(errors[0]).__name__}: {errors[0]}")
            continue
        targeted = name in attacks and elrdgl.get_attack(name).targeted
        agrees = abs(here[1] - there[1]) <= TOLERANCE * (3 if targeted else 1)
        failures += not agrees
        cells = (f"{time:.2f} s, {score:.1f}%" for time, score in (here, there))
        print_row(f"`{name}`", *cells, f"{here[0] / there[0]:.1f}x", "ok" if agrees else "differs")
    return int(failures > 0)


if __name__ == "__main__":
    sys.exit(main())
