"""A hash of the code behind a method, so that an edit never returns a stale figure.

It covers the modules that the class imports, directly or not, and no others: an edit to one
defense leaves the results of the rest in place. Comments and layout do not count.
"""

import ast
import re
import sys
import sysconfig
from collections.abc import Iterator, Mapping
from dataclasses import fields
from functools import cache
from importlib.metadata import version
from importlib.util import find_spec, resolve_name
from pathlib import Path

from elrdgl.core.hashing import fingerprint
from elrdgl.core.settings import Settings
from elrdgl.paths import file_hash
from elrdgl.registry import registered

_OURS = "elrdgl", "attacks", "defenses"
_LIBRARIES = "dgl", "numba", "numpy", "scipy", "torch", "torch_geometric"
_NAMES_CODE = re.compile(r"([A-Za-z_]\w*(?:\.\w+)*)(?::\w*)?")
_INSTALLED = {Path(sysconfig.get_path(name)) for name in ("stdlib", "purelib", "platlib")}
# A fit can also read tables and save itself, neither of which has a part in a grid's figures.
# An attack reads its controlled nodes, but a key has those nodes themselves.
_IDLE_IMPORTS = {
    "elrdgl.core.fitted": ("elrdgl.data.", "elrdgl.model_files"),
    "elrdgl.core.attack": ("elrdgl.data.",),
}
_plug_in_files: dict[str, Path] = {}


@cache
def library_versions() -> dict[str, str]:
    return {name: version(name) for name in _LIBRARIES if _origin(name)}


def identity(method: Settings) -> str:
    """A hash of a method's class, code and parameters, with the content of files that they name."""
    params = method.params
    for field in fields(method):
        value = getattr(method, field.name)
        if isinstance(value, Settings):
            params[field.name] = identity(value)
        elif isinstance(value, Path) and value.is_file():
            params[field.name] = file_hash(value)
    return fingerprint(code_hash(method), params)


def code_hash(method: Settings) -> str:
    """Of its class, and of the code that its parameters name: a victim, a model, a transform."""
    return fingerprint(
        [_closure_hash(module) for module in _roots(method)], type(method).__qualname__
    )


def _roots(value: object) -> Iterator[str]:
    if isinstance(value, Settings):
        yield type(value).__module__
        yield from _roots([getattr(value, field.name) for field in fields(value)])
        yield from _roots(getattr(value, "surrogate", None))
    elif isinstance(value, list | tuple | Mapping):
        for item in value.values() if isinstance(value, Mapping) else value:
            yield from _roots(item)
    elif isinstance(value, str):
        if ":" in value and (named := _NAMES_CODE.fullmatch(value)) and _source(named[1], ""):
            yield named[1]
    elif callable(value):
        yield getattr(value, "__module__", None) or type(value).__module__


@cache
def _closure_hash(root: str) -> str:
    package = root.partition(".")[0]
    package = "" if package in _LIBRARIES else package  # their versions stand for their code
    pending, seen = [root], {}
    if package and package not in _OURS:
        # A plug-in may reach any method by its registered name, with no import to show it.
        pending += [module for top in _OURS for module in _modules_in(top)]
    while pending:
        module = pending.pop()
        if module not in seen and (path := _source(module, package)):
            seen[module], imported = _digest(module, path)
            idle = _IDLE_IMPORTS.get(module, ())
            pending += [name for name in imported if not name.startswith(idle)]
            if module.partition(".")[0] not in _OURS:
                depth = 1 + module.count(".") + (path.stem == "__init__")
                _plug_in_files["/".join(path.parts[-depth:])] = path
    seen["the caller"] = _digest("elrdgl.grid.tasks", Path(__file__).with_name("tasks.py"))[0]
    return fingerprint(root, seen, library_versions())


def plug_in_sources() -> dict[str, bytes]:
    """The users' modules that have been hashed so far, by their path below ``sys.path``."""
    return {name: path.read_bytes() for name, path in _plug_in_files.items()}


def _origin(top: str) -> Path | None:
    """The file or folder of a top-level module, found without importing it."""
    return _find_origin(top, tuple(sys.path))


@cache
def _find_origin(top: str, search_path: tuple[str, ...]) -> Path | None:
    if getattr(sys.modules.get(top), "__spec__", True) is None:
        return None
    if top == "__main__" or top in sys.stdlib_module_names or not (spec := find_spec(top)):
        return None
    places = spec.submodule_search_locations or [spec.origin or ""]
    return Path(next(iter(places)))


def _source(module: str, package: str) -> Path | None:
    """The file of a module that is ours, the method's own, or a user's and not installed."""
    top, *rest = module.split(".")
    if (origin := _origin(top)) is None:
        return None
    installed = "site-packages" in origin.parts or not _INSTALLED.isdisjoint(origin.parents)
    if installed and top not in (*_OURS, package):
        return None
    place = origin.joinpath(*rest)
    options = place / "__init__.py", place.with_suffix(".py")
    return next((option for option in options if option.is_file()), None)


def _modules_in(top: str) -> Iterator[str]:
    folder = _origin(top)
    for path in folder.rglob("*.py") if folder else ():
        parts = path.relative_to(folder or "").with_suffix("").parts
        yield ".".join((top, *parts)).removesuffix(".__init__")


@cache
def _digest(module: str, path: Path) -> tuple[str, list[str]]:
    """The hash of a file's syntax without its docstrings, and the modules that it may import."""
    try:
        tree, imported = ast.parse(path.read_bytes()), []
    except SyntaxError:  # a file that some text happens to name
        return file_hash(path), []
    package = module if path.name == "__init__.py" else module.rpartition(".")[0]
    for node in ast.walk(tree):
        if isinstance(node, ast.Import):
            imported += [alias.name for alias in node.names]
        elif isinstance(node, ast.ImportFrom):
            parent = resolve_name("." * node.level + (node.module or ""), package)
            names = [f"{parent}.{alias.name}" for alias in node.names]
            # `from elrdgl import yamlfile` takes nothing from the package's public interface.
            only_modules = parent == "elrdgl" and all(_source(name, "") for name in names)
            imported += names if only_modules else [parent, *names]
        elif isinstance(node, ast.Constant) and isinstance(node.value, str):
            imported += _named_in(node.value, is_ours=module.partition(".")[0] in _OURS)
        elif isinstance(node, ast.Module | ast.ClassDef | ast.FunctionDef) and ast.get_docstring(
            node
        ):
            del node.body[0]
    return fingerprint(ast.dump(tree)), imported


def _named_in(text: str, is_ours: bool) -> list[str]:
    """The modules that code may reach by this text, as with ``get_defense``."""
    if is_ours:
        return (
            [registered("defense")[text].partition(":")[0]] if text in registered("defense") else []
        )
    return [named[1]] if (named := _NAMES_CODE.fullmatch(text)) else []
