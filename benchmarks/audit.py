"""Measures the audit against labels that it was not given; prints Markdown. See docs/audit.md."""

import argparse
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
from scipy.stats import norm
from sklearn.metrics import f1_score
from torch import Tensor
from torch.nn.functional import cross_entropy

from benchmarks.audit_graphs import real_graph, with_labels
from benchmarks.processes import print_row
from defenses.gcn import GCN
from elrdgl import Audit, Dataset, Perturbation, View
from elrdgl.audit.metrics import Answers
from elrdgl.nn.model import Pipeline
from elrdgl.nn.training import Trainer, rows_at

# A graph, the share of its labels that are given, and the share that its smallest class is cut to.
PREDICTIONS = [
    *[("cora", 0.2, None), ("citeseer", 0.2, None), ("polblogs", 0.2, None), ("email", 0.5, None)],
    *[("twitch", 0.3, None), ("actor", 0.5, None), ("facebook", 0.3, None)],
    *[("twitch", 0.5, 0.1), ("facebook", 0.3, 0.05)],
]
NOISE = 0.1


class WeightedTrainer(Trainer):
    def criterion(self, logits: Tensor) -> Tensor:
        labels = self.view.labels[self.view.train]
        weights = 1 / labels.bincount(minlength=logits.shape[1]).clamp(min=1)
        return cross_entropy(rows_at(logits, self.view.train, self.view), labels, weights)


class WeightedGCN(GCN):
    """Each class weighs the same in the loss."""

    def build_trainer(self, pipeline: Pipeline, view: View) -> Trainer:
        return WeightedTrainer(self, pipeline, view)


def skewed(dataset: Dataset, share: float, seed: int) -> Dataset:
    """Without as many nodes of the smallest class as leaves it at ``share``."""
    rare = dataset.labels == np.bincount(dataset.labels).argmin()
    some = np.random.default_rng(seed).permutation(np.flatnonzero(rare))
    kept = np.union1d(np.flatnonzero(~rare), some[: round(share / (1 - share) * (~rare).sum())])
    parts = dataset.adjacency[kept][:, kept], dataset.features[kept], dataset.labels[kept]
    return Dataset(dataset.name, *parts, dataset.split, dataset.node_ids[kept], dataset.class_names)


def with_noise(dataset: Dataset, seed: int) -> Dataset:
    random, labels, classes = (
        np.random.default_rng(seed),
        dataset.labels.copy(),
        len(dataset.class_names),
    )
    wrong = random.permutation(len(labels))[: round(NOISE * len(labels))]
    labels[wrong] = (labels[wrong] + random.integers(1, classes, len(wrong))) % classes
    return with_labels(replace(dataset, labels=labels), 1, seed)


def flips_hold(audit: Audit, most: int) -> tuple[int, int, int]:
    """The nodes with flips; of ``most`` of them, those tried alone, and those that then changed."""
    dataset, table = audit.dataset, audit.fragility_table().dropna()
    groups, changed = [rows for _, rows in table.groupby("node", sort=False)], []
    for rows in groups[:: max(1, len(groups) // most)]:
        (node,), others = audit.positions(rows.source), audit.positions(rows.target)
        flips = np.sort([(node, other) for other in others])
        logits = audit.fitted.predict(dataset.perturbed(Perturbation(flips, dataset.fingerprint)))
        changed.append(logits[node].argmax() != audit.fitted.predictions[node])
    return len(groups), len(changed), int(sum(changed))


def predictions(options: argparse.Namespace) -> Iterator[list[Any]]:
    yield [
        "Graph, labels",
        "Estimate",
        "Truth",
        "Width",
        "Calibration error",
        "Macro-F1",
        "Weighted GCN",
    ]
    for name, share, rare in PREDICTIONS:
        if options.only and name not in options.only:
            continue
        dataset = real_graph(name, options.samples)
        dataset = with_labels(
            skewed(dataset, rare, options.seed) if rare else dataset, share, options.seed
        )
        audit, test = Audit(dataset, options.defense, seed=options.seed), dataset.split.test
        figures = audit.answers.summary([*map(str, dataset.class_names)])
        (low, high), right = figures["intervals"]["accuracy"], audit.answers.right
        binomial = 200 * norm.ppf(0.975) * right.std() / len(right) ** 0.5
        answers, truth = audit.fitted.predictions.numpy()[test], dataset.labels[test]
        error = Answers(
            truth, answers, audit.fitted.probabilities.numpy()[test]
        ).calibration_error()
        rival = WeightedGCN().fit(dataset, seed=options.seed).predictions.numpy()[test]
        yield [
            f"{name}{f' with a {rare:.0%} class' if rare else ''}, {len(right):,}",
            f"{figures['accuracy']:.1f} ({low:.1f} to {high:.1f})",
            f"{100 * np.mean(answers == truth):.1f}",
            f"{(high - low) / binomial:.2f}",
            f"{error:.3f}",
            *(f"{100 * f1_score(truth, own, average='macro'):.1f}" for own in (answers, rival)),
        ]


def labels(options: argparse.Namespace) -> Iterator[list[Any]]:
    yield ["Graph", "Wrong among the top k", "Mean score above 0.5", "Wrong among those"]
    for name in options.only or ("cora", "citeseer", "polblogs", "email"):
        clean = real_graph(name, options.samples)
        noisy = with_noise(clean, options.seed)
        scores = Audit(noisy, options.defense, seed=options.seed).suspicion[0]
        wrong, named = noisy.labels != clean.labels, scores > 0.5
        shares = wrong[(-scores).argsort()[: wrong.sum()]], scores[named], wrong[named]
        yield [name, *(f"{100 * share.mean():.1f}" for share in shares)]


def fragility(options: argparse.Namespace) -> Iterator[list[Any]]:
    yield ["Graph", "Nodes with flips", "Applied alone", "Changed"]
    for name in options.only or ("cora", "email", "twitch"):
        dataset = with_labels(real_graph(name, options.samples), 0.5, options.seed)
        yield [name, *flips_hold(Audit(dataset, options.defense, seed=options.seed), 50)]


def main() -> None:
    tables = {table.__name__: table for table in (predictions, labels, fragility)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("table", choices=tables)
    parser.add_argument(
        "samples", type=Path, help="the folder of the files in audit_graphs.SAMPLES"
    )
    parser.add_argument("--defense", default="elr_plus")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--only", nargs="+", metavar="GRAPH")
    options = parser.parse_args()
    for row in tables[options.table](options):
        print_row(*row)


if __name__ == "__main__":
    main()
