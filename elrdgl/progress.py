"""Long loops say how far they are; whoever runs them decides whether to show it."""

import time
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar

Listener = Callable[[str, int, int], None]

_listener: ContextVar[Listener | None] = ContextVar("listener", default=None)
_QUIET_SECONDS = 1.0
PERCENT = "percent"
# Not "epochs": a fit within a phase is only a part of it.
_MAIN_LOOPS = PERCENT, "steps", "generations"


def caption(title: str, unit: str) -> str:
    """What stands before "12/100"."""
    return title if unit == PERCENT else f"{title}: {unit}"


@contextmanager
def listening(listener: Listener) -> Iterator[None]:
    """Call ``listener(unit, done, total)`` about once a second while a tracked loop runs."""
    token = _listener.set(listener)
    try:
        yield
    finally:
        _listener.reset(token)


def track[T](steps: Iterable[T], total: int, unit: str, start: int = 0) -> Iterator[T]:
    """Yield from ``steps`` and keep the listener, if there is one, informed."""
    listener, told = _listener.get(), time.monotonic()
    for done, step in enumerate(steps, start):
        if listener and time.monotonic() - told > _QUIET_SECONDS:
            listener(unit, done, total)
            told = time.monotonic()
        yield step


@contextmanager
def phase(start: float, end: float) -> Iterator[None]:
    """The block is this part, within 0 to 1, of the work around it, which reports in ``PERCENT``."""
    outer = _listener.get()

    def listener(unit: str, done: int, total: int) -> None:
        if outer and unit in _MAIN_LOOPS:
            outer(PERCENT, round(100 * (start + (end - start) * done / total)), 100)

    listener(PERCENT, 0, 1)
    with listening(listener):
        yield
