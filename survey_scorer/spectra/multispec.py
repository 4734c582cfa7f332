"""The wavelengths of an IRAF `multispec` image, which are written out in its WAT2 cards."""

import re

import numpy as np
from numpy.polynomial import chebyshev, legendre

from survey_scorer.errors import UnusableSpectrumError
from survey_scorer.spectra.grid import Wavelengths
from survey_scorer.spectra.header import Header

#: IRAF's codes for the types of dispersion, and for the functions that the last type sums.
_LINEAR, _LOGARITHMIC, _FUNCTIONS = 0, 1, 2
_POLYNOMIALS = {1: chebyshev.chebval, 2: legendre.legval}


def multispec_axis(header: Header, pixels: int) -> Wavelengths:
    """Work out the wavelengths of the first aperture of an image that is `pixels` long."""
    aperture = re.search(r'spec1\s*=\s*"([^"]*)"', header.continued("WAT2_"))
    words = aperture[1].upper().replace("D", "E").split() if aperture else []
    values = [float(word) for word in words]
    if len(values) < 9:
        raise UnusableSpectrumError("no wavelengths", "the WAT2 cards describe no aperture")
    kind, start, step, _, redshift = values[2:7]
    # The cards count the pixels that the image had before any section was cut from it.
    offset, scale = header.number("LTV1") or 0, header.number("LTM1_1") or 1
    pixel = (np.arange(1, pixels + 1) - offset) / scale
    if kind == _LINEAR:
        axis = start + step * (pixel - 1)
    elif kind == _LOGARITHMIC and start < 5:
        axis = 10 ** (start + step * (pixel - 1))
    elif kind == _FUNCTIONS:
        axis = _sum_of_functions(values[9:], pixel)
    else:
        raise UnusableSpectrumError("no wavelengths", f"the aperture's dispersion type is {kind:g}")
    return axis / (1 + redshift)


def _sum_of_functions(values: list[float], pixel: Wavelengths) -> Wavelengths:
    """Evaluate at each pixel the weighted polynomials that `values` lists one after another."""
    axis = np.zeros(pixel.size)
    while values:
        weight, offset, function, terms, first, last, *values = values
        if function not in _POLYNOMIALS:
            raise UnusableSpectrumError(
                "no wavelengths",
                "the multispec dispersion is a spline or a list of pixels; run IRAF's dispcor",
            )
        coefficients, values = values[: int(terms)], values[int(terms) :]
        along = (2 * pixel - first - last) / (last - first)
        axis += weight * (offset + _POLYNOMIALS[int(function)](along, coefficients))
    return axis
