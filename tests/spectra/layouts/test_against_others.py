"""The layouts against specutils' loaders and LAMOST's pipeline."""

import astropy.units as u
import numpy as np
import pandas as pd
import pytest
from astropy.coordinates import SkyCoord
from astropy.io import fits
from specutils import Spectrum, SpectrumList
from specutils.utils.wcs_utils import vac_to_air

from survey_scorer.spectra.reading import read_exposure, read_exposures
from survey_scorer.spectra.stored import to_stored
from tests import survey_files as files

pytestmark = pytest.mark.filterwarnings("ignore::astropy.utils.exceptions.AstropyWarning")


def assert_same(exposure, theirs, pixels=slice(None)):
    """Theirs is in vacuum, and may hold a row for each member."""
    flux = theirs.flux.value[exposure.member] if theirs.flux.ndim == 2 else theirs.flux.value
    air = vac_to_air(u.Quantity(theirs.spectral_axis, dtype=float)).to_value(u.AA)
    header = theirs.meta.get("header", {})
    if header.get("NAXIS") == 2:
        # specutils puts an image's axis a pixel to the red of what SDSS's cards say it is.
        vacuum = 10 ** (header["CRVAL1"] + header["CD1_1"] * np.arange(air.size))
        air = vac_to_air(vacuum * u.AA).value
    first = np.abs(exposure.wavelength_air - air[0]).argmin()
    ours = exposure.flux[first : first + air.size][pixels]
    np.testing.assert_allclose(exposure.wavelength_air[first : first + air.size], air, atol=0.01)
    good = ~np.isnan(ours)
    assert good.mean() > 0.8
    np.testing.assert_allclose(ours[good], flux[pixels][good], rtol=1e-6)


@pytest.mark.parametrize(
    ("write", "loader"),
    [
        (files.sdss_spec, "SDSS-III/IV spec"),
        (files.sdss_spspec, "SDSS-I/II spSpec"),
        (files.sdss_plate, "SDSS spPlate"),
    ],
)
def test_a_made_file_of_sdss_reads_as_in_specutils(tmp_path, write, loader):
    (tmp_path / "a.fits").write_bytes(write())
    assert_same(read_exposure(write()), Spectrum.read(tmp_path / "a.fits", format=loader))


def test_a_made_mwm_star_reads_as_in_specutils(tmp_path):
    fits.HDUList.fromstring(files.mwm_star()).writeto(tmp_path / "a.fits", checksum=True)
    theirs = Spectrum.read(tmp_path / "a.fits", format="SDSS-V mwm", hdu=2)
    assert_same(read_exposure(tmp_path / "a.fits"), theirs)


@pytest.mark.parametrize(
    ("name", "loader", "object_class"),
    [
        ("spec-0266-51602-0031.fits", "SDSS-III/IV spec", "white dwarf"),
        ("spec-3586-55181-0500.fits", "SDSS-III/IV spec", "star"),
        ("spec-10000-57346-0002.fits", "SDSS-III/IV spec", "quasar"),
        ("sample_sdss.fits", "SDSS-I/II spSpec", "galaxy"),
    ],
)
def test_a_real_file_of_sdss_reads_as_in_specutils(test_data, name, loader, object_class):
    path = test_data / "surveys/sdss" / name
    exposure = read_exposure(path)
    assert_same(exposure, Spectrum.read(path, format=loader))
    seen = exposure.observation
    assert seen.object_class == object_class
    named = SkyCoord(seen.star.removeprefix("SDSS "), unit=(u.hourangle, u.deg))
    assert named.separation(SkyCoord(seen.ra, seen.dec, unit="deg")).arcsec < 0.2


@pytest.mark.parametrize(
    ("name", "loader", "members"),
    [
        ("coadd-sv3-dark-26065.fits", "DESI coadd", [2, 4]),
        ("spectra-5-169-thru20210419.fits", "DESI spectra", [4]),
    ],
)
def test_a_real_file_of_desi_reads_as_in_specutils(test_data, name, loader, members):
    path = test_data / "surveys/desi" / name
    exposures = list(read_exposures(path))
    assert [exposure.member for exposure in exposures] == members
    for arm in SpectrumList.read(path, format=loader):
        for exposure in exposures:
            assert_same(exposure, arm, slice(130, -130))  # the arms overlap at their ends


def test_real_lamost_stars_have_the_pipelines_names_times_and_velocities(test_data):
    listed = pd.read_csv(test_data / "surveys/MANIFEST.csv").dropna(subset="teff")
    listed = listed.query("snr_g >= 20 and teff < 6500")
    offsets = []
    for row in listed[::3].itertuples():
        exposure = read_exposure(test_data / "surveys" / row.path)
        minute = int(fits.getval(test_data / "surveys" / row.path, "LMJMLIST").split("-")[0])
        assert exposure.observation.star == row.star
        assert exposure.observation.mjd == pytest.approx(minute / 1440 - 1 / 3, abs=0.05)
        measured = to_stored(exposure).measured
        assert not measured.double_lined
        offsets.append(measured.rv_kms - row.rv_kms)
    assert abs(np.median(offsets)) < 2
    assert np.std(offsets) < 6
