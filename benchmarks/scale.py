"""Time and peak memory against the size of the graph, on all cores; prints Markdown and plots.

Each method has its defaults. The accuracy is the defense's on the clean graph; for ``prbcd``, that of a
GCN which it has poisoned at 5%.
"""

import argparse
import sys
from pathlib import Path
from typing import Any

from matplotlib.figure import Figure
from matplotlib.ticker import LogLocator

import elrdgl
from benchmarks.processes import answer, ask, print_row, seconds

METHODS = "gcn", "elr_gnn", "elr_plus", "prbcd"


def measure(method: str, graph: str) -> dict[str, Any]:
    dataset = elrdgl.load(elrdgl.Synthetic(nodes=int(graph)) if graph.isdigit() else graph)
    made: list[Any] = []
    if method == "prbcd":
        elapsed = seconds(lambda: made.append(elrdgl.get_attack(method).perturb(dataset, 0.05)))
        made.append(elrdgl.get_defense("gcn").fit(dataset.perturbed(made[0])))
    else:
        elapsed = seconds(lambda: made.append(elrdgl.get_defense(method).fit(dataset)))
    return {"seconds": elapsed, "accuracy": dataset.accuracy(made[-1].predictions)}


def plot(results: dict[tuple[str, str], dict], path: Path) -> None:
    figure = Figure((8, 3.2), layout="constrained")
    sizes = sorted({int(graph) for _, graph in results if graph.isdigit()})
    for axes, key, label in zip(
        figure.subplots(1, 2), ("seconds", "gb"), ("seconds", "peak GB"), strict=True
    ):
        for method in METHODS:
            axes.loglog(sizes, [results[method, str(n)][key] for n in sizes], "o-", label=method)
        axes.set(xlabel="nodes (6 edges each)", ylabel=label)
        axes.set_xticks(sizes, [f"{size:,}" for size in sizes])
        axes.minorticks_off()
        axes.yaxis.set_major_locator(LogLocator(subs=(1, 2, 5) if key == "gb" else (1,)))
        axes.yaxis.set_major_formatter("{x:,g}")
        axes.grid(alpha=0.25)
    axes.legend(frameon=False)
    figure.savefig(path, dpi=130)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    default = ["10000", "100000", "1000000"]
    parser.add_argument(
        "graphs", nargs="*", default=default, help="dataset names, or numbers of nodes"
    )
    parser.add_argument("--plot", type=Path, metavar="FILE")
    parser.add_argument("--only-measure", choices=METHODS, help=argparse.SUPPRESS)
    options = parser.parse_args()
    if options.only_measure:
        answer(**measure(options.only_measure, *options.graphs))
        return
    print_row("graph", *(f"`{method}`" for method in METHODS))
    print_row("---", *["--:"] * len(METHODS))
    results, cell = {}, "{seconds:,.1f} s, {gb:.2f} GB, {accuracy:.1f}%"
    for graph in options.graphs:
        for method in METHODS:
            results[method, graph] = ask(
                sys.executable, "scale", graph, "--only-measure", method, one_thread=False
            )
        print_row(graph, *(cell.format(**results[method, graph]) for method in METHODS))
    if options.plot:
        plot(results, options.plot)


if __name__ == "__main__":
    main()
