from types import SimpleNamespace

import pytest
import torch

import elrdgl
from elrdgl.grid.cluster import _own_share

distributed = pytest.importorskip("distributed")
WORKERS = "tcp://a:3", "tcp://b:1", "tcp://a:1", "tcp://a:2"


def share_of(address, device, monkeypatch, limit=None):
    worker = SimpleNamespace(address=address, memory_manager=SimpleNamespace(memory_limit=limit))
    monkeypatch.setattr(distributed, "get_worker", lambda: worker)
    return _own_share(device, WORKERS)


def test_the_workers_of_a_machine_take_its_gpus_in_turn(monkeypatch):
    taken = []
    monkeypatch.setattr(torch.cuda, "device_count", lambda: 2)
    monkeypatch.setattr(torch.cuda, "set_device", taken.append)
    jobs = [share_of(each, "cuda", monkeypatch)["jobs"] for each in (*WORKERS, "tcp://b:0")]
    assert (taken, jobs) == ([0, 0, 1, 0, 1], [2, 1, 2, 2, 1])


def test_a_worker_without_a_gpu_says_so(monkeypatch):
    monkeypatch.setattr(torch.cuda, "device_count", lambda: 0)
    with pytest.raises(elrdgl.InputError, match="on b has no GPU"):
        share_of("tcp://b:1", "cuda", monkeypatch)


def test_a_worker_counts_on_its_own_memory(monkeypatch):
    assert share_of("tcp://a:1", "cpu", monkeypatch, limit=5) == {"limit": 5}
    assert share_of("tcp://a:1", "cpu", monkeypatch) == {"jobs": 3}
