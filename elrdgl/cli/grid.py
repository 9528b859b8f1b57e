"""``elrdgl grid``."""

import sys
from argparse import Namespace
from collections import Counter
from contextlib import closing
from pathlib import Path

from elrdgl import yamlfile
from elrdgl.cli import FAILED, machine
from elrdgl.cli.display import Bars, show
from elrdgl.grid.plan import Plan, make_plan
from elrdgl.grid.results import report, resolved
from elrdgl.grid.runner import Result, Runner
from elrdgl.grid.schema import GridFile, parse
from elrdgl.grid.workers import Failure, Workers
from elrdgl.paths import own_or_shipped, prepare_folder, write_text
from elrdgl.report.files import write_page, write_tables
from elrdgl.report.tables import tables

_FAILURES_SHOWN = 5


def run(options: Namespace) -> int:
    path = own_or_shipped(options.file)
    file = parse(path, GridFile)
    plan = make_plan(path, file, machine.data(options), machine.device(options), options.only)
    runner = Runner(machine.store())
    runner.add(plan.cells)
    results = runner.take()
    print(
        f"{path.name}: {len(plan.cells):,} cells on {plan.device}; "
        f"{len(plan.cells) - len(results):,} to run.",
        flush=True,
    )
    if options.dry_run:
        for dataset in dict.fromkeys(cell.poisoning.dataset for cell in plan.cells):
            print(dataset)
        return 0

    out = options.out or Path("results", path.stem)
    prepare_folder(out)
    try:
        if runner.queued:
            with closing(machine.workers(options)) as workers:
                _run_cells(plan, runner, workers, results, out)
    finally:
        if results:
            write_text(out / "config.yaml", yamlfile.dump(resolved(plan)))
            write_tables(summary := report(plan, results), out)
    for table in tables(summary, quoted=False):
        show(table)
    write_page(summary, out)
    print(f"Wrote results.csv, tables.md, tables.tex, report.html and config.yaml in {out}")
    return FAILED if _report_failures(results, out) else 0


def _run_cells(
    plan: Plan, runner: Runner, workers: Workers, results: list[Result], out: Path
) -> None:
    done = {result.cell for result in results}
    left_in_turn = Counter(cell.turn for cell in plan.cells if cell not in done)
    with Bars() as bars:
        for finished in runner.run(workers):
            results += finished
            for result in finished:
                left_in_turn[result.cell.turn] -= 1
                if not left_in_turn[result.cell.turn] and left_in_turn.total():
                    write_tables(report(plan, results), out)
                    bars.console.print(f"Seed {result.cell.seed} is done: {out / 'tables.md'}")
            bars.keep_only({"cells", *runner.running})
            left = runner.seconds_left(workers.capacity)
            bars.update("cells", "cells", len(results), len(plan.cells), left)
            for ticket, unit, steps, total in workers.news():
                if job := runner.running.get(ticket):
                    bars.update(ticket, f"{job.title}: {unit}", steps, total)


def _report_failures(results: list[Result], out: Path) -> bool:
    failures = {
        f"{result.cell.label} on {result.cell.poisoning.dataset.name}, "
        f"{result.cell.poisoning.label}: {result.outcome.message}": result.outcome.details
        for result in results
        if isinstance(result.outcome, Failure)
    }
    log = out / "failures.log"
    if not failures:
        log.unlink(missing_ok=True)
        return False
    write_text(log, "".join(f"{message}\n{details}\n" for message, details in failures.items()))
    for message in list(failures)[:_FAILURES_SHOWN]:
        print(f"failed: {message}", file=sys.stderr)
    print(f"Some cells failed; see {log}. The next run tries them again.", file=sys.stderr)
    return True
