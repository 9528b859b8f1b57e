"""Progress and tables on the terminal, or in a log."""

import math
import time
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import timedelta

from rich.console import Console
from rich.progress import BarColumn, MofNCompleteColumn, Progress, TaskID, TextColumn

from elrdgl.progress import caption, listening
from elrdgl.report.formats import terminal_table
from elrdgl.report.tables import Table

_LOG_SECONDS = 15
_UNLIMITED = 10_000


def show(table: Table) -> None:
    """A table that is too wide for the terminal is shown in parts, never cut."""
    console = Console()
    width = console.width if console.is_terminal else _UNLIMITED
    wide, first = Console(width=_UNLIMITED), 2
    while first < len(table.header):
        for last in range(len(table.header), first, -1):
            drawn = terminal_table(table.columns(first, last))
            if wide.measure(drawn).maximum <= width:
                break
        wide.print(drawn)
        first = last


class Bars:
    """Bars on a terminal; elsewhere, a line now and then. Both go to standard error.

    If ``eager``, the first line does not wait.
    """

    def __init__(self, eager: bool = False) -> None:
        self.console = Console(stderr=True, markup=False, highlight=False, soft_wrap=True)
        self._bars: dict[object, TaskID] = {}
        self._logged = -math.inf if eager else time.monotonic()
        self._progress = Progress(
            TextColumn("{task.description}", markup=False),
            BarColumn(),
            MofNCompleteColumn(),
            TextColumn("{task.fields[left]}"),
            console=self.console,
            transient=True,
            refresh_per_second=2,
            disable=not self.console.is_terminal,
        )

    def __enter__(self) -> "Bars":
        if self.console.is_terminal:
            self._progress.start()
        return self

    def __exit__(self, *error: object) -> None:
        if self.console.is_terminal:
            self._progress.stop()

    def update(
        self, key: object, title: str, done: int, total: int, left: float | None = None
    ) -> None:
        if key not in self._bars:
            self._bars[key] = self._progress.add_task(title, left="")
        remaining = "" if left is None else f"about {timedelta(seconds=round(left))} left"
        bar = self._bars[key]
        self._progress.update(bar, description=title, completed=done, total=total, left=remaining)
        if not self.console.is_terminal and time.monotonic() - self._logged > _LOG_SECONDS:
            self._logged = time.monotonic()
            states = (
                f"{task.description} {task.completed:.0f}/{task.total:.0f} {task.fields['left']}"
                for task in self._progress.tasks
            )
            self.console.print("; ".join(state.strip() for state in states))

    def keep_only(self, keys: set[object]) -> None:
        for key in self._bars.keys() - keys:
            self._progress.remove_task(self._bars.pop(key))


@contextmanager
def showing_loops(title: str) -> Iterator[None]:
    """Show the progress of the long loops that run in this process."""
    starts: dict[str, tuple[float, int]] = {}

    def listener(unit: str, done: int, total: int) -> None:
        since, first = starts.setdefault(unit, (time.monotonic(), done))
        left = (
            (time.monotonic() - since) * (total - done) / (done - first) if done > first else None
        )
        bars.update(unit, caption(title, unit), done, total, left)

    with Bars(eager=True) as bars, listening(listener):
        yield
