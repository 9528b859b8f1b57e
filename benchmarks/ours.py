"""One timing of elrdgl: ``python -m benchmarks.ours CASE DATASET``.

As for the peer, imports and loading are left out, and so is compiling the kernels. Unlike the
peer's, an attack's time includes training its surrogate.
"""

import statistics
import sys
from dataclasses import replace
from itertools import islice

import numpy as np

import elrdgl
from benchmarks.processes import answer, seconds
from tests import dense_elr_gnn

ELR_GNN = {
    **{"rank": 50, "epsilon": 0.01, "structure_lr": 0.03, "lambda_sim": 1e-4, "lambda_fr": 1e-3},
    **{"hidden": 16, "input_dropout": 0, "self_loops": True, "straight_through": False},
    "epochs": 1000,
}
# The registered name, its parameters, and how many units (fits or epochs) one call makes.
DEFENSES = {
    "elr_gnn": ("elr_gnn", ELR_GNN, 1000),
    "gat": ("gat", {"epochs": 200, "patience": None}, 1),
    "gcn_svd": ("gcn_svd", {"rank": 15}, 1),
    "pro_gnn": ("pro_gnn", {"epochs": 5}, 5),
    "pro_gnn_approximate": ("pro_gnn", {"epochs": 40, "nuclear_every": 20}, 40),
}
# The registered name, its parameters, the budget, and what to divide by.
ATTACKS = {
    "mettack": ("mettack", {}, 0.05, "flips"),
    "mettack_approximate": ("mettack", {"approximate": True}, 0.004, "flips"),
    "nettack": ("nettack", {}, 5, "targets"),
    "integrated_gradients": ("integrated_gradients", {}, 5, "targets"),
    "random": ("random", {}, 1, 1),
    "dice": ("dice", {}, 0.25, 1),
    "dice_with_labels": ("dice", {"knows_labels": True}, 0.25, 1),
    "pgd": ("pgd", {}, 0.05, 200),
    "minmax": ("minmax", {}, 0.05, 200),
    "prbcd": ("prbcd", {}, 0.05, 125),
}


def repeated(work) -> float:
    """The mean of five seeds, or of as many as fit in a few seconds."""
    times = [seconds(lambda: work(0))]
    while len(times) < 5 and sum(times) < 5:
        times.append(seconds(lambda: work(len(times))))
    return statistics.mean(times)


def time_attack(case: str, clean: elrdgl.Dataset) -> float:
    name, params, budget, divisor = ATTACKS[case]
    if clean.num_nodes > 10_000 and divisor == "flips":
        budget = 10.5 / clean.num_edges
    if params.get(
        "knows_labels"
    ):  # all of them, as the peer does; Cora's split leaves one node out
        rest = np.setdiff1d(np.arange(clean.num_nodes), np.concatenate(clean.split[:2]))
        clean = replace(clean, split=clean.split._replace(test=rest))
    attack, made = elrdgl.get_attack(name, **params), []
    attack.perturb(clean, 1 if attack.targeted else 1.5 / clean.num_edges)
    elapsed = repeated(lambda seed: made.append(attack.perturb(clean, budget, seed=seed)))
    return elapsed / (len(getattr(made[0], divisor)) if isinstance(divisor, str) else divisor)


def time_dense_elr_gnn(view: elrdgl.View) -> float:
    settings = elrdgl.get_defense("elr_gnn", **ELR_GNN)
    epochs = dense_elr_gnn.train(settings, view)
    next(islice(epochs, 10, None))  # all take as long, once the memory has been touched
    return seconds(lambda: list(islice(epochs, 50))) / 50


def time_case(case: str, dataset: str) -> float:
    clean = elrdgl.load(dataset)
    if case in ATTACKS:
        return time_attack(case, clean)
    poisoned = clean.perturbed(elrdgl.get_attack("published_mettack").perturb(clean, 0.25))
    if case == "elr_gnn_dense":
        return time_dense_elr_gnn(poisoned.view())
    name, params, units = DEFENSES.get(case, (case, {}, 1))
    defense = elrdgl.get_defense(name, **params)
    (replace(defense, epochs=3) if "epochs" in defense.params else defense).fit(poisoned)
    return repeated(lambda seed: defense.fit(poisoned, seed=seed)) / units


if __name__ == "__main__":
    answer(seconds=time_case(*sys.argv[1:]))
