"""Time and peak memory against the size of the graph, on all cores; prints Markdown and plots."""

import argparse
import sys
from dataclasses import replace
from pathlib import Path

from matplotlib.figure import Figure

import elrdgl
from benchmarks.processes import answer, ask, print_row, seconds

METHODS = "elr_gnn", "elr_plus", "prbcd"


def measure(method: str, graph: str) -> float:
    dataset = elrdgl.load(elrdgl.Synthetic(nodes=int(graph)) if graph.isdigit() else graph)
    if method == "prbcd":
        return seconds(lambda: elrdgl.get_attack(method).perturb(dataset, 0.05))
    defense = elrdgl.get_defense(method)
    if method == "elr_gnn":
        replace(defense, epochs=3).fit(elrdgl.load("synthetic"))  # compiles the kernels
    return seconds(lambda: defense.fit(dataset))


def plot(results: dict[tuple[str, str], dict], path: Path) -> None:
    figure = Figure((8, 3.2), layout="constrained")
    for axes, key, label in zip(
        figure.subplots(1, 2), ("seconds", "gb"), ("seconds", "peak GB"), strict=True
    ):
        for method in METHODS:
            points = {
                int(graph): r[key]
                for (name, graph), r in results.items()
                if name == method and graph.isdigit()
            }
            axes.loglog(list(points), list(points.values()), "o-", label=method)
        axes.set(xlabel="nodes (6 edges each)", ylabel=label)
        axes.grid(alpha=0.25)
    axes.legend(frameon=False)
    figure.savefig(path, dpi=130)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    default = ["pubmed", "2500", "10000", "50000", "250000"]
    parser.add_argument(
        "graphs", nargs="*", default=default, help="dataset names, or numbers of nodes"
    )
    parser.add_argument("--plot", type=Path, metavar="FILE")
    parser.add_argument("--only-measure", choices=METHODS, help=argparse.SUPPRESS)
    options = parser.parse_args()
    if options.only_measure:
        answer(seconds=measure(options.only_measure, *options.graphs))
        return
    print_row("graph", *(f"`{method}`" for method in METHODS))
    print_row("---", *["--:"] * len(METHODS))
    results = {}
    for graph in options.graphs:
        for method in METHODS:
            results[method, graph] = ask(
                sys.executable, "scale", graph, "--only-measure", method, one_thread=False
            )
        print_row(
            graph,
            *(
                "{seconds:.1f} s, {gb:.1f} GB".format(**results[method, graph])
                for method in METHODS
            ),
        )
    if options.plot:
        plot(results, options.plot)


if __name__ == "__main__":
    main()
