"""The numba kernels that fit sinusoids to one star's velocities. Arrays in, arrays out.

`basis` is (vectors, nights). It describes the free offsets and any trend: for weights W, the
inverse covariance of the velocities is W minus the outer product of each vector with itself.
`weighted` is that inverse covariance times the velocities.
"""

import numpy as np

from survey_scorer.spectra.kernels import inlined, kernel
from survey_scorer.stars.velocities.populations import Floats

#: `scan` takes this many frequencies at a time, so that they stay in the processor's cache.
BLOCK = 128
#: A likelihood this many e-folds below the best counts as zero.
NEGLIGIBLE = 60.0


@kernel
def normal_equations(
    cosine: Floats, sine: Floats, weight: Floats, basis: Floats, weighted: Floats
) -> Floats:
    """The products cos.cos, sin.sin, cos.sin, cos.rv and sin.rv, under the inverse covariance.

    `cosine` and `sine` are (nights, periods), and the result is (5, periods).
    """
    nights, periods = cosine.shape
    sums = np.zeros((5, periods))
    cc, ss, cs, cv, sv = sums[0], sums[1], sums[2], sums[3], sums[4]
    for night in range(nights):
        c, s, w, v = cosine[night], sine[night], weight[night], weighted[night]
        for p in range(periods):
            cc[p] += w * c[p] * c[p]
            ss[p] += w * s[p] * s[p]
            cs[p] += w * c[p] * s[p]
        for p in range(periods):
            cv[p] += v * c[p]
            sv[p] += v * s[p]
    for vector in range(basis.shape[0]):
        along_c, along_s = np.zeros(periods), np.zeros(periods)
        for night in range(nights):
            c, s, b = cosine[night], sine[night], basis[vector, night]
            if b != 0:
                for p in range(periods):
                    along_c[p] += b * c[p]
                    along_s[p] += b * s[p]
        for p in range(periods):
            cc[p] -= along_c[p] * along_c[p]
            ss[p] -= along_s[p] * along_s[p]
            cs[p] -= along_c[p] * along_s[p]
    return sums


@kernel
def scan(
    phase: Floats, step: Floats, blocks: int, weight: Floats, basis: Floats, weighted: Floats
) -> Floats:
    """`normal_equations` for `blocks * BLOCK` evenly spaced frequencies.

    `phase` is each night's phase at the first frequency, and `step` what the next one adds.
    """
    nights = phase.size
    cosine, sine = np.empty((nights, BLOCK)), np.empty((nights, BLOCK))
    for night in range(nights):
        c, s = np.cos(phase[night]), np.sin(phase[night])
        turn_c, turn_s = np.cos(step[night]), np.sin(step[night])
        for p in range(BLOCK):
            cosine[night, p], sine[night, p] = c, s
            c, s = c * turn_c - s * turn_s, s * turn_c + c * turn_s
    jump_c, jump_s = np.empty(nights), np.empty(nights)
    for night in range(nights):
        jump_c[night], jump_s[night] = np.cos(BLOCK * step[night]), np.sin(BLOCK * step[night])
    sums = np.empty((5, blocks, BLOCK))
    for block in range(blocks):
        part = normal_equations(cosine, sine, weight, basis, weighted)
        for row in range(5):
            for p in range(BLOCK):
                sums[row, block, p] = part[row, p]
        for night in range(nights):
            cosines, sines, turn_c, turn_s = (
                cosine[night],
                sine[night],
                jump_c[night],
                jump_s[night],
            )
            for p in range(BLOCK):
                c, s = cosines[p], sines[p]
                cosines[p], sines[p] = c * turn_c - s * turn_s, s * turn_c + c * turn_s
    return sums.reshape(5, blocks * BLOCK)


@inlined
def _exp(x: float) -> float:
    """exp(x) for x from -NEGLIGIBLE to 0. Unlike the library's, it can be vectorised."""
    y = x / 1024
    y = 1 + y * (1 + y * (1 / 2 + y * (1 / 6 + y * (1 / 24))))
    for _ in range(10):
        y *= y
    return y


@kernel
def marginalise(sums: Floats, amplitudes: Floats, shares: Floats) -> Floats:
    """The log of the likelihood with a sinusoid over that without, averaged over the periods.

    `sums` comes from `normal_equations`, and `shares` (populations, amplitudes, periods) weighs
    the periods. The sinusoid's two terms are Gaussian, so their integral has a closed form.
    The result is (populations, amplitudes).
    """
    cc, ss, cs, cv, sv = sums[0], sums[1], sums[2], sums[3], sums[4]
    populations, _, periods = shares.shape
    result = np.empty((populations, amplitudes.size))
    gain, ratio = np.empty(periods), np.empty(periods)
    for a in range(amplitudes.size):
        ridge = 1 / (amplitudes[a] * amplitudes[a])
        for p in range(periods):
            c, s = max(cc[p], 0.0) + ridge, max(ss[p], 0.0) + ridge
            inverse = 1 / max(c * s - cs[p] * cs[p], ridge * ridge)
            fit = s * cv[p] * cv[p] - 2 * cs[p] * cv[p] * sv[p] + c * sv[p] * sv[p]
            gain[p], ratio[p] = 0.5 * fit * inverse, ridge * np.sqrt(inverse)
        best = 0.0
        for p in range(periods):
            best = max(best, gain[p])
        for p in range(periods):
            below = gain[p] - best
            ratio[p] *= _exp(max(below, -NEGLIGIBLE)) * (below > -NEGLIGIBLE)
        for population in range(populations):
            share, total = shares[population, a], 0.0
            for p in range(periods):
                total += share[p] * ratio[p]
            result[population, a] = best + np.log(total)
    return result
