"""What the teacher and the student see of a graph."""

from collections.abc import Callable
from typing import Any
from weakref import WeakKeyDictionary

import torch
from torch import Tensor

from defenses.elr_plus import student, teacher
from defenses.elr_plus.embedding import (
    FeatureAxes,
    feature_axes,
    structure_basis,
    structure_embedding,
    structure_matrix,
)
from defenses.elr_plus.self_training import linear_logits
from defenses.elr_plus.validation import likeliest
from elrdgl.core.view import View
from elrdgl.nn.graph import Nodes
from elrdgl.nn.model import Learned
from elrdgl.sparse.matrix import SparseMatrix

_TEACHER_RANK, _TEACHER_EMPHASIS = 128, 0.5
_COMMUNITIES_PER_CLASS = 1, 4


def _derived(nodes: Nodes) -> WeakKeyDictionary[Any, dict[str, Any]]:
    return WeakKeyDictionary()


class FeatureInputs(Learned):
    """The singular vectors are kept, since their signs and order can change with the machine."""

    anchors: Tensor

    @classmethod
    def of(cls, nodes: Nodes, rank: int) -> "FeatureInputs":
        """The same for every seed, so that all fits to the same nodes can share it."""
        inputs, generator = cls(), torch.Generator().manual_seed(0)
        inputs.keep(**nodes.memo(feature_axes, rank)._asdict())
        drawn = torch.randperm(nodes.size, generator=generator)[: student.count_anchors(nodes.size)]
        inputs.keep(anchors=inputs._embed(nodes)[drawn.to(nodes.device)])
        return inputs

    def _once[T](self, nodes: Nodes, name: str, compute: Callable[[], T]) -> T:
        """Each step of an attack on edges has the same nodes. It lasts as long as both do."""
        known = nodes.memo(_derived).setdefault(self, {})
        if name not in known:
            with torch.enable_grad():  # a later caller may need the gradient that this one does not
                known[name] = compute()
        return known[name]

    def _embed(self, nodes: Nodes) -> Tensor:
        return FeatureAxes.kept_in(self).embed(nodes)

    def embedding(self, nodes: Nodes) -> Tensor:
        """The teacher's, which has fewer labels to learn from: the leading axes, emphasised."""
        axes = FeatureAxes.kept_in(self).leading(_TEACHER_RANK)
        return self._once(nodes, "embedding", lambda: axes.embed(nodes, _TEACHER_EMPHASIS))

    def design(self, nodes: Nodes) -> Tensor:
        return self._once(nodes, "design", lambda: student.design(self._embed(nodes), self.anchors))

    def ridge(self, nodes: Nodes) -> student.Ridge:
        return self._once(
            nodes, "ridge", lambda: student.Ridge.of(self._embed(nodes), self.anchors)
        )


class Communities(Learned):
    """The graph's leading eigenvectors, which stand in for features where there are few or none."""

    basis: Tensor

    @torch.no_grad()
    def fit(self, edges: SparseMatrix, view: View, rank: int) -> None:
        """One for each class, since those are the hardest to forge, unless more are clearly better."""
        matrix = structure_matrix(edges)
        widths = [min(rank, each * view.num_classes) for each in _COMMUNITIES_PER_CLASS]
        basis, options = structure_basis(matrix, widths[-1]), []
        for width in widths:
            embedding = structure_embedding(matrix, basis[:, :width])
            weights = teacher.first_weights(edges, embedding, view)
            options.append(linear_logits(embedding[view.val], weights))
        chosen = likeliest(options, view.labels[view.val], standard_errors=1)
        self.keep(basis=basis[:, : widths[chosen]].contiguous())

    def embedding(self, edges: SparseMatrix, nodes: Nodes) -> Tensor:
        return structure_embedding(structure_matrix(edges), nodes.gather(self.basis))
