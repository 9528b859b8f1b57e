"""One attack by PyG: ``python -m benchmarks.peers.pyg_evasion NAME FOLDER``. It does not import elrdgl.

The folder has the graph, the budget and the model's weights; the attacked edges are left there.
"""

import sys
from pathlib import Path

import torch
from torch_geometric.contrib.nn import GRBCDAttack, PRBCDAttack
from torch_geometric.nn import GCN

from benchmarks.processes import answer, seconds

BLOCK = 250_000  # with the rate below, as in PyG's own example for Cora


def model_for(features: int, classes: int) -> GCN:
    return GCN(features, 64, 2, classes, dropout=0.5)


def main(name: str, folder: str) -> None:
    task = torch.load(Path(folder, "task.pt"), weights_only=True)
    model = model_for(task["x"].shape[1], int(task["y"].max()) + 1)
    model.load_state_dict(task["weights"])
    if name == "prbcd":
        attack = PRBCDAttack(model, BLOCK, lr=2000, log=False)
    else:
        attack = GRBCDAttack(model, BLOCK, log=False)
    torch.manual_seed(0)
    inputs, made = (task[key] for key in ("x", "edge_index", "y", "budget", "test")), []
    elapsed = seconds(lambda: made.extend(attack.attack(*inputs)))
    torch.save(made[0], Path(folder, "edges.pt"))
    answer(seconds=elapsed)


if __name__ == "__main__":
    main(*sys.argv[1:])
