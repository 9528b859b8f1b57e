"""A grid's own cost beside that of its fits, and what a second worker gains; prints Markdown."""

import argparse
from pathlib import Path
from tempfile import TemporaryDirectory

import pandas as pd

from benchmarks.processes import command, print_row


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("grid", nargs="?", default="yaml/table1.yaml")
    parser.add_argument("--only", default="dataset=citeseer,budget=0,0.25")
    options = parser.parse_args()
    print_row("workers", "fits", "whole command", "in fits and attacks", "overhead", "speed-up")
    print_row(*["--:"] * 6)
    walls = []
    for jobs in (1, 2):
        with TemporaryDirectory() as name:
            flags = "--only", options.only, "--jobs", jobs
            walls.append(command(Path(name), "grid", Path(options.grid).resolve(), *flags))
            rows = pd.read_csv(Path(name, "out/results.csv")).query("status == 'ok'")
        attacks = rows.drop_duplicates(["dataset", "attack", "budget", "attack_seed"])
        work = rows.fit_seconds.sum() + attacks.attack_seconds.sum()
        times = f"{walls[-1]:.1f} s", f"{work:.1f} s"
        print_row(
            jobs,
            len(rows),
            *times,
            f"{jobs * walls[-1] / work - 1:.1%}",
            f"{walls[0] / walls[-1]:.2f}x",
        )


if __name__ == "__main__":
    main()
