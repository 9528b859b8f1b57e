"""Where things live on disk, and how files get there safely."""

import hashlib
import os
import tempfile
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import platformdirs

from elrdgl.errors import InputError

_PACKAGE = Path(__file__).parent


def cache_folder() -> Path:
    return Path(os.environ.get("ELRDGL_CACHE") or platformdirs.user_cache_dir("elrdgl")).absolute()


def data_folder(given: str | Path | None = None) -> Path | None:
    chosen = given or os.environ.get("ELRDGL_DATA")
    return Path(chosen).absolute() if chosen else None


def shipped_folder() -> Path:
    """The registry and the shipped grids: ``yaml/`` in a checkout, a copy of it in a wheel."""
    in_wheel = _PACKAGE / "shipped"
    return in_wheel if in_wheel.is_dir() else _PACKAGE.parent / "yaml"


def own_or_shipped(name: str | Path, folder: Path = Path()) -> Path:
    """``folder / name``; if that is absent and ``name`` is ``yaml/...``, the shipped file."""
    own, parts = folder / name, Path(name).parts
    shipped = shipped_folder().joinpath(*parts[1:])
    return shipped if parts[:1] == ("yaml",) and not own.exists() and shipped.exists() else own


@contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """Yield a scratch path that takes the place of ``path`` once it is written whole."""
    path.parent.mkdir(parents=True, exist_ok=True)
    scratch = path.with_name(f".{uuid.uuid4().hex}{path.suffix}")
    try:
        yield scratch
        scratch.replace(path)
    finally:
        scratch.unlink(missing_ok=True)


def write_text(path: Path, text: str) -> None:
    with replacing(path) as scratch:
        scratch.write_text(text, encoding="utf-8", newline="")


def check_readable(path: Path, max_bytes: int) -> None:
    if not path.is_file():
        raise InputError(f"{path}: no such file. Check the path.")
    if not os.access(path, os.R_OK):
        raise InputError(f"{path}: no permission to read it.")
    if path.stat().st_size > max_bytes:
        raise InputError(f"{path}: larger than the limit of {max_bytes:,} bytes for such a file.")


def read_text(path: Path, max_bytes: int) -> str:
    check_readable(path, max_bytes)
    try:
        return path.read_text(encoding="utf-8-sig")
    except UnicodeDecodeError as error:
        line = error.object.count(b"\n", 0, error.start) + 1
        raise InputError(f"{path}, line {line}: not UTF-8 text. Save the file as UTF-8.") from None


def prepare_folder(folder: Path) -> None:
    """Make sure, before any long work, that results can be written to ``folder``."""
    try:
        folder.mkdir(parents=True, exist_ok=True)
        tempfile.TemporaryFile(dir=folder).close()
    except OSError as error:
        raise InputError(
            f"{folder}: cannot write there ({error.strerror}). Choose another."
        ) from None


def file_hash(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()
