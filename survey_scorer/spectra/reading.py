"""Reading a spectrum from FITS: ESO Phase 3 tables and 1-D images, plain or gzipped."""

import gzip
import io
import math
import zlib
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

import numpy as np
import rustfits
from numpy.typing import NDArray

from survey_scorer.errors import UnusableSpectrumError
from survey_scorer.spectra.axis import image_axis, to_air_angstrom
from survey_scorer.spectra.exposure import Exposure, check_pixels, rising
from survey_scorer.spectra.grid import Wavelengths
from survey_scorer.spectra.header import Header, read_observation, read_resolving_power

#: Raise this when the reader learns what it used to reject. Runs then try those files again.
READER_VERSION = 1
#: Packed or unpacked. A HARPS Phase 3 file has 5 MB, and the largest of ESPRESSO about 70.
MAX_BYTES = 128 * 2**20

#: In order of preference.
WAVELENGTH_COLUMNS = ("wave_air", "wavelength_air", "wave", "wavelength", "lambda", "awav")
FLUX_COLUMNS = ("flux", "flux_reduced", "flux_el")


class _Arrays(NamedTuple):
    axis: Wavelengths
    flux: NDArray
    unit: str | None
    vacuum: bool


def read_exposures(content: bytes) -> list[Exposure]:
    """Every spectrum in the content of a file. Both layouts that are known hold one."""
    return [read_spectrum(content)]


def read_spectrum(file: str | Path | bytes) -> Exposure:
    """Read a file, or its content. Raises `UnusableSpectrumError` if it holds no spectrum."""
    if not isinstance(file, bytes):
        check_size(Path(file).stat().st_size)
        file = Path(file).read_bytes()
    content = _unpack(file)
    try:
        with rustfits.FITS.from_bytes(content, lenient=True) as hdus:
            if Header(hdus[0]).text("TELESCOP") == "LAMOST":
                return _read_lamost(hdus)
            header, arrays = _find_spectrum(hdus)
    except UnusableSpectrumError:
        raise
    except OSError as error:  # the file is in memory, so reading can only have run off its end
        raise UnusableSpectrumError("cut short", f"ends after {len(content):,} bytes") from error
    except (ValueError, TypeError, KeyError, OverflowError, NotImplementedError) as error:
        raise UnusableSpectrumError("damaged", str(error)) from error
    axis, flux = rising(arrays.axis, arrays.flux)
    observation = read_observation(header)
    return Exposure(
        wavelength_air=to_air_angstrom(axis, arrays.unit, vacuum=arrays.vacuum),
        flux=flux,
        resolving_power=read_resolving_power(header, observation.instrument),
        observation=observation,
    )


def _read_lamost(hdus: rustfits.FITS) -> Exposure:
    header = Header(hdus[0])
    if header.number("NAXIS"):
        flux, ivar, axis = hdus[0].read()[:3]
    else:
        flux, ivar, axis = (hdus[1].read_column(n).ravel() for n in ("FLUX", "IVAR", "WAVELENGTH"))
    return Exposure(
        to_air_angstrom(axis.astype(float), None, vacuum=True),
        np.where(ivar > 0, flux, np.nan),
        1800.0,
        replace(read_observation(header), star=header.text("DESIG"), instrument="LAMOST"),
    )


def check_size(size: int) -> None:
    if size > MAX_BYTES:
        raise UnusableSpectrumError("too large", f"over the limit of {MAX_BYTES // 2**20} MiB")


def _unpack(content: bytes) -> bytes:
    if content.startswith(b"\x1f\x8b"):
        try:
            content = gzip.GzipFile(fileobj=io.BytesIO(content)).read(MAX_BYTES + 1)
        except EOFError:
            raise UnusableSpectrumError("cut short", "the gzip stream ends early") from None
        except (gzip.BadGzipFile, zlib.error) as error:
            raise UnusableSpectrumError("damaged", f"gzip: {error}") from None
    check_size(len(content))
    if not content:
        raise UnusableSpectrumError("empty", "the file has no content")
    if content.startswith(b"\x1f\x9d"):
        raise UnusableSpectrumError("not FITS", "Unix compress (.Z) is not read; run gunzip on it")
    if content[:512].lstrip(b"\xef\xbb\xbf \t\r\n").startswith(b"<"):
        raise UnusableSpectrumError("not FITS", "it is an HTML or XML page; download it again")
    if not content.startswith(b"SIMPLE"):
        raise UnusableSpectrumError("not FITS", "it does not begin with a SIMPLE card")
    if len(content) < 2880:
        raise UnusableSpectrumError("cut short", f"ends after {len(content):,} bytes")
    return content


