"""No command loses a file of the user's, or leaves one of an earlier run."""

from pathlib import Path

import pytest

import elrdgl
from elrdgl.cli.outputs import Outputs
from tests.data import people
from tests.helpers import TINY, figures, write

GRID = f"""
datasets: [{TINY}]
attacks: {{noise: {{use: random, budgets: [0, 0.2]}}}}
defenses: {{GCN: {{use: gcn, params: {{epochs: 2}}}}}}
"""
QUICK = "--dataset", "synthetic", "--defense", "mlp", "--param", "epochs=2", "--folds", 2


def files(folder="out"):
    return {path.name: path.read_bytes() for path in Path(folder).iterdir() if path.is_file()}


@pytest.mark.parametrize(
    ("texts", "grid"),
    [
        ({"config.yaml": GRID}, "config.yaml"),
        ({"config.yaml": GRID, "top.yaml": "include: config.yaml"}, "top.yaml"),
        (
            {
                "results.csv": people.LABELS.to_csv(),
                "e.csv": people.EDGES.to_csv(),
                "g.yaml": GRID.replace(TINY, "{name: x, edges: e.csv, labels: results.csv}"),
            },
            "g.yaml",
        ),
    ],
)
def test_a_grid_never_writes_over_an_input(cli, texts, grid):
    for name, text in texts.items():
        write(name, text)
    before = files(".")
    status, output = cli("grid", grid, "--out", ".")
    assert (status, "is an input" in output, files(".")) == (2, True, before)


def test_a_file_of_the_users_with_one_of_our_names_is_kept(cli):
    write("out/edges.csv", "source,target\n1,2\n")
    status, output = cli("defend", *QUICK, "--out", "out")
    assert (status, "would be lost" in output) == (2, True)
    assert files() == {"edges.csv": b"source,target\n1,2\n"}


def test_a_second_grid_replaces_the_first_and_nothing_else(cli):
    for name in ("notes.txt", "plot_mine.png"):
        write(f"out/{name}", "mine")
    broken = GRID.replace("epochs: 2", "epochs: 9, lr: 1e30").replace("noise", "broken")
    assert cli("grid", write("grid.yaml", broken), "--out", "out")[0] == 1
    assert cli("grid", write("grid.yaml", GRID), "--out", "out")[0] == 0
    assert cli("grid", write("grid.yaml", GRID.replace("noise", "other")), "--out", "out")[0] == 0
    assert {path.name for path in Path("out").iterdir()} == {
        *("results.csv", "tables.md", "tables.tex", "report.html", "config.yaml"),
        *("plot_other.png", "plot_other.pdf", "notes.txt", "plot_mine.png"),
    }


def test_a_second_attack_replaces_the_first(cli):
    common = "attack", "--dataset", "synthetic", "--attack", "random", "--out", "out"
    assert cli(*common)[0] == 0
    Path("out/graph.npz").rename("out/graph_7.npz")  # as an attack on node 7 leaves it
    write("out/graph_2024.npz", "mine")
    assert cli(*common)[0] == 0
    assert set(files()) == {
        "flips.csv",
        "graph.npz",
        "graph_2024.npz",
        "perturbation.npz",
        "split.json",
    }
    assert cli(*common, "--attack", "from_file", "--param", "path=out/graph.npz")[0] == 2


def test_an_interrupted_defend_leaves_the_earlier_set(cli, monkeypatch):
    assert cli("defend", *QUICK, "--out", "out")[0] == 0
    assert cli("defend", *QUICK, "--seed", 1, "--out", "out")[0] == 0
    before = files()

    def interrupt(*arguments, **more):
        raise KeyboardInterrupt

    monkeypatch.setattr(elrdgl.Fitted, "save", interrupt)
    assert cli("defend", *QUICK, "--seed", 2, "--out", "out")[0] == 130
    assert (files(), len(list(Path("out").iterdir()))) == (before, len(before))


def test_a_failed_move_is_undone(monkeypatch):
    outputs, move = Outputs(Path("out"), {"a": b"ours", "b": b"ours"}, []), Path.replace
    write("out/a", "ours, old")

    def failing(source, target):
        if source.parts[-2:] == ("new", "b"):
            raise OSError("full")
        return move(source, target)

    monkeypatch.setattr(Path, "replace", failing)
    with pytest.raises(OSError, match="full"), outputs.replacing() as out:
        for name in "ab":
            write(out / name, "ours, new")
    assert files() == {"a": b"ours, old"}


def test_a_stored_graph_needs_the_split_that_it_was_made_for(cli):
    cli("attack", "--dataset", "synthetic", "--attack", "random", "--split", 3, "--out", "bad")
    grid = GRID.replace(
        "use: random, budgets: [0, 0.2]",
        "use: from_file, budgets: 0.05, params: {path: bad/graph.npz}",
    )
    status, output = cli("grid", write("grid.yaml", grid.replace(TINY, "synthetic")))
    assert (status, "another split" in output) == (2, True)
    write("grid.yaml", grid.replace(TINY, "{name: synthetic, split: bad/split.json}"))
    assert cli("grid", "grid.yaml")[0] == 0
    assert figures("results/grid").flips[0] > 200


@pytest.mark.parametrize("name", ["cora", "citeseer", "polblogs", "pubmed"])
def test_a_published_graph_is_recognised_under_any_name(real_data, name):
    Path("mine.npz").write_bytes((real_data / f"{name}_meta_adj_0.05.npz").read_bytes())
    attack = elrdgl.get_attack("from_file", path="mine.npz")
    assert len(attack.perturb(elrdgl.load(name), 0.05)) > 100
    with pytest.raises(elrdgl.InputError, match=f"published {name}_meta_adj_0.05.npz"):
        attack.perturb(elrdgl.load(name, split={"seed": 7}), 0.05)


def test_column_options_in_a_command_and_in_a_grid(cli):
    people.load(people.EDGES.set_axis(["user", "item"], axis=1), bipartite=True)
    given = "--edges", "edges.csv", "--labels", "labels.csv", "--features", "features.csv"
    assert cli("defend", *given, "--out", "out")[0] == 2
    command = cli(
        "defend",
        *given,
        "--bipartite",
        "--ignore-columns",
        "f1",
        "--defense",
        "mlp",
        "--out",
        "out",
    )
    entry = "{name: x, edges: edges.csv, labels: labels.csv, features: features.csv, "
    entry += "bipartite: true, feature_columns: [f2]}"
    for status, output in (
        command,
        cli("grid", write("g.yaml", GRID.replace(TINY, entry)), "--dry-run"),
    ):
        assert status == 0
        assert all(
            text in output for text in ("120 nodes", "1 features", "source: user; target: item")
        )
