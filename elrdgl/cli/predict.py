"""``elrdgl predict``."""

from argparse import Namespace

from elrdgl.cli import inputs
from elrdgl.cli.outputs import Outputs
from elrdgl.core.fitted import Fitted
from elrdgl.errors import located
from elrdgl.report.formats import write_csv
from elrdgl.report.graph_tables import prediction_table

_PREDICTIONS = "predictions.csv"


def run(options: Namespace) -> int:
    fitted = Fitted.load(options.fitted, model=options.model, transform=options.transform)
    source = fitted.parts()[1]
    outputs = Outputs(
        options.out, {_PREDICTIONS: rb"^node,label,confidence"}, inputs.files(options)
    )
    dataset = inputs.unlabelled_dataset(options, fitted.preparation, source.class_names)
    with located(inputs.source(options)):
        logits = fitted.predict(dataset)
    with outputs.replacing() as out:
        write_csv(
            out / _PREDICTIONS, prediction_table(dataset, Fitted(logits, weights=fitted.weights))
        )
    new = int((source.positions(dataset.node_ids) < 0).sum())
    print(
        f"Wrote {_PREDICTIONS} in {options.out}: {dataset.num_nodes:,} nodes, {new:,} of them new."
    )
    return 0
