"""What the docstrings of a method say about its parameters."""

import inspect
import re

# "name: text" or "one, other: text", with deeper lines that continue it.
_ENTRY = re.compile(r"^    (\w+(?:, \w+)*): (.*(?:\n     +.*)*)", re.MULTILINE)
_SECTION = re.compile(r"\n+Attributes:\n((?:    .*\n?)+)")


def _own_text(cls: type) -> str:
    return inspect.cleandoc(cls.__doc__ or "")


def description(cls: type) -> str:
    """The docstring without its ``Attributes``."""
    return _SECTION.sub("\n", _own_text(cls)).strip()


def explanations(cls: type) -> dict[str, str]:
    """Each entry under ``Attributes:``, in the class or else in the nearest base that has it."""
    return {
        name: " ".join(text.split())
        for base in reversed(cls.__mro__)
        for section in _SECTION.findall(_own_text(base))
        for names, text in _ENTRY.findall(section)
        for name in names.split(", ")
    }
