"""The `mwmStar` files of SDSS-V: a star's summed spectra from each observatory, shifted to rest."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from survey_scorer.errors import UnusableSpectrumError
from survey_scorer.spectra.axis import vacuum_to_air
from survey_scorer.spectra.exposure import Exposure
from survey_scorer.spectra.fitsfile import FitsFile
from survey_scorer.spectra.hdu import Hdu
from survey_scorer.spectra.header import Header
from survey_scorer.spectra.layouts import fibres, sdss

#: The two HDUs of BOSS, at Apache Point and at Las Campanas. Those of APOGEE are infrared.
_OPTICAL = (1, 2)
#: The cards that identify the star, and the catalogue of each.
_NAMES = {"GAIA3_ID": "Gaia DR3", "GAIA_ID": "Gaia DR2", "SDSS_ID": "SDSS_ID"}


def recognises(file: FitsFile) -> bool:
    """Whether the file is from SDSS-V's Astra pipeline."""
    return bool(file.header.text("V_ASTRA") or file.get("BOSS/APO"))


def read(file: FitsFile) -> Iterator[Exposure]:
    """Yield the star's optical spectrum from each observatory that has one."""
    optical = [hdu for hdu in map(file.get, _OPTICAL) if hdu and not hdu.is_empty]
    if not optical:
        raise UnusableSpectrumError("no spectrum", "the star has no optical spectrum from BOSS")
    header = file.header
    observation = sdss.observation(header, header.number("RA"), header.number("DEC"))
    star = _star(header) or observation.star
    observation = replace(
        observation, star=star, barycentric=False, coadded=True, reduction="Astra"
    )
    for member, hdu in enumerate(optical):
        # Early versions of the pipeline name two of the columns otherwise.
        axis = hdu.find_column("wavelength", "lambda")
        if axis is None:
            raise UnusableSpectrumError("no spectrum", "of SDSS-V's sums, only mwmStar is read")
        # Whether it is an error or an inverse variance, it is finite and above 0 in a good pixel.
        weight = hdu.column(hdu.find_column("e_flux") or "ivar")[0]
        yield Exposure(
            vacuum_to_air(hdu.column(axis)[0].astype(np.float64)),
            fibres.mask_unweighted(hdu.column("flux")[0], np.where(weight < np.inf, weight, 0)),
            sdss.USUAL_RESOLVING_POWER,
            replace(observation, mjd=_first_night(hdu)),
            member,
        )


def _star(header: Header) -> str:
    """The star's names, joined with ` = `. The file gives 0, -1 or nothing for one it lacks."""
    known = [card for card in _NAMES if (header.number(card) or 0) > 0]
    return " = ".join(f"{_NAMES[card]} {header.text(card)}" for card in known)


def _first_night(hdu: Hdu) -> float | None:
    mjd = hdu.column("min_mjd")[0] if "min_mjd" in hdu.columns else hdu.header.number("B_MINMJD")
    return float(mjd) if mjd and mjd > 0 else None
