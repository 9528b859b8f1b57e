"""What an attacker changes. Each kind has a budget of its own."""

from typing import NamedTuple


class Threat(NamedTuple):
    """A budget is a share of ``unit``; the attack may fill these ``fields`` of a perturbation."""

    name: str
    action: str
    changes: str
    unit: str
    fields: tuple[str, ...]


EDGES = Threat("edges", "flips edges", "flips", "the edges", ("flips", "feature_flips"))
NODES = Threat("nodes", "injects nodes", "new nodes", "the nodes", ("flips", "injected"))
FEATURES = Threat(
    "features",
    "changes features",
    "changed features",
    "the non-zero features",
    ("feature_flips", "feature_values"),
)
LABELS = Threat("labels", "flips labels", "flipped labels", "the training labels", ("label_flips",))
THREATS = {threat.name: threat for threat in (EDGES, NODES, FEATURES, LABELS)}
