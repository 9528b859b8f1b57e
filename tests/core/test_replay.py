"""Replays on the CPU. Those on a GPU are in ``tests/test_devices.py``."""

from dataclasses import replace

import pytest
import torch
from torch.nn.functional import mse_loss

import elrdgl
from elrdgl.core import recording
from elrdgl.core.replay import Replay
from elrdgl.nn import training
from elrdgl.registry import registered
from tests.helpers import generator, random_graph

CPU = torch.device("cpu")
WITH_EPOCHS = [
    name for name in registered("defense") if "epochs" in elrdgl.get_defense(name).params
]
# Their graph changes in each epoch.
NEVER_REPLAYED = "elr_gnn", "adversarial_training", "gpr_gnn_adversarial", "pro_gnn", "pro_gnn_fs"


def python_calls(work):
    """Of five replayed calls, each of which must give what ``work`` does."""
    calls = []

    def counted(rows):
        calls.append(None)
        return work(rows)

    replay = Replay(counted, CPU)
    for seed in range(5):
        rows = torch.randn(30, 4, generator=generator(seed), dtype=torch.float64)
        torch.manual_seed(seed)
        expected = work(rows)
        torch.manual_seed(seed)
        assert all(map(torch.equal, replay(rows), expected))
    return len(calls)


def test_a_replay_repeats_kernels_noise_and_gradients_without_their_python():
    matrix = random_graph(30)

    def work(rows):
        leaf = rows.detach().requires_grad_()
        image = (matrix @ (leaf * torch.rand_like(leaf))).relu_()
        totals = image.new_zeros(4).add_(image[matrix.pattern.columns].sum(0))
        loss = mse_loss(image.float(), rows.float()) + totals.sort().values[0]
        return [loss.detach(), *torch.autograd.grad(loss, leaf)]

    assert python_calls(work) == 2


@pytest.mark.parametrize(
    "work",
    [
        lambda rows: [rows * float(rows.sum())],
        lambda rows: [rows[rows > 0]],
        lambda rows: [rows if rows[0, 0] > 0 else -rows],
        lambda rows: [torch.tensor([1.0, 2, 3, 4]).double().add_(rows[0])],
    ],
)
def test_what_depends_on_more_than_its_operations_is_not_replayed(work):
    assert python_calls(work) == 5


def test_large_tensors_are_not_kept(monkeypatch):
    monkeypatch.setattr(recording, "_MOST_BYTES", 1000)
    assert python_calls(lambda rows: [rows.exp()]) == 2
    assert python_calls(lambda rows: [rows.exp().sin()]) == 5


def with_and_without(monkeypatch, compute):
    replays, replay = [], recording.Recording.__call__
    monkeypatch.setattr(recording.Recording, "__call__", lambda self: replays.append(replay(self)))
    monkeypatch.setattr(training, "_RECORD_FROM", 1)
    replayed = compute()
    assert replays
    monkeypatch.setattr(training, "_RECORD_FROM", 10**9)
    return replayed, compute()


@pytest.mark.parametrize("name", [name for name in WITH_EPOCHS if name not in NEVER_REPLAYED])
def test_replays_change_no_bit_of_a_fit(small, name, monkeypatch):
    defense = replace(elrdgl.get_defense(name), epochs=12)
    replayed, plain = with_and_without(monkeypatch, lambda: defense.fit(small))
    assert replayed.epoch == plain.epoch
    assert torch.equal(replayed.logits, plain.logits)


def test_a_step_does_not_count_on_a_judge_that_is_not_replayed(small, monkeypatch):
    evaluate = training.Trainer.evaluate

    def looking(*arguments):
        logits = evaluate(*arguments)
        assert logits.isfinite().all()  # after it has shared its hidden states
        return logits

    monkeypatch.setattr(training.Trainer, "evaluate", looking)
    replayed, plain = with_and_without(
        monkeypatch, lambda: elrdgl.get_defense("gcn", epochs=12).fit(small)
    )
    assert torch.equal(replayed.logits, plain.logits)


@pytest.mark.parametrize("name", ["gcn", "appnp", "rgcn", "sage", "simp_gcn"])
def test_replays_change_no_flip_of_an_attack_through_training(small, name, monkeypatch):
    attack = elrdgl.get_attack(
        "adaptive", victim=elrdgl.get_defense(name, epochs=8), steps=3, epochs=8
    )
    replayed, plain = with_and_without(monkeypatch, lambda: attack.perturb(small, 0.1))
    assert replayed.flips.tolist() == plain.flips.tolist()
