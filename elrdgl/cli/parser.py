"""Every command's options."""

from argparse import ArgumentParser, ArgumentTypeError, BooleanOptionalAction
from pathlib import Path
from typing import Any

from elrdgl import __version__


def _count(text: str) -> int:
    if not text.isdecimal() or int(text) < 1:
        raise ArgumentTypeError(f"'{text}' is not a whole number above 0")
    return int(text)


def _add_machine(parser: ArgumentParser) -> None:
    add = parser.add_argument
    add("--data", type=Path, metavar="DIR", help="published files (default: $ELRDGL_DATA)")
    add(
        "--device", choices=["auto", "cpu", "cuda"], default="auto", help="default: CUDA if present"
    )


def _add_workers(parser: ArgumentParser) -> None:
    _add_machine(parser)
    add = parser.add_argument
    add("--jobs", type=_count, metavar="N", help="workers (default: one per core, or per GPU)")
    add("--only", metavar="KEY=VALUE,...", help="a part of it, such as dataset=cora,defense=GCN")
    add("--scheduler", metavar="ADDRESS", help="run on a Dask cluster")


def _shares(text: str) -> list[float]:
    try:
        shares = sorted({float(part) for part in text.split(",")} - {0})
    except ValueError:
        shares = []
    if not shares or not 0 < shares[0] <= shares[-1] <= 1:
        raise ArgumentTypeError(f"'{text}' is not a list of shares. Write 0.05,0.15 for 5% and 15%")
    return shares


def _add_model(parser: ArgumentParser, choice: Any, purpose: str) -> None:
    """``choice`` adds to the group that ``--model`` is an alternative in."""
    choice("--model", metavar="MODULE:CLASS", help=f"your own DGL or PyG module, {purpose}")
    add = parser.add_argument_group("with --model").add_argument
    add("--transform", metavar="NAME", help="jaccard, svd, low_rank, trust, or MODULE:CLASS")
    pairs: dict[str, Any] = {"action": "append", "default": [], "metavar": "KEY=VALUE"}
    add("--model-param", **pairs, help="an argument of its class")
    add("--transform-param", **pairs, help="one of the transform")
    add("--training", **pairs, help="lr, weight_decay, epochs or patience")
    add("--self-loops", action=BooleanOptionalAction, help="default: for DGL, and not for PyG")


def add_graph(parser: ArgumentParser) -> None:
    """A graph, its features and its columns: what ``inputs.unlabelled_dataset`` reads."""
    source = parser.add_mutually_exclusive_group(required=True).add_argument
    file: dict[str, Any] = {"type": Path, "metavar": "FILE"}
    source("--edges", dest="source", **file, help="an edge list, or an adjacency matrix")
    source("--graph", dest="source", **file, help="GraphML, GML, .mtx, .npz, .npy or OGB's folder")
    source("--dataset", dest="source", metavar="NAME", help="a built-in dataset, such as cora")
    source("input", nargs="?", metavar="INPUT", help="any of these three")
    add = parser.add_argument
    add("--features", **file, help="a wide table, triples, JSON lists or an array")
    add("--weighted", action=BooleanOptionalAction, help="use or ignore edge weights")
    add("--largest-component", action="store_true", help="drop the nodes outside it")

    add = parser.add_argument_group(
        "columns", "Each is a name or a number from 1. By default they are chosen on the evidence."
    ).add_argument
    add("--source-column", metavar="C", help="one end of an edge")
    add("--target-column", metavar="C", help="its other end")
    add("--weight-column", metavar="C", help="its weight")
    add("--id-column", metavar="C", help="the node ids in the tables of labels and features")
    add("--feature-columns", metavar="A,B", help="use only these as features")
    add("--ignore-columns", metavar="A,B", help="do not use these")
    add("--bipartite", action=BooleanOptionalAction, help="keep the ids of the two ends apart")


def add_labelled_graph(parser: ArgumentParser) -> None:
    """With labels and a split too: what ``inputs.dataset`` reads."""
    add_graph(parser)
    add = parser.add_argument_group("labels").add_argument
    add(
        "--labels",
        type=Path,
        metavar="FILE",
        help="node ids and their classes; most may be missing",
    )
    add("--label-attribute", metavar="NAME", help="the column or node attribute with the labels")
    add("--unlabelled", metavar="TEXT", help="what marks a missing label, beside an empty cell")
    add(
        "--split", metavar="FILE|SEED", help="a JSON file of node lists, or the seed of a new split"
    )


