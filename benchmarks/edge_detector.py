"""Trains the audit's edge detector, and scores it on graphs that it was not trained on.

With ``--write`` it also trains on every graph, and replaces the shipped weights.
"""

import argparse
import json
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import torch
from sklearn.metrics import roc_auc_score
from torch import nn
from torch.nn.functional import binary_cross_entropy_with_logits

import elrdgl
from benchmarks import audit_graphs as graphs
from elrdgl import Dataset, Perturbation
from elrdgl.audit.descriptions import feature_embedding
from elrdgl.audit.edges.detector import WEIGHTS_FILE, Network, log_odds
from elrdgl.audit.edges.evidence import Evidence
from elrdgl.audit.edges.judgement import judge

# A graph and its pieces are one family, which is held out as a whole.
WHOLE = "cora", "citeseer", "polblogs", "email", "chameleon"
PIECES = [
    *[("pubmed", 2000, 0), ("facebook", 1200, 0), ("facebook", 700, 1), ("twitch", 1000, 0)],
    *[("actor", 1200, 0), ("email", 350, 0), ("polblogs", 350, 0), ("cora", 300, 0)],
]
GENERATED = "generated"
HIDDEN_UNITS, STEPS, BATCH = (48, 16), 4000, 512
DRAWN = 1200, 400  # genuine and planted edges from each case
# How much a case counts. These make the detector's prior: a graph that is audited is in doubt.
WEIGHTS = {"clean": 0.5, "prbcd": 1, "mettack": 1.5, "random": 0.6, "dice": 0.6}


class Case(NamedTuple):
    family: str
    graph: str
    attack: str
    budget: float
    evidence: Evidence
    inputs: np.ndarray
    planted: np.ndarray


def corpus(samples: Path) -> Iterator[tuple[str, Dataset, bool]]:
    """Each graph with its family, and whether mettack makes many rough flips in it or fewer."""
    real = {name: graphs.real_graph(name, samples) for name in (*graphs.PUBLISHED, *graphs.SAMPLES)}
    yield from ((name, real[name], False) for name in WHOLE)
    yield from ((name, graphs.piece(real[name], size, seed), False) for name, size, seed in PIECES)
    generated = [*graphs.block_models(), *graphs.unusual_graphs()]
    generated += map(graphs.social_graph, range(16))
    for number, dataset in enumerate(generated):
        yield f"{GENERATED} {number % 3}", dataset, number >= len(generated) - 16
    for seed in (5, 6):
        yield "facebook", replace(graphs.piece(real["facebook"], 900, seed), features=None), True
    yield "facebook", graphs.piece(real["facebook"], 2500, 7), True


def attacks(
    dataset: Dataset, rough: bool, seed: int
) -> Iterator[tuple[str, float, dict[str, Any]]]:
    random = np.random.default_rng(seed)
    for low, high in (0.03, 0.1 if rough else 0.08), (0.1, 0.25):
        yield "prbcd", round(random.uniform(low, high), 2), {}
    if not rough:
        yield ("random", "dice")[seed % 2], round(random.uniform(0.05, 0.25), 2), {}
    if dataset.benchmark:
        yield from (("published_mettack", budget, {}) for budget in (0.05, 0.15, 0.25))
    elif not rough:
        yield "mettack", round(min(0.15, 400 / dataset.num_edges), 3), {"steps": 30}
    elif dataset.num_nodes < 2000:
        yield "mettack", round(min(0.2, 900 / dataset.num_edges), 3), {"steps": 10, "lr": 0.5}


def cases(samples: Path, cache: Path) -> Iterator[Case]:
    for seed, (family, clean, rough) in enumerate(corpus(samples)):
        versions = [("clean", 0.0, clean)] * 2
        for name, budget, params in attacks(clean, rough, seed):
            if not (path := cache / f"{seed}_{name}_{budget}.npz").exists():
                elrdgl.get_attack(name, **params).perturb(clean, budget, seed=seed).save(path)
            attacked = clean.perturbed(Perturbation.load(path))
            versions.append((name.removeprefix("published_"), budget, attacked))
        random = np.random.default_rng(seed)
        embedding = None if clean.features is None else feature_embedding(clean.features)
        graph = family if seed < len(WHOLE) else f"{family}, {clean.num_nodes} nodes"
        for attack, budget, dataset in versions:
            # Once as the attacker saw it, and once as some other user may have it.
            for evidence in (
                Evidence(dataset.adjacency, dataset.without_test_labels().labels, embedding),
                Evidence(
                    dataset.adjacency,
                    other_labels(clean.labels, random),
                    embedding if random.random() < 0.6 else None,
                ),
            ):
                planted = clean.adjacency[tuple(evidence.edges.T)] == 0
                yield Case(family, graph, attack, budget, evidence, evidence.inputs(), planted)


