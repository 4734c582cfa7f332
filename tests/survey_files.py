"""Files of the fibre surveys, written by astropy as the surveys' data models describe them."""

import io
from functools import cache

import astropy.units as u
import numpy as np
from astropy.io import fits
from astropy.table import Table
from scipy.ndimage import gaussian_filter1d
from specutils.utils.wcs_utils import air_to_vac

from survey_scorer.spectra.lines import solar_lines

LOG_AXIS = 3.5682 + 1e-4 * np.arange(3900)
VACUUM = 10**LOG_AXIS
DESI_ARMS = {"B": (3600.0, 2751), "R": (5760.0, 2326), "Z": (7520.0, 2881)}
#: The pixel that every file here marks as bad, and gives a wrong flux.
BAD_PIXEL = 1000
PLATE_CARDS = {"TELESCOP": "SDSS 2.5-M", "RA": 11.0, "DEC": 21.0, "MJD": 55000, "PLATEID": 1234}
PLATE_CARDS |= {"TAI-BEG": 55000.25 * 86_400, "VACUUM": True, "FIBERID": 1}
LOG_CARDS = {"CRVAL1": LOG_AXIS[0], "CD1_1": 1e-4, "CRPIX1": 1, "CTYPE1": "LINEAR", "DC-FLAG": 1}


def hdus_bytes(*hdus):
    content = io.BytesIO()
    fits.HDUList(list(hdus)).writeto(content, output_verify="ignore")
    return content.getvalue()


def table_hdu(name, **columns):
    return fits.BinTableHDU(Table(columns), name=name)


def primary(cards, data=None):
    hdu = fits.PrimaryHDU(data)
    hdu.header.update(cards)
    return hdu


@cache
def _blurred_sun():
    air, depth = solar_lines()
    axis = np.arange(3500, 7000, 0.05)
    lines = np.histogram(air_to_vac(air * u.AA).value, axis, weights=depth)[0]
    return axis[:-1] + 0.025, np.exp(-3 * gaussian_filter1d(lines, 26))


def dwarf(vacuum=VACUUM, *, rv_kms=0.0, seed=0, snr=100):
    """The Sun's lines at a resolving power of 1,800, on an axis in vacuum."""
    flux = np.interp(vacuum / (1 + rv_kms / 299_792.458), *_blurred_sun(), left=1, right=1)
    return (flux + np.random.default_rng(seed).normal(0, 1 / snr, flux.size)).astype("f4")


def flux_and_ivar(vacuum=VACUUM, **star):
    flux, ivar = dwarf(vacuum, **star), np.full(vacuum.size, 1e4, "f4")
    flux[BAD_PIXEL], ivar[BAD_PIXEL] = 0.3, 0
    return flux, ivar


def lamost(cards=(), *, as_image=False, **star):
    header = {"TELESCOP": "LAMOST", "DESIG": "LAMOST J004000.00+200000.0", "RA": 10.0, "DEC": 20.0}
    header |= {"DATE-OBS": "2009-06-18T14:20:00", "DATE-BEG": "2009-06-18T14:00:00.0"}
    header |= {"VACUUM": True, "HELIO": True, "CLASS": "STAR", "SUBCLASS": "G2"} | dict(cards)
    flux, ivar = flux_and_ivar(**star)
    rows = {"FLUX": flux, "IVAR": ivar, "WAVELENGTH": VACUUM.astype("f4")}
    rows |= {"ANDMASK": 0 * flux, "ORMASK": 0 * flux}
    if as_image:
        return hdus_bytes(primary(header | LOG_CARDS, np.stack(list(rows.values()))))
    return hdus_bytes(primary(header), table_hdu("COADD", **{n: [r] for n, r in rows.items()}))


def sdss_spec(summary=(), **star):
    flux, ivar = flux_and_ivar(**star)
    masks = np.ones(flux.size, "i4")
    told = {"CLASS": "STAR", "SUBCLASS": "G2", "OBJTYPE": "QSO", "ZWARNING": 0} | dict(summary)
    columns = {"flux": flux, "loglam": LOG_AXIS.astype("f4"), "ivar": ivar, "and_mask": masks}
    return hdus_bytes(
        primary(PLATE_CARDS | {"PLUG_RA": 10.0, "PLUG_DEC": 20.0}),
        table_hdu("COADD", **columns, wdisp=np.full(flux.size, 0.9, "f4")),
        table_hdu("SPALL", **{name: [value] for name, value in told.items()}),
        table_hdu("B1-00001", **columns | {"flux": 0 * flux}),
    )


