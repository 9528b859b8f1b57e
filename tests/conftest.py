import gc
import os
from pathlib import Path

import pytest
import torch
from hypothesis import settings
from threadpoolctl import threadpool_limits

import elrdgl
from elrdgl.cli import machine, main
from tests.helpers import InlineWorkers

settings.register_profile("quick", max_examples=25, deadline=None, derandomize=True, database=None)
settings.load_profile("quick")
torch.set_num_threads(1)
_DATA = os.environ.get("ELRDGL_DATA") and Path(os.environ["ELRDGL_DATA"]).absolute()


@pytest.fixture(autouse=True, scope="session")
def after_imports():
    """One BLAS thread, as the other cores have tests too; and no collecting of torch's objects."""
    gc.freeze()
    with threadpool_limits(1):
        yield
    gc.unfreeze()


@pytest.fixture(autouse=True)
def isolated(tmp_path, monkeypatch):
    """Each test has a folder and a cache of its own, and can download nothing."""
    monkeypatch.chdir(tmp_path)
    torch.manual_seed(0)
    monkeypatch.setenv("ELRDGL_CACHE", str(tmp_path / "cache"))
    monkeypatch.setenv("ELRDGL_MIRROR", "unreachable://nowhere")
    monkeypatch.delenv("ELRDGL_DATA", raising=False)


@pytest.fixture
def real_data(monkeypatch):
    if not (_DATA and (_DATA / "cora.npz").exists()):
        pytest.skip("set ELRDGL_DATA to a folder with the published files")
    monkeypatch.setenv("ELRDGL_DATA", str(_DATA))
    return _DATA


@pytest.fixture(scope="session")
def small():
    return elrdgl.load(elrdgl.Synthetic(nodes=120, classes=3, degree=6, features=40, signal=0.4))


@pytest.fixture(params=["cpu", "cuda"])
def device(request):
    if request.param == "cuda" and not torch.cuda.is_available():
        pytest.skip("no CUDA device")
    return request.param


@pytest.fixture
def cli(monkeypatch, capsys):
    """Runs a command in this process, workers included; gives its status and all its output."""
    monkeypatch.setattr(machine, "usual_jobs", lambda gpus: 1)  # the same order on any machine
    monkeypatch.setattr(machine, "workers", lambda options: InlineWorkers(options.jobs or 1))

    def run(*arguments):
        status = main([str(argument) for argument in arguments])
        return status, "".join(capsys.readouterr())

    return run
