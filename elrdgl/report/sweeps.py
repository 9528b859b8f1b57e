"""The choice among a sweep's settings, which validation nodes alone make."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass
from typing import Any

import pandas as pd

from elrdgl.core.settings import setting_text
from elrdgl.metrics import Metric


@dataclass(frozen=True)
class Sweep:
    """One defense at several settings.

    Attributes:
        settings: by the name of each in the rows' ``defense``.
        metric: the one that chooses.
        evasions: the labels of the attacks that come after training.
    """

    label: str
    settings: Mapping[str, Mapping[str, Any]]
    metric: Metric = "accuracy"
    evasions: Collection[str] = ()

    def values(self) -> dict[str, dict[str, list[str]]]:
        """For each parameter and each of its values, as text, the settings that have it."""
        found: dict[str, dict[str, list[str]]] = {}
        for name, setting in self.settings.items():
            for parameter, value in setting.items():
                text = setting_text({parameter: value})
                found.setdefault(parameter, {}).setdefault(text, []).append(name)
        return found

    def choose(self, rows: pd.DataFrame, among: Collection[str] | None = None) -> pd.DataFrame:
        """The rows of the setting that validates best on each graph, under the sweep's label.

        Each split chooses for itself, since its validation nodes are another's test nodes. Before
        an evasion attack there is only the clean graph to choose on.
        """
        rows = rows[rows.defense.isin(among or self.settings)]
        before = rows.attack.isin(self.evasions)
        graph = [rows[axis] for axis in ("dataset", "split", "attack", "attack_seed")]
        kept = []
        for _, part in rows.groupby([*graph, rows.budget.mask(before, 0)], dropna=False):
            seen = part[part.budget == part.budget.min()].groupby("defense", sort=False)
            # A setting with failed or unfinished fits is not compared with a whole one.
            merits = seen[f"val_{self.metric}"].agg(["count", "mean"]).fillna(0)
            best = max(merits.itertuples(), key=lambda merit: merit[1:]).Index
            kept += part.index[part.defense == best].tolist()
        chosen = rows.loc[sorted(kept)]
        swept = [setting_text(self.settings[name]) for name in chosen.defense]
        return chosen.assign(
            defense=self.label,
            attacked_through=chosen.attacked_through.mask(
                chosen.attacked_through == chosen.defense, self.label
            ),
            chosen=[
                f"{text}, {own}" if own else text
                for text, own in zip(swept, chosen.chosen, strict=True)
            ],
        )
