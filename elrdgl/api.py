"""The names that ``import elrdgl`` offers."""

from typing import TYPE_CHECKING, Any

from elrdgl.adapters.defense import from_model, from_trained
from elrdgl.core.attack import Attack
from elrdgl.core.dataset import Dataset
from elrdgl.core.defense import Defense
from elrdgl.core.fitted import Fitted
from elrdgl.core.incremental_attacks import GreedyAttack
from elrdgl.core.perturbation import Perturbation
from elrdgl.core.targeted_attack import TargetedAttack
from elrdgl.core.view import View
from elrdgl.data.loading import load
from elrdgl.data.synthetic import Synthetic
from elrdgl.errors import FitError, InputError, NotApplicableError
from elrdgl.registry import get_attack, get_defense
from elrdgl.report.graph_tables import edge_table, flip_table, prediction_table

if TYPE_CHECKING:
    from elrdgl.audit.audit import Audit

__all__ = [
    "Attack",
    "Audit",
    "Dataset",
    "Defense",
    "FitError",
    "Fitted",
    "GreedyAttack",
    "InputError",
    "NotApplicableError",
    "Perturbation",
    "Synthetic",
    "TargetedAttack",
    "View",
    "edge_table",
    "flip_table",
    "from_model",
    "from_trained",
    "get_attack",
    "get_defense",
    "load",
    "prediction_table",
]


def __getattr__(name: str) -> Any:
    if name != "Audit":
        raise AttributeError(f"module 'elrdgl' has no attribute '{name}'")
    from elrdgl.audit.audit import Audit  # late: it brings scikit-learn with it

    return Audit
