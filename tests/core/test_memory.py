import platform

import numpy as np
import psutil
import pytest

import elrdgl
from elrdgl.core.memory import recycling_memory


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
