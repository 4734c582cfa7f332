"""The `coadd` and `spectra` files of DESI: for each arm, images with a row for each spectrum."""

import math
from collections.abc import Iterator

import numpy as np
from numpy.typing import NDArray

from survey_scorer.errors import UnusableSpectrumError
from survey_scorer.spectra.axis import vacuum_to_air
from survey_scorer.spectra.classes import GALAXY, QUASAR, STAR, WHITE_DWARF
from survey_scorer.spectra.exposure import Exposure, Observation
from survey_scorer.spectra.fitsfile import FitsFile
from survey_scorer.spectra.grid import Wavelengths
from survey_scorer.spectra.hdu import Hdu
from survey_scorer.spectra.layouts import fibres
from survey_scorer.spectra.provenance import LONGEST_NIGHT_DAYS
from survey_scorer.spectra.resolution import FWHM_PER_SIGMA, REFERENCE_WAVELENGTH

#: The resolving power at 5500 A of a file that has been saved without its resolution matrices.
USUAL_RESOLVING_POWER = 3200.0

#: The bits of FIBERSTATUS for a fibre that is unassigned, broken, off its target or unusable.
_DEAD = sum(1 << bit for bit in (0, 2, 8, 9, 16, 17, 18, 19))
#: A class of object, a column of targeting bits, and the bits that mean that class. A target has
#: the class of the first row that it matches.
_TARGETED = (
    (WHITE_DWARF, "mws_target", (1,)),  # MWS_WD
    (WHITE_DWARF, "desi_target", (34,)),  # STD_WD
    (STAR, "desi_target", (33, 35, 61)),  # STD_FAINT, STD_BRIGHT, MWS_ANY
    (QUASAR, "desi_target", (2,)),  # QSO
    (GALAXY, "desi_target", (0, 1, 60)),  # LRG, ELG, BGS_ANY
)


def recognises(file: FitsFile) -> bool:
    """Whether the file has a FIBERMAP and an arm's flux."""
    return file.get("FIBERMAP") is not None and any(hdu.name.endswith("_FLUX") for hdu in file)


def read(file: FitsFile) -> Iterator[Exposure]:
    """Yield the spectrum of each fibre that has a target, with its arms joined."""
    fibermap = file["FIBERMAP"]
    # The store's range lies in the first two arms. DESI's own software joins all three as BRZ.
    arms = ["B", "R", "Z"] if file.get("Z_FLUX") else ["B", "R"]
    if file.get("BRZ_FLUX"):
        arms = ["BRZ"]
    axes = {arm: file[f"{arm}_WAVELENGTH"].image().astype(np.float64).round(3) for arm in arms}
    for arm, axis in axes.items():
        if file[f"{arm}_FLUX"].shape != (fibermap.shape[0], axis.size):
            raise UnusableSpectrumError("damaged", f"{arm}_FLUX does not fit FIBERMAP and its axis")
    if fibermap.is_empty:
        return
    joined = np.unique(np.concatenate(list(axes.values())))
    wavelength = vacuum_to_air(joined)
    observations = _observations(file)
    for rows in fibres.row_ranges(fibermap.shape[0]):
        flux = _join_arms(file, rows, axes, joined)
        power = _resolving_power(file.get(f"{arms[0]}_RESOLUTION"), rows, axes[arms[0]])
        for row, member in enumerate(range(rows.start, rows.stop)):
            observation = next(observations)
            if observation and not np.isnan(flux[row]).all():
                yield Exposure(wavelength, flux[row], float(power[row]), observation, member)


def _join_arms(
    file: FitsFile, rows: slice, axes: dict[str, Wavelengths], joined: Wavelengths
) -> NDArray[np.float32]:
    """Join the arms of some rows on the axis `joined`, giving NaN where no arm has weight.

    The arms share one lattice of wavelengths. Where they overlap, the result is their weighted
    mean.
    """
    total, weight = np.zeros((2, rows.stop - rows.start, joined.size), dtype=np.float32)
    for arm, axis in axes.items():
        flux, ivar = (file[f"{arm}_{name}"].image(rows) for name in ("FLUX", "IVAR"))
        good = (ivar > 0) & np.isfinite(flux) & np.isfinite(ivar)
        mask = file.get(f"{arm}_MASK")
        if mask:
            good &= mask.image(rows) == 0
        first = int(np.searchsorted(joined, axis[0]))
        pixels = slice(first, first + axis.size)
        if not np.array_equal(joined[pixels], axis):
            raise UnusableSpectrumError("unmerged orders", "the arms' pixels do not line up")
        ivar = np.where(good, ivar, 0)
        total[:, pixels] += np.where(good, flux, 0) * ivar
        weight[:, pixels] += ivar
    with np.errstate(invalid="ignore"):
        return total / weight


