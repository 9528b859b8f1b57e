"""The errors that elrdgl raises on purpose."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from difflib import get_close_matches


class InputError(ValueError):
    """Bad input. The message names the place and the remedy; the command line exits with 2."""


class NotApplicableError(InputError):
    """A method has no meaning on this data, such as a feature filter without features."""


class FitError(RuntimeError):
    """A fit went wrong (it diverged, or its graph grew dense), so it has no result."""


@contextmanager
def located(place: object) -> Iterator[None]:
    """Put ``place``, such as a file or a key, before the message of an ``InputError``."""
    try:
        yield
    except InputError as error:
        raise type(error)(f"{place}: {error}") from None


def unknown(kind: str, name: object, known: Iterable[str]) -> InputError:
    """The error for a name that is not among the known ones."""
    names = sorted(known)
    close = get_close_matches(str(name), names, 1) or get_close_matches(str(name).lower(), names, 1)
    guess = f" Did you mean '{close[0]}'?" if close else ""
    listed = ", ".join(names[:30]) + (", ..." if len(names) > 30 else "")
    return InputError(f"unknown {kind} '{name}'.{guess} Known: {listed or 'none'}.")
