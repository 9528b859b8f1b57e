"""ELR-GNN: Efficient Low-Rank GNN Defense Against Structural Attacks."""

from defenses.elr_gnn.defense import ELRGNN
from defenses.elr_gnn.transform import LowRankEstimate

__all__ = ["ELRGNN", "LowRankEstimate"]
