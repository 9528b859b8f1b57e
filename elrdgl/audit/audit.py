"""The audit as one object, whose every answer is worked out when it is first asked for."""

from collections.abc import Iterable
from dataclasses import replace
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
import torch

from elrdgl.audit import labels as labelling
from elrdgl.audit.calibration import calibrated, cross_fitted, fit_calibration
from elrdgl.audit.descriptions import feature_embedding
from elrdgl.audit.edges.detector import log_odds, trained_network
from elrdgl.audit.edges.evidence import Evidence
from elrdgl.audit.edges.judgement import Judgement, judge
from elrdgl.audit.edges.reasons import reasons
from elrdgl.audit.fragility import Outcome, Search
from elrdgl.audit.metrics import Answers
from elrdgl.audit.report.page import page
from elrdgl.audit.training import HeldOut, Protocol
from elrdgl.core.dataset import Dataset, Split
from elrdgl.core.defense import Defense
from elrdgl.core.fitted import Fitted, Source
from elrdgl.core.view import HIDDEN
from elrdgl.errors import FitError, InputError
from elrdgl.registry import get_defense
from elrdgl.report.graph_tables import prediction_table

BASELINES = "gcn", "edge_free"
LEAST_SURE = 200
_ENOUGH_FOR_A_BASELINE = 2000  # scored nodes
_SMALL_GRAPH = 40_000  # nodes and edges


