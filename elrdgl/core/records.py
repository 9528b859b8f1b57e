"""The one format in which results, perturbations and models are stored: a versioned ``.npz``."""

import zipfile
import zlib
from collections.abc import Collection, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np
import scipy.sparse as sp

from elrdgl.errors import InputError
from elrdgl.paths import replacing

# Format 2 only adds fields. A reader gives each its default, which is the whole migration.
FORMAT = 2
_SPARSE_PARTS = ":data", ":indices", ":indptr", ":shape"


@contextmanager
def opened(path: Path) -> Iterator[Mapping[str, np.ndarray]]:
    """The arrays of an ``.npz`` file, read on demand and never unpickled."""
    try:
        with path.open("rb") as file, np.lib.npyio.NpzFile(file, allow_pickle=False) as arrays:
            yield arrays
    except InputError:
        raise
    except OSError as error:
        raise InputError(f"{path}: {error.strerror or error}. Check the path.") from None
    except (ValueError, KeyError, EOFError, RuntimeError, zipfile.BadZipFile, zlib.error) as error:
        if "pickle" in str(error):
            raise InputError(
                f"{path}: it holds pickled objects, which could run code and are never loaded. "
                "Save plain number or text arrays with numpy.savez."
            ) from None
        raise InputError(f"{path}: damaged, or not an .npz file ({error}). Replace it.") from None


def write(path: Path, kind: str, fields: Mapping[str, Any]) -> None:
    """Store arrays, CSR matrices and scalars, whole or not at all. None is left out."""
    present: dict[str, Any] = {}
    for name, value in fields.items():
        if isinstance(value, sp.csr_array):
            present |= {name + part: getattr(value, part[1:]) for part in _SPARSE_PARTS}
        elif value is not None:
            present[name] = value
    with replacing(path) as scratch, scratch.open("wb") as file:
        np.savez(file, format=FORMAT, kind=kind, names=np.array(list(present)), **present)


def read(path: Path, kind: str, scalars: Collection[str] | None = None) -> dict[str, Any]:
    """The stored fields. ``scalars``, by default all without axes, come as plain values."""
    with opened(path) as arrays:
        if "kind" not in arrays or arrays["kind"] != kind:
            raise InputError(f"{path}: not a {kind} saved by elrdgl. Check the path.")
        if not 1 <= (version := arrays["format"]) <= FORMAT:
            raise InputError(f"{path}: its format, {version}, is after {FORMAT}. Upgrade elrdgl.")
        # A zip's checksums cover its members but not its list of them, so we keep our own.
        fields = {name: arrays[name] for name in arrays["names"].tolist()}
        for name in [key.removesuffix(":indptr") for key in fields if key.endswith(":indptr")]:
            *parts, shape = (fields.pop(name + part) for part in _SPARSE_PARTS)
            matrix = fields[name] = sp.csr_array(tuple(parts), tuple(shape))
            matrix.check_format(full_check=True)
    scalars = scalars or [name for name, array in fields.items() if not array.ndim]
    return {name: array.item() if name in scalars else array for name, array in fields.items()}
