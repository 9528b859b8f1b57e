"""What a search file adds to a grid file. ``docs/tuning.md`` explains each key."""

from typing import Annotated, Any, Literal, Self

import optuna
from pydantic import BeforeValidator, Field, model_validator

from elrdgl.core.settings import Count, Whole
from elrdgl.grid.schema import GridFile, Name, Params, Section


class Dimension(Section):
    """A list of choices, or a range: of whole numbers if both ends are written as such."""

    choices: list[Any] | None = Field(None, min_length=1)
    low: int | float | None = None
    high: int | float | None = None
    log: bool = False

    @model_validator(mode="after")
    def _is_whole(self) -> Self:
        if self.choices is None and (self.low is None or self.high is None or self.low > self.high):
            raise ValueError("give a list of choices, or {low: ..., high: ...} in that order")
        if self.log and (self.low or 0) <= 0:
            raise ValueError("a log range must start above 0")
        return self

    @property
    def extremes(self) -> list[Any]:
        return self.choices or [self.low, self.high]

    def suggest(self, trial: optuna.Trial, name: str) -> Any:
        if self.choices:
            return trial.suggest_categorical(name, self.choices)
        low, high = self.extremes
        if isinstance(low, int) and isinstance(high, int):
            return trial.suggest_int(name, low, high, log=self.log)
        # Three digits, so that a settings file is easy to read and holds exactly what was tried.
        return min(
            max(float(f"{trial.suggest_float(name, low, high, log=self.log):.3g}"), low), high
        )


def _choices(value: Any) -> Any:
    return (
        value
        if isinstance(value, dict)
        else {"choices": value if isinstance(value, list) else [value]}
    )


Dimensions = dict[Name, Annotated[Dimension, BeforeValidator(_choices)]]


class Space(Section):
    params: Dimensions = Field(min_length=1)
    per_dataset: dict[Name, Dimensions] = {}
    start: dict[Name, list[Params]] = {}
    limits: Params = {}

    def dimensions(self, dataset: str) -> dict[str, Dimension]:
        both = self.params | self.per_dataset.get(dataset, {})
        return {str(name): dimension for name, dimension in both.items()}


class Search(Section):
    spaces: dict[Name, Space] = Field(min_length=1)
    per: Literal["dataset", "graph"] = "dataset"
    trials: Count = 30
    finalists: Count = 3
    folds: Annotated[int, Field(ge=2)] = 2
    repeats: Count = 2
    seed: Whole = 0


class SearchFile(GridFile):
    search: Search