def _find_spectrum(hdus: rustfits.FITS) -> tuple[Header, _Arrays]:
    """Read the first HDU that is an image, or a table with wavelengths and flux."""
    seen, primary = "no data", Header(hdus[0])
    for hdu in hdus:
        header = primary if hdu.index == 0 else Header(hdu, inherit=primary)
        if not 0 <= (header.number("TFIELDS") or 0) <= 999:  # rustfits would allocate for them
            raise UnusableSpectrumError("damaged", "TFIELDS is beyond what FITS allows")
        if not (getattr(hdu, "nrows", 0) or math.prod(getattr(hdu, "shape", None) or [0])):
            continue
        if not hasattr(hdu, "colnames"):
            return header, _read_image(hdu, header)
        if arrays := _read_table(hdu, header):
            return header, arrays
        seen = f"no WAVE and FLUX among the columns {', '.join(hdu.colnames)[:200]}"
    if primary.text("PRODCATG") == "SCIENCE.SPECTRUM" and len(hdus) == 1:
        raise UnusableSpectrumError("cut short", "it ends before the table that it announces")
    raise UnusableSpectrumError("no spectrum", f"the file has {seen}")


def _read_image(hdu: rustfits.ImageHDU, header: Header) -> _Arrays:
    shape = hdu.shape
    check_pixels(math.prod(shape))
    # IRAF follows the spectrum with its raw form, the sky and the error, as further bands.
    pixels = _count_pixels(shape[1:] if len(shape) == 3 and header.text("BANDID1") else shape)
    # In the FITS standard WAVE is a vacuum wavelength and AWAV an air one.
    vacuum = (header.text("CTYPE1") or "").upper().partition("-")[0] == "WAVE"
    flux = hdu.read().ravel()[:pixels]
    return _Arrays(image_axis(header, pixels), flux, header.text("CUNIT1"), _vacuum(header, vacuum))


def _read_table(hdu: rustfits.TableHDU, header: Header) -> _Arrays | None:
    names = {name.lower(): name for name in hdu.colnames}
    wavelength = next((names[name] for name in WAVELENGTH_COLUMNS if name in names), None)
    flux_name = next((names[name] for name in FLUX_COLUMNS if name in names), None)
    if wavelength is None or flux_name is None:
        return None

    def column(name: str) -> NDArray:
        _count_pixels((hdu.nrows, *hdu.dtype[name].shape))
        if hdu.dtype[name].kind != "O":
            return hdu.read_column(name).ravel()
        # An array of variable length, which lies in the heap.
        _count_pixels((hdu.nrows, int(header.number("PCOUNT") or 0) // 16))
        if not header.number("PCOUNT"):
            raise UnusableSpectrumError("no spectrum", f"the column {name} is empty")
        return np.asarray(hdu.read_column(name)[0])

    flux = column(flux_name)
    if flux.dtype.kind not in "fiu":
        raise UnusableSpectrumError("no spectrum", f"the column {flux_name} holds no numbers")
    if quality := names.get("qual") or names.get("quality"):
        flux = np.where(column(quality) == 0, flux, np.nan)
    number = hdu.colnames.index(wavelength) + 1
    ucd = (header.text(f"TUCD{number}") or "").lower()
    # In a Phase 3 table `em.wl` alone is a vacuum wavelength, and `em.wl;obs.atmos` an air one.
    vacuum = _vacuum(header, "em.wl" in ucd and "obs.atmos" not in ucd)
    return _Arrays(
        column(wavelength).astype(np.float64, copy=False),
        flux,
        header.text(f"TUNIT{number}"),
        vacuum and not wavelength.lower().endswith(("_air", "awav")),
    )


def _count_pixels(shape: tuple[int, ...]) -> int:
    """Judge an array by its shape, before any of it is read."""
    pixels = math.prod(shape)
    check_pixels(pixels)
    if pixels != max(shape):
        size = " x ".join(map(str, shape))
        raise UnusableSpectrumError(
            "unmerged orders", f"the data are 2-D ({size}); use the merged 1-D spectrum (s1d)"
        )
    return pixels


def _vacuum(header: Header, implied: bool) -> bool:
    """A card that names the medium outright overrules what the axis implies."""
    medium = (header.text("AIRORVAC") or header.text("VACUUM") or "").lower()
    return medium.startswith(("vac", "true")) if medium else implied
