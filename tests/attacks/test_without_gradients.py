import pytest
import torch

import elrdgl
from attacks.confusion import flattering_flips
from attacks.outvoting import outvoting_flips
from attacks.victims import Victim
from elrdgl.adversary.budget import Budget


@pytest.fixture(scope="module")
def victim():
    graph = elrdgl.load(elrdgl.Synthetic(nodes=400, degree=6, homophily=0.7))
    return Victim.of(elrdgl.get_defense("gcn"), graph.view(granted=graph.split.test), "test", 0)


def accuracy(victim, flips, nodes, labels):
    return float((victim.predict(flips)[0][nodes].argmax(1) == labels).float().mean())


def test_outvoting_adds_distinct_edges_that_turn_the_attacked_nodes(victim):
    flips = outvoting_flips(victim, Budget(150))
    assert len(flips.sort(1).values.unique(dim=0)) == len(flips) == 150
    assert not victim.clean.edges.at(flips).any()
    assert torch.isin(flips[:, 0], victim.nodes).all()
    before, after = (
        accuracy(victim, each, victim.nodes, victim.labels) for each in (flips[:0], flips)
    )
    assert after < before - 0.05


def test_flattery_puts_validation_nodes_right_with_an_eighth_of_the_budget(victim):
    flips, val = flattering_flips(victim, Budget(320)), victim.view.val
    assert 30 < len(flips) <= 40
    assert torch.isin(flips, val).any(1).all()
    before, after = (
        accuracy(victim, each, val, victim.view.labels[val]) for each in (flips[:0], flips)
    )
    assert after > before + 0.1
