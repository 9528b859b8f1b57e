"""Every method and command on a GPU: a simulated one, and a real one where there is one."""

from contextlib import nullcontext
from dataclasses import replace

import numpy as np
import pytest
import torch
from torch.testing import assert_close

import elrdgl
from elrdgl.adversary.ascent import certain
from elrdgl.adversary.blocks import Block
from elrdgl.cli import machine
from elrdgl.core.running import running
from elrdgl.data.splits import RandomSplit
from elrdgl.nn.training import EarlyStopping
from elrdgl.registry import attack_class, defense_class, registered
from tests import models
from tests.helpers import TINY, generator, limited, needs_cuda, write
from tests.simulated_device import DEVICE, simulated_device

ATTACKS = [name for name in registered("attack") if not attack_class(name).stored]
DEFENSES = list(registered("defense"))
READ_EDGES = [name for name in DEFENSES if defense_class(name).uses_edges]
FEW_STEPS = {"steps": 2, "attack_steps": 1, "warm_up": 1, "draws": 1, "generations": 2}


@pytest.fixture(params=["simulated", pytest.param("cuda", marks=needs_cuda)])
def gpu(request):
    with simulated_device() if request.param == "simulated" else nullcontext():
        yield DEVICE if request.param == "simulated" else torch.device("cuda", 0)


@pytest.fixture(scope="module")
def small(small):
    """No two similarities are equal, since rounding would decide between them."""
    features = small.features.copy()
    features.data *= np.random.default_rng(0).uniform(0.5, 1.5, features.nnz).astype(np.float32)
    return replace(small, features=features)


def brief(method, **limits):
    return limited(method, **FEW_STEPS | limits)


def brief_defense(name, epochs=5):
    return brief(elrdgl.get_defense(name), epochs=epochs)


def limit_epochs(monkeypatch, most, epochs=EarlyStopping.epochs):
    """Of the fits that a method makes by itself, too."""
    monkeypatch.setattr(
        EarlyStopping, "epochs", lambda self, n, *rest: epochs(self, min(n, most), *rest)
    )


@pytest.fixture
def brief_fits(monkeypatch):
    limit_epochs(monkeypatch, 3)


def test_the_simulation_keeps_the_rules_of_a_gpu():
    with simulated_device() as simulation:
        here, there = torch.ones(3), torch.arange(3.0, device=DEVICE)
        for fault in (
            lambda: here + there,
            lambda: here[there.long()],
            lambda: np.asarray(there),
            lambda: torch.rand(3, device=DEVICE, generator=generator()),
        ):
            with pytest.raises((RuntimeError, TypeError)):
                fault()
        simulation.waits.clear()
        assert (there * here[0]).exp().device == DEVICE
        assert not simulation.waits
        assert (float(there.sum()), len(there[there > 0]), len(here.to(DEVICE))) == (3, 2, 3)
        assert simulation.waits == {"value": 1, "size": 1, "upload": 1}


@pytest.mark.parametrize("name", DEFENSES)
def test_a_defense_fits_saves_and_predicts(small, name, gpu, monkeypatch):
    limit_epochs(monkeypatch, 5)
    defense = brief_defense(name)
    fitted = defense.fit(small.view(), device=gpu)
    assert fitted.device == gpu
    if gpu == DEVICE:  # which draws the CPU's random numbers
        assert_close(fitted.logits, defense.fit(small).logits, atol=2e-3, rtol=1e-3)
    fitted.save("model.npz")
    for each in (fitted, elrdgl.Fitted.load("model.npz")):
        assert_close(each.predict(small.view(gpu)), fitted.logits, atol=2e-3, rtol=1e-3)
        assert len(elrdgl.edge_table(small, each)) == small.num_edges
    assert small.accuracy(fitted.predictions.to(gpu)) == small.accuracy(fitted.predictions)


# An attack is part of each epoch of the first two, and an eigendecomposition of the others'.
WAIT_IN_EPOCHS = "adversarial_training", "gpr_gnn_adversarial", "pro_gnn", "pro_gnn_fs"


