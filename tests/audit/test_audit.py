"""The audit as a whole, in Python and as a command."""

import json
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import torch
from bs4 import BeautifulSoup

import elrdgl
from elrdgl.audit import audit as auditing
from elrdgl.audit.calibration import calibrated, fit_calibration
from elrdgl.audit.training import Protocol
from elrdgl.registry import registered
from tests.helpers import write

QUICK = elrdgl.get_defense("gcn", epochs=25, lr=0.05)
OPTIONS = "--defense", "gcn", "--param", "epochs=25", "--param", "lr=0.05"


@dataclass(frozen=True, kw_only=True)
class Parrot(elrdgl.Defense):
    """Right on every label that it is shown, and at chance on the others."""

    def learn(self, view, seed):
        shown = torch.nn.functional.one_hot(view.labels + 1, view.num_classes + 1)[:, 1:]
        return elrdgl.Fitted(9 * shown + torch.rand(shown.shape))


@pytest.fixture(autouse=True)
def quick_baselines(monkeypatch):
    monkeypatch.setattr(auditing, "BASELINES", ("gcn",))
    monkeypatch.setattr(auditing, "get_defense", lambda name: QUICK)


@pytest.fixture(scope="module")
def half():
    graph = elrdgl.Synthetic(nodes=150, classes=3, degree=6, features=40, signal=0.3)
    return elrdgl.load(graph, split={"train": 0.3, "val": 0.3})


def test_a_model_is_scored_on_no_label_that_it_saw(half):
    assert elrdgl.Audit(half, Parrot()).metrics()["accuracy"] < 50


def test_test_labels_reach_nothing_but_their_own_score(half):
    labels = half.labels.copy()
    labels[half.split.test] = (labels[half.split.test] + 1) % 3
    first, second = (elrdgl.Audit(each, QUICK) for each in (half, replace(half, labels=labels)))
    for name in ("prediction_table", "suspect_label_table", "edge_table"):
        assert getattr(first, name)().equals(getattr(second, name)())
    before, after = first.metrics(), second.metrics()
    assert before.pop("test")["accuracy"] > 60 > after.pop("test")["accuracy"]
    assert before == after


def test_the_final_model_trains_on_every_label_but_the_tests(half, monkeypatch):
    views, learn = [], type(QUICK).train
    monkeypatch.setattr(
        type(QUICK), "train", lambda *given: views.append(given[-1]) or learn(*given)
    )
    unlisted = replace(half, split=half.split._replace(val=half.split.val[:5]))
    assert elrdgl.Audit(unlisted, QUICK).metrics()["trained_on_every_label"]
    assert set(views[-1].train.tolist()) == set(range(150)) - set(half.split.test)


@pytest.mark.parametrize("name", ["gcn", "elr_plus"])
def test_a_rare_class_is_found(name):
    graph = elrdgl.load(
        elrdgl.Synthetic(nodes=400, classes=10, degree=6, signal=0.12, homophily=0.3)
    )
    labels = (graph.labels == 0).astype(int)
    dataset = elrdgl.load(
        graph.adjacency, features=graph.features, labels=labels, split={"train": 0.6}
    )
    defense = QUICK if name == "gcn" else elrdgl.get_defense(name)
    plain, balanced = (
        elrdgl.Audit(dataset, defense, balance=flag).answers.summary("ab") for flag in (False, True)
    )
    assert balanced["recall"]["b"] > plain["recall"]["b"] + 10
    assert balanced["macro_f1"] > plain["macro_f1"]


@pytest.mark.parametrize("name", registered("defense"))
def test_any_defense_takes_repeated_nodes_and_a_calibration(small, name):
    defense = elrdgl.get_defense(name)
    limits = {"epochs": 3, "attack_steps": 1, "warm_up": 1}
    defense = replace(
        defense, **{key: limits[key] for key in limits.keys() & defense.params.keys()}
    )
    labels = (np.arange(120) % 10 == 0).astype(int)
    dataset = elrdgl.load(
        small.adjacency, features=small.features, labels=labels, split={"train": 0.9}
    )
    protocol = Protocol(dataset.view(), seed=0, balance=True)
    step = fit_calibration(np.eye(2)[labels], labels, balance=True)
    calibrated(protocol.fit(defense, protocol.known)[0], step).save("model.npz")
    fitted = elrdgl.Fitted.load("model.npz")
    assert not torch.allclose(fitted.probabilities, fitted.logits.softmax(1))
    if defense.has_model:
        assert torch.allclose(fitted.predict(dataset), fitted.logits, atol=0.02)


