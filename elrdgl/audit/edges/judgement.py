"""The trust in each edge, and the verdict on the graph."""

from typing import Literal, NamedTuple

import numpy as np
from scipy.special import expit

from elrdgl.audit.edges.evidence import Evidence

Verdict = Literal["no_sign", "unusual", "tampered", "cannot_tell"]

# Every graph has edges that look planted, so the prior follows the share of those that strongly
# do. These numbers come from graphs that the detector had not seen: see docs/audit.md.
_STRONG_LOG_ODDS = 1.0
_SHARES, _PRIOR_SHIFTS = (0, 0.008, 0.014, 0.03), (-1.5, -0.3, 0.5, 0.8)
_UNUSUAL_FROM, _TAMPERED_FROM = 0.01, 0.028
_ALIKE_FROM = 0.6


class Judgement(NamedTuple):
    """``trust`` (edges,) is the probability that an edge is genuine."""

    trust: np.ndarray
    verdict: Verdict

    @property
    def doubted(self) -> int:
        """The edges that are more likely planted than not: the estimate of how many were."""
        return int((self.trust < 0.5).sum())


def judge(evidence: Evidence, log_odds: np.ndarray) -> Judgement:
    """From the detector's ``log_odds`` (edges,) that each edge was planted."""
    strong = (log_odds > _STRONG_LOG_ODDS).sum()
    share = (strong - strong**0.5) / len(log_odds)  # less one standard error, for small graphs
    likeness = max(evidence.above_chance(name).mean() for name in ("votes", "surroundings"))
    verdict: Verdict
    if likeness < _ALIKE_FROM:  # an edge between unlike nodes is then no news
        verdict, share = "cannot_tell", 0
    elif share < _UNUSUAL_FROM:
        verdict = "no_sign"
    else:
        verdict = "unusual" if share < _TAMPERED_FROM else "tampered"
    return Judgement(expit(-log_odds - np.interp(share, _SHARES, _PRIOR_SHIFTS)), verdict)
