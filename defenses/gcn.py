"""The undefended GCN."""

from dataclasses import dataclass

from elrdgl.core.defense import Relaxation
from elrdgl.core.fitted import Fitted
from elrdgl.core.view import View
from elrdgl.nn.gcn import GCNDefense, Normalised


@dataclass(frozen=True, kw_only=True)
class GCN(GCNDefense):
    """A two-layer GCN with no defense (Kipf and Welling, 2017)."""

    def relax(self, view: View, fitted: Fitted, retrain: bool = False) -> Relaxation:
        respond = self.response(view, fitted, retrain)
        return lambda adjacency: respond(Normalised(adjacency, adjacency.ones()))
