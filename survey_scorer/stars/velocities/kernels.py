"""The numba kernels that fit sinusoids to one star's velocities.

`weight` is the inverse variance of each night.
`basis` is (vectors, nights). It describes the free offsets and any trend: for weights W, the
inverse covariance of the velocities is W minus the outer product of each vector with itself.
`weighted` is that inverse covariance times the velocities.
"""

import numpy as np
from numpy.typing import NDArray

from survey_scorer.spectra.compiling import inlined, kernel
from survey_scorer.stars.velocities.populations import Floats

#: The number of populations in `populations`. It is not imported from there, since numba renews its
#: cache only if this file changes.
POPULATIONS = 6
#: `scan` takes this many frequencies at a time, so that they stay in the processor's cache.
BLOCK = 128
#: A likelihood this many e-folds below the best counts as zero.
NEGLIGIBLE = 25.0
#: Read as an integer, a float32's bits rise by this much each time that it doubles.
_BITS_IN_OCTAVE = 2**23
#: The bits of 1.0, less the mean error of taking bits for a logarithm.
_BITS_OF_ONE = (127 - 0.057) * 2**23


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
    """Find the `normal_equations` of `blocks * BLOCK` evenly spaced frequencies.

    `phase` is each night's phase at the first frequency, and `step` what the next one adds. The
    sines and cosines are advanced by rotation, which is much faster than evaluating them.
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
            cosines, sines = cosine[night], sine[night]
            turn_c, turn_s = jump_c[night], jump_s[night]
            for p in range(BLOCK):
                c, s = cosines[p], sines[p]
                cosines[p], sines[p] = c * turn_c - s * turn_s, s * turn_c + c * turn_s
    return sums.reshape(5, blocks * BLOCK)


@inlined
def _exp(x: float) -> float:
    """Approximate exp(x) to a part in 10,000, for x from -NEGLIGIBLE to 0.

    A loop that calls the library's function cannot be vectorised.
    """
    y = x / 256
    y = 1 + y * (1 + y * (1 / 2 + y * (1 / 6 + y * (1 / 24))))
    return y**256


@kernel
def marginalise(
    sums: Floats, amplitudes: Floats, by_period: Floats, bins: NDArray[np.intp], shares: Floats
) -> Floats:
    """Integrate the likelihood of a sinusoid over its period and phase.

    The result is the log of the likelihood with it over that without: (populations, amplitudes).

    `sums` comes from `normal_equations`, and `by_period` (periods, populations) is their prior.
    The sinusoid's two terms are Gaussian with the rms of each of `amplitudes`, so their integral
    has a closed form. Together these Gaussians are flat in log amplitude. A population's own prior
    is then applied at the amplitude that the fit gives, which is exact both when the data fix the
    amplitude and when they say nothing. It is looked up in `shares`, which is (periods, finer
    amplitudes, populations), in the rows that `bins` gives.
    """
    cc, ss, cs, cv, sv = sums[0], sums[1], sums[2], sums[3], sums[4]
    periods, last = cc.size, shares.shape[1] - 1
    entries_per_bit = last / (2 * np.log2(amplitudes[-1] / amplitudes[0])) / _BITS_IN_OCTAVE
    result = np.empty((POPULATIONS, amplitudes.size))
    gain, ratio = np.empty(periods), np.empty(periods)
    fitted = np.empty(periods, np.float32)
    bits = fitted.view(np.int32)
    totals = np.empty(POPULATIONS)
    for a in range(amplitudes.size):
        ridge, unit = 1 / amplitudes[a] ** 2, 0.5 / amplitudes[0] ** 2
        for p in range(periods):
            c, s = max(cc[p], 0.0) + ridge, max(ss[p], 0.0) + ridge
            inverse = 1 / max(c * s - cs[p] * cs[p], ridge * ridge)
            cosine = (s * cv[p] - cs[p] * sv[p]) * inverse
            sine = (c * sv[p] - cs[p] * cv[p]) * inverse
            gain[p], ratio[p] = (cosine * cv[p] + sine * sv[p]) / 2, ridge * np.sqrt(inverse)
            fitted[p] = (cosine * cosine + sine * sine + (c + s) * inverse) * unit
        best = 0.0
        for p in range(periods):
            if gain[p] > best:
                best = gain[p]
        for p in range(periods):
            below = gain[p] - best
            # Multiplying by the test, and not branching on it, keeps the loop vectorised.
            ratio[p] *= _exp(max(below, -NEGLIGIBLE)) * (below > -NEGLIGIBLE)
        for p in range(periods):
            # A float's bits are nearly its logarithm, and much quicker to find.
            bits[p] = min(max((bits[p] - _BITS_OF_ONE) * entries_per_bit + 0.5, 0.0), last)
        totals[:] = 0
        for p in range(periods):
            if ratio[p] > 0:
                # Unsigned indices spare a test for counting from the end.
                weight, row, entry = ratio[p], np.uint64(bins[p]), np.uint64(bits[p])
                for k in range(POPULATIONS):
                    totals[k] += weight * by_period[p, k] * shares[row, entry, k]
        for k in range(POPULATIONS):
            result[k, a] = best + np.log(totals[k])
    return result
