"""One attack by GreatX 0.0.1b0: ``python -m benchmarks.peers.greatx_threats NAME FOLDER``, without elrdgl.

The folder has the graph, the budget and a GCN's weights; the attacked graph is left there.
"""

import sys
from pathlib import Path
from time import process_time

import torch
from greatx.attack.injection import AdvInjection
from greatx.attack.untargeted import FGAttack
from torch_geometric.data import Data
from torch_geometric.nn import GCN

from benchmarks.processes import answer


class FixedEdges(torch.nn.Module):
    """FGAttack passes a dense matrix even when it flips features alone. This spares it that cost."""

    def __init__(self, model: GCN, edges: torch.Tensor) -> None:
        super().__init__()
        self.model, self.edges = model, edges

    def forward(self, features: torch.Tensor, adjacency: torch.Tensor) -> torch.Tensor:
        return self.model(features, self.edges)


def main(name: str, folder: str) -> None:
    task = torch.load(Path(folder, "task.pt"), weights_only=True)
    data = Data(x=task["x"], edge_index=task["edge_index"], y=task["y"])
    model = GCN(data.num_features, task["hidden"], 2, int(data.y.max()) + 1)
    model.load_state_dict(task["weights"])
    if name == "node_injection":
        attack = AdvInjection(data).setup_surrogate(model)
        options = {"num_edges_local": task["degree"], "feat_budgets": task["words"]}
        options["targets"] = task["test"].tolist()
    else:
        attack = FGAttack(data).setup_surrogate(FixedEdges(model, data.edge_index), task["test"])
        options = {"structure_attack": False, "feature_attack": True}
    attack.reset()
    started = process_time()
    attack.attack(task["count"], disable=True, **options)
    elapsed, attacked = process_time() - started, attack.data()
    # FGAttack records each addition as a removal and the reverse, so its data() changes nothing.
    features = getattr(attack, "modified_feat", attacked.x)
    torch.save([features.detach(), attacked.edge_index], Path(folder, "attacked.pt"))
    answer(seconds=elapsed)


if __name__ == "__main__":
    main(*sys.argv[1:])
