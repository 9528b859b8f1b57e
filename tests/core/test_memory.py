import platform
from pathlib import Path

import numpy as np
import psutil
import pytest
import torch

import elrdgl
from elrdgl.cli import machine
from elrdgl.core import memory
from elrdgl.core.memory import recycling_memory
from tests.helpers import TINY, InlineWorkers, write


@pytest.fixture
def little_memory(monkeypatch):
    monkeypatch.setattr("elrdgl.core.memory.memory_limit", lambda device: 10_000)


@pytest.mark.parametrize(
    "name", ["pro_gnn", "adversarial_training", "elr_gnn", "elr_plus", "gcn_svd", "gat"]
)
def test_a_defense_that_cannot_fit_names_one_that_can(small, little_memory, name):
    with pytest.raises(elrdgl.InputError, match=r"Use .*(elr_gnn|elr_plus|gcn|gcn_jaccard), "):
        elrdgl.get_defense(name).fit(small)


@pytest.mark.parametrize("name", ["mettack", "pgd", "minmax", "prbcd", "adaptive"])
def test_an_attack_that_cannot_fit_names_one_that_can(small, little_memory, name):
    with pytest.raises(elrdgl.InputError, match=r"Use .*(prbcd|dice), "):
        elrdgl.get_attack(name).perturb(small, 0.05)


@pytest.mark.parametrize(
    ("line", "files"),
    [
        ("0::/job/step", {"job/memory.max": 5000, "job/step/memory.max": "max"}),
        ("0::/hidden/by/the/container", {"memory.max": 5000}),
        ("4:cpu:/other\n3:memory:/job", {"memory/job/memory.limit_in_bytes": 5000}),
    ],
)
def test_the_limit_is_that_of_the_tightest_control_group(line, files, monkeypatch):
    for name, limit in files.items():
        write(f"groups/{name}", f"{limit}\n")
    monkeypatch.setattr(memory, "_OWN_GROUPS", write("cgroup", line))
    monkeypatch.setattr(memory, "_GROUPS", Path("groups"))
    assert memory.memory_limit(torch.device("cpu")) == 5000


def test_an_attack_is_checked_against_the_device_that_it_runs_on(small, monkeypatch):
    monkeypatch.setattr(memory, "memory_limit", lambda device: 1 if device.type == "cuda" else 1e12)
    with pytest.raises(elrdgl.InputError, match="the GPU has"):
        elrdgl.get_attack("pgd").perturb(small, 0.05, device="cuda")


def test_jobs_share_the_memory_and_by_default_are_as_many_as_fit(cli, monkeypatch):
    for module in (memory, machine):  # Pro-GNN asks for 40 bytes a pair
        monkeypatch.setattr(module, "memory_limit", lambda device: 3.5 * 40 * 60**2)
    monkeypatch.setattr(machine, "usual_jobs", lambda gpus: 16)
    jobs = []
    monkeypatch.setattr(
        machine, "workers", lambda given: jobs.append(given.jobs) or InlineWorkers(1)
    )
    attacks = "{r: {use: random, budgets: [0]}}"
    defenses = "{p: {use: pro_gnn, params: {epochs: 1}}}"
    write("grid.yaml", f"datasets: [{TINY}]\nattacks: {attacks}\ndefenses: {defenses}\nseeds: [0]")
    status, output = cli("grid", "grid.yaml", "--device", "cpu", "--jobs", 4)
    assert (status, "Lower --jobs" in " ".join(output.split())) == (2, True)
    assert (cli("grid", "grid.yaml", "--device", "cpu")[0], jobs) == (0, [3])


@pytest.mark.skipif(platform.libc_ver()[0] != "glibc", reason="another allocator")
def test_freed_arrays_are_kept_until_the_outermost_block_ends():
    size, resident = 400 * 2**20, lambda: psutil.Process().memory_info().rss
    with recycling_memory(10**6):
        pass  # gives back what earlier tests freed
    before = resident()
    with recycling_memory(10**6):
        with recycling_memory(10**6):
            np.ones(size, np.uint8)
        assert resident() - before > size / 2
    assert resident() - before < size / 2
    np.ones(size, np.uint8)
    assert resident() - before < size / 2
