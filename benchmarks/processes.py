"""Each measurement has a process of its own, so that its threads and peak memory are its own."""

import json
import os
import resource
import shutil
import subprocess
import sys
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

ONE_THREAD = {f"{library}_NUM_THREADS": "1" for library in ("OMP", "MKL", "OPENBLAS", "NUMBA")}


def seconds(work: Callable[[], Any]) -> float:
    started = time.perf_counter()
    work()
    return time.perf_counter() - started


def peak_gb() -> float:
    unit = 1 if sys.platform == "darwin" else 1024
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * unit / 1e9


def answer(**result: Any) -> None:
    """Print the result, with this process's peak memory, for ``ask`` to read."""
    print(json.dumps(result | {"gb": peak_gb()}))


def ask(python: str, module: str, *arguments: object, one_thread: bool = True) -> dict[str, Any]:
    environment = os.environ | (ONE_THREAD if one_thread else {})
    command = [python, "-m", f"benchmarks.{module}", *map(str, arguments)]
    done = subprocess.run(command, env=environment, capture_output=True, text=True)
    if done.returncode:
        raise SystemExit(f"{' '.join(command)} failed:\n{done.stderr}")
    return json.loads(done.stdout.splitlines()[-1])


def command(folder: Path, *arguments: object) -> float:
    """The seconds of a whole command, with an empty cache."""
    shutil.rmtree(folder / "out", ignore_errors=True)  # another command's files would be refused
    with TemporaryDirectory() as cache:
        run = partial(
            subprocess.run, cwd=folder, env=os.environ | {"ELRDGL_CACHE": cache}, check=True
        )
        line = [sys.executable, "-m", "elrdgl", *map(str, arguments), "--out", "out"]
        return seconds(lambda: run(line, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL))


def print_row(*cells: object) -> None:
    print("|", " | ".join(map(str, cells)), "|", flush=True)