def _resolving_power(matrices: Hdu | None, rows: slice, axis: Wavelengths) -> NDArray[np.float64]:
    """The resolving power at 5500 A of each of some rows, from their resolution matrices.

    A column of a matrix is a line profile, and its area over its peak gives its width.
    """
    if matrices is None:
        return np.full(rows.stop - rows.start, USUAL_RESOLVING_POWER)
    near = np.abs(axis - REFERENCE_WAVELENGTH) < 50
    profile = matrices.image(rows)[:, :, near].sum(axis=2, dtype=np.float64)
    with np.errstate(all="ignore"):
        sigma = profile.sum(axis=1) / profile.max(axis=1) / math.sqrt(2 * math.pi)
        power = REFERENCE_WAVELENGTH / (FWHM_PER_SIGMA * sigma * (axis[1] - axis[0]))
    return np.where(np.isfinite(power) & (power > 0), power.round(), USUAL_RESOLVING_POWER)


def _observations(file: FitsFile) -> Iterator[Observation | None]:
    """Yield the observation of each row, or None for a fibre with no target."""
    fibermap = file["FIBERMAP"]
    target, ras, decs = (fibermap.column(name) for name in ("targetid", "target_ra", "target_dec"))
    wanted = np.ones(target.size, dtype=bool)
    if "objtype" in fibermap.columns:
        wanted &= fibermap.column("objtype") == "TGT"
    status = fibermap.find_column("coadd_fiberstatus", "fiberstatus")
    if status:
        dead_bits = fibermap.column(status).astype(np.int64) & _DEAD
        wanted &= dead_bits == 0
    starts, classes = _starts(file), _classes(fibermap)
    coadded = _coadded(file, starts)
    for row in range(target.size):
        ra, dec = fibres.position(ras[row], decs[row])
        observation = Observation(
            star=f"DESI {target[row]}" if target[row] > 0 else None,
            ra=ra,
            dec=dec,
            pointing_arcsec=fibres.POINTING_ARCSEC,
            mjd=starts[row] if starts[row] > 0 else None,
            instrument="DESI",
            barycentric=True,
            object_class=classes[row],
            coadded=coadded[row],
            reduction="desispec",
        )
        yield observation if wanted[row] else None


def _starts(file: FitsFile) -> list[float]:
    """The date of each row's first exposure, or 0. Early coadds give it only in EXP_FIBERMAP."""
    fibermap = file["FIBERMAP"]
    name = fibermap.find_column("mjd", "min_mjd", "first_mjd")
    if name:
        return fibermap.column(name).astype(float).tolist()
    first = dict(reversed(_dated_targets(file)))  # a target's earliest date is put in last
    return [first.get(target, 0.0) for target in fibermap.column("targetid").tolist()]


def _coadded(file: FitsFile, starts: list[float]) -> list[bool]:
    """Whether each row sums several nights, or several exposures of unknown nights."""
    fibermap = file["FIBERMAP"]
    name = fibermap.find_column("coadd_numnight", "num_night")
    if name:
        return (fibermap.column(name) > 1).tolist()
    # A fibre map that has dates is of single exposures.
    last = {} if "mjd" in fibermap.columns else dict(_dated_targets(file))
    if last:
        ends = [last.get(target, math.inf) for target in fibermap.column("targetid").tolist()]
        return (np.subtract(ends, starts) > LONGEST_NIGHT_DAYS).tolist()
    if "coadd_numexp" in fibermap.columns:
        return (fibermap.column("coadd_numexp") > 1).tolist()
    return [False] * len(starts)


def _dated_targets(file: FitsFile) -> list[tuple[int, float]]:
    """The target and the date of each exposure that a coadd lists, in order of both."""
    exposures = file.get("EXP_FIBERMAP")
    if not exposures or "mjd" not in exposures.columns:
        return []
    targets, dates = (exposures.column(name).tolist() for name in ("targetid", "mjd"))
    return sorted(zip(targets, dates, strict=True))


def _classes(fibermap: Hdu) -> list[str | None]:
    """What each row was targeted as. The pipeline's own classes are in other files."""
    classes = np.full(fibermap.shape[0], None, dtype=object)
    for object_class, mask, bits in reversed(_TARGETED):
        # The surveys that came before the main one have masks of their own, as SV3_DESI_TARGET.
        columns = [name for name in fibermap.columns if name.endswith(mask)]
        for name in columns:
            chosen = fibermap.column(name).astype(np.int64) & sum(1 << bit for bit in bits)
            classes[chosen != 0] = object_class
    return classes.tolist()
