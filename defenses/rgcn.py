"""A GCN whose hidden states are Gaussians."""

from dataclasses import dataclass

import torch
from torch import Tensor, nn
from torch.nn.functional import elu

from elrdgl.core.settings import BelowOne, Count, NonNegative
from elrdgl.core.view import View
from elrdgl.nn.layers import Dropout, glorot
from elrdgl.nn.training import Classifier, NeuralDefense, Supervisor

_TINY = 1e-8
Gaussians = tuple[Tensor, Tensor]  # means and variances


class RGCNModel(Classifier):
    def __init__(self, settings: "RGCN", view: View, generator: torch.Generator) -> None:
        super().__init__()
        self.settings, self.features, self.generator = settings, view.inputs, generator
        looped = view.adjacency.with_loops()
        self.for_means, self.for_variances = looped.normalised(0.5), looped.normalised(1)
        sizes = (self.features.shape[1], settings.hidden), (settings.hidden, view.num_classes)
        self.mean_weights = nn.ParameterList(glorot(*size, generator) for size in sizes)
        self.variance_weights = nn.ParameterList(glorot(*size, generator) for size in sizes)
        self.dropout = Dropout(settings.dropout, generator)

    def _propagate(self, means: Tensor, variances: Tensor) -> Gaussians:
        attention = (variances * -self.settings.gamma).exp_()
        return self.for_means @ (means * attention), self.for_variances @ (
            variances * attention * attention
        )

    def layers(self, noisy: bool) -> tuple[Gaussians, Gaussians]:
        """The first layer before propagation, and the output."""
        features = self.dropout.features(self.features) if noisy else self.features
        first = elu(features @ self.mean_weights[0]), (features @ self.variance_weights[0]).relu_()
        means, variances = (
            self.dropout(part) if noisy else part for part in self._propagate(*first)
        )
        second = elu(means @ self.mean_weights[1]), (variances @ self.variance_weights[1]).relu_()
        return first, self._propagate(*second)

    def forward(self, code: None, noisy: bool) -> Tensor:
        return self.layers(noisy)[1][0]

    def loss(self, code: None, supervisor: Supervisor) -> Tensor:
        (means, variances), output = self.layers(noisy=True)
        noise = torch.empty_like(output[0]).normal_(generator=self.generator)
        sample = output[0] + noise * (output[1] + _TINY).sqrt()
        divergence = (means * means + variances - (variances + _TINY).log() - 1).sum() / 2
        size = self.mean_weights[0].square().sum() + self.variance_weights[0].square().sum()
        penalty = self.settings.beta_kl * divergence / means.shape[1] + self.settings.beta_l2 * size
        return supervisor.loss(sample) + penalty


@dataclass(frozen=True, kw_only=True)
class RGCN(NeuralDefense):
    """Gaussian hidden states, with less attention to neighbours of high variance (Zhu et al., 2019).

    With ``a = exp(-gamma V)``, a layer propagates means as ``D^-1/2 A D^-1/2 (M a)`` and variances
    as ``D^-1 A D^-1 (V a^2)``. Training samples the output; prediction takes its mean.
    """

    hidden: Count = 32
    dropout: BelowOne = 0.6
    weight_decay: NonNegative = 0.0
    gamma: NonNegative = 1.0
    beta_kl: NonNegative = 5e-4
    beta_l2: NonNegative = 5e-4

    def build(self, view: View, generator: torch.Generator) -> Classifier:
        return RGCNModel(self, view, generator)
