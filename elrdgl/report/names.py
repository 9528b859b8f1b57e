"""Names for files and labels, made from users' text."""

import re


class Slugs:
    """Lower-case ASCII words with a ``joint`` between them; no name is given twice."""

    def __init__(self, joint: str) -> None:
        self.joint, self._given = joint, set[str]()

    def __call__(self, text: str) -> str:
        name = stem = self.joint.join(re.findall(r"[a-z0-9_]+", text.lower()))[:80]
        number = 1
        while name in self._given:
            name = f"{stem}{self.joint}{(number := number + 1)}"
        self._given.add(name)
        return name
