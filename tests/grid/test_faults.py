"""Real processes, real signals. No finished cell is lost, and no wrong one is served."""

import errno
import signal
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
import psutil
import pytest

from tests.helpers import TINY, figures, finish, start, write

PLUG_IN = """
    import os, signal, time
    from dataclasses import dataclass
    from pathlib import Path

    import elrdgl
    from helper import EPOCHS

    @dataclass(frozen=True, kw_only=True)
    class Fragile(elrdgl.Defense):
        deaths: int = 0

        def learn(self, view, seed):
            died = Path(f"died{self.deaths}")
            if self.deaths > (died.stat().st_size if died.exists() else 0):
                with died.open("a") as file:
                    file.write("x")
                os.kill(os.getpid(), signal.SIGKILL)
            while Path("hold").exists():
                Path(f"held{os.getpid()}").touch()
                time.sleep(0.05)
            return elrdgl.get_defense("gcn", epochs=EPOCHS).learn(view, seed)
    """
GRID = f"""
datasets: [{TINY}]
seeds: [0, 1]
attacks:
  random: {{use: random, budgets: [0.2]}}
defenses:
  GCN: {{use: gcn, params: {{epochs: 10}}}}
  Mine: {{use: "fragile:Fragile"}}
"""


@pytest.fixture(autouse=True)
def files(isolated):
    write("grids/fragile.py", PLUG_IN)
    write("grids/helper.py", "EPOCHS = 10\n")
    write("grids/grid.yaml", GRID)


def wait_for(condition):
    deadline = time.monotonic() + 120
    while not (found := condition()):
        assert time.monotonic() < deadline
        time.sleep(0.05)
    return found


def held_worker():
    return psutil.Process(int(wait_for(lambda: next(Path().glob("held*"), None)).name[4:]))


@pytest.mark.parametrize("how", [signal.SIGINT, signal.SIGKILL])
def test_an_interrupted_grid_resumes_and_leaves_no_worker(how):
    write("hold", "")
    process = start("grid", "grids/grid.yaml", "--jobs", 1)
    worker = held_worker()
    process.send_signal(how)
    status, output = finish(process)
    assert (status, "Traceback" in output) == (130 if how == signal.SIGINT else -9, False)
    wait_for(lambda: not worker.is_running() or worker.status() == psutil.STATUS_ZOMBIE)
    assert (
        "4 cells on cpu; 3 to run"
        in finish(start("grid", "grids/grid.yaml", "--dry-run", "--device", "cpu"))[1]
    )


def test_a_dead_worker_costs_at_most_its_own_cell():
    extra = "".join(
        f"  Dies{n}: {{use: 'fragile:Fragile', seeds: [0], params: {{deaths: {n}}}}}\n"
        for n in (1, 2)
    )
    status, output = finish(start("grid", write("grids/grid.yaml", GRID + extra), "--jobs", 2))
    assert (status, "its worker died" in output) == (1, True)
    assert figures("results/grid").status.tolist() == ["ok"] * 5 + ["failed"]


def test_two_grids_share_a_cache_and_an_edit_is_never_served_stale():
    both = [start("grid", "grids/grid.yaml", "--out", jobs, "--jobs", jobs) for jobs in (1, 2)]
    assert [finish(process)[0] for process in both] == [0, 0]
    assert figures("1").equals(figures("2"))
    write("grids/helper.py", '"""Only a comment."""\nEPOCHS = 10  # as before\n')
    assert "0 to run" in finish(start("grid", "grids/grid.yaml", "--dry-run"))[1]
    write("grids/helper.py", "EPOCHS = 11\n")
    assert "2 to run" in finish(start("grid", "grids/grid.yaml", "--dry-run"))[1]


def test_a_kill_in_mid_write_keeps_the_old_file():
    script = (
        "import os, pathlib; from elrdgl.paths import replacing\n"
        "with replacing(pathlib.Path('kept.txt')) as scratch:\n"
        "    scratch.write_text('ha'); os.kill(os.getpid(), 9)"
    )
    kept = write("kept.txt", "whole")
    assert subprocess.run([sys.executable, "-c", script]).returncode == -9
    assert kept.read_text() == "whole"


def test_a_full_disk_and_a_damaged_entry(cli, monkeypatch, caplog):
    grid = write("grid.yaml", GRID.rsplit("  Mine", 1)[0])

    def full(file, **arrays):
        file.write(b"half")
        raise OSError(errno.ENOSPC, "No space left on device")

    with monkeypatch.context() as patch:
        patch.setattr(np, "savez", full)
        assert cli("grid", grid, "--out", "full")[0] == 0
    assert "No space left" in caplog.text
    assert not list(Path("cache").rglob("*.npz"))
    assert cli("grid", grid, "--out", "first")[0] == 0
    entry = next(Path("cache").glob("*/outcome/*/*.npz"))
    entry.write_bytes(entry.read_bytes()[:200])
    assert "1 to run" in cli("grid", grid, "--out", "second")[1]
    assert figures("full").equals(figures("first"))
    assert figures("second").equals(figures("first"))


def test_a_cluster_that_loses_a_worker_gives_the_local_figures(tmp_path, monkeypatch):
    distributed = pytest.importorskip("distributed")
    assert finish(start("grid", "grids/grid.yaml", "--out", "local", "--jobs", 1))[0] == 0
    monkeypatch.setenv("ELRDGL_CACHE", str(tmp_path / "other"))
    hold = write("hold", "")
    # The workers cannot import the plug-in by themselves: it lies beside the grid.
    with distributed.LocalCluster(
        n_workers=2, threads_per_worker=1, host="127.0.0.1", dashboard_address=None
    ) as cluster:
        process = start(
            "grid", "grids/grid.yaml", "--out", "remote", "--scheduler", cluster.scheduler_address
        )
        held_worker().kill()
        hold.unlink()
        status, output = finish(process)
    assert status == 0, output
    assert figures("remote").equals(figures("local"))
