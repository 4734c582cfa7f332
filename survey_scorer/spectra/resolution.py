"""Resolving power: what a file has, and the width that it means at each wavelength."""

import numpy as np

from survey_scorer.spectra.grid import Wavelengths

#: Every resolving power is stated at this wavelength, in Angstrom.
REFERENCE_WAVELENGTH = 5500.0
#: A Gaussian's full width at half maximum over its standard deviation.
FWHM_PER_SIGMA = 2.354820

#: The resolving power of a file that names its instrument but has no SPEC_RES card. EGGS is a mode
#: of HARPS, and SINGLEUHR and MULTIMR are modes of ESPRESSO.
RESOLVING_POWER = {
    "HARPS": 115_000.0,
    "HARPN": 115_000.0,
    "EGGS": 80_000.0,
    "ESPRESSO": 140_000.0,
    "SINGLEUHR": 190_000.0,
    "MULTIMR": 70_000.0,
    "FEROS": 48_000.0,
    "ELODIE": 42_000.0,
    "MILES": REFERENCE_WAVELENGTH / 2.5,
}
#: The modes above. Each has fibres of its own, and so its own zero point of velocity.
MODES = ("EGGS", "SINGLEUHR", "MULTIMR")

#: A spectrograph of at least this resolving power is taken to be an echelle.
LOWEST_ECHELLE = 10_000


def fwhm_angstrom(resolving_power: float, wavelength: Wavelengths) -> Wavelengths:
    """The width of a resolution element at each wavelength, for a resolving power at 5500 A.

    An echelle's element is constant in velocity, and a grating's is constant in wavelength.
    """
    if resolving_power < LOWEST_ECHELLE:
        return np.full_like(wavelength, REFERENCE_WAVELENGTH / resolving_power)
    return wavelength / resolving_power
