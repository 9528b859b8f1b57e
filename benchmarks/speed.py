"""Time each method on one thread, beside DeepRobust or a dense reference, and print Markdown."""

import argparse
import sys
from functools import cache

from benchmarks.processes import ask, print_row

BOTH = "cora", "citeseer"
# Our case: its unit, its datasets, and the peer's case if there is one.
CASES = {
    "elr_gnn": ("epoch", ("cora",), "dense"),
    **{
        name: ("fit", BOTH, name)
        for name in ("gcn", "gat", "rgcn", "gcn_jaccard", "gcn_svd", "simp_gcn")
    },
    "pro_gnn": ("epoch", BOTH, "pro_gnn"),
    "pro_gnn_approximate": ("epoch", BOTH, "pro_gnn"),
    **dict.fromkeys(("elr_plus", "elastic_gnn", "gnn_guard"), ("fit", ("cora",), None)),
    "adversarial_training": ("fit", ("cora",), None),
    "mettack": ("flip", ("cora", "pubmed"), "mettack"),
    "mettack_approximate": ("flip", ("cora",), "mettack_approximate"),
    "nettack": ("target", ("cora",), "nettack"),
    **{name: ("attack", ("cora",), name) for name in ("random", "dice")},
    "dice_with_labels": ("attack", ("cora",), "dice"),
    **{name: ("step", ("cora",), name) for name in ("pgd", "minmax")},
    "prbcd": ("step", ("cora",), None),
    "integrated_gradients": ("target", ("cora",), None),
}


def duration(result: dict) -> str:
    seconds = result["seconds"]
    return f"{seconds:.3g} s" if seconds >= 1 else f"{1000 * seconds:.3g} ms"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "cases", nargs="*", metavar="CASE", help=f"default: all of {', '.join(CASES)}"
    )
    parser.add_argument("--peer", metavar="PYTHON", help="an interpreter that has DeepRobust")
    options = parser.parse_args()
    if unknown := set(options.cases) - set(CASES):
        parser.error(f"unknown cases: {', '.join(unknown)}")

    @cache
    def other(case: str | None, dataset: str) -> dict | None:
        if case == "dense":
            return ask(sys.executable, "ours", "elr_gnn_dense", dataset)
        # DeepRobust's mettack needs more than 16 GB on PubMed.
        return (
            ask(options.peer, "peer", case, dataset)
            if case and options.peer and dataset in BOTH
            else None
        )

    print_row("method", "graph", "per", "ours", "peer", "faster", "our GB", "peer GB")
    print_row(*["---"] * 3, *["--:"] * 5)
    for case in options.cases or CASES:
        unit, datasets, peer_case = CASES[case]
        for dataset in datasets:
            ours, peer = ask(sys.executable, "ours", case, dataset), other(peer_case, dataset)
            versus = (
                (duration(peer), f"{peer['seconds'] / ours['seconds']:.1f}x") if peer else ("", "")
            )
            memory = f"{ours['gb']:.2f}", f"{peer['gb']:.2f}" if peer else ""
            print_row(f"`{case}`", dataset, unit, duration(ours), *versus, *memory)


if __name__ == "__main__":
    main()
