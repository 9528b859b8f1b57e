"""Time each method on one thread, beside the fastest peer that has it, and print Markdown."""

import argparse
import sys
from functools import cache
from typing import NamedTuple

from benchmarks.processes import ask, print_row

D, P, G = "DeepRobust", "PyG", "GreatX"
BOTH = "cora", "citeseer"


class Case(NamedTuple):
    unit: str
    peers: tuple[str, ...] = ()
    datasets: tuple[str, ...] = ("cora",)
    theirs: str | None = None  # the peers' name for it, if that is another
    rounds: int = 1  # in which we and the fastest peer take turns; the best time of each counts


WITHOUT_PEER = "elr_plus", "edge_free", "grand", "rung", "soft_median", "garnet"
CASES = {
    "elr_gnn": Case("epoch", ("dense",), (*BOTH, "polblogs"), rounds=2),
    **dict.fromkeys(("gcn", "gat"), Case("fit", (D, P, G), BOTH, rounds=2)),
    **dict.fromkeys(("mlp", "appnp"), Case("fit", (P, G), BOTH)),
    "sage": Case("fit", (P,), BOTH),
    **dict.fromkeys(("rgcn", "gcn_jaccard", "gcn_svd", "simp_gcn"), Case("fit", (D, G))),
    **dict.fromkeys(("elastic_gnn", "gnn_guard"), Case("fit", (G,))),
    **dict.fromkeys(("pro_gnn", "pro_gnn_approximate"), Case("epoch", (D,), theirs="pro_gnn")),
    **dict.fromkeys((*WITHOUT_PEER, "adversarial_training", "gpr_gnn_adversarial"), Case("fit")),
    "mettack": Case("flip", (D, G), ("cora", "pubmed")),
    "mettack_approximate": Case("flip", (D,)),
    "nettack": Case("target", (D, G)),
    "integrated_gradients": Case("target"),
    "random": Case("attack", (D, G)),
    **dict.fromkeys(("dice", "dice_with_labels"), Case("attack", (D, G), theirs="dice")),
    **dict.fromkeys(("pgd", "minmax"), Case("step", (D, G))),
    "prbcd": Case("step"),
}


def duration(result: dict) -> str:
    seconds = result["seconds"]
    return f"{seconds:.3g} s" if seconds >= 1 else f"{1000 * seconds:.3g} ms"


def faster(*results: dict) -> dict:
    return min(results, key=lambda result: result["seconds"])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "cases", nargs="*", metavar="CASE", help=f"default: all of {', '.join(CASES)}"
    )
    parser.add_argument("--peer", metavar="PYTHON", help="an interpreter that has all three peers")
    options = parser.parse_args()
    if unknown := set(options.cases) - set(CASES):
        parser.error(f"unknown cases: {', '.join(unknown)}")

    @cache
    def other(peer: str, case: str, dataset: str, turn: int = 0) -> dict | None:
        if peer == "dense":
            return ask(sys.executable, "ours", "elr_gnn_dense", dataset)
        # Their mettack needs more than 16 GB on PubMed.
        can_run = options.peer and dataset in BOTH
        return ask(options.peer, f"peers.{peer.lower()}", case, dataset) if can_run else None

    print_row("method", "graph", "per", "ours", "fastest peer", "faster", "the others", "our GB")
    print_row(*["---"] * 3, *["--:"] * 5)
    for name in options.cases or CASES:
        case = CASES[name]
        for dataset in case.datasets:
            ours = ask(sys.executable, "ours", name, dataset)
            timed = {p: t for p in case.peers if (t := other(p, case.theirs or name, dataset))}
            ranked = sorted(timed, key=lambda peer: timed[peer]["seconds"])
            for turn in range(1, case.rounds if ranked else 1):
                ours = faster(ours, ask(sys.executable, "ours", name, dataset))
                again = other(ranked[0], case.theirs or name, dataset, turn)
                timed[ranked[0]] = faster(timed[ranked[0]], again)
            first, *rest = [f"{peer} {duration(timed[peer])}" for peer in ranked] or [""]
            ratio = f"{timed[ranked[0]]['seconds'] / ours['seconds']:,.1f}x" if ranked else ""
            cells = duration(ours), first, ratio, ", ".join(rest), f"{ours['gb']:.2f}"
            print_row(f"`{name}`", dataset, case.unit, *cells)


if __name__ == "__main__":
    main()
