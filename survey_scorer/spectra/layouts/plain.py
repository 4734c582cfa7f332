"""What the two general layouts, `table` and `image`, have in common."""

import math
from collections.abc import Callable, Iterable

import numpy as np
from numpy.typing import NDArray

from survey_scorer.errors import UnusableSpectrumError
from survey_scorer.spectra.axis import to_air_angstrom
from survey_scorer.spectra.exposure import Exposure, check_pixels, rising
from survey_scorer.spectra.fitsfile import FitsFile, Hdu
from survey_scorer.spectra.header import Header
from survey_scorer.spectra.observation import read_observation, read_resolving_power

#: Names of columns and of extensions, in order of preference.
WAVELENGTHS = ("wave_air", "wavelength_air", "wave", "wavelength", "lambda", "awav", "loglam")
FLUXES = ("flux", "flux_reduced", "flux_el")
_WEIGHTS = ("ivar", "flux_ivar", "invvar", "weight", "weights")
_ERRORS = (
    *("err", "errs", "error", "errors", "flux_err", "flux_error", "err_flux", "e_flux"),
    *("sigma", "noise", "uncert", "uncertainty", "var", "variance", "stat"),
)
_QUALITIES = ("qual", "quality", "dq")
_MASKS = ("mask", "bpm", "badpix")
#: Extensions that go with a spectrum, and are not one.
_COMPANIONS = {*WAVELENGTHS, *_WEIGHTS, *_ERRORS, *_QUALITIES, *_MASKS}
_COMPANIONS |= {"sky", "background", "blaze", "continuum", "telluric", "snr"}
#: What programs write where they cannot write NaN.
_PLACEHOLDERS = (-999, -9999, -99999)


def spectrum_hdu(file: FitsFile) -> Hdu | None:
    """The first HDU that can be the spectrum. One that is named as the flux goes before others."""
    found = [hdu for hdu in file if _may_be_spectrum(hdu)]
    named = (hdu for hdu in found if hdu is file[0] or hdu.name.lower() in (*FLUXES, "sci"))
    return next(named, found[0] if found else None)


def count_pixels(shape: tuple[int, ...]) -> int:
    """The length of an array that must have only one axis longer than 1."""
    pixels = math.prod(shape)
    check_pixels(pixels)
    if pixels and pixels != max(shape):
        size = " x ".join(map(str, shape))
        raise UnusableSpectrumError(
            "unmerged orders", f"the data are 2-D ({size}); use the merged 1-D spectrum (s1d)"
        )
    return pixels


def with_gaps(flux: NDArray, names: Iterable[str], load: Callable[[str], NDArray]) -> NDArray:
    """The flux with NaN wherever one of the arrays beside it marks a pixel as bad.

    `names` are those of the arrays in small letters, and `load` reads one.
    """
    bad = np.zeros(flux.shape, dtype=bool)
    if (flux <= max(_PLACEHOLDERS)).any():
        bad |= np.isin(flux, _PLACEHOLDERS)
    for name in {*names} & {*_WEIGHTS, *_ERRORS, *_QUALITIES, *_MASKS}:
        values = load(name)
        if values.shape == flux.shape and values.dtype.kind in "fiub":
            bad |= _marked(name, values, flux)
    return np.where(bad, np.nan, flux) if bad.any() else flux


def is_vacuum(header: Header, implied: bool) -> bool:
    """A card that names the medium outright overrules what the axis implies."""
    medium = header.upper("AIRORVAC") or header.upper("VACUUM")
    return medium.startswith(("VAC", "TRUE")) if medium else implied


def to_exposure(
    header: Header, axis: NDArray, flux: NDArray, *, unit: str | None, vacuum: bool
) -> Exposure:
    """A spectrum, with what the usual cards say of it."""
    axis, flux = rising(axis.astype(np.float64, copy=False), flux)
    return Exposure(
        wavelength_air=to_air_angstrom(axis, unit, vacuum=vacuum),
        flux=flux,
        resolving_power=read_resolving_power(header),
        observation=read_observation(header),
    )


def _may_be_spectrum(hdu: Hdu) -> bool:
    if hdu.is_empty:
        return False
    if hdu.is_table:
        return bool(hdu.find_column(*WAVELENGTHS) and hdu.find_column(*FLUXES))
    is_companion = hdu.header.upper("HDUCLAS2") in ("ERROR", "QUALITY")
    return not is_companion and hdu.name.lower() not in _COMPANIONS


def _marked(name: str, values: NDArray, flux: NDArray) -> NDArray[np.bool_]:
    if name in _QUALITIES:
        return values != 0
    if name in _WEIGHTS:
        return ~(values > 0)
    bad = values != 0 if name in _MASKS else ~((values > 0) & (values < np.inf))
    if np.count_nonzero(bad) > bad.size / 2:
        # Some programs set a mask to 1 for the good pixels, and ESO fills unknown errors with NaN.
        return ~bad if name in _MASKS and values.max() == 1 else np.zeros_like(bad)
    # An error that is the root of the flux is 0 or NaN in a dark pixel, which may well be sound.
    return bad if name in _MASKS else bad & (flux > 0)