def _add_method(parser: ArgumentParser) -> None:
    add = parser.add_argument
    add("--param", action="append", default=[], metavar="KEY=VALUE", help="see: elrdgl list")
    add("--seed", type=int, default=0)
    add("--out", type=Path, required=True, metavar="DIR")
    _add_machine(parser)


def build_parser() -> ArgumentParser:
    parser = ArgumentParser(
        prog="elrdgl",
        description="Attack and defend graph neural networks.",
        epilog="Exit status: 0 done, 1 some cells failed, 2 bad input.",
    )
    parser.add_argument("--version", action="version", version=__version__)
    commands = parser.add_subparsers(dest="command", required=True)

    def command(name: str, purpose: str) -> ArgumentParser:
        return commands.add_parser(name, help=purpose, description=f"{purpose.capitalize()}.")

    grid = command("grid", "run every attack against every defense, and report")
    grid.add_argument("file", type=Path, metavar="GRID.yaml", help="such as yaml/quickstart.yaml")
    grid.add_argument("--out", type=Path, metavar="DIR", help="default: results/GRID")
    grid.add_argument("--dry-run", action="store_true", help="check it and count the work left")
    _add_workers(grid)

    tune = command("tune", "search for a defense's settings on validation accuracy")
    tune.add_argument(
        "file", type=Path, metavar="SEARCH.yaml", help="a grid with a 'search' section"
    )
    tune.add_argument(
        "--out", type=Path, metavar="FILE", help="default: results/SEARCH/settings.yaml"
    )
    tune.add_argument(
        "--trials", type=_count, metavar="N", help="per search, in place of the file's"
    )
    _add_workers(tune)

    attack = command("attack", "poison one graph")
    add_labelled_graph(attack)
    attack.add_argument("--attack", default="mettack", metavar="NAME", help="default: mettack")
    attack.add_argument(
        "--budget", type=float, help="a share of what it changes (0.05), or flips per target (5)"
    )
    victim = attack.add_mutually_exclusive_group().add_argument
    victim("--defense", metavar="NAME", help="the victim, for an attack that takes one")
    _add_model(attack, victim, "as the victim")
    _add_method(attack)

    defend = command("defend", "predict labels on one graph, and audit its labels and edges")
    add_labelled_graph(defend)
    choice = defend.add_mutually_exclusive_group().add_argument
    choice("--defense", default="elr_plus", metavar="NAME", help="default: elr_plus")
    _add_model(defend, choice, "in place of a defense")
    add = defend.add_argument
    add("--folds", type=_count, metavar="N", help="of the cross-validation (default: 5 or 10)")
    add("--nodes", nargs="+", default=[], metavar="ID", help="say how fragile these are, too")
    add(
        "--balance",
        action=BooleanOptionalAction,
        default=True,
        help="lean towards rare classes (default), or aim at accuracy alone",
    )
    _add_method(defend)

    evaluate = command("evaluate", "say how robust one model is, under the strongest attacks")
    add_labelled_graph(evaluate)
    choice, add = (
        evaluate.add_mutually_exclusive_group(required=True).add_argument,
        evaluate.add_argument,
    )
    choice("--defense", metavar="NAME", help="such as gcn, or MODULE:CLASS")
    _add_model(evaluate, choice, "in place of a defense")
    add("--param", action="append", default=[], metavar="KEY=VALUE", help="see: elrdgl list")
    add("--budgets", type=_shares, default=[0.05, 0.15], metavar="A,B", help="default: 0.05,0.15")
    add(
        "--threats",
        default="edges",
        metavar="A,B",
        help="of edges (default), nodes, features, labels",
    )
    add("--effort", type=float, default=1.0, metavar="X", help="a factor on the attacks' steps")
    add("--out", type=Path, required=True, metavar="DIR")
    add("--dry-run", action="store_true", help="check it and count the work left")
    _add_workers(evaluate)

    predict = command("predict", "predict labels on a graph with a saved model")
    add = predict.add_argument
    add("--fitted", type=Path, required=True, metavar="FILE", help="a model.npz from defend")
    add_graph(predict)
    add("--model", metavar="MODULE:CLASS", help="your own class, if it was fitted with one")
    add("--transform", metavar="MODULE:CLASS", help="likewise")
    add("--out", type=Path, required=True, metavar="DIR")
    add("--data", type=Path, metavar="DIR", help="published files (default: $ELRDGL_DATA)")

    names = command("list", "show the attacks, defenses and datasets, with their parameters")
    names.add_argument("name", nargs="?", metavar="NAME", help="explain one, such as elr_gnn")
    return parser
