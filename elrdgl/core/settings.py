"""The base of attacks and defenses: a frozen dataclass whose fields are its YAML schema."""

import dataclasses
import json
from collections.abc import Mapping
from functools import cache
from pathlib import Path
from typing import Annotated, Any, Self, get_type_hints

from pydantic import BeforeValidator, ConfigDict, Field, TypeAdapter, ValidationError

from elrdgl.errors import InputError, unknown


def _refuse_booleans(value: Any) -> Any:
    if isinstance(value, bool):
        raise ValueError("a number is needed, not yes or no")
    return value


_NUMBER = BeforeValidator(_refuse_booleans)
Count = Annotated[int, Field(ge=1), _NUMBER]
Whole = Annotated[int, Field(ge=0), _NUMBER]
Positive = Annotated[float, Field(gt=0, allow_inf_nan=False), _NUMBER]
NonNegative = Annotated[float, Field(ge=0, allow_inf_nan=False), _NUMBER]
Share = Annotated[float, Field(ge=0, le=1), _NUMBER]
BelowOne = Annotated[float, Field(ge=0, lt=1), _NUMBER]
# Text from a YAML file knows that file's folder, which is where its paths start.
FilePath = Annotated[Path, BeforeValidator(lambda text: getattr(text, "as_path", text))]


def setting_text(setting: Mapping[str, Any]) -> str:
    """Such as ``rank=8, prune=false``."""
    return ", ".join(
        f"{name}={value if isinstance(value, str) else json.dumps(value, default=str)}"
        for name, value in setting.items()
    )


@cache
def _class_validators(cls: type) -> dict[str, TypeAdapter[Any]]:
    hints = get_type_hints(cls, include_extras=True)
    config = ConfigDict(arbitrary_types_allowed=True)
    return {
        field.name: TypeAdapter(hints[field.name], config=config)
        for field in dataclasses.fields(cls)
    }


@dataclasses.dataclass(frozen=True, kw_only=True)
class Settings:
    """Checks and converts each field by its annotation."""

    def _validators(self) -> dict[str, TypeAdapter[Any]]:
        cls: type = type(self)
        return _class_validators(cls)

    def __post_init__(self) -> None:
        for name, validator in self._validators().items():
            value = getattr(self, name)
            try:
                object.__setattr__(self, name, validator.validate_python(value))
            except ValidationError as error:
                problems = (
                    problem["msg"].removeprefix("Value error, ") for problem in error.errors()
                )
                raise InputError(f"{name} is {value!r}: {'; or: '.join(problems)}.") from None

    @classmethod
    def from_params(cls, params: Mapping[str, Any]) -> Self:
        fields = {field.name: field for field in dataclasses.fields(cls)}
        for name in params.keys() - fields.keys():
            if name in cls.__annotations__:
                raise InputError(f"put @dataclass(frozen=True, kw_only=True) above {cls.__name__}.")
            raise unknown("parameter", name, fields)
        for name, field in fields.items():
            if name not in params and field.default is field.default_factory is dataclasses.MISSING:
                raise InputError(f"the parameter '{name}' is missing; add it to params.")
        return cls(**params)

    @property
    def params(self) -> dict[str, Any]:
        """Every field, defaults included, as plain data."""
        return {
            name: repr(value)
            if isinstance(value := getattr(self, name), Settings)
            else validator.dump_python(value, mode="json")
            for name, validator in self._validators().items()
        }
