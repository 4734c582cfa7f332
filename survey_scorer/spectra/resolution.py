"""Resolving power: what a file has, and the width that it means at each wavelength."""

import numpy as np

from survey_scorer.spectra.grid import Wavelengths

REFERENCE_WAVELENGTH = 5500.0
FWHM_PER_SIGMA = 2.354820

#: For files that name their instrument but have no SPEC_RES card. EGGS is a mode of HARPS,
#: and SINGLEUHR and MULTIMR are modes of ESPRESSO.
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

#: Spectrographs above this are echelles.
LOWEST_ECHELLE = 10_000


def fwhm_angstrom(resolving_power: float, wavelength: Wavelengths) -> Wavelengths:
    """An echelle's resolution element is constant in velocity, and a grating's in wavelength."""
    if resolving_power < LOWEST_ECHELLE:
        return np.full_like(wavelength, REFERENCE_WAVELENGTH / resolving_power)
    return wavelength / resolving_power
