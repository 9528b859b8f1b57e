"""One timing of GreatX 0.0.1b0: ``python -m benchmarks.peers.greatx CASE DATASET``.

Its models have our sizes. The training of surrogates is not timed.
"""

from functools import partial

import scipy.sparse as sp
import torch
from greatx import defense
from greatx.attack import targeted, untargeted
from greatx.nn import models
from greatx.training import get_trainer
from torch_geometric.data import Data

from benchmarks.peers.common import as_pyg, fit_time, load, main, per_target
from benchmarks.processes import seconds

MODELS = {
    "mlp": models.MLP,
    **dict.fromkeys(("gcn", "gcn_jaccard", "gcn_svd"), models.GCN),
    "gat": models.GAT,
    "appnp": partial(models.APPNP, hids=[64], cached=True),
    "rgcn": models.RobustGCN,
    "simp_gcn": partial(models.SimPGCN, hids=[16]),
    "elastic_gnn": partial(models.ElasticGNN, hids=[64], K=5),
    "gnn_guard": models.GNNGUARD,
}
# Today's PyG asks for a `forward`, which these replace by `__call__`.
for kind in (defense.JaccardPurification, defense.SVDPurification):
    kind.__abstractmethods__ = frozenset()
sp.csr_matrix.A = property(sp.csr_matrix.toarray)  # which SciPy has dropped
FILTERS = {"gcn_jaccard": defense.JaccardPurification(0.01), "gcn_svd": defense.SVDPurification(15)}


def train(model: torch.nn.Module, data: Data, epochs: int) -> None:
    parts = ({"data": data, "mask": nodes} for nodes in (data.train, data.val))
    get_trainer(model)(model).fit(*parts, verbose=0, epochs=epochs)


def time_defense(case: str, data: Data) -> float:
    made = [data]
    filtering = seconds(lambda: made.append(FILTERS[case](data))) if case in FILTERS else 0
    model = MODELS[case](data.num_features, int(data.y.max()) + 1)
    trainer = get_trainer(model)(model)
    inputs = {"x": data.x, "y": data.y} if case == "mlp" else {"data": made[-1]}
    parts = [inputs | {"mask": nodes} for nodes in (data.train, data.val)]
    return filtering + fit_time(partial(trainer.fit, *parts, verbose=0, epochs=1))


def time_attack(case: str, dataset: str) -> float:
    data = as_pyg(graph := load(dataset, poisoned=False))
    edges = data.num_edges // 2

    def timed(attack, *arguments: int, **options: float) -> float:
        return seconds(lambda: attack.reset().attack(*arguments, disable=True, **options))

    if case == "random":
        return timed(
            untargeted.RandomAttack(data), edges, threshold=0.999
        )  # all but a few are additions
    if case == "dice":
        return timed(untargeted.DICEAttack(data), edges // 4)
    linear = {"acts": [None], "bias": False} if "ttack" in case else {}
    train(model := models.GCN(data.num_features, int(data.y.max()) + 1, **linear), data, 30)
    if case == "mettack":
        others = torch.cat([data.val, data.test])
        (attack := untargeted.Metattack(data)).setup_surrogate(model, data.train, others)
        return timed(attack, 1)
    if case in ("pgd", "minmax"):
        kind = untargeted.PGDAttack if case == "pgd" else untargeted.MinmaxAttack
        attack = kind(data).setup_surrogate(model, data.train)
        attack.bernoulli_sample = lambda odds, *_, **__: odds.round()  # the rounding is not a step
        return timed(attack, edges // 20, epochs=4) / 4
    (attack := targeted.Nettack(data)).setup_surrogate(model)
    return per_target(graph, partial(timed, attack, num_budgets=5))


def time_case(case: str, dataset: str) -> float:
    if case in MODELS:
        return time_defense(case, as_pyg(load(dataset, poisoned=True)))
    return time_attack(case, dataset)


if __name__ == "__main__":
    main(time_case)