class Audit:
    """How good the predictions on ``dataset`` are, and which labels, edges and answers to doubt.

    It learns from every label but those of the dataset's test nodes, which are only ever scored.

    Args:
        defense: a name, or any ``Defense``, such as one from ``from_model``.
        balance: whether training and answers lean towards rare classes, at some cost in accuracy.
        folds: of the cross-validation; by default 5 or 10. Fewer are quicker and more pessimistic.
    """

    def __init__(
        self,
        dataset: Dataset,
        defense: Defense | str = "elr_plus",
        *,
        seed: int = 0,
        balance: bool = True,
        folds: int | None = None,
        device: torch.device | str = "cpu",
    ) -> None:
        self.dataset, self.seed, self.balance = dataset, seed, balance
        self.defense = get_defense(defense) if isinstance(defense, str) else defense
        test = dataset.split.test
        known = np.setdiff1d(np.flatnonzero(dataset.labels != HIDDEN), test)
        if len(known) < 2:
            raise InputError(
                f"{dataset.name} has too few labels to audit. Label two nodes or more."
            )
        if folds is not None and folds < 2:
            raise InputError(f"folds is {folds}, but cross-validation needs two or more.")
        view = replace(dataset, split=Split(known, known[:0], test)).view(device)
        self.defense.check_view(view)
        self.protocol = Protocol(view, seed, balance, folds)

    @property
    def fitted(self) -> Fitted:
        """The final model, calibrated. It can be saved, and predicts on other graphs."""
        return self._final[0]

    def prediction_table(self) -> pd.DataFrame:
        """node, label, confidence, runner_up, runner_up_confidence."""
        return prediction_table(self.dataset, self.fitted)

    def suspect_label_table(self) -> pd.DataFrame:
        """node, given, suggested, score: each label, by the probability that it is wrong."""
        (nodes, given, _), (wrong, suggested) = self.held_out, self.suspicion
        names = self.dataset.class_names
        columns = {"node": self.dataset.node_ids[nodes], "given": names[given]}
        table = pd.DataFrame(columns | {"suggested": names[suggested]}, dtype=object)
        return _sorted(table.assign(score=wrong.round(6)), -wrong)

    def edge_table(self) -> pd.DataFrame:
        """source, target, trust, reason: each edge, by the probability that it is genuine."""
        ends, trust = self.dataset.node_ids[self.evidence.edges], self.judgement.trust
        table = pd.DataFrame(ends, columns=["source", "target"], dtype=object)
        return _sorted(table.assign(trust=trust.round(8), reason=self._reasons), trust)

    def fragility_table(
        self, nodes: Iterable[Any] = (), least_sure: int = LEAST_SURE
    ) -> pd.DataFrame:
        """node, label, confidence, flips, becomes, source, target, change: a row for each flip.

        It is for the ids in ``nodes``, then for the ``least_sure`` nodes. Where no five flips were
        found, there is one row whose last five columns are empty.
        """
        named, answers = self.positions(nodes), self.prediction_table()
        unsure = answers.confidence.to_numpy().argsort(kind="stable")[:least_sure]
        unsure, dataset = unsure[~np.isin(unsure, named)], self.dataset
        found = self._search(named, thorough=True) | self._search(unsure, thorough=False)
        places, rows, ids = [], [], dataset.node_ids
        for node in (*named, *unsure):
            partners = found[node].trial.partners if node in found else ()
            places += [node] * max(1, len(partners))
            rows += [
                [
                    *(len(partners), dataset.class_names[found[node].rival], ids[node], ids[other]),
                    "removed" if dataset.adjacency[node, other] else "added",
                ]
                for other in partners
            ] or [[None] * 5]
        columns = ["flips", "becomes", "source", "target", "change"]
        flips = pd.DataFrame(rows, columns=columns, dtype=object).astype({"flips": "Int64"})
        return answers.iloc[places, :3].reset_index(drop=True).join(flips)

    def metrics(self) -> dict[str, Any]:
        """The content of ``metrics.json``. Scores are in percent."""
        names, answers = [*map(str, self.dataset.class_names)], self.answers
        wrong, _ = self.suspicion
        baselines = {
            name: own.summary(names) if isinstance(own, Answers) else {"not_applicable": own}
            for name, own in self.baselines.items()
        }
        tested, sizes = self._tested(), np.bincount(answers.labels, minlength=len(names))
        return {
            "defense": self.defense.display_name,
            **answers.summary(names),
            "labels_by_class": dict(zip(names, sizes.tolist(), strict=True)),
            "calibration_error": round(100 * answers.calibration_error(), 2),
            "folds": len(self.protocol.folds),
            "balanced": self.balance,
            "trained_on_every_label": self._final[1],
            "baselines": baselines,
            "test": tested and tested.summary(names),
            "labels": {"suspect": int((wrong > 0.5).sum()), "estimated_wrong": round(wrong.sum())},
            "edges": {
                "verdict": self.judgement.verdict,
                "estimated_tampered": self.judgement.doubted,
            },
        }

    def report(self, nodes: Iterable[Any] = ()) -> str:
        """The text of ``report.html``. ``nodes`` are as for ``fragility_table``."""
        return page(self, self.fragility_table(nodes) if self.defense.has_model else None)

    def positions(self, node_ids: Iterable[Any]) -> np.ndarray:
        """Of nodes that are given by the user's own ids."""
        wanted = [*dict.fromkeys(map(str, [node_ids] if isinstance(node_ids, str) else node_ids))]
        place = {str(name): node for node, name in enumerate(self.dataset.node_ids)}
        if missing := [name for name in wanted if name not in place]:
            raise InputError(f"{self.dataset.name} has no node '{missing[0]}'. Check its id.")
        return np.array([place[name] for name in wanted], np.int64)

    @cached_property
    def held_out(self) -> HeldOut:
        return self.protocol.held_out(self.defense)

    @cached_property
    def answers(self) -> Answers:
        """For each labelled node, by a fit and a calibration that saw nothing of its label."""
        return cross_fitted(self.held_out, self.balance, self.seed)

    @cached_property
    def baselines(self) -> dict[str, Answers | str]:
        """``answers`` for the simpler methods; for one that cannot run, the reason."""
        fitted = {name: self._baseline(get_defense(name)) for name in BASELINES}
        return fitted | {"majority": self._majority()}

    @cached_property
    def suspicion(self) -> tuple[np.ndarray, np.ndarray]:
        """For each of ``held_out.nodes``, the chance that its label is wrong, and a better class."""
        _, given, scores = self.held_out
        others = labelling.second_opinions(
            self.dataset.adjacency, self._embedding, self.protocol.labels, scores.shape[1]
        )
        return labelling.suspicion([scores, *others], given)

    @cached_property
    def evidence(self) -> Evidence:
        return Evidence(self.dataset.adjacency, self.protocol.labels, self._embedding)

    @cached_property
    def judgement(self) -> Judgement:
        return judge(self.evidence, log_odds(trained_network(), self.evidence.inputs()))

    @cached_property
    def _reasons(self) -> list[str]:
        return reasons(self.evidence, self.judgement.trust)

    @cached_property
    def _embedding(self) -> np.ndarray | None:
        return None if self.dataset.features is None else feature_embedding(self.dataset.features)

    @cached_property
    def _final(self) -> tuple[Fitted, bool]:
        step = fit_calibration(self.held_out.scores, self.held_out.labels, self.balance)
        fitted, is_whole = self.protocol.fit(self.defense, self.protocol.known)
        return replace(calibrated(fitted, step), source=Source.of(self.dataset.view())), is_whole

    def _majority(self) -> Answers:
        return Answers.of_majority(self.held_out.labels, len(self.dataset.class_names))

    def _baseline(self, defense: Defense) -> Answers | str:
        if defense == self.defense:
            return self.answers
        if not defense.uses_edges and self.dataset.features is None:
            return self._majority()
        try:
            held_out = self.protocol.held_out(defense, _ENOUGH_FOR_A_BASELINE)
        except (InputError, FitError) as error:
            return str(error)
        return cross_fitted(held_out, self.balance, self.seed)

    def _tested(self) -> Answers | None:
        """The final model on the test nodes."""
        if not len(test := self.dataset.split.test):
            return None
        answers, probabilities = self.fitted.predictions.numpy(), self.fitted.probabilities.numpy()
        return Answers(self.dataset.labels[test], answers[test], probabilities[test])

    def _search(self, nodes: np.ndarray, thorough: bool) -> dict[int, Outcome]:
        self.defense.require_model()
        if not self.defense.uses_edges:
            return {}
        alone = thorough or self.dataset.num_nodes + self.dataset.num_edges <= _SMALL_GRAPH
        return Search(self.fitted, self.protocol.view, self._embedding, thorough, alone).run(nodes)


def _sorted(table: pd.DataFrame, keys: np.ndarray) -> pd.DataFrame:
    return table.iloc[keys.argsort(kind="stable")].reset_index(drop=True)
