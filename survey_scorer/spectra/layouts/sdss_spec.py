"""The `spec-*` files of SDSS and BOSS: a table with a row for each pixel of one object."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from survey_scorer.spectra.axis import vacuum_to_air
from survey_scorer.spectra.classes import pipeline_class
from survey_scorer.spectra.exposure import Exposure
from survey_scorer.spectra.fitsfile import FitsFile
from survey_scorer.spectra.layouts import fibres, sdss

#: The bits of ZWARNING for a sky fibre, an unplugged one and one with no data.
_NO_TARGET = 1 << 0 | 1 << 7 | 1 << 9


def recognises(file: FitsFile) -> bool:
    """Whether the file is from SDSS, and its first extension is a table with LOGLAM."""
    header, coadd = file.header, file.get(1)
    is_sdss = header.upper("TELESCOP").startswith("SDSS") or header.text("PLUG_RA")
    return bool(is_sdss and coadd and "loglam" in coadd.columns)


def read(file: FitsFile) -> Iterator[Exposure]:
    """Yield the summed spectrum, unless the fibre has no target or no data."""
    # The tables after these two are of single exposures, which the first one already sums.
    header, coadd, summary = file.header, file[1], file.get(2)

    def summary_value(name: str) -> Any:
        return summary.column(name)[0].item() if summary and name in summary.columns else None

    is_sky = "SKY" in map(summary_value, ("objtype", "sourcetype", "targettype"))
    ivar = coadd.column("ivar").ravel()
    if is_sky or int(summary_value("zwarning") or 0) & _NO_TARGET or not (ivar > 0).any():
        return
    wavelength = vacuum_to_air(10 ** coadd.column("loglam").ravel().astype(np.float64))
    dispersion = coadd.column("wdisp").ravel() if "wdisp" in coadd.columns else None
    ra, dec = header.number("PLUG_RA"), header.number("PLUG_DEC")
    if ra is None:
        ra, dec = summary_value("plug_ra"), summary_value("plug_dec")
    object_class = pipeline_class(str(summary_value("class")), str(summary_value("subclass")))
    yield Exposure(
        wavelength,
        # The masks also note harmless things, in up to every pixel, so only the weights count.
        fibres.mask_unweighted(coadd.column("flux").ravel(), ivar),
        sdss.resolving_power(wavelength, dispersion),
        sdss.observation(header, ra, dec, object_class),
    )
