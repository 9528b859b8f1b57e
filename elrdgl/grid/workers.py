"""Worker processes on this machine, one thread each, so that their number changes no figure."""

import os
import queue
import threading
import time
import traceback
import warnings
from collections.abc import Callable, Iterator
from concurrent.futures import Future
from contextlib import suppress
from dataclasses import dataclass
from typing import Any, Protocol

import loky
import psutil

from elrdgl.errors import FitError, InputError
from elrdgl.imports import import_heavy
from elrdgl.own_packages import import_ours
from elrdgl.progress import listening

ONE_THREAD = {
    f"{library}_NUM_THREADS": "1" for library in ("OMP", "MKL", "OPENBLAS", "NUMBA", "NUMEXPR")
}
Task = Callable[[], Any]
_news: Any = None


@dataclass(frozen=True)
class Failure:
    message: str
    details: str = ""


class Workers(Protocol):
    """Runs tasks. ``submit`` is only called while fewer than ``capacity`` are running."""

    @property
    def capacity(self) -> int: ...

    def submit(self, ticket: int, task: Task) -> None: ...

    def finished(self, timeout: float) -> Iterator[tuple[int, Any]]:
        """Tickets with their results or a ``Failure``; waits up to ``timeout`` for the first."""

    def news(self) -> Iterator[tuple[int, str, int, int]]:
        """Tickets with the unit, progress and total of their running loops."""

    def close(self) -> None: ...


def attempt(task: Task) -> Any:
    """The task's result, or a ``Failure``: one failed cell does not stop the rest."""
    try:
        return task()
    except (InputError, FitError) as error:
        return Failure(str(error))
    except (Exception, SystemExit) as error:
        return Failure(f"{type(error).__name__}: {error}", traceback.format_exc())


def drain(source: Any, timeout: float = 0) -> Iterator[Any]:
    with suppress(queue.Empty):
        yield source.get(timeout=timeout)
        while True:
            yield source.get_nowait()


def _start_worker(news: Any, parent: int) -> None:
    import signal

    global _news
    _news = news
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # the parent answers Ctrl-C

    def follow_parent() -> None:
        while os.getppid() == parent and psutil.pid_exists(parent):
            time.sleep(0.5)
        os._exit(1)

    threading.Thread(target=follow_parent, daemon=True).start()
    import_heavy("elrdgl.grid.tasks")
    import_ours(quietly=True)


def _work(ticket: int, task: Task, jobs: int) -> Any:
    from elrdgl.core.memory import sharing  # not before _start_worker, which imports torch quickly

    with listening(lambda *state: _news.put((ticket, *state))), sharing(jobs=jobs):
        return attempt(task)


def usual_jobs(gpus: int) -> int:
    return gpus or loky.cpu_count(only_physical_cores=True)


def jobs_per_device(jobs: int, gpus: int) -> int:
    return -(-jobs // max(gpus, 1))


class LocalWorkers:
    """Each worker has an executor to itself, so that its death takes only its own task with it."""

    def __init__(self, jobs: int | None, gpus: int = 0) -> None:
        self.capacity = jobs or usual_jobs(gpus)
        visible = os.environ.get("CUDA_VISIBLE_DEVICES")
        self._gpus = (visible.split(",") if visible else [str(gpu) for gpu in range(gpus)])[:gpus]
        self._executors: dict[int, Any] = {}
        self._free = list(range(self.capacity))[::-1]
        self._done: queue.Queue[tuple[int, int, Future[Any]]] = queue.Queue()
        self._news: Any = None
        # Between tasks, loky replaces a worker that has grown, which loses nothing.
        warnings.filterwarnings("ignore", "A worker (stopped|was restarted)", module="loky")

    def _start(self, slot: int) -> Any:
        self._news = self._news or loky.backend.get_context().Queue()
        gpu = {"CUDA_VISIBLE_DEVICES": self._gpus[slot % len(self._gpus)]} if self._gpus else {}
        return loky.ProcessPoolExecutor(
            1, initializer=_start_worker, initargs=(self._news, os.getpid()), env=ONE_THREAD | gpu
        )

    def submit(self, ticket: int, task: Task) -> None:
        slot, jobs = self._free.pop(), jobs_per_device(self.capacity, len(self._gpus))
        if slot not in self._executors:
            self._executors[slot] = self._start(slot)
        try:
            future = self._executors[slot].submit(_work, ticket, task, jobs)
        except loky.BrokenProcessPool:  # it died while idle
            self._executors[slot] = self._start(slot)
            future = self._executors[slot].submit(_work, ticket, task, jobs)
        future.add_done_callback(lambda done: self._done.put((ticket, slot, done)))

    def finished(self, timeout: float) -> Iterator[tuple[int, Any]]:
        for ticket, slot, future in drain(self._done, timeout):
            self._free.append(slot)
            if (error := future.exception()) is None:
                yield ticket, future.result()
            else:
                self._executors.pop(slot).shutdown(kill_workers=True)
                yield ticket, WorkerLost(error)

    def news(self) -> Iterator[tuple[int, str, int, int]]:
        return drain(self._news) if self._news else iter(())

    def close(self) -> None:
        for executor in self._executors.values():
            executor.shutdown(kill_workers=True)


class WorkerLost(Failure):
    """A failure that may not be the task's fault, and so is worth one more try."""

    def __init__(self, error: BaseException) -> None:
        details = "".join(traceback.format_exception(error))
        super().__init__("its worker died, twice. If memory ran out, lower --jobs.", details)
