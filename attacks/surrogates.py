"""The models that an attacker trains in place of the victim."""

from dataclasses import dataclass

import torch
from torch import Tensor
from torch.nn.functional import cross_entropy

from elrdgl.core.view import HIDDEN, View
from elrdgl.nn.gcn import GCNDefense, GCNModel, gcn_normalised
from elrdgl.nn.layers import glorot
from elrdgl.nn.optim import Adam
from elrdgl.nn.training import Classifier, NeuralDefense


class _Linear(Classifier):
    def __init__(self, view: View, hidden: int, generator: torch.Generator) -> None:
        super().__init__()
        self.adjacency, self.features = gcn_normalised(view.adjacency), view.inputs
        self.first = glorot(self.features.shape[1], hidden, generator)
        self.second = glorot(hidden, view.num_classes, generator)

    def encode(self) -> Tensor:
        return self.adjacency @ (self.adjacency @ (self.features @ (self.first @ self.second)))

    def forward(self, code: Tensor, noisy: bool) -> Tensor:
        return code


@dataclass(frozen=True, kw_only=True)
class _LinearGCN(NeuralDefense):
    def build(self, view: View, generator: torch.Generator) -> Classifier:
        return _Linear(view, self.hidden, generator)


def train_linear(view: View, seed: int) -> tuple[Tensor, Tensor]:
    """W (features, classes) and the logits of ``A^2 X W``: a GCN without ReLU, bias or dropout."""
    fitted = _LinearGCN(weight_decay=0, patience=30).learn(view, seed)
    return fitted.weights["first"] @ fitted.weights["second"], fitted.logits


def train_linear_fully(view: View, seed: int) -> Tensor:
    """The same W after 200 epochs. Validation would stop at about the tenth, which attacks worse."""
    model = _Linear(view, 16, torch.Generator(view.device).manual_seed(seed))
    optimiser = Adam(model.parameters(), lr=0.01)
    for _ in range(200):
        optimiser.minimise(cross_entropy(model.encode()[view.train], view.labels[view.train]))
    return (model.first @ model.second).detach()


def train_gcn(view: View, seed: int) -> tuple[GCNModel, Tensor]:
    """A GCN with the usual settings, and its logits."""
    settings = GCNDefense()
    classifier = settings.build(view, torch.Generator(view.device).manual_seed(seed))
    return classifier.model, settings.train(classifier, view).logits


def best_guess(view: View, logits: Tensor) -> Tensor:
    """Every label that the attacker may see, and predictions for the rest."""
    return torch.where(view.labels == HIDDEN, logits.argmax(1), view.labels)


def outside_training(view: View) -> Tensor:
    """The ids of all nodes that are not training nodes."""
    return torch.ones_like(view.labels).index_fill(0, view.train, 0).nonzero()[:, 0]


def margins(logits: Tensor, labels: Tensor) -> Tensor:
    """The logit of the given class less the best other, (k,), for ``logits`` (k, classes)."""
    others = logits.scatter(1, labels[:, None], -torch.inf)
    return logits.gather(1, labels[:, None])[:, 0] - others.amax(1)
