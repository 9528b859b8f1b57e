"""``elrdgl defend``."""

import json
import sys
from argparse import Namespace
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from elrdgl.audit.audit import Audit
from elrdgl.audit.report import page
from elrdgl.audit.report.sentences import opening
from elrdgl.cli import inputs, machine
from elrdgl.cli.display import showing_loops
from elrdgl.cli.outputs import Outputs
from elrdgl.data.splits import RandomSplit
from elrdgl.errors import located
from elrdgl.paths import write_text
from elrdgl.progress import phase
from elrdgl.report.formats import write_csv
from elrdgl.report.graph_tables import graph_table

_MARKS = {
    "report.html": page.MARK,
    "predictions.csv": rb"^node,label,confidence",
    "suspect_labels.csv": rb"^node,given,suggested,score",
    "edges.csv": rb"^source,target,trust",
    "fragile.csv": rb"^node,label,confidence,flips,becomes",
    "cleaned_graph.csv": rb"^source,target,weight",
    "metrics.json": rb'^\{\s+"written_by": "elrdgl defend"',
    "model.npz": rb"kind\.npy",
}
# No label is held back for a test: the aim is the best predictions.
_EVERY_LABEL = RandomSplit(train=0.8, val=0.2)


def run(options: Namespace) -> int:
    defense = inputs.defense(options, inputs.params(options))
    assert defense is not None
    title, device = options.model or options.defense, machine.device(options)
    outputs = Outputs(options.out, _MARKS, inputs.files(options, defense))
    dataset = inputs.dataset(options, _EVERY_LABEL)
    settings = {name: getattr(options, name) for name in ("seed", "balance", "folds")}
    with located(title):
        audit = Audit(dataset, defense, device=device, **settings)
    with located("--nodes"):
        if len(audit.positions(options.nodes)):
            defense.require_model()

    with showing_loops("audit"), located(title):
        with _stage(f"Cross-validating and fitting {title}", 0, 0.6):
            tables = {"predictions.csv": audit.prediction_table()}
        with _stage("Checking labels and edges", 0.6, 0.7):
            tables["suspect_labels.csv"] = audit.suspect_label_table()
            tables["edges.csv"] = audit.edge_table()
        with _stage("Fitting the baselines", 0.7, 0.85):
            metrics = audit.metrics()
        if defense.has_model:
            with _stage("Looking for fragile predictions", 0.85, 1):
                tables["fragile.csv"] = audit.fragility_table(options.nodes)
    tables["cleaned_graph.csv"], fragile = (
        graph_table(dataset, audit.fitted),
        tables.get("fragile.csv"),
    )
    with outputs.replacing() as out:
        for name, table in tables.items():
            write_csv(out / name, table)
        stored = {"written_by": "elrdgl defend"} | metrics
        write_text(out / "metrics.json", json.dumps(stored, indent=2, allow_nan=False) + "\n")
        write_text(out / "report.html", page.page(audit, fragile))
        audit.fitted.save(out / "model.npz")

    print("Cross-validated, with 95% intervals:")
    for name, figures in ({title: metrics} | metrics["baselines"]).items():
        print(f"  {name}: {_line(figures)}")
    if metrics["test"]:
        print(f"On the test set: {_line(metrics['test'])}")
    print(*opening(dataset, metrics, fragile)[1:], sep="\n")
    print(f"Open {options.out / 'report.html'}. The tables and the model are beside it.")
    return 0


@contextmanager
def _stage(title: str, start: float, end: float) -> Iterator[None]:
    print(f"{title}...", file=sys.stderr, flush=True)
    with phase(start, end):
        yield


def _line(figures: dict[str, Any]) -> str:
    if reason := figures.get("not_applicable"):
        return f"n/a ({reason})"
    return ", ".join(
        "{} {:.1f}% ({:.1f} to {:.1f})".format(name, figures[key], *figures["intervals"][key])
        for key, name in (("accuracy", "accuracy"), ("macro_f1", "macro-F1"))
    )
