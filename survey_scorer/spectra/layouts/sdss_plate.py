"""The `spPlate` files of SDSS and BOSS: images with a row for each fibre of a plate."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from survey_scorer.spectra.axis import image_axis, vacuum_to_air
from survey_scorer.spectra.exposure import Exposure, Observation
from survey_scorer.spectra.fitsfile import FitsFile
from survey_scorer.spectra.layouts import fibres, sdss

#: The numbers of the HDUs that are read beside the flux. Early releases give them no names.
_IVAR, _DISPERSION, _PLUGMAP = 1, 4, 5


def recognises(file: FitsFile) -> bool:
    """Whether the file is an SDSS image of spectra. `sdss_spspec` has taken those of one fibre."""
    return sdss.is_image_of_a_plate(file)


def read(file: FitsFile) -> Iterator[Exposure]:
    """Yield the spectrum of each fibre that has a target."""
    count, pixels = file[0].shape
    wavelength = vacuum_to_air(image_axis(file.header, pixels)[:])
    ivar, dispersion = file.get(_IVAR), file.get(_DISPERSION)
    observations = _observations(file)
    for rows in fibres.row_ranges(count):
        flux = file[0].image(rows)
        flux = fibres.mask_unweighted(flux, ivar.image(rows) if ivar else flux != 0)
        widths = dispersion.image(rows) if dispersion else None
        for row, member in enumerate(range(rows.start, rows.stop)):
            observation = next(observations)
            if observation and not np.isnan(flux[row]).all():
                power = sdss.resolving_power(wavelength, None if widths is None else widths[row])
                yield Exposure(wavelength, flux[row], power, observation, member)


def _observations(file: FitsFile) -> Iterator[Observation | None]:
    """Yield the observation of each row, or None for a fibre with no target.

    The file gives no class. Its OBJTYPE says only why a target was chosen, and BOSS writes QSO
    there for stars too.
    """
    header, count = file.header, file[0].shape[0]
    plugmap = file.get(_PLUGMAP)
    if plugmap is None:  # the flux was saved alone, so its rows have no known position
        unplaced = sdss.observation(header, None, None)
        plate = f"SDSS {header.text('PLATEID')}-{header.text('MJD')}"
        yield from (replace(unplaced, star=f"{plate}-{row + 1:04}") for row in range(count))
        return
    ra, dec, kind = (plugmap.column(name) for name in ("ra", "dec", "objtype"))
    plugged = plugmap.column("fiberid") > 0 if "fiberid" in plugmap.columns else [True] * count
    for row in range(count):
        has_target = plugged[row] and kind[row] != "SKY"
        yield sdss.observation(header, ra[row], dec[row]) if has_target else None
