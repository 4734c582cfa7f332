"""Conversions between float32 and float16 that give NumPy's results, but faster.

numba has no float16, so the kernels work on the bits. A float32 has a sign, 8 bits of exponent
with a bias of 127 and 23 bits of fraction. A float16 has a sign, 5 with a bias of 15, and 10.
"""

import numpy as np
from numpy.typing import NDArray

from survey_scorer.spectra.compiling import kernel
from survey_scorer.spectra.grid import Flux

#: The largest float16.
LARGEST = 65_504.0
#: Below this a float16 has no exponent, and counts in steps of `SMALLEST`.
SMALLEST_NORMAL, SMALLEST = 2.0**-14, 2.0**-24
#: The bits of fraction that a float32 has and a float16 lacks.
DROPPED_BITS = 23 - 10
#: The difference between the biases, at the place of a float32's exponent.
BIAS_DIFFERENCE = (127 - 15) << 23
#: Masks and special values among the bits of a float16.
SIGN, MAGNITUDE, INFINITY, NAN = 0x8000, 0x7FFF, 0x7C00, 0x7E00
#: The bits of the largest float16 that has no exponent.
NO_EXPONENT = 0x3FF
#: The mask of a float32's exponent. All of it is set in an infinity or a NaN.
WIDE_EXPONENT = 0x7F800000


def narrow_to_float16(flux: Flux) -> NDArray[np.floating]:
    """Round flux to float16, or leave it as it is if any value is too large for that."""
    bits, too_large = _round_to_bits(flux)
    return flux if too_large else bits.view(np.float16)


def widen_to_float32(flux: NDArray[np.floating]) -> Flux:
    """Convert flux to float32. If it is float32 already, it is not copied."""
    if flux.dtype == np.float16:
        return _from_bits(flux.view(np.uint16))
    return flux.astype(np.float32, copy=False)


@kernel
def _round_to_bits(flux: Flux) -> tuple[NDArray[np.uint16], bool]:
    """Give the bits of each value's nearest float16, and whether any value was too large.

    A tie goes to the even neighbour.
    """
    bits, too_large = np.empty(flux.size, dtype=np.uint16), False
    for i in range(flux.size):
        size = abs(flux[i])
        wide = np.float32(size).view(np.int32)
        just_under_half = (1 << (DROPPED_BITS - 1)) - 1
        odd = (wide >> DROPPED_BITS) & 1
        normal = np.int32(np.int32(wide - BIAS_DIFFERENCE + just_under_half + odd) >> DROPPED_BITS)
        # The last bit of 0.5 is worth `SMALLEST`, so this sum rounds to a multiple of that.
        tiny = np.int32(np.float32(size + np.float32(0.5)).view(np.int32) & MAGNITUDE)
        magnitude = tiny if size < np.float32(SMALLEST_NORMAL) else normal
        magnitude = np.int32(NAN) if np.isnan(size) else magnitude
        bits[i] = magnitude | ((np.float32(flux[i]).view(np.int32) >> 16) & SIGN)
        too_large |= size > np.float32(LARGEST)
    return bits, too_large


@kernel
def _from_bits(bits: NDArray[np.uint16]) -> Flux:
    """Convert the bits of float16 values to float32 values."""
    wide = np.empty(bits.size, dtype=np.int32)
    for i in range(bits.size):
        magnitude = np.int32(bits[i] & MAGNITUDE)
        shifted = np.int32(magnitude << DROPPED_BITS)
        tiny = np.float32(np.float32(magnitude) * np.float32(SMALLEST)).view(np.int32)
        value = tiny if magnitude <= NO_EXPONENT else np.int32(shifted + BIAS_DIFFERENCE)
        value = np.int32(shifted | WIDE_EXPONENT) if magnitude >= INFINITY else value
        wide[i] = value | ((bits[i] & SIGN) << 16)
    return wide.view(np.float32)
