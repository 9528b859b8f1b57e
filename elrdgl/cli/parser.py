"""Every command's options."""

from argparse import ArgumentParser, ArgumentTypeError
from pathlib import Path

from elrdgl import __version__


def _count(text: str) -> int:
    if not text.isdecimal() or int(text) < 1:
        raise ArgumentTypeError(f"'{text}' is not a whole number above 0")
    return int(text)


def _add_machine(parser: ArgumentParser) -> None:
    add = parser.add_argument
    add("--data", type=Path, metavar="DIR", help="published files (default: $ELRDGL_DATA)")
    add("--device", choices=["auto", "cpu", "cuda"], default="auto", help="default: CUDA if present")


def _add_workers(parser: ArgumentParser) -> None:
    _add_machine(parser)
    add = parser.add_argument
    add("--jobs", type=_count, metavar="N", help="workers (default: one per core, or per GPU)")
    add("--only", metavar="KEY=VALUE,...", help="a part of it, such as dataset=cora,defense=GCN")
    add("--scheduler", metavar="ADDRESS", help="run on a Dask cluster")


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
    tune.add_argument("file", type=Path, metavar="SEARCH.yaml", help="a grid with a 'search' section")
    tune.add_argument("--out", type=Path, metavar="FILE", help="default: results/SEARCH/settings.yaml")
    tune.add_argument("--trials", type=_count, metavar="N", help="per search, in place of the file's")
    _add_workers(tune)

    command("list", "show the attacks, defenses and datasets, with their parameters")
    return parser
