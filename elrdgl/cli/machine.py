"""What the options that several commands share come to."""

import math
from argparse import Namespace
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path
from typing import TYPE_CHECKING

import torch

from elrdgl.core.memory import memory_limit, sharing
from elrdgl.errors import InputError
from elrdgl.grid.store import Store
from elrdgl.grid.workers import LocalWorkers, Workers, jobs_per_device, usual_jobs
from elrdgl.paths import cache_folder, data_folder, prepare_folder

if TYPE_CHECKING:
    from elrdgl.grid.cluster import ClusterWorkers


def _cluster(options: Namespace) -> "ClusterWorkers":
    from elrdgl.grid.cluster import ClusterWorkers  # needs the optional Dask

    return ClusterWorkers(options.scheduler, options.jobs, options.device)


def device(options: Namespace) -> str:
    if getattr(options, "scheduler", None):
        if options.device == "auto":
            with closing(_cluster(options)) as cluster:
                options.device = cluster.best_device()
        return options.device
    if options.device == "auto":
        return "cuda" if torch.cuda.is_available() else "cpu"
    if options.device == "cuda" and not torch.cuda.is_available():
        raise InputError(
            "--device cuda: this torch finds no GPU. Use --device cpu, or a CUDA torch."
        )
    return options.device


def _gpus(options: Namespace) -> int:
    return torch.cuda.device_count() if device(options) == "cuda" else 0


@contextmanager
def planning(options: Namespace) -> Iterator[str]:
    """Yield the device, and check methods against the memory of one worker.

    Without ``--jobs``, there will be no more workers than the hungriest method leaves room for.
    """
    place = device(options)
    if options.scheduler:  # its workers check for themselves
        with sharing(limit=math.inf):
            yield place
        return
    with sharing(device=place, jobs=jobs_per_device(options.jobs or 1, _gpus(options))) as share:
        yield place
    if place == "cpu" and not options.jobs:
        room = memory_limit(torch.device(place)) // max([1, *share.needs])
        options.jobs = int(min(usual_jobs(0), room))


def data(options: Namespace) -> Path | None:
    if options.data and not options.data.is_dir():
        raise InputError(f"--data {options.data}: no such folder. Check the path.")
    return data_folder(options.data)


def store() -> Store:
    try:
        prepare_folder(cache_folder())
    except InputError as error:
        raise InputError(f"{error} ELRDGL_CACHE sets the folder.") from None
    return Store(cache_folder())


def workers(options: Namespace) -> Workers:
    return _cluster(options) if options.scheduler else LocalWorkers(options.jobs, _gpus(options))
