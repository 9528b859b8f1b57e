from dataclasses import dataclass

import numpy as np
import pytest
import torch

import elrdgl
from attacks import worst_case
from attacks.confusion import confusing_flips
from elrdgl.core.hashing import role_seed
from elrdgl.nn.gcn import GCNDefense, GCNModel


def attack(mode, **params):
    return elrdgl.get_attack(
        "worst_case", mode=mode, knows_labels=True, **{"effort": 0.05} | params
    )


@pytest.fixture
def trials(monkeypatch):
    """Those of each run of the ensemble."""
    runs, start = [], worst_case._Ensemble.__init__

    def spy(self, *arguments):
        start(self, *arguments)
        runs.append(self.trials)

    monkeypatch.setattr(worst_case._Ensemble, "__init__", spy)
    return runs


@pytest.mark.parametrize("mode", ["poisoning", "evasion"])
def test_a_larger_budget_never_does_less_harm_and_the_best_member_wins(small, mode, trials):
    made = attack(mode).perturb_many(small, [0.101, 0.02, 0.1, 0.104])
    scores = [min(trial.accuracy for trial in run) for run in trials]
    assert scores == sorted(scores, reverse=True)
    assert [run[0].accuracy for run in trials[1:]] == scores[:-1]
    winner = next(trial for trial in trials[-1] if trial.name == made[-1].method)
    assert winner.accuracy == scores[-1]
    assert np.array_equal(winner.flips.sort(1).values, made[-1].flips)


def test_the_fits_that_choose_have_other_seeds_than_any_that_reports(small, monkeypatch):
    seeds, learn = set(), elrdgl.Defense.fit
    monkeypatch.setattr(
        elrdgl.Defense,
        "fit",
        lambda self, data, seed: seeds.add(seed) or learn(self, data, seed=seed),
    )
    attack("poisoning").perturb(small, 0.05, seed=0)
    assert min(seeds) == role_seed("attack", 0) > 1000


def test_a_finished_budget_is_not_run_again(small, trials, tmp_path):
    first = attack("evasion").perturb_many(small, [0.05], journal=tmp_path / "journal.npz")
    both = attack("evasion").perturb_many(small, [0.05, 0.1], journal=tmp_path / "journal.npz")
    assert len(trials) == 2
    assert np.array_equal(first[0].flips, both[0].flips)


class Misleading(GCNModel):
    """Its gradient in the edges points the wrong way."""

    def decode(self, graph, code):
        logits = super().decode(graph, code)
        return 2 * logits.detach() - logits if graph.requires_grad else logits


@dataclass(frozen=True, kw_only=True)
class Masked(GCNDefense):
    def build_model(self, in_features, num_classes):
        return Misleading(self, in_features, num_classes)


def test_a_masked_gradient_is_flagged_and_does_not_help(small):
    honest, masked = (
        attack("evasion", victim=victim, effort=0.3).perturb(small, 0.1)
        for victim in ("gcn", Masked())
    )
    assert "gradients mislead" in masked.warnings
    assert "gradients mislead" not in honest.warnings
    fitted = Masked().fit(small)
    left = [
        small.accuracy(fitted.predict(small.perturbed(made)).argmax(1)) for made in (honest, masked)
    ]
    assert left[1] < left[0] + 5 < small.accuracy(fitted.predictions) - 5


def test_a_learned_graph_is_also_poisoned_with_only_the_model_retrained(small, trials, monkeypatch):
    victim = elrdgl.get_defense("elr_gnn", rank=8, epsilon=0.05, epochs=30)
    losses, members = [], worst_case._Ensemble.poisoning
    wanted = "adaptive, learned graph held", "outvoting"
    monkeypatch.setattr(
        worst_case._Ensemble,
        "poisoning",
        lambda self: (m for m in members(self) if m.name in wanted),
    )
    for seed in range(6):  # one alone loses 4 to 35 points, as rounding has it
        attack("poisoning", victim=victim, effort=0.1).perturb(small, 0.2, seed=seed)
        left = {trial.name: trial.accuracy for trial in trials[-1]}
        losses.append(left["no flips"] - left[wanted[0]])
    assert sum(losses) / len(losses) > 12


def test_a_model_without_edges_gets_no_flips(small):
    assert len(attack("poisoning", victim="edge_free").perturb(small, 0.1)) == 0


def test_evolution_never_asks_for_a_gradient(small, monkeypatch):
    fitted = elrdgl.get_defense("gcn").fit(small)
    monkeypatch.setattr(torch.autograd, "grad", None)
    evolutionary = elrdgl.get_attack(
        "evolutionary", victim=fitted, mode="evasion", knows_labels=True
    )
    attacked = small.perturbed(evolutionary.perturb(small, 0.1))
    assert (
        small.accuracy(fitted.predict(attacked).argmax(1)) < small.accuracy(fitted.predictions) - 20
    )


@pytest.mark.parametrize("partners", ["leaves", "hubs"])
def test_class_confusion_links_each_class_of_training_nodes_to_one_other(small, partners):
    victim, budget = attack("poisoning").prepare(small.view(granted=small.split.test), 30, 0)
    flips = confusing_flips(victim, budget, partners).numpy()
    flips = np.where(np.isin(flips[:, :1], small.split.train), flips, flips[:, ::-1])
    assert len(flips) > 20
    assert np.isin(flips[:, 0], small.split.train).all()
    assert not small.adjacency[flips[:, 0], flips[:, 1]].any()
    links = {tuple(pair) for pair in small.labels[flips]}
    assert len(links) == len({own for own, _ in links}) == len({other for _, other in links}) == 3
    assert all(own != other for own, other in links)
