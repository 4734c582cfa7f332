"""The S1D products of ESPRESSO's pipeline, which now also reduces HARPS and HARPS-N."""

from collections.abc import Iterator
from dataclasses import replace

from survey_scorer.errors import UnusableSpectrumError
from survey_scorer.spectra.exposure import Exposure
from survey_scorer.spectra.fitsfile import FitsFile
from survey_scorer.spectra.layouts import image, table


def recognises(file: FitsFile) -> bool:
    """Whether the header names the file as an S1D product."""
    return _product(file).startswith("S1D")


def read(file: FitsFile) -> Iterator[Exposure]:
    """Yield the spectrum of the first fibre, which sees the star."""
    if _product(file).endswith("_B"):
        raise UnusableSpectrumError(
            "no spectrum", f"{_product(file)} is the second fibre, which sees the sky or a lamp"
        )
    # The column `wavelength` is in vacuum, and the file does not say that it is barycentric.
    (exposure,) = table.read(file, vacuum=True) if table.recognises(file) else image.read(file)
    observation = replace(
        exposure.observation,
        barycentric=exposure.observation.barycentric is not False,
        reduction=exposure.observation.reduction or "S1D",
    )
    yield replace(exposure, observation=observation)


def _product(file: FitsFile) -> str:
    return file.header.upper("ESO PRO CATG") or file.header.upper("TNG PRO CATG")
