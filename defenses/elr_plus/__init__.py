"""ELR+, this project's own defense. ``docs/elr-plus.md`` explains and measures it."""

from defenses.elr_plus.defense import ELRPlus
from defenses.elr_plus.trust import TrustWeights

__all__ = ["ELRPlus", "TrustWeights"]
