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
_UNUSUAL_FROM, _TAMPERED_FROM = 0.01, 0.04  # no clean graph has had more than 0.03
# The share of random pairs that the mean edge must beat, by either measure, for a verdict.
_ALIKE_FROM = {"votes": 0.6, "surroundings": 0.8}
_TYPICAL_FROM = 0.82  # below this, genuine edges are so like random ones that an attack can hide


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
    strong = int((log_odds > _STRONG_LOG_ODDS).sum())
    share = (strong - strong**0.5) / len(log_odds)  # less one standard error, for small graphs
    alike = any(evidence.above_chance(name).mean() > least for name, least in _ALIKE_FROM.items())
    verdict: Verdict
    if not alike:  # an edge between unlike nodes is then no news
        verdict, share = "cannot_tell", 0
    elif share < _UNUSUAL_FROM:
        is_telling = evidence.above_chance("typical").mean() > _TYPICAL_FROM
        verdict = "no_sign" if is_telling else "cannot_tell"
    else:
        verdict = "unusual" if share < _TAMPERED_FROM else "tampered"
    return Judgement(expit(-log_odds - np.interp(share, _SHARES, _PRIOR_SHIFTS)), verdict)
