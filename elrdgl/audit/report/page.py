"""``report.html``: one file, which needs no network."""

from pathlib import Path
from typing import TYPE_CHECKING, Any

import jinja2
import numpy as np
import pandas as pd

from elrdgl.audit.report import drawings
from elrdgl.audit.report.sentences import opening
from elrdgl.core.view import HIDDEN

if TYPE_CHECKING:
    from elrdgl.audit.audit import Audit

MARK = rb'<meta name="generator" content="elrdgl defend">'
_LISTED, _DRAWN, _MOST_CLASSES = 500, 6, 60


def page(audit: "Audit", fragile: pd.DataFrame | None) -> str:
    """``fragile`` is None for a defense that cannot predict on a changed graph."""
    dataset, metrics, given = audit.dataset, audit.metrics(), audit.protocol.labels
    labels, edges = audit.suspect_label_table(), audit.edge_table()
    labelled = given != HIDDEN
    classes = np.where(labelled, given, audit.fitted.predictions.numpy())
    painter = drawings.Painter(dataset, classes, labelled)
    suspects = audit.held_out.nodes[(-audit.suspicion[0]).argsort(kind="stable")[:_DRAWN]]
    doubted = audit.evidence.edges[audit.judgement.trust.argsort(kind="stable")[:_DRAWN]]
    loader = jinja2.FileSystemLoader(Path(__file__).parent)
    templates = jinja2.Environment(
        loader=loader, autoescape=True, undefined=jinja2.StrictUndefined, trim_blocks=True
    )
    return templates.get_template("page.html").render(
        dataset=dataset,
        metrics=metrics,
        opening=opening(dataset, metrics, fragile),
        confusion=_confusion(audit),
        reliability=audit.answers.reliability().tolist(),
        labels=labels[:_LISTED].to_dict("records"),
        edges=edges[:_LISTED].to_dict("records"),
        fragile=None if fragile is None else _by_node(fragile),
        label_drawings=[*map(painter.node, suspects.tolist())],
        edge_drawings=[painter.edge(*ends) for ends in doubted.tolist()],
        size=(drawings.WIDTH, drawings.HEIGHT),
    )


def _confusion(audit: "Audit") -> dict[str, Any]:
    """Among the largest classes, the largest first."""
    sizes = np.bincount(audit.answers.labels)
    shown = (-sizes).argsort(kind="stable")[: min(_MOST_CLASSES, np.count_nonzero(sizes))]
    return {
        "names": [*map(str, audit.dataset.class_names[shown])],
        "counts": audit.answers.confusion(shown).tolist(),
        "omitted": np.count_nonzero(sizes) - len(shown),
    }


def _by_node(fragile: pd.DataFrame) -> list[list[dict[str, Any]]]:
    groups: dict[Any, list[dict[str, Any]]] = {}
    for row in fragile.to_dict("records"):
        groups.setdefault(row["node"], []).append(row)
    return [*groups.values()]