def test_wrong_labels_come_first(half):
    labels, wrong = half.labels.copy(), half.split.train[:6]
    labels[wrong] = (labels[wrong] + 1) % 3
    table = elrdgl.Audit(replace(half, labels=labels), QUICK).suspect_label_table()
    assert table.score.is_monotonic_decreasing
    assert len(found := table[:10][table.node[:10].isin(wrong)]) >= 5
    assert (found.suggested == half.labels[found.node.astype(int)]).sum() >= 4


@pytest.mark.parametrize("small_graph", [0, 10**6])
def test_each_set_of_flips_changes_its_prediction(half, monkeypatch, small_graph, device):
    monkeypatch.setattr(auditing, "_SMALL_GRAPH", small_graph)
    audit = elrdgl.Audit(half, QUICK, device=device)
    surest = audit.prediction_table().confidence.idxmax()
    table = audit.fragility_table([surest], least_sure=30)
    assert (table.node[0], table.node.nunique(), table.flips[0] > 1) == (surest, 31, True)
    assert (table.flips == 1).sum() > 20
    for node, rows in table.dropna().groupby("node"):
        flips = np.sort(rows[["source", "target"]].to_numpy(int))
        changed = half.perturbed(elrdgl.Perturbation(flips, half.fingerprint))
        assert (rows.flips == len(rows)).all()
        assert ((changed.adjacency[tuple(flips.T)] != 0) == (rows.change == "added")).all()
        assert audit.fitted.predict(changed)[node].argmax() != rows.label.iloc[0]


def test_the_command_writes_what_python_gives(cli, half):
    ids = np.array([f"<script>{node}</script>" for node in range(150)])
    names = np.array(["007", '"><img src=x>', "{{ 7 }}"])
    pd.DataFrame(ids[np.argwhere(np.triu(half.adjacency.toarray()))]).to_csv(
        "links.csv", index=False, header=["source", "target"]
    )
    pd.DataFrame({"node": ids, "label": names[half.labels]})[:90].to_csv("labels.csv", index=False)
    given = "--edges", "links.csv", "--labels", "labels.csv"
    assert cli("defend", *given, *OPTIONS, "--nodes", ids[3], "--out", "out")[0] == 0

    audit = elrdgl.Audit(elrdgl.load("links.csv", labels="labels.csv", split={"train": 0.9}), QUICK)
    for name, table in {
        "predictions": audit.prediction_table(),
        "suspect_labels": audit.suspect_label_table(),
        "edges": audit.edge_table(),
        "fragile": audit.fragility_table([ids[3]]),
    }.items():
        assert Path(f"out/{name}.csv").read_text() == table.to_csv(index=False, lineterminator="\n")
    assert json.loads(Path("out/metrics.json").read_text()).items() >= audit.metrics().items()

    assert cli("predict", "--fitted", "out/model.npz", *given[:2], "--out", "again")[0] == 0
    before, after = (
        pd.read_csv(f"{out}/predictions.csv", index_col="node") for out in ("out", "again")
    )
    pd.testing.assert_frame_equal(before.loc[after.index], after, atol=2e-4)

    page = BeautifulSoup(Path("out/report.html").read_text(encoding="utf-8"), "html.parser")
    assert (len(page.select("script")), page.select("img, [src]")) == (1, [])
    assert {link["href"][:1] for link in page.select("a")} == {"#"}
    assert (len(page.select(".opening p")), len(page.select("figure svg"))) == (4, 12)
    assert {cell.text for cell in page.select("#labels-list td:nth-child(2)")} == set(names)
    assert page.select_one("#fragile-list td").text == ids[3]


def test_an_unknown_node_is_refused_before_any_fit(cli, monkeypatch):
    monkeypatch.setattr(elrdgl.Defense, "fit", None)
    status, output = cli("defend", "synthetic", "--nodes", "3", "nobody", "--out", "out")
    assert (status, "no node 'nobody'" in output) == (2, True)


def test_a_defense_of_logits_alone_is_audited_but_for_fragility(half):
    audit = elrdgl.Audit(half, Parrot())
    assert "predicts only on the graph that it learned from" in audit.report()
    with pytest.raises(elrdgl.NotApplicableError):
        audit.fragility_table()


@pytest.mark.parametrize("labels", ["a,x\nb,x\nd,y", "a,x\nb,x\nd,y\ne,y\nf,z"])
def test_a_handful_of_labels_is_enough(cli, labels):
    write("links.csv", "source,target\na,b\nb,c\nc,a\nc,d\nd,e\ne,f\nf,d")
    given = "--edges", "links.csv", "--labels", write("labels.csv", f"node,label\n{labels}")
    status, output = cli("defend", *given, *OPTIONS, "--out", "out")
    assert (status, "every figure here is rough" in output) == (0, True)
    assert pd.read_csv("out/predictions.csv").confidence.between(0, 1).all()
