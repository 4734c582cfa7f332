"""The `spSpec` files of SDSS-I and II: an image of one object, with its errors in the third row."""

from collections.abc import Iterator

from survey_scorer.spectra.axis import image_axis, vacuum_to_air
from survey_scorer.spectra.classes import GALAXY, QUASAR, STAR
from survey_scorer.spectra.exposure import Exposure
from survey_scorer.spectra.fitsfile import FitsFile
from survey_scorer.spectra.layouts import fibres, sdss

#: The class for each value of SPEC_CLN, which has no value for a white dwarf.
_CLASSES = {1: STAR, 2: GALAXY, 3: QUASAR, 4: QUASAR, 6: STAR, 7: GALAXY}
_SKY = 5


def recognises(file: FitsFile) -> bool:
    """Whether the file is an SDSS image that gives the position of a single object."""
    return sdss.is_image_of_a_plate(file) and file.header.text("RAOBJ") is not None


def read(file: FitsFile) -> Iterator[Exposure]:
    """Yield the file's one spectrum, unless its fibre is on the sky or has no data."""
    header = file.header
    flux, _, error = file[0].image(slice(3))
    code = int(header.number("SPEC_CLN") or 0)
    if code == _SKY or header.upper("OBJTYPE") == "SKY" or not (error > 0).any():
        return
    wavelength = vacuum_to_air(image_axis(header, flux.size)[:])
    widths = (hdu.column("dispersion") for hdu in file if "dispersion" in hdu.columns)
    ra, dec = header.number("RAOBJ"), header.number("DECOBJ")
    yield Exposure(
        wavelength,
        fibres.mask_unweighted(flux, error),
        sdss.resolving_power(wavelength, next(widths, None)),
        sdss.observation(header, ra, dec, _CLASSES.get(code)),
    )