def other_labels(labels: np.ndarray, random: np.random.Generator) -> np.ndarray:
    """Another share of the labels, some of them wrong: a wrong label makes no edge false."""
    share, noise = random.choice([0.1, 0.3, 0.5, 0.8, 1]), random.choice([0, 0.05, 0.1])
    labels = np.where(random.random(len(labels)) < noise, random.permutation(labels), labels)
    return np.where(random.permutation(len(labels)) < share * len(labels), labels, -1)


def train(some: list[Case]) -> Network:
    random, parts = np.random.default_rng(0), []
    for case in some:
        weight = WEIGHTS[case.attack] * (1 if case.family.startswith(GENERATED) else 2)
        for kind, count in enumerate(DRAWN):
            rows = random.permutation(np.flatnonzero(case.planted == kind))[:count]
            each = weight * np.mean(case.planted == kind) / max(len(rows), 1)
            parts.append((case.inputs[rows], case.planted[rows], np.full(len(rows), each)))
    inputs, targets, weights = (
        torch.tensor(np.concatenate(part), dtype=torch.float32) for part in zip(*parts, strict=True)
    )
    weights /= weights.mean()
    torch.manual_seed(0)
    layers = [*map(nn.Linear, (inputs.shape[1], *HIDDEN_UNITS), (*HIDDEN_UNITS, 1))]
    network = nn.Sequential(*[part for layer in layers for part in (layer, nn.ReLU())][:-1])
    adam = torch.optim.Adam(network.parameters(), 5e-3, weight_decay=2e-4)
    schedule = torch.optim.lr_scheduler.CosineAnnealingLR(adam, STEPS)
    for rows in torch.randint(len(inputs), (STEPS, BATCH)):
        adam.zero_grad()
        logits = network(inputs[rows])[:, 0]
        binary_cross_entropy_with_logits(logits, targets[rows], weights[rows]).backward()
        adam.step()
        schedule.step()
    return [torch.cat([layer.weight.T, layer.bias[None]]).detach().numpy() for layer in layers]


def score(case: Case, network: Network) -> dict[str, Any]:
    judgement = judge(case.evidence, log_odds(network, case.inputs))
    doubt, planted = 1 - judgement.trust, case.planted
    row = {"graph": case.graph, "attack": case.attack, "budget": case.budget}
    row |= {"features": case.evidence.embedding is not None, "verdict": judgement.verdict}
    row |= {"planted": planted.mean(), "doubted": np.mean(doubt > 0.5)}
    if planted.any():
        row |= {"found": np.mean(doubt[planted] > 0.5), "auroc": roc_auc_score(planted, doubt)}
    bins = (10 * doubt).astype(int)
    return row | {"gap": abs(np.bincount(bins, doubt - planted)).sum() / len(doubt)}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "samples", type=Path, help="the folder of the files in audit_graphs.SAMPLES"
    )
    parser.add_argument("--cache", type=Path, default=Path("results/edge_detector"))
    parser.add_argument("--write", action="store_true")
    options = parser.parse_args()
    options.cache.mkdir(parents=True, exist_ok=True)
    every = [*cases(options.samples, options.cache)]
    unseen = {
        family: train([case for case in every if case.family != family])
        for family in {case.family for case in every}
    }
    scores = pd.DataFrame([score(case, unseen[case.family]) for case in every])
    scores.to_csv(options.cache / "scores.csv", index=False)
    as_attacked = scores[::2].drop_duplicates()
    print(as_attacked[as_attacked.graph.isin(WHOLE)].round(3).to_string(index=False))
    print(pd.crosstab(scores.attack, scores.verdict))
    clean = scores[scores.attack == "clean"]
    print(f"Clean, yet 5% doubted: {(clean.doubted >= 0.05).sum()} of {len(clean)}")
    if options.write:
        layers = [layer.astype(float).round(4).tolist() for layer in train(every)]
        WEIGHTS_FILE.write_text(json.dumps(layers, separators=(",", ":")) + "\n", encoding="utf-8")


if __name__ == "__main__":
    main()
