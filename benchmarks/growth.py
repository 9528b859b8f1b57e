"""How the time and memory of each linear method grow with ten times the graph; prints Markdown.

Each does the same few epochs or steps at both sizes, on all cores. Memory is the peak above that of
a process which has only run the method on a tiny graph.
"""

import argparse
import sys
from typing import Any

import elrdgl
from benchmarks.processes import answer, ask, peak_gb, print_row, seconds

TRAINED = "gcn", "mlp", "gat", "sage", "appnp", "rgcn", "gcn_jaccard", "gnn_guard", "elastic_gnn"
DEFENSES: dict[str, dict[str, Any]] = {
    **{name: {"epochs": 10} for name in (*TRAINED, "grand", "rung")},
    "edge_free": {},
}
ATTACKS = "random", "dice"


def measure(method: str, nodes: int) -> dict[str, float]:
    def run(dataset: elrdgl.Dataset) -> object:
        if method in ATTACKS:
            return elrdgl.get_attack(method).perturb(dataset, 0.05)
        return elrdgl.get_defense(method, **DEFENSES[method]).fit(dataset)

    run(elrdgl.load("synthetic"))
    base, dataset = peak_gb(), elrdgl.load(elrdgl.Synthetic(nodes=nodes))
    return {"seconds": seconds(lambda: run(dataset)), "added": peak_gb() - base}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("nodes", nargs="?", type=int, default=30_000, help="of the smaller graph")
    parser.add_argument("--only-measure", help=argparse.SUPPRESS)
    options = parser.parse_args()
    if options.only_measure:
        answer(**measure(options.only_measure, options.nodes))
        return
    print_row("method", "seconds", "times", "GB", "times")
    print_row("---", *["--:"] * 4)
    for method in (*DEFENSES, *ATTACKS):
        small, large = (
            ask(sys.executable, "growth", size, "--only-measure", method, one_thread=False)
            for size in (options.nodes, 10 * options.nodes)
        )
        pairs = ((large[key], large[key] / small[key]) for key in ("seconds", "added"))
        print_row(f"`{method}`", *(f"{figure:.1f}" for pair in pairs for figure in pair))


if __name__ == "__main__":
    main()
