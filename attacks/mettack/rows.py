"""The training rows of ``A^2 X``, through which a flip changes what the surrogate learns."""

from dataclasses import dataclass

import torch
from torch import Tensor

from elrdgl.adversary.gradients import PairGradient
from elrdgl.nn.graph import Nodes, normalised_matrix
from elrdgl.sparse.matrix import SparseMatrix
from elrdgl.sparse.pattern import Pattern


def _tile_width(nodes: int, device: torch.device) -> int:
    """The columns of a (nodes, train) array that are made at once: on a CPU, a cache's worth."""
    return 64 * max(1, (2**15 if device.type == "cpu" else 2**21) // nodes)


class TrainingRows:
    """``inputs = X^T A A E``, (features, train), where A is normalised and E picks the train nodes.

    The gradient is written out here over the paths of two edges from those nodes. Autograd would
    make a dozen passes over dense (nodes, train) arrays.
    """

    def __init__(self, adjacency: SparseMatrix, train: Tensor, nodes: Nodes) -> None:
        self.degrees, self.train, self.features = adjacency.row_sums() + 1, train, nodes.features
        self._nodes, self._places = nodes, train.new_full((nodes.size,), -1)
        self._places[train] = torch.arange(len(train), device=train.device)
        self.scale = self.degrees.rsqrt()[:, None]
        self.normalised = whole = normalised_matrix(adjacency).compressed()
        near, first_edges = whole.pattern.take_rows(train)
        far, self._second_edges = whole.pattern.take_rows(near.columns)
        self._first_edges = first_edges[far.rows]
        self._near = SparseMatrix(near, whole.values[first_edges])
        weights = whole.values[self._first_edges] * whole.values[self._second_edges]
        self._paths = SparseMatrix(
            Pattern(far.offsets[near.offsets], far.columns, near.shape), weights
        )
        if self.features.shape[1] < len(train):
            self.inputs = (self._paths @ nodes.dense).T
        else:
            self.inputs = self.features.T @ self._paths.T.to_dense()

    def add_gradient(self, direct: PairGradient) -> "MetaGradient":
        """``direct`` plus the part that ``inputs.grad`` brings."""
        grad = self.inputs.grad
        assert grad is not None
        self._grads = grad.contiguous(), grad.T.contiguous()
        whole, (on_paths, far_peaks, near_peaks) = self.normalised, self._survey(grad)
        first, second = self._first_edges, self._second_edges
        slopes = torch.zeros_like(whole.values).index_add_(
            0, first, on_paths * whole.values[second]
        )
        slopes.index_add_(0, second, on_paths * whole.values[first])
        # A degree d scales its row and its column by d^-1/2.
        shares = whole.with_values(slopes * whole.values)
        own = direct.own - (shares.row_sums() + shares.T.row_sums()) / (2 * self.degrees)
        on_edges = SparseMatrix.symmetric(whole.pairs, slopes, len(own)).scaled(self.scale)
        peaks = (self._near.T @ far_peaks[:, None]).index_add_(0, self.train, near_peaks[:, None])
        peaks = (self.scale * peaks)[:, 0]
        return MetaGradient(own, direct.inputs, direct.grads, self, on_edges, peaks)

    def _survey(self, grad: Tensor) -> tuple[Tensor, ...]:
        """``X grad`` at the paths' ends; each column's peak of that, and of ``A X grad``, scaled."""
        paths, parts = self._paths.pattern, []
        width = _tile_width(len(self.scale), grad.device)
        ends = [*paths.offsets[:-1:width].tolist(), len(paths)]
        for number, columns in enumerate(grad.split(width, dim=1)):
            far, own = self.features @ columns, slice(*ends[number : number + 2])
            near, on_paths = self.normalised @ far, far[paths.columns[own], paths.rows[own] % width]
            parts.append((on_paths, far.mul_(self.scale).amax(0), near.mul_(self.scale).amax(0)))
        return tuple(map(torch.cat, zip(*parts, strict=True)))

    def columns(self, nodes: Tensor) -> Tensor:
        """Those of the gradient in the weights, degrees aside, (nodes, len(nodes)).

        In the normalised A it is ``A Q + Q A``, where ``Q = B + B^T`` and ``B = X grad E^T``.
        """
        whole, (by_feature, by_node) = self.normalised, self._grads
        # The columns S of the identity, and A S, at the few rows where either is not 0.
        near = whole.take_rows(nodes)
        support, places = near.pattern.columns.unique(return_inverse=True)
        spread = by_node.new_zeros(len(support), len(nodes))
        spread[places, near.pattern.rows] = near.values
        trained = (self._places[support] >= 0).nonzero()[:, 0]
        of_rows = self._nodes.sparse.take_rows(support) @ by_feature
        of_columns = by_node.index_select(0, self._places[support[trained]])

        def image(columns: Tensor) -> Tensor:
            """Q times these, each scaled for its node."""
            columns = columns * self.scale[nodes].T
            pushed = self.features @ (of_columns.T @ columns[trained])
            return pushed.index_add_(0, self.train, of_rows.T @ columns)

        return (whole @ image(support[:, None] == nodes)).add_(image(spread)).mul_(self.scale)


@dataclass(frozen=True, eq=False)
class MetaGradient(PairGradient):
    """With a part of high rank, which comes ``through`` the training rows.

    That part is ``on_edges`` at the graph's own edges, and at most ``peaks[i] + peaks[j]`` anywhere.
    """

    through: TrainingRows
    on_edges: SparseMatrix
    peaks: Tensor

    def on(self, edges: SparseMatrix) -> Tensor:
        return super().on(edges) + self.on_edges.at(edges.pairs)

    def rows(self, nodes: Tensor) -> Tensor:
        return super().rows(nodes).add_(self.through.columns(nodes).T)

    def bounds(self) -> Tensor:
        return super().bounds() + self.peaks