@pytest.mark.parametrize("name", [name for name in DEFENSES if name not in WAIT_IN_EPOCHS])
def test_an_epoch_never_waits(small, name, monkeypatch):
    counts = []
    for epochs in (4, 6):
        limit_epochs(monkeypatch, epochs)
        with simulated_device() as simulation:
            brief_defense(name, epochs).fit(small, device=DEVICE)
        counts.append(simulation.waits)
    assert counts[0] == counts[1]
    assert simulation.replays


@pytest.mark.parametrize("name", ATTACKS)
def test_an_attack_runs(small, name, gpu, brief_fits):
    attack = brief(elrdgl.get_attack(name), **{"effort": 0.005} if name == "worst_case" else {})
    if attack.targeted:
        attack = replace(attack, targets=tuple(small.node_ids[small.split.test[:2]].tolist()))
    share = 0.1 if name == "label_flips" else 0.02  # of its 12 labels
    made = attack.perturb(small, 2 if attack.targeted else share, device=gpu)
    assert small.perturbed(made).fingerprint != small.fingerprint


def test_mettack_replays_its_training_and_makes_the_cpus_flips(small):
    attack = elrdgl.get_attack("mettack", steps=5, degree_test=True)
    with simulated_device() as simulation:
        made = attack.perturb(small, 0.02, device=DEVICE)
    assert simulation.replays
    assert np.array_equal(np.sort(made.flips), np.sort(attack.perturb(small, 0.02).flips))


@pytest.mark.parametrize("name", ["prbcd", "grbcd", "adaptive"])
def test_a_step_waits_for_sizes_alone(small, name):
    victim, counts = brief_defense("gcn").fit(small), []
    for steps in (2, 4):
        attack = elrdgl.get_attack(name, victim=victim, mode="evasion", steps=steps)
        with simulated_device() as simulation:
            attack.perturb(small, 0.1, device=DEVICE)
        counts.append(simulation.waits["value"] + simulation.waits["upload"])
    assert counts[0] == counts[1]


def meta_gradient(dataset, defense, device):
    view, defense = dataset.view(device), defense.resolved(dataset.view())
    others = torch.randint(120, (300, 2), generator=generator()).to(device)
    fitted = defense.fit(view)
    with running("attack", 0, 120, device):
        block, odds = Block.of(view.model_graph, certain(others[:0], view.adjacency), others)
        graph = block.graph(odds.values + 0.1)
        return defense.meta_gradient(view, graph, lambda z: z.sin().mean(), fitted, 5)[1].cpu()


@pytest.mark.parametrize("name", READ_EDGES)
def test_replays_leave_a_meta_gradient_as_it_is(small, name, gpu, monkeypatch):
    monkeypatch.setenv("ELRDGL_CUDA_GRAPHS", "1")
    replayed = meta_gradient(small, brief_defense(name), gpu)
    monkeypatch.setattr("elrdgl.core.replay._can_capture", lambda device: False)
    plain = meta_gradient(small, brief_defense(name), "cpu" if gpu == DEVICE else gpu)
    assert (replayed - plain).norm() < 0.02 * plain.norm()


@needs_cuda
@pytest.mark.parametrize("name", DEFENSES)
def test_replays_leave_a_fit_on_cuda_as_it_is(small, name, monkeypatch):
    monkeypatch.setenv("ELRDGL_CUDA_GRAPHS", "1")
    replayed = brief_defense(name, 30).fit(small, device="cuda")
    monkeypatch.setattr("elrdgl.core.replay._can_capture", lambda device: False)
    plain = brief_defense(name, 30).fit(small, device="cuda")
    assert_close(replayed.logits, plain.logits, atol=1e-4, rtol=1e-4)


@needs_cuda
@pytest.mark.parametrize("mode", ["evasion", "poisoning"])
@pytest.mark.parametrize("name", READ_EDGES)
def test_the_worst_case_on_cuda_repeats_for_each_defense(small, name, mode):
    attack = elrdgl.get_attack("worst_case", victim=brief_defense(name, 8), mode=mode, effort=0.02)
    first, second = (attack.perturb(small, 0.1, device="cuda") for _ in range(2))
    assert len(first)
    assert np.array_equal(first.flips, second.flips)


