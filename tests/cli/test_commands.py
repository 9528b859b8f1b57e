import json
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import scipy.sparse as sp
from numba.core.caching import CacheImpl

import elrdgl
from elrdgl.registry import registered
from elrdgl.sparse.cpu.launch import compiled
from tests.helpers import ROOT, write

CLASSES = np.array(["=1+1", "<b>", "a_b%"])


@pytest.fixture
def own_files(small):
    ids = np.array([f"user {node}" for node in range(120)])
    edges = np.column_stack(sp.triu(small.adjacency).nonzero())
    pd.DataFrame(ids[edges], columns=["source", "target"]).to_csv("edges.csv", index=False)
    pd.DataFrame({"node": ids, "label": CLASSES[small.labels]})[:60].to_csv(
        "labels.csv", index=False
    )
    pd.DataFrame(small.features.toarray(), pd.Index(ids, name="node")).to_csv("features.csv")
    return "--edges", "edges.csv", "--labels", "labels.csv", "--features", "features.csv"


def test_defend_answers_in_the_users_names(cli, small, own_files):
    status, output = cli("defend", *own_files, "--out", "out")
    assert status == 0
    assert all(
        text in output for text in ("unlabelled nodes: 60", "elr_plus: ", "gcn: ", "edge_free: ")
    )
    predictions, edges = (
        pd.read_csv("out/predictions.csv", index_col="node"),
        pd.read_csv("out/edges.csv"),
    )
    assert set(predictions.label) == {"'=1+1", "<b>", "a_b%"}
    unseen = predictions.label[[f"user {node}" for node in range(60, 120)]].str.lstrip("'")
    assert (unseen == CLASSES[small.labels[60:]]).mean() > 0.8
    assert (list(edges), len(edges)) == (["source", "target", "trust", "reason"], small.num_edges)
    assert edges.trust.is_monotonic_increasing
    assert elrdgl.load("out/cleaned_graph.csv", labels="labels.csv").num_edges > 0
    assert len(elrdgl.Fitted.load("out/model.npz").predictions) == 120


def test_defend_never_writes_over_its_input(cli, own_files):
    before = Path("edges.csv").read_text()
    status, output = cli("defend", *own_files, "--out", ".")
    assert (status, "would be written over" in output) == (2, True)
    assert Path("edges.csv").read_text() == before


@pytest.mark.parametrize(
    ("options", "status", "message"),
    [
        (["--param", "rank=500"], 2, "Lower the rank"),
        (["--defense", "gcn", "--param", "lr"], 2, "key=value"),
        (["--defense", "gcn", "--param", "lr=1e30"], 1, "diverged"),
    ],
)
def test_defend_errors(cli, own_files, options, status, message):
    result = cli("defend", *own_files, *options, "--out", "out")
    assert (result[0], message in result[1]) == (status, True)
    assert not list(Path().glob("out/*"))


def test_attack_writes_flips_graph_and_split(cli, own_files):
    status, output = cli(
        "attack", *own_files, "--budget", 0.05, "--param", "steps=5", "--seed", 3, "--out", "out"
    )
    clean = elrdgl.load("edges.csv", labels="labels.csv", features="features.csv")
    made = elrdgl.get_attack("mettack", steps=5).perturb(clean, 0.05, seed=3)
    flips = pd.read_csv("out/flips.csv")
    assert status == 0
    assert flips[["source", "target"]].to_numpy().tolist() == clean.node_ids[made.flips].tolist()
    assert f"{(flips.change == 'added').sum()} added" in output
    assert all(text in output for text in ("touch a training node", "homophily"))
    assert (sp.load_npz("out/graph.npz") != clean.perturbed(made).adjacency).nnz == 0
    assert elrdgl.load("out/graph.npz").fingerprint == clean.perturbed(made).fingerprint
    split = json.loads(Path("out/split.json").read_text())
    assert (split["idx_train"], split["seed"]) == (clean.split.train.tolist(), 3)


def test_list_shows_every_name_with_its_parameters(cli):
    status, output = cli("list")
    assert status == 0
    assert all(
        f"  {name}: " in output for name in (*registered("attack"), *registered("defense"), "cora")
    )
    assert "structure_lr=" in output


def python(code):
    return subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True)


def test_help_imports_nothing_heavy():
    code = "import sys, elrdgl.cli; elrdgl.cli.build_parser().format_help(); print(*sys.modules)"
    assert not {"torch", "numpy", "pydantic"} & set(python(code).stdout.split())


def test_dgl_imports_on_a_first_line_without_a_trace(tmp_path, monkeypatch):
    monkeypatch.delenv("DGLBACKEND", raising=False)
    monkeypatch.setenv("DGLDEFAULTDIR", str(tmp_path / "dgl"))
    result = python("import dgl; print(dgl.rand_graph(3, 2).num_edges())")
    assert (result.stdout, result.stderr, (tmp_path / "dgl").exists()) == ("2\n", "", False)


@pytest.mark.parametrize(("first", "backend"), [("", "None"), ("import elrdgl; ", "pytorch")])
def test_the_backend_in_dgls_configuration_stands_for_other_programs(monkeypatch, first, backend):
    monkeypatch.delenv("DGLBACKEND", raising=False)
    monkeypatch.setenv(
        "DGLDEFAULTDIR", str(write("dgl/config.json", '{"backend": "mxnet"}').parent)
    )
    finder = f"runpy.run_path({str(ROOT / 'elrdgl' / 'compat.py')!r})['_DglFinder']()"
    code = (
        f"import os, runpy; {first}{finder}.find_spec('dgl', None); print(os.getenv('DGLBACKEND'))"
    )
    assert python(code).stdout.strip() == backend


def test_a_closed_pipe_ends_a_command_quietly():
    command = [sys.executable, "-m", "elrdgl", "list"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE) as process:
        process.stdout.close()
        assert (process.stderr.read(), process.wait()) == (b"", 141)


def test_kernels_run_where_nothing_can_be_cached(monkeypatch):
    def double(value):
        return 2 * value

    monkeypatch.setattr(CacheImpl, "_locator_classes", [])
    assert compiled(double)(21) == 42
