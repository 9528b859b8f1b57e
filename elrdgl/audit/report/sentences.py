"""What the audit found, in four plain sentences, for the page and the terminal."""

from typing import Any

import pandas as pd

from elrdgl.core.dataset import Dataset

_VERDICTS = {
    "no_sign": "The edges show no sign of tampering, though a light attack could go unseen.",
    "unusual": "The evidence cannot tell whether the graph is tampered with or just unusual: "
    "{some} planted, which is more than in most untouched graphs.",
    "tampered": "The graph looks tampered with: {some} planted, far more than in an untouched one.",
    "cannot_tell": "The evidence cannot tell tampering from this graph's own nature, since linked "
    "nodes are not much more alike than any two.",
}
_FEW_LABELS = 100
_LOW_RECALL, _ENOUGH_TO_JUDGE = 50, 20


def counted(number: int, noun: str, plural: str = "") -> str:
    return f"{number:,} {noun if number == 1 else plural or noun + 's'}"


def opening(dataset: Dataset, metrics: dict[str, Any], fragile: pd.DataFrame | None) -> list[str]:
    doubted = metrics["edges"]["estimated_tampered"]
    some = f"about {doubted:,} ({doubted / dataset.num_edges:.1%}) of the edges look"
    return [
        _read(dataset, metrics),
        _quality(metrics),
        _VERDICTS[metrics["edges"]["verdict"]].format(some=some),
        f"Check first {_advice(metrics, fragile)}.",
    ]


def _read(dataset: Dataset, metrics: dict[str, Any]) -> str:
    features = "no features"
    if dataset.features is not None:
        features = counted(dataset.features.shape[1], "feature")
    tested = f", and {len(dataset.split.test):,} more are kept as a test" if metrics["test"] else ""
    return (
        f"The graph has {dataset.num_nodes:,} nodes, {counted(dataset.num_edges, 'edge')} and "
        f"{features}; {metrics['nodes']:,} nodes are labelled, in "
        f"{counted(len(dataset.class_names), 'class', 'classes')}{tested}."
    )


def _quality(metrics: dict[str, Any]) -> str:
    (low, high), baselines = metrics["intervals"]["accuracy"], metrics["baselines"]
    majority, gcn = baselines["majority"], baselines["gcn"].get("accuracy")
    sentence = (
        f"Expect {metrics['accuracy']:.1f}% of the predictions for unlabelled nodes to be right "
        f"({low:.1f} to {high:.1f}), where "
        + (f"a GCN gets {gcn:.1f}% and " if gcn and metrics["defense"] != "gcn" else "")
        + f"always naming the largest class gets {majority['accuracy']:.1f}%"
    )
    if metrics["nodes"] < _FEW_LABELS:
        return f"{sentence}; with so few labels, every figure here is rough."
    recall = metrics["recall"]
    judged = [name for name in recall if metrics["labels_by_class"][name] >= _ENOUGH_TO_JUDGE]
    if judged and recall[worst := min(judged, key=recall.get)] < _LOW_RECALL:
        sentence += f"; only {recall[worst]:.0f}% of the class \u201c{worst}\u201d is found"
    if metrics["accuracy"] < majority["accuracy"] and metrics["macro_f1"] > majority["macro_f1"]:
        sentence += ", and some accuracy is given up to find rare classes" * metrics["balanced"]
    return f"{sentence}."


def _advice(metrics: dict[str, Any], fragile: pd.DataFrame | None) -> str:
    suspect, edges = metrics["labels"]["suspect"], metrics["edges"]
    items = []
    if suspect:
        items.append(f"the {counted(suspect, 'label')} more likely wrong than right")
    if edges["verdict"] in ("unusual", "tampered"):
        items.insert(0 if edges["verdict"] == "tampered" else 1, "the least trusted edges")
    turned = 0 if fragile is None else int((fragile.flips == 1).sum())
    items.append(
        f"the {counted(turned, 'unsure prediction')} that one edge can change"
        if turned
        else "the least sure predictions"
    )
    return ", then ".join(items)
