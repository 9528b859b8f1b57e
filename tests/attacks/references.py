import numpy as np


def degree_ratio(before, after):
    """The likelihood-ratio statistic of Zügner et al. (2018), equations 6 to 9."""

    def likelihood(degrees):
        degrees = degrees[degrees >= 2]
        exponent = 1 + len(degrees) / np.log(degrees / 1.5).sum()
        return (
            len(degrees) * (np.log(exponent) + exponent * np.log(2))
            - (exponent + 1) * np.log(degrees).sum()
        )

    before, after = np.asarray(before, float), np.asarray(after, float)
    return 2 * (
        likelihood(before) + likelihood(after) - likelihood(np.concatenate([before, after]))
    )
