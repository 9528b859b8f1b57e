"""YAML as people write it: ``5e-4`` is a number, a repeated key is an error, text knows its line."""

import re
from pathlib import Path
from typing import Any

import yaml

from elrdgl.errors import InputError
from elrdgl.paths import own_or_shipped, read_text

MAX_BYTES = 1_000_000
MAX_DEPTH = 20
MAX_VALUES = 100_000  # after aliases are expanded
MAX_FILES = 100


class Text(str):
    """A string from a YAML file."""

    file: Path
    line: int

    @property
    def as_path(self) -> Path:
        return (self.file.parent / Path(self).expanduser()).absolute()


def place(text: object, otherwise: object) -> str:
    """Where ``text`` was written, if that is known."""
    return f"{text.file}, line {text.line}" if isinstance(text, Text) else str(otherwise)


class _Loader(yaml.SafeLoader):
    def __init__(self, path: Path, text: str) -> None:
        super().__init__(text)
        self.path, self.depth = path, 0
        self.sizes: dict[int, int] = {}

    def refuse(self, mark: Any, problem: str) -> InputError:
        return InputError(f"{self.path}, line {mark.line + 1}: {problem}")

    def compose_node(self, parent: Any, index: Any) -> Any:
        mark, is_alias = self.peek_event().start_mark, self.check_event(yaml.AliasEvent)
        self.depth += 1
        if self.depth > MAX_DEPTH:
            raise self.refuse(mark, f"nested more than {MAX_DEPTH} deep. Flatten it.")
        node = super().compose_node(parent, index)
        self.depth -= 1
        if is_alias and id(node) not in self.sizes:
            raise self.refuse(mark, "this alias is inside its own anchor. Remove it.")
        if not is_alias:
            self.sizes[id(node)] = 1 + sum(self.sizes[id(child)] for child in self._children(node))
        if self.sizes[id(node)] > MAX_VALUES:
            raise self.refuse(mark, f"more than {MAX_VALUES:,} values. Use fewer aliases.")
        return node

    def _children(self, node: Any) -> list[Any]:
        if not isinstance(node, yaml.MappingNode):
            return node.value if isinstance(node, yaml.SequenceNode) else []
        seen = set()
        for key, _ in node.value:
            if str(key.value) in seen:
                raise self.refuse(key.start_mark, f"'{key.value}' is given twice. Remove one.")
            seen.add(str(key.value))
        return [child for pair in node.value for child in pair]

    def construct_text(self, node: Any) -> Text:
        text = Text(self.construct_scalar(node))
        text.file, text.line = self.path, node.start_mark.line + 1
        return text


_Loader.add_constructor("tag:yaml.org,2002:str", _Loader.construct_text)
_Loader.add_implicit_resolver(
    "tag:yaml.org,2002:float", re.compile(r"[-+]?(\d+\.?\d*|\.\d+)[eE][-+]?\d+$"), "-+.0123456789"
)


def read(path: Path) -> dict[Any, Any]:
    return parse(read_text(path, MAX_BYTES), path)


def parse(text: str, path: Path) -> dict[Any, Any]:
    try:
        content = _Loader(path, text).get_single_data()
    except InputError:
        raise
    except yaml.MarkedYAMLError as error:
        line = error.problem_mark.line + 1 if error.problem_mark else "?"
        remedy = (
            "Indent with spaces, close every bracket, and quote text that has ':' or '{' in it."
        )
        if "\N{NO-BREAK SPACE}" in text:
            remedy = "It has no-break spaces, as copied text often does; retype them as plain ones."
        raise InputError(
            f"{path}, line {line}: not valid YAML: {error.problem}. {remedy}"
        ) from None
    except (yaml.YAMLError, ValueError) as error:
        raise InputError(f"{path}: not valid YAML: {' '.join(str(error).split())}.") from None
    if not isinstance(content, dict):
        raise InputError(f"{path}: expected 'key: value' lines. See yaml/quickstart.yaml.")
    return content


def read_with_includes(path: Path) -> dict[Any, Any]:
    """The file laid over those that its ``include`` names, in their order."""
    opened: list[Path] = []

    def visit(file: Path, trail: list[Path]) -> dict[Any, Any]:
        if file.resolve() in trail:
            cycle = " -> ".join(step.name for step in [*trail, file])
            raise InputError(f"{path}: the includes form a cycle, {cycle}. Remove one.")
        opened.append(file)
        if len(opened) > MAX_FILES:
            raise InputError(f"{path}: more than {MAX_FILES} files are included. Merge some.")
        own = read(file)
        merged: dict[Any, Any] = {}
        names = own.pop("include", [])
        for name in names if isinstance(names, list) else [names]:
            included = visit(own_or_shipped(str(name), file.parent), [*trail, file.resolve()])
            merged = overlay(merged, included)
        return overlay(merged, own)

    return visit(path, [])


def overlay(under: Any, over: Any) -> Any:
    """Mappings merge, with the keys of ``over`` last; anything else is replaced."""
    if not (isinstance(under, dict) and isinstance(over, dict)):
        return over
    kept = {key: value for key, value in under.items() if key not in over}
    return kept | {key: overlay(under.get(key), value) for key, value in over.items()}


class _Dumper(yaml.SafeDumper):
    def ignore_aliases(self, data: Any) -> bool:
        return True


for _kind in (Text, Path):
    _Dumper.add_multi_representer(_kind, lambda dumper, value: dumper.represent_str(str(value)))


def dump(content: object) -> str:
    return yaml.dump(
        content,
        Dumper=_Dumper,
        sort_keys=False,
        allow_unicode=True,
        default_flow_style=None,
        width=100,
    )
