"""What a grid file may say. ``docs/grids.md`` explains each key."""

from pathlib import Path
from typing import Annotated, Any

from pydantic import (
    AfterValidator,
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    PlainValidator,
    ValidationError,
    model_validator,
)

from elrdgl import yamlfile
from elrdgl.core.settings import Count, FilePath, NonNegative, Whole
from elrdgl.errors import InputError, unknown
from elrdgl.metrics import Metric


def _name(value: Any) -> str:
    """Text as it was read, so that it still knows its file and line."""
    if isinstance(value, bool) or not isinstance(value, str | int | float):
        raise ValueError("a name is needed; put it in quotes")
    return value if isinstance(value, str) else str(value)


def _distinct(values: list[Any]) -> list[Any]:
    if len(set(map(repr, values))) < len(values):
        raise ValueError("a value is listed twice; remove one")
    return values


def _budget(value: Any) -> Any:
    if isinstance(value, str) and value.strip().endswith("%"):
        raise ValueError("a budget is a share, not a percentage: write 0.05 for 5%")
    return value


Name = Annotated[str, PlainValidator(_name, json_schema_input_type=str)]
Budget = Annotated[NonNegative, BeforeValidator(_budget)]
Params = dict[Name, Any]
type Several[T] = Annotated[
    list[T],
    BeforeValidator(lambda value: value if isinstance(value, list) else [value]),
    Field(min_length=1),
    AfterValidator(_distinct),
]


class Section(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid", defer_build=True)

    @model_validator(mode="before")
    @classmethod
    def _known_keys(cls, content: Any) -> Any:
        if not isinstance(content, dict):
            raise ValueError(f"expected a mapping with keys among {', '.join(cls.model_fields)}")
        for key in content.keys() - cls.model_fields.keys():
            raise InputError(f"{yamlfile.place(key, key)}: {unknown('key', key, cls.model_fields)}")
        return {key: value for key, value in content.items() if value is not None}


class DatasetEntry(Section):
    name: Name
    use: Name | None = None
    path: FilePath | None = None
    edges: FilePath | None = None
    graph: FilePath | None = None
    synthetic: Params | None = None
    python: Name | None = None
    params: Params = {}
    labels: FilePath | None = None
    features: FilePath | None = None
    label_attribute: Name | None = None
    unlabelled: Name | None = None
    split: Any = None
    splits: Several[Whole] | None = None
    inductive: bool = False
    largest_component: bool = False
    weighted: bool | None = None
    source_column: Name | None = None
    target_column: Name | None = None
    weight_column: Name | None = None
    id_column: Name | None = None
    feature_columns: list[Name] | Name | None = None
    ignore_columns: list[Name] | Name | None = None
    bipartite: bool | None = None

    @property
    def files(self) -> list[Path]:
        """The user's files that it names."""
        split = self.split.as_path if isinstance(self.split, yamlfile.Text) else None
        given = self.path, self.edges, self.graph, self.labels, self.features, split
        return [path for path in given if path]


class AttackEntry(Section):
    use: Name
    budgets: Several[Budget]
    seeds: Several[Whole] = [0]
    datasets: Several[Name] | None = None
    defenses: Several[Name] | None = None
    splits: dict[Name, Several[Whole]] = {}
    params: Params = {}

    def meets(self, defense: str, split: int | None) -> bool:
        on_split = split is None or split in self.splits.get(defense, [split])
        return on_split and defense in (self.defenses or [defense])


class DefenseEntry(Section):
    use: Name | None = None
    like: Name | None = None
    model: Name | None = None
    transform: Any = None
    training: Params = {}
    self_loops: bool | None = None
    params: Params = {}
    per_dataset: dict[Name, Params] = {}
    per_graph: dict[Name, dict[Name, dict[Budget, Params]]] = {}
    sweep: dict[Name, Several[Any]] = {}
    seeds: Several[Whole] | None = None
    extrapolate_to: Count | None = None


class Published(Section):
    source: Name
    # attack, dataset, defense, budget
    accuracy: dict[Name, dict[Name, dict[Name, dict[Budget, float]]]]


def _without_removed(entries: Any) -> Any:
    """``label: false`` takes out an entry that an included file has."""
    if not isinstance(entries, dict):
        return entries
    return {label: entry for label, entry in entries.items() if entry is not False}


type Entries[T] = Annotated[dict[Name, T], BeforeValidator(_without_removed), Field(min_length=1)]


def _dataset(entry: Any) -> Any:
    return {"name": entry} if isinstance(entry, str) else entry


class GridFile(Section):
    title: Name | None = None
    datasets: list[Annotated[DatasetEntry, BeforeValidator(_dataset)]] = Field(min_length=1)
    seeds: Several[Whole] = [0]
    attacks: Entries[AttackEntry]
    defenses: Entries[DefenseEntry]
    metrics: Several[Metric] = ["accuracy"]
    published: Published | None = None
    timing: bool = False
    verdict: Name | None = None


def parse[Model: BaseModel](path: Path, model: type[Model]) -> Model:
    """The file and its includes, or an error that names the line."""
    return validate(yamlfile.read_with_includes(path), path, model)


def validate[Model: BaseModel](content: dict[Any, Any], path: Path, model: type[Model]) -> Model:
    try:
        return model.model_validate(content)
    except ValidationError as error:
        problem = error.errors()[0]
    if isinstance(cause := problem.get("ctx", {}).get("error"), InputError):
        raise cause from None
    where, inside = str(path), content
    for step in problem["loc"]:
        if isinstance(inside, dict) and step in inside:
            where = yamlfile.place(next(key for key in inside if key == step), where)
        elif not (isinstance(inside, list) and isinstance(step, int)):
            break
        inside = inside[step]
    keys = ".".join(str(step) for step in problem["loc"] if isinstance(step, str))
    if problem["type"] == "missing":
        raise InputError(f"{where}: '{keys}' is missing. Add it.")
    message = problem["msg"].removeprefix("Value error, ")
    raise InputError(f"{where}: {keys} has {problem['input']!r:.60}: {message}.")