def sdss_spspec(cards=(), **star):
    flux, ivar = flux_and_ivar(**star)
    header = PLATE_CARDS | LOG_CARDS | {"RAOBJ": 10.0, "DECOBJ": 20.0, "SPEC_CLN": 1} | dict(cards)
    return hdus_bytes(primary(header, np.stack([flux, flux - 1, ivar / 1e6, 0 * flux, 0 * flux])))


def sdss_plate(kinds=("QSO",), **star):
    """A fibre for each kind, 10 arcsec north of the last. `dead` and `unplugged` have no light."""
    flux, ivar = np.stack([flux_and_ivar(seed=row, **star) for row in range(len(kinds))], axis=1)
    kinds, rows = np.array(kinds), np.arange(len(kinds))
    ivar[kinds == "dead"] = 0
    plugmap = {"RA": 10.0 + 0 * rows, "DEC": 20 + rows / 360, "OBJTYPE": kinds}
    return hdus_bytes(
        primary(PLATE_CARDS | LOG_CARDS, flux),
        *map(fits.ImageHDU, (ivar, np.zeros(flux.shape, "i4"), np.ones(flux.shape, "i4"))),
        fits.ImageHDU(np.full_like(flux, 0.9)),
        table_hdu("PLUGMAP", **plugmap, FIBERID=np.where(kinds == "unplugged", -1, rows + 1)),
    )


def mwm_star(observatories=("LCO",), **star):
    cards = {"V_ASTRA": "0.6.0", "SDSS_ID": 77, "GAIA3_ID": 2**62 + 1, "RA": 10.0, "DEC": 20.0}
    hdus = [primary(cards)]
    for seed, name in enumerate(("BOSS/APO", "BOSS/LCO", "APOGEE/APO", "APOGEE/LCO")):
        flux, ivar = flux_and_ivar(seed=seed, **star)
        row = {"wavelength": VACUUM.astype("f4"), "flux": flux, "ivar": ivar, "min_mjd": 55000}
        row |= {"pixel_flags": np.ones(flux.size, "u8"), "v_rad": 33.0, "snr": 100.0}
        row |= {"telescope": "apo25m", "max_mjd": 55100, "sdss_id": 77}
        rows = Table({column: [value] for column, value in row.items()})
        observed = name.removeprefix("BOSS/") in observatories
        hdus.append(fits.BinTableHDU(rows[: int(observed)], name=name))
    return hdus_bytes(*hdus)


def desi(rows=1, *, fibermap=(), arms="BRZ", first_seed=0, **star):
    """A coadd of stars that lie 10 arcsec apart, each north of the last."""
    row = np.arange(rows)
    targets = {"TARGETID": 39_627_000_000_000_001 + row, "OBJTYPE": ["TGT"] * rows}
    targets |= {"TARGET_RA": 10.0 + 0 * row, "TARGET_DEC": 20 + row / 360}
    targets |= {"COADD_FIBERSTATUS": 0 * row, "DESI_TARGET": 2**61 + 0 * row} | dict(fibermap)
    exposures = {"TARGETID": np.repeat(targets["TARGETID"], 2), "MJD": [55001.5, 55000.25] * rows}
    hdus = [primary({}), table_hdu("FIBERMAP", **targets), table_hdu("EXP_FIBERMAP", **exposures)]
    profile = np.exp(-0.5 * (np.arange(-5, 6) / 1.6) ** 2, dtype="f4")
    for arm in arms:
        start, pixels = DESI_ARMS[arm]
        axis = start + 0.8 * np.arange(pixels)
        flux = np.stack([dwarf(axis, seed=first_seed + seed, **star) for seed in row])
        mask = np.zeros(flux.shape, "u4")
        if arm == "B":
            flux[:, BAD_PIXEL], mask[:, BAD_PIXEL] = 0.3, 2
        images = {"WAVELENGTH": axis, "FLUX": flux, "IVAR": np.full_like(flux, 1e4), "MASK": mask}
        images["RESOLUTION"] = np.tile((profile / profile.sum())[:, None], (rows, 1, pixels))
        for name, data in images.items():
            hdus.append(fits.ImageHDU(data, name=f"{arm}_{name}"))
            hdus[-1].header["BUNIT"] = "Angstrom" if name == "WAVELENGTH" else ""
    return hdus_bytes(*hdus)
