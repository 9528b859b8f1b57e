"""How well some nodes are predicted, in percent."""

from math import nan
from typing import Literal

import numpy as np

Metric = Literal["accuracy", "macro_f1", "auroc"]
METRIC_NAMES: dict[Metric, str] = {"accuracy": "accuracy", "macro_f1": "macro-F1", "auroc": "AUROC"}


def macro_f1(labels: np.ndarray, predictions: np.ndarray) -> float:
    """The mean F1 of the classes that occur in ``labels`` or ``predictions``, both (nodes,)."""
    from sklearn.metrics import f1_score  # late: it takes half a second to import

    return 100 * float(f1_score(labels, predictions, average="macro")) if len(labels) else nan


def auroc(labels: np.ndarray, scores: np.ndarray) -> float:
    """The mean, over the classes in ``labels``, of the area under the ROC curve against the rest.

    ``scores`` (nodes, classes) rise with the probabilities. One class alone has no curve.
    """
    from sklearn.metrics import roc_auc_score

    if len(classes := np.unique(labels)) < 2:
        return nan
    finite = np.nan_to_num(scores.astype(np.float64), neginf=-1e30)
    return 100 * float(np.mean([roc_auc_score(labels == c, finite[:, c]) for c in classes]))
