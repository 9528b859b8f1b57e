"""``elrdgl grid``."""

import re
import sys
from argparse import Namespace
from collections import Counter
from collections.abc import Callable
from contextlib import closing
from functools import partial
from pathlib import Path

from elrdgl import yamlfile
from elrdgl.cli import FAILED, inputs, machine
from elrdgl.cli.display import Bars, show
from elrdgl.cli.outputs import Outputs
from elrdgl.grid.plan import Plan
from elrdgl.grid.results import report, resolved
from elrdgl.grid.runner import Result, Runner
from elrdgl.grid.schema import GridFile, parse
from elrdgl.grid.workers import Failure, Workers
from elrdgl.paths import own_or_shipped, write_text
from elrdgl.progress import caption
from elrdgl.report.files import REPORT_MARKS, write_page, write_tables
from elrdgl.report.findings import gaps, headline
from elrdgl.report.summary import Report
from elrdgl.report.tables import tables
from elrdgl.report.verdict import verdict, warnings

_FAILURES_SHOWN = 5
_LOG = "failures.log"
_MARKS = REPORT_MARKS | {"config.yaml": rb"(?s)^grid: .*\nversions:", _LOG: rb"^.* on .*, .*: "}


def run(options: Namespace) -> int:
    path = own_or_shipped(options.file)
    plan = inputs.plan(options, path, parse(path, GridFile))
    return run_plan(
        options, plan, options.out or Path("results", path.stem), inputs.plan_files(plan)
    )


def run_plan(
    options: Namespace, plan: Plan, out: Path, read: list[Path], grid_text: str | None = None
) -> int:
    """``read`` are the files to spare. A grid that was generated leaves its text among the results."""
    runner = Runner(machine.store())
    runner.add(plan.cells)
    results = runner.take()
    print(
        f"{plan.path.name}: {len(plan.cells):,} cells on {plan.device}; "
        f"{len(plan.cells) - len(results):,} to run.",
        flush=True,
    )
    if options.dry_run:
        for dataset in dict.fromkeys(cell.poisoning.dataset for cell in plan.cells):
            print(dataset)
        return 0

    own = {plan.path.name: re.escape(grid_text.partition("\n")[0]).encode()} if grid_text else {}
    outputs = Outputs(out, _MARKS | own, read)
    write = partial(_write, plan, results, outputs, grid_text)
    try:
        if runner.queued:
            with closing(machine.workers(options)) as workers:
                _run_cells(plan, runner, workers, results, write, out)
    except BaseException:
        if results:
            write(with_page=False)
        raise
    for table in tables(summary := write(with_page=True)):
        if not table.is_detail:
            show(table)
    finding = verdict(summary) or headline(summary)
    for sentence in (
        *gaps(summary, with_failures=False),
        *warnings(summary),
        *filter(None, [finding]),
    ):
        print(sentence)
    print(f"Wrote results.csv, tables.md, tables.tex, report.html and config.yaml in {out}")
    if failures := _failures(results):
        for message in list(failures)[:_FAILURES_SHOWN]:
            print(f"failed: {message}", file=sys.stderr)
        print(
            f"Some cells failed; see {out / _LOG}. The next run tries them again.", file=sys.stderr
        )
    return FAILED if failures else 0


def _write(
    plan: Plan, results: list[Result], outputs: Outputs, grid_text: str | None, with_page: bool
) -> Report:
    summary = report(plan, results)
    with outputs.replacing() as out:
        write_text(out / "config.yaml", yamlfile.dump(resolved(plan)))
        if grid_text:
            write_text(out / plan.path.name, grid_text)
        write_tables(summary, out)
        if with_page:
            write_page(summary, out, earlier=outputs.folder)
        if failures := _failures(results):
            write_text(out / _LOG, "".join(f"{what}\n{why}\n" for what, why in failures.items()))
    return summary


def _run_cells(
    plan: Plan,
    runner: Runner,
    workers: Workers,
    results: list[Result],
    write: Callable[..., Report],
    out: Path,
) -> None:
    done = {result.cell for result in results}
    left_in_turn = Counter(cell.turn for cell in plan.cells if cell not in done)
    with Bars() as bars:
        for finished in runner.run(workers):
            results += finished
            for result in finished:
                left_in_turn[result.cell.turn] -= 1
                if not left_in_turn[result.cell.turn] and left_in_turn.total():
                    write(with_page=False)
                    bars.console.print(f"Seed {result.cell.seed} is done: {out / 'tables.md'}")
            bars.keep_only({"cells", *runner.running})
            left = runner.seconds_left(workers.capacity)
            bars.update("cells", "cells", len(results), len(plan.cells), left)
            for ticket, unit, steps, total in workers.news():
                if job := runner.running.get(ticket):
                    job.tell(unit, steps, total)
                    bars.update(ticket, caption(job.title, unit), steps, total)


def _failures(results: list[Result]) -> dict[str, str]:
    return {
        f"{result.cell.name} on {result.cell.poisoning.dataset.name}, "
        f"{result.cell.poisoning.label}: {result.outcome.message}": result.outcome.details
        for result in results
        if isinstance(result.outcome, Failure)
    }
