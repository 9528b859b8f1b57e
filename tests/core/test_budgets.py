"""What the base classes refuse of any attack, and the file of controlled nodes."""

from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import elrdgl
from elrdgl.core.attack import Flips
from elrdgl.core.node_attacks import FeatureAttack, InjectionAttack, LabelAttack

BASES = {
    "edges": elrdgl.Attack,
    "nodes": InjectionAttack,
    "features": FeatureAttack,
    "labels": LabelAttack,
}


@pytest.fixture(scope="module")
def ring():
    """Ten nodes. Three columns are binary, with one 1 in a row, and the last runs from 1 to 10."""
    features = np.column_stack([np.eye(3)[np.arange(10) % 3], np.arange(1, 11)])
    split = {"idx_train": [0, 1, 2, 3, 4], "idx_val": [5, 6, 7], "idx_test": [8, 9]}
    edges = np.column_stack([np.arange(10), np.arange(1, 11) % 10])
    loaded = elrdgl.load(edges, labels=[0, 1] * 5, features=features, split=split)
    return replace(loaded, features=type(loaded.features)(features.astype(np.float32)))


def giving(threat, flips, **params):
    @dataclass(frozen=True, kw_only=True)
    class Given(BASES[threat]):
        def choose_flips(self, view, count, seed):
            return flips

    return Given(**params)


def one_node(*features):
    return np.array([features], float)


FINE = one_node(1, 0, 0, 5)


@pytest.mark.parametrize(
    ("threat", "flips", "params", "message"),
    [
        ("edges", Flips(labels=[[0, 1]]), {}, "cannot give label_flips"),
        ("edges", Flips([[0, 10]], injected=FINE), {}, "cannot give injected"),
        ("edges", Flips([[0, 5]]), {"controlled": [1]}, "beyond the controlled"),
        ("nodes", Flips(injected=FINE.repeat(3, 0)), {}, "3 nodes, but the budget is 2"),
        ("nodes", Flips([[0, 11]], injected=FINE), {}, "outside 0 to 10"),
        ("nodes", Flips([[0, 5]], injected=FINE), {}, "both there already"),
        ("nodes", Flips([[0, 10], [1, 10]], injected=FINE), {"degree": 1}, "more than 1 edges"),
        ("nodes", Flips([[0, 10]], injected=FINE), {"controlled": [1]}, "beyond the controlled"),
        ("nodes", Flips(injected=one_node(1, 0, 0)), {}, "3 features, not 4"),
        ("nodes", Flips(injected=one_node(0.5, 0, 0, 5)), {}, "range or kind"),
        ("nodes", Flips(injected=one_node(1, 0, 0, 11)), {}, "range or kind"),
        ("nodes", Flips(injected=one_node(1, 0, 0, 0)), {}, "range or kind"),
        ("nodes", Flips(injected=one_node(1, 0, 0, np.nan)), {}, "range or kind"),
        ("nodes", Flips(injected=one_node(1, 1, 0, 5)), {}, "more features than any"),
        ("features", Flips([[0, 5]]), {}, "cannot give flips"),
        ("features", Flips(features=[[n, 0] for n in range(5)]), {}, "the budget is 4"),
        ("features", Flips(features=[[0, 4]]), {}, "feature outside"),
        ("features", Flips(features=[[0, 0], [0, 0]]), {}, "twice"),
        ("features", Flips(features=[[0, 0]], values=[0.5]), {}, "its kind"),
        ("features", Flips(features=[[4, 3]], values=[8]), {}, "beyond bound 1"),
        ("features", Flips(features=[[9, 3]], values=[10.5]), {}, "its range"),
        ("features", Flips(features=[[0, 0]], values=[]), {}, "one value for each"),
        ("features", Flips(features=[[0, 0]]), {"controlled": [1]}, "beyond the controlled"),
        ("labels", Flips(labels=[[0, 1], [1, 0]]), {}, "2 training labels"),
        ("labels", Flips(labels=[[5, 0]]), {}, "1 validation labels"),
        ("labels", Flips(labels=[[8, 1]]), {"validation": True}, "1 other labels"),
        ("labels", Flips(labels=[[0, 2]]), {}, "label outside"),
        ("labels", Flips(labels=[[0, 1]]), {"controlled": [1]}, "beyond the controlled"),
    ],
)
def test_an_attack_that_oversteps_is_refused(ring, threat, flips, params, message):
    with pytest.raises(elrdgl.InputError, match=message):
        giving(threat, flips, **params).perturb(ring, 0.2)


