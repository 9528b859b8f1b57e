import sys
from types import SimpleNamespace

import dgl
import numpy as np
import pytest
import torch

import elrdgl
from tests.helpers import figures, write


class OGB:
    """The interface of OGB's three classes, which differ in their one item."""

    def __init__(self, item, split):
        self.item, self.split = item, split

    def __len__(self):
        return 1

    def __getitem__(self, index):
        return self.item

    def get_idx_split(self):
        return dict(zip(("train", "valid", "test"), map(torch.tensor, self.split), strict=True))


def test_each_of_ogbs_forms_gives_the_graph_with_its_split(small):
    edges, features = np.stack(small.adjacency.nonzero()), small.features.toarray()
    graph, labels = small.graph, small.labels[:, None]
    graph.ndata["feat"] = torch.tensor(features)
    split = small.split[::-1]  # not the one that would be drawn
    expected = elrdgl.load(
        graph, labels=small.labels, split=dict(zip(("train", "val", "test"), split, strict=True))
    )
    for item in (
        ({"edge_index": edges, "node_feat": features, "num_nodes": 120}, labels),
        (graph, torch.tensor(labels)),
        SimpleNamespace(edge_index=edges, x=features, y=labels),
    ):
        assert elrdgl.load(source := OGB(item, split)).fingerprint == expected.fingerprint
        assert elrdgl.load(item, split=source.get_idx_split()).fingerprint == expected.fingerprint


def test_one_test_mask_serves_several_splits(small):
    graph, nodes = small.graph, torch.arange(120)
    masks = torch.stack([nodes < 30, (nodes >= 30) & (nodes < 60)], 1)
    graph.ndata.update({"train_mask": masks, "valid_mask": masks.flip(1), "test_mask": nodes >= 60})
    split = elrdgl.load(graph, labels=small.labels, split=1).split
    assert [part[0] for part in split] == [30, 0, 60]


def test_datasets_of_dgl_and_pyg():
    assert elrdgl.load(dgl.data.KarateClubDataset()).num_edges == 78
    datasets = pytest.importorskip("torch_geometric.datasets")
    assert elrdgl.load(datasets.KarateClub()).num_edges == 78
    with pytest.raises(elrdgl.InputError, match="holds 3 graphs"):
        elrdgl.load(datasets.FakeDataset(3, avg_num_nodes=20))


LOADERS = """
import elrdgl

def plain(nodes=60):
    return elrdgl.Synthetic(nodes=nodes, classes=2)

def loaded():
    return elrdgl.load(plain(), split={"train": 0.5})

def forgetful():
    plain()
"""


@pytest.mark.parametrize(
    ("entry", "status", "message"),
    [
        ("plain', params: {nodes: 80}, splits: [0, 1]", 0, "mine: 80 nodes"),
        ("loaded'", 0, "30 training"),
        ("loaded', largest_component: true", 2, "Give 'largest_component' to its elrdgl.load"),
        ("plain', params: {size: 1}", 2, "line 1: my_data:plain failed: TypeError"),
        ("forgetful'", 2, "returned nothing"),
        ("plane'", 2, "Did you mean 'plain'"),
    ],
)
def test_a_grid_calls_a_loader(cli, monkeypatch, entry, status, message):
    monkeypatch.setattr(sys, "path", [*sys.path])
    write("mine/my_data.py", LOADERS)
    grid = f"""
        datasets: [{{name: mine, python: 'my_data:{entry}}}]
        attacks: {{none: {{use: random, budgets: 0}}}}
        defenses: {{GCN: {{use: gcn, params: {{epochs: 2}}}}}}
        """
    found = cli("grid", write("mine/grid.yaml", grid))
    del sys.modules["my_data"]
    assert (found[0], message in found[1]) == (status, True), found[1]
    assert status or set(figures("results/grid").dataset) == {"mine"}
