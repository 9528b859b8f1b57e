"""What the options that several commands share come to."""

from argparse import Namespace
from pathlib import Path

import torch

from elrdgl.errors import InputError
from elrdgl.grid.store import Store
from elrdgl.grid.workers import LocalWorkers, Workers
from elrdgl.paths import cache_folder, data_folder, prepare_folder


def device(options: Namespace) -> str:
    if options.device == "auto":
        return "cuda" if torch.cuda.is_available() else "cpu"
    on_cluster = getattr(options, "scheduler", None)
    if options.device == "cuda" and not torch.cuda.is_available() and not on_cluster:
        raise InputError(
            "--device cuda: this torch finds no GPU. Use --device cpu, or a CUDA torch."
        )
    return options.device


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
    if options.scheduler:
        from elrdgl.grid.cluster import ClusterWorkers  # needs the optional Dask

        return ClusterWorkers(options.scheduler, options.jobs)
    return LocalWorkers(options.jobs, torch.cuda.device_count() if device(options) == "cuda" else 0)
