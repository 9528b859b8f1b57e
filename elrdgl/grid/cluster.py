"""Workers on a Dask cluster. They need elrdgl installed, but no disk in common."""

import importlib
import os
import pickle
import queue
import sys
import tempfile
from collections.abc import Iterator, Sequence
from functools import cache
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

import torch
from threadpoolctl import threadpool_limits

from elrdgl.core.memory import sharing, usual_allocator
from elrdgl.errors import InputError
from elrdgl.grid.provenance import plug_in_sources
from elrdgl.grid.workers import Task, WorkerLost, attempt, drain, jobs_per_device
from elrdgl.own_packages import import_ours

_CONNECT_SECONDS = 10


@cache
def _plug_in_folder() -> tempfile.TemporaryDirectory[str]:
    folder = tempfile.TemporaryDirectory(prefix="elrdgl-")
    sys.path.append(folder.name)
    return folder


def _best_device() -> str:
    return "cuda" if torch.cuda.is_available() else "cpu"


def _own_share(device: str, addresses: Sequence[str]) -> dict[str, Any]:
    """This worker's part of its machine. The workers there take its GPUs in turn."""
    from distributed import get_worker

    worker = get_worker()
    host = urlsplit(worker.address).hostname
    everyone = dict.fromkeys([*addresses, worker.address])
    beside = [each for each in everyone if urlsplit(each).hostname == host]
    if device != "cuda":
        own = worker.memory_manager.memory_limit  # beyond which Dask would end it
        return {"limit": own} if own else {"jobs": len(beside)}
    if not (gpus := torch.cuda.device_count()):
        raise InputError(f"the worker on {host} has no GPU. Stop it, or use --device cpu.")
    torch.cuda.set_device(beside.index(worker.address) % gpus)
    # Whoever starts a worker with CUDA_VISIBLE_DEVICES has dealt the GPUs out already.
    is_dealt = gpus == 1 and "CUDA_VISIBLE_DEVICES" in os.environ
    return {"jobs": 1 if is_dealt else jobs_per_device(len(beside), gpus)}


def _work(pickled: bytes, sources: dict[str, bytes], device: str, addresses: Sequence[str]) -> Any:
    """Run a task whose plug-in comes with it, as the ``sources`` of its modules."""

    def task() -> Any:
        for name, source in sources.items():
            path = Path(_plug_in_folder().name, name)
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_bytes(source)
        importlib.invalidate_caches()
        import_ours(quietly=True)
        torch.set_num_threads(1)
        usual_allocator()  # under Dask's MALLOC_TRIM_THRESHOLD_, each array is faulted in anew
        with threadpool_limits(1), sharing(**_own_share(device, addresses)):
            return pickle.loads(pickled)()

    return attempt(task)


class ClusterWorkers:
    """Dask reruns the task of a worker that dies. Each worker must have one thread."""

    def __init__(self, address: str, jobs: int | None, device: str) -> None:
        try:
            from distributed import Client
        except ImportError:
            raise InputError(
                '--scheduler needs Dask. Install it with: pip install ".[dask]"'
            ) from None
        try:
            self._client = Client(address, timeout=_CONNECT_SECONDS, set_as_default=False)
        except (OSError, ValueError) as error:
            raise InputError(
                f"--scheduler {address}: cannot connect ({error}). Is it running?"
            ) from None
        self._jobs, self._device = jobs, device
        self._addresses: list[str] = []  # the oldest first, so that a newcomer moves no other
        self._futures: dict[int, Any] = {}
        self._done: queue.Queue[tuple[int, Any]] = queue.Queue()
        if max(self._client.nthreads().values(), default=1) > 1:
            self.close()
            raise InputError(
                "--scheduler: start each worker with --nthreads 1, so that figures repeat."
            )

    @property
    def capacity(self) -> int:
        """One more than there are workers, so that none waits and an elastic cluster grows."""
        return self._jobs or len(self._client.nthreads()) + 1

    def best_device(self) -> str:
        """CUDA if every worker has it. A cluster without workers is waited for."""
        if not self._client.nthreads():
            print(
                "Waiting for a worker to choose the device; --device skips this.", file=sys.stderr
            )
        first = self._client.submit(_best_device, pure=False).result()
        return first if {*self._client.run(_best_device).values()} <= {first} else "cpu"

    def submit(self, ticket: int, task: Task) -> None:
        alive = self._client.nthreads()
        self._addresses = [
            each for each in dict.fromkeys([*self._addresses, *alive]) if each in alive
        ]
        where = self._device, tuple(self._addresses)
        future = self._client.submit(
            _work, pickle.dumps(task), plug_in_sources(), *where, pure=False
        )
        self._futures[ticket] = future  # Dask forgets a task once its future is dropped
        future.add_done_callback(lambda done: self._done.put((ticket, done)))

    def finished(self, timeout: float) -> Iterator[tuple[int, Any]]:
        if self._client.status != "running":
            raise OSError("the scheduler is gone. Finished cells are kept; start it and run again.")
        for ticket, future in drain(self._done, timeout):
            del self._futures[ticket]
            try:
                yield ticket, future.result()
            except Exception as error:  # whatever Dask raises for a lost or cancelled task
                yield ticket, WorkerLost(error)

    def news(self) -> Iterator[tuple[int, str, int, int]]:
        return iter(())

    def close(self) -> None:
        self._client.close()
