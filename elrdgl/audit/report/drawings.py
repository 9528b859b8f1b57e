"""The neighbourhood of a suspect node or edge, laid out for the page to draw."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import scipy.sparse as sp

from elrdgl.core.dataset import Dataset

WIDTH, HEIGHT = 380, 250
# Okabe and Ito's, which the colour-blind can tell apart.
_COLOURS = "#0072b2", "#e69f00", "#009e73", "#cc79a7", "#56b4e9", "#d55e00", "#333333"
_OTHER_COLOUR = "#b0b6bd"
_AROUND_A_NODE, _AROUND_AN_END, _SHARED = 14, 7, 4


class Dot(NamedTuple):
    x: float
    y: float
    name: str
    label: str
    colour: str
    is_labelled: bool
    is_suspect: bool


class Drawing(NamedTuple):
    """The suspects are the first ``dots``. ``omitted`` neighbours did not fit."""

    dots: list[Dot]
    lines: list[tuple[Dot, Dot]]
    legend: dict[str, str]
    omitted: int


@dataclass(frozen=True, eq=False)
class Painter:
    """``classes`` (nodes,) holds the label where ``labelled`` is true, and else the prediction."""

    dataset: Dataset
    classes: np.ndarray
    labelled: np.ndarray

    def node(self, node: int) -> Drawing:
        around = self._some(self._neighbours(node), _AROUND_A_NODE)
        angles = np.linspace(0, 2 * np.pi, len(around), endpoint=False)
        return self._drawing([node], around, [(0.0, 0.0), *_arc(0, 0.72, angles)])

    def edge(self, first: int, second: int) -> Drawing:
        """Each end has its own neighbours behind it; those that they share lie between."""
        left, right = self._neighbours(first), self._neighbours(second)
        shared = self._some(np.intersect1d(left, right), _SHARED)
        around, places = [*shared], [(-0.27, 0.0), (0.27, 0.0)]
        places += [(0.0, height) for height in (-0.45, 0.45, -0.9, 0.9)[: len(shared)]]
        for side, own, others in (-1, left, [*right, second]), (1, right, [*left, first]):
            around += (some := self._some(np.setdiff1d(own, others), _AROUND_AN_END))
            angles = (np.arange(len(some)) - (len(some) - 1) / 2) * 0.36
            places += _arc(0.27 * side, 0.45 * side, angles)
        return self._drawing([first, second], around, places)

    def _neighbours(self, node: int) -> np.ndarray:
        return self.dataset.adjacency[[node]].indices

    def _some(self, nodes: np.ndarray, most: int) -> list[int]:
        """An even sample, in the order of their classes."""
        nodes = nodes[self.classes[nodes].argsort(kind="stable")]
        return nodes[np.linspace(0, len(nodes) - 1, min(most, len(nodes))).astype(int)].tolist()

    def _drawing(
        self, suspects: list[int], around: list[int], places: Sequence[tuple[float, float]]
    ) -> Drawing:
        nodes, names, adjacency = (
            [*suspects, *around],
            self.dataset.class_names,
            self.dataset.adjacency,
        )
        classes = self.classes[nodes].tolist()
        shown = [*dict.fromkeys([*classes[: len(suspects)], *dict(Counter(classes).most_common())])]
        # With few classes, each has one colour throughout the page.
        order = range(len(names)) if len(names) <= len(_COLOURS) else shown
        colours = dict(zip(order, _COLOURS, strict=False))
        dots = [
            Dot(
                round(WIDTH / 2 * (1 + x), 1),
                round(HEIGHT / 2 * (1 + 0.86 * y), 1),
                str(self.dataset.node_ids[node]),
                str(names[label]),
                colours.get(label, _OTHER_COLOUR),
                bool(self.labelled[node]),
                node in suspects,
            )
            for node, label, (x, y) in zip(nodes, classes, places, strict=True)
        ]
        ends = sp.triu(adjacency[nodes][:, nodes]).nonzero()
        pairs = sorted(zip(*ends, strict=True), reverse=True)  # those of the suspects on top
        legend = {str(names[label]): colours[label] for label in shown if label in colours}
        if len(legend) < len(shown):
            legend["other classes"] = _OTHER_COLOUR
        omitted = len(np.setdiff1d(adjacency[suspects].indices, nodes))
        return Drawing(dots, [(dots[i], dots[j]) for i, j in pairs], legend, omitted)


def _arc(centre: float, radius: float, angles: np.ndarray) -> list[tuple[float, float]]:
    return [(centre + radius * np.cos(angle), np.sin(angle)) for angle in angles.tolist()]
