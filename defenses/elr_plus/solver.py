"""ELR+'s training, after the network's. It is differentiable in the graph, but for its choices."""

from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cached_property

import torch
from torch import Tensor
from torch.nn.functional import one_hot

from defenses.elr_plus import teacher
from defenses.elr_plus.model import ELRPlusModel, Reading, Solution
from defenses.elr_plus.self_training import fit_to_labels, linear_logits, self_train
from defenses.elr_plus.validation import likeliest, likeliest_scale
from defenses.elr_plus.verdict import choose_reaches, verdict
from elrdgl.core.memory import start_afresh
from elrdgl.core.view import View
from elrdgl.nn.graph import Graph

_NETWORK_SHARES = [step / 5 for step in range(6)]
_SOME_SKILL = 0.2
_SHARPENING = 2


@dataclass(frozen=True)
class Solver:
    """Validation makes each choice, unless that of an earlier solution is ``held``."""

    model: ELRPlusModel
    graph: Graph
    view: View
    held: Solution | None = None
    _choices: dict[str, Tensor] = field(default_factory=dict, init=False)

    def solve(self) -> tuple[Solution, Tensor]:
        """The solution, and its logits (nodes, classes)."""
        weights, linear = self._linear_teacher()
        mixture = self._mixture(linear)
        taught = self.model.taught(self.graph, linear, mixture)
        start_afresh()
        student, fitted, left_out = self._student(taught)

        def choose() -> Tensor:
            if reach := self.model.settings.reach:
                return taught.new_full((2,), reach)
            # A network that has won a share shows that this graph needs more than the defaults.
            val, errors = self.view.val, 1 if mixture[1] else 4
            skill = self._skill * self.view.has_features
            return choose_reaches(left_out[val], taught[val], self._truth, skill, errors)

        logits = verdict(left_out, taught, self._choice("reaches", choose)[1])
        scale = self._choice("scale", lambda: likeliest_scale(logits[self.view.val], self._truth))
        return Solution(weights, student, fitted - left_out, **self._choices), scale * logits

    def _choice(self, name: str, choose: Callable[[], Tensor | int]) -> Tensor:
        with torch.no_grad():
            choice = getattr(self.held, name) if self.held else choose()
        self._choices[name] = torch.as_tensor(choice, device=self.view.device)
        return self._choices[name]

    @cached_property
    def _truth(self) -> Tensor:
        return self.view.labels[self.view.val]

    @cached_property
    def reading(self) -> Reading:
        return self.model.read(self.graph)

    @cached_property
    def _first_weights(self) -> Tensor:
        return teacher.first_weights(self.reading.edges, self.reading.embedding, self.view)

    @cached_property
    def _first_logits(self) -> Tensor:
        return linear_logits(self.reading.embedding, self._first_weights).detach()

    @cached_property
    def _skill(self) -> float:
        return teacher.first_skill(self.reading.edges, self._first_logits, self.view)

    @property
    def _is_wary(self) -> bool:
        """Whether there is something to protect, so that a default stands until clearly beaten."""
        return self._skill > _SOME_SKILL

    def _linear_teacher(self) -> tuple[Tensor, Tensor]:
        """Its weights and its logits."""
        (edges, _, embedding), view, settings = self.reading, self.view, self.model.settings
        first = self._first_weights

        def choose_filter() -> int:
            options = teacher.filtered(edges, self._first_logits)
            return likeliest([each[view.val] for each in options], self._truth, self._is_wary)

        start_afresh()
        inputs = teacher.smoothed(edges, int(self._choice("filter", choose_filter)), embedding)
        if not settings.start_without_edges:
            first = fit_to_labels(inputs, view, teacher.RIDGE)
        fits = self_train(inputs, first, view, settings.self_training, teacher.RIDGE), first

        def choose_fit() -> int:
            return likeliest([linear_logits(inputs[view.val], w) for w in fits], self._truth, 2)

        weights = fits[self._choice("keeps_first_fit", choose_fit)]
        return weights, linear_logits(inputs, weights)

    def _mixture(self, linear: Tensor) -> Tensor:
        """An attack on the training nodes can mislead the network about every node, so it must
        clearly help. Without features, an attack could turn the validation nodes to match."""

        def choose() -> Tensor:
            view, truth = self.view, self._truth
            is_offered = self.model.settings.use_network and (
                view.has_features or not self._is_wary
            )
            network = self.model.network(self.graph) if is_offered else torch.zeros_like(linear)
            both = torch.stack([linear[view.val], network[view.val]], 2)
            scales = torch.stack([likeliest_scale(each, truth) for each in both.unbind(2)])
            shares = _NETWORK_SHARES if is_offered else [0]
            options = [scales * scales.new_tensor([1 - share, share]) for share in shares]
            best = options[likeliest([both @ each for each in options], truth, 3 * self._is_wary)]
            return best * likeliest_scale(both @ best, truth)

        return self._choice("mixture", choose)

    def _student(self, taught: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        """``Ridge.fit`` to the training labels and the teacher's beliefs, calibrated."""
        view = self.view
        given = one_hot(view.labels[view.train], view.num_classes).to(taught)
        if view.has_features:
            targets = (_SHARPENING * taught).softmax(1).index_copy(0, view.train, given)
            weights, fitted, left_out = self.model.features.ridge(self.graph.nodes).fit(targets)
        else:
            weights = (given.sum(0, keepdim=True) + 1).log()
            fitted = left_out = weights.expand_as(taught)

        def choose() -> Tensor:
            labelled = torch.cat([view.train, view.val])
            return likeliest_scale(left_out[labelled], view.labels[labelled])

        scale = self._choice("student_scale", choose)
        return scale * weights, scale * fitted, scale * left_out