def test_each_kind_of_change_is_applied(ring):
    def after(threat, flips):
        return ring.perturbed(giving(threat, flips).perturb(ring, 0.2))

    grown = after("nodes", Flips([[10, 2]], injected=FINE))
    assert (grown.num_nodes, grown.num_edges, grown.adjacency[2, 10]) == (11, 11, 1)
    assert grown.features[[10]].toarray().tolist() == FINE.tolist()
    moved = after("features", Flips(features=[[4, 3], [4, 0]], values=[7.5, 1]))
    assert moved.features[[4]].toarray().tolist() == [[1, 1, 0, 7.5]]
    assert after("labels", Flips(labels=[[0, 1]])).labels[:3].tolist() == [1, 1, 0]
    assert ring.labels[0] == 0


NUMBERS, NAMES = np.arange(10, 20), np.array(["Zoë", "Ann Lee", "Bo", "Cy Day", "007"], object)


@pytest.mark.parametrize(
    ("ids", "text"),
    [
        (NUMBERS, "11\n13\n"),
        (NUMBERS, "\ufeffnode_id\r\n11\r\n\r\n 13 \r\n11"),
        (NUMBERS, "# ours\nbots\n11.0\n13.0\n"),
        (NUMBERS, "11, 13\n"),
        (NUMBERS, ",0\n0,11\n1,13\n"),
        (NUMBERS, "since;node\n12;11\n12;13\n"),
        (NAMES, "Ann Lee\nCy Day\n"),
        (NAMES, 'account,note\n"Ann Lee",a\nCy Day,b\n'),
    ],
)
def test_controlled_nodes_are_read_as_people_save_them(ids, text):
    Path("ours.csv").write_text(text, encoding="utf-8")
    attack = elrdgl.get_attack("random", controlled="ours.csv")
    assert np.flatnonzero(attack.controlled_nodes(ids)).tolist() == [1, 3]


def test_controlled_nodes_in_a_frame_or_as_one_id():
    pd.DataFrame({"who": [11, 13]}).to_parquet("ours.parquet")
    Path("one.txt").write_text("Ann Lee\n")
    for path, ids, places in (("ours.parquet", NUMBERS, [1, 3]), ("one.txt", NAMES, [1])):
        mask = elrdgl.get_attack("random", controlled=path).controlled_nodes(ids)
        assert np.flatnonzero(mask).tolist() == places


@pytest.mark.parametrize(
    ("ids", "text", "message"),
    [
        (NUMBERS, "11\n99\n", "ours.csv, line 2: '99' is not a node"),
        (NUMBERS, "99\n11\n", "line 1: '99' is not a node"),
        (NAMES, "Zoe\nBo\n", "line 1: 'Zoe' is not a node"),
        (NAMES, "Bo\n7\n", "line 2: '7' is not a node"),
        (NUMBERS, "node\n", "lists no node"),
        (NUMBERS, "", "empty"),
    ],
)
def test_a_wrong_list_of_controlled_nodes_is_refused(ids, text, message):
    Path("ours.csv").write_text(text, encoding="utf-8")
    with pytest.raises(elrdgl.InputError, match=message):
        elrdgl.get_attack("random", controlled="ours.csv").controlled_nodes(ids)


def test_a_budget_that_buys_nothing_says_so(ring):
    attack = giving("labels", Flips(labels=[[0, 1]]))
    assert "rounds down to nothing" in attack.perturb(ring, 0.1).warnings
    assert attack.perturb(ring, 0).warnings == ""
