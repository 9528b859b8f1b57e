"""A GCN whose hidden states are Gaussians."""

from dataclasses import dataclass

import torch
from torch import Tensor, nn
from torch.nn.functional import elu

from elrdgl.core.replay import replayable
from elrdgl.core.settings import BelowOne, Count, NonNegative
from elrdgl.nn.defense import GradientDefense
from elrdgl.nn.graph import Graph
from elrdgl.nn.layers import dropout, glorot, linear
from elrdgl.nn.model import Criterion, Model

_TINY = 1e-8
Gaussians = tuple[Tensor, Tensor]  # means and variances


@replayable
class RGCNModel(Model):
    def __init__(self, settings: "RGCN", in_features: int, num_classes: int) -> None:
        super().__init__()
        self.settings = settings
        sizes = (in_features, settings.hidden), (settings.hidden, num_classes)
        self.mean_weights = nn.ParameterList(glorot(*size) for size in sizes)
        self.variance_weights = nn.ParameterList(glorot(*size) for size in sizes)

    def _propagate(self, graph: Graph, means: Tensor, variances: Tensor) -> Gaussians:
        attention = (variances * -self.settings.gamma).exp_()
        return (
            graph.normalised() @ (means * attention),
            graph.normalised(power=1) @ (variances * attention * attention),
        )

    def layers(self, graph: Graph) -> tuple[Gaussians, Gaussians]:
        """The first layer before propagation, and the output."""
        noise = self.settings.dropout, self.training
        features = dropout(graph.features, *noise)
        first = elu(features @ self.mean_weights[0]), (features @ self.variance_weights[0]).relu_()
        means, variances = (dropout(part, *noise) for part in self._propagate(graph, *first))
        second = (
            elu(linear(means, self.mean_weights[1])),
            linear(variances, self.variance_weights[1]).relu_(),
        )
        return first, self._propagate(graph, *second)

    def decode(self, graph: Graph, code: None) -> Tensor:
        return self.layers(graph)[1][0]

    def loss(self, graph: Graph, code: None, criterion: Criterion) -> Tensor:
        (means, variances), output = self.layers(graph)
        sample = output[0] + torch.randn_like(output[0]) * (output[1] + _TINY).sqrt()
        divergence = (means * means + variances - (variances + _TINY).log() - 1).sum() / 2
        size = self.mean_weights[0].square().sum() + self.variance_weights[0].square().sum()
        penalty = self.settings.beta_kl * divergence / means.shape[1] + self.settings.beta_l2 * size
        return criterion(sample) + penalty


@dataclass(frozen=True, kw_only=True)
class RGCN(GradientDefense):
    """Gaussian hidden states, with less attention to neighbours of high variance (Zhu et al., 2019).

    With ``a = exp(-gamma V)``, a layer propagates means as ``D^-1/2 A D^-1/2 (M a)`` and variances
    as ``D^-1 A D^-1 (V a^2)``. Training samples the output; prediction takes its mean.

    Attributes:
        hidden: the width of the hidden layer.
        dropout: the share of a layer's inputs that training drops.
        gamma: how fast attention falls with a neighbour's variance.
        beta_kl: the weight of the first layer's divergence from a standard normal.
        beta_l2: the weight of the penalty on the first layer's weights.
    """

    hidden: Count = 32
    dropout: BelowOne = 0.6
    weight_decay: NonNegative = 0.0
    gamma: NonNegative = 1.0
    beta_kl: NonNegative = 5e-4
    beta_l2: NonNegative = 5e-4

    def build_model(self, in_features: int, num_classes: int) -> Model:
        return RGCNModel(self, in_features, num_classes)
