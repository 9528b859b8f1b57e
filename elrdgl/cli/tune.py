"""``elrdgl tune``."""

import sys
from argparse import Namespace
from contextlib import closing
from pathlib import Path

from elrdgl import yamlfile
from elrdgl.cli import FAILED, inputs, machine
from elrdgl.cli.display import Bars
from elrdgl.cli.outputs import Outputs
from elrdgl.grid.runner import Runner
from elrdgl.grid.schema import parse
from elrdgl.metrics import METRIC_NAMES, Metric
from elrdgl.paths import own_or_shipped, write_text
from elrdgl.report.formats import write_csv
from elrdgl.tune.campaign import make_tuners, run_tuners, settings, trial_rows
from elrdgl.tune.search import Tuner
from elrdgl.tune.space import SearchFile

_HEADER = "# Found on validation "


def run(options: Namespace) -> int:
    path = own_or_shipped(options.file)
    file = parse(path, SearchFile)
    search = file.search.model_copy(update={"trials": options.trials or file.search.trials})
    plan = inputs.plan(options, path, file)
    tuners = make_tuners(plan, search)
    out = options.out or Path("results", path.stem, "settings.yaml")
    out = out if out.suffix else out / "settings.yaml"
    trials = out.with_suffix(".trials.csv")
    marks = {out.name: f"^{_HEADER}".encode(), trials.name: rb"^defense,dataset,"}
    outputs = Outputs(out.parent, marks, inputs.plan_files(plan))
    earlier = yamlfile.read(out) if out.exists() else {}

    runner = Runner(machine.store())
    with closing(machine.workers(options)) as workers, Bars() as bars:
        for _ in run_tuners(tuners, runner, workers):
            done = sum(len(tuner.trials) for tuner in tuners)
            bars.update("trials", "trials", done, search.trials * len(tuners))
            bars.update("finals", "finals", sum(bool(t.winner) for t in tuners), len(tuners))

    # A search of one part leaves the settings of the other parts in place.
    found = yamlfile.overlay(earlier if options.only else {}, settings(plan, tuners))
    with outputs.replacing() as folder:
        write_text(
            folder / out.name, _commands(options, out, file.metrics[0]) + yamlfile.dump(found)
        )
        write_csv(folder / trials.name, trial_rows(tuners))
    for tuner in tuners:
        print(_verdict(tuner), file=sys.stdout if tuner.winner else sys.stderr)
    print(f"Wrote {out} and {trials.name}. A grid uses the settings through 'include'.")
    return 0 if all(tuner.winner for tuner in tuners) else FAILED


def _commands(options: Namespace, out: Path, metric: Metric) -> str:
    flags = "".join(
        f" --{key} {value}" for key in ("trials", "only") if (value := getattr(options, key))
    )
    lines = out.read_text(encoding="utf-8").splitlines() if options.only and out.exists() else []
    lines.append(f"{_HEADER}{METRIC_NAMES[metric]} by: elrdgl tune {options.file}{flags}")
    return "".join(f"{line}\n" for line in dict.fromkeys(lines) if line.startswith(_HEADER))


def _verdict(tuner: Tuner) -> str:
    cell, winner = tuner.cells[0], tuner.winner
    title = f"{cell.label} on {tuner.dataset.name}"
    if tuner.search.per == "graph":
        title += f", {cell.poisoning.label} {cell.poisoning.budget:g}"
    if not winner:
        return f"{title}: no trial finished: {next(t.note for t in tuner.trials if t.note)}"
    checked = "" if winner.final is None else f", cross-validated {winner.final:.1f}"
    metric = "" if tuner.metric == "accuracy" else f" {METRIC_NAMES[tuner.metric]}"
    return f"{title}: validation{metric} {winner.score:.1f}{checked}, with {winner.params}"