def test_an_inductive_poisoning(small, gpu):
    dataset, victim = RandomSplit().applied(small, inductive=True), brief_defense("gcn")
    attack = elrdgl.get_attack("adaptive", victim=victim, steps=2, epochs=5, degree_limit=0.5)
    assert len(attack.perturb(dataset, 0.1, device=gpu))


@pytest.mark.parametrize("mode", ["evasion", "poisoning"])
def test_a_stock_dgl_module_is_fitted_saved_and_attacked(small, gpu, mode):
    defense = elrdgl.from_model(models.SAGE, transform="jaccard", training={"epochs": 3})
    fitted = defense.fit(small, device=gpu)
    fitted.save("model.npz")
    loaded = elrdgl.Fitted.load("model.npz", model=models.SAGE)
    assert_close(loaded.predict(small), fitted.logits, atol=1e-4, rtol=1e-4)
    attack = elrdgl.get_attack("adaptive", victim=loaded, mode=mode, steps=2, epochs=2)
    made = attack.perturb(small, 0.05, device=gpu)
    assert (len(made) > 0, made.warnings) == (True, "")
    assert_close(loaded.predict(small), fitted.logits, atol=1e-4, rtol=1e-4)


class Fussy(models.SAGE):
    """It answers otherwise on our kernels than on DGL's."""

    def forward(self, graph, features):
        return super().forward(graph, features) * (1 + hasattr(graph, "edge_list"))


@pytest.mark.parametrize("module", [models.Median, Fussy])
def test_a_module_that_needs_dgls_own_kernels_is_refused(small, module):
    with simulated_device(), pytest.raises(elrdgl.InputError, match="Use --device cpu"):
        elrdgl.from_model(module).fit(small, device=DEVICE)


@pytest.mark.parametrize("name", ["GCN", "GAT"])
def test_a_stock_pyg_module_is_fitted_and_attacked(small, gpu, name):
    module = getattr(pytest.importorskip("torch_geometric.nn"), name)
    sizes = {"in_channels": "$features", "out_channels": "$classes", "hidden_channels": 8}
    defense = elrdgl.from_model(module, num_layers=2, training={"epochs": 2}, **sizes)
    attack = elrdgl.get_attack("adaptive", victim=defense, steps=1, epochs=2)
    made = attack.perturb(small, 0.05, device=gpu)
    assert (len(made) > 0, made.warnings) == (True, "")


def test_each_command(cli, gpu, brief_fits, monkeypatch):
    monkeypatch.setattr(machine, "device", lambda options: str(gpu))
    edges = [f"{node},{(node + step) % 60}" for node in range(60) for step in (2, 4, 7)]
    write("edges.csv", "\n".join(["source,target", *edges]))
    write("labels.csv", "\n".join(["node,label", *(f"{node},{node % 2}" for node in range(60))]))
    methods = "attacks: {dice: {use: dice, budgets: [0.1]}}\ndefenses: {gcn: {use: gcn}}"
    write("grid.yaml", f"datasets: [{TINY}]\n{methods}\nseeds: [0]")
    write("search.yaml", "include: grid.yaml\nsearch: {spaces: {gcn: {params: {lr: [0.01, 0.1]}}}}")
    graph = "--edges", "edges.csv", "--labels", "labels.csv"
    for command in (
        ("defend", *graph, *(["--defense", "gcn"] if gpu == DEVICE else [])),
        ("predict", "--fitted", "defend/model.npz", "--edges", "edges.csv"),
        ("attack", *graph, "--attack", "dice", "--budget", 0.1),
        ("evaluate", *graph, "--defense", "gcn", "--budgets", 0.05, "--effort", 0.005),
        ("grid", "grid.yaml"),
        ("tune", "search.yaml"),
    ):
        status, output = cli(*command, "--out", command[0] + ".yaml" * (command[0] == "tune"))
        assert status == 0, output
