"""The layouts of the surveys, on files that are made here."""

import io
from functools import partial

import astropy.units as u
import numpy as np
import pytest
from astropy.io import fits
from specutils.utils.wcs_utils import vac_to_air

from survey_scorer.errors import UnusableSpectrumError
from survey_scorer.spectra.layouts import fibres
from survey_scorer.spectra.reading import read_exposure, read_exposures
from survey_scorer.spectra.stored import to_stored
from tests import survey_files as files

#: A sigma of 0.9 pixels of 69 km/s, and of 1.6 pixels of 0.8 A.
SDSS_POWER, DESI_POWER = 299_792 / (2.355 * 0.9 * 69.03), 5500 / (2.355 * 1.6 * 0.8)
LAYOUTS = {
    "LAMOST table": (files.lamost, "LAMOST J004000.00+200000.0", "LAMOST", 1800),
    "LAMOST image": (
        partial(files.lamost, as_image=True),
        "LAMOST J004000.00+200000.0",
        "LAMOST",
        1800,
    ),
    "spec": (files.sdss_spec, "SDSS J004000.00+200000.0", "SDSS", SDSS_POWER),
    "spSpec": (files.sdss_spspec, "SDSS J004000.00+200000.0", "SDSS", 1800),
    "spPlate": (files.sdss_plate, "SDSS J004000.00+200000.0", "SDSS", SDSS_POWER),
    "DESI": (files.desi, "DESI 39627000000000001", "DESI", DESI_POWER),
}


def members_of(content):
    return [exposure.member for exposure in read_exposures(content)]


@pytest.mark.parametrize("layout", LAYOUTS)
def test_a_layout_gives_the_targets_own_observation_velocity_and_gaps(layout):
    write, star, instrument, power = LAYOUTS[layout]
    exposure = read_exposure(write(rv_kms=-120))
    seen = exposure.observation
    assert (seen.star, seen.instrument, seen.barycentric) == (star, instrument, True)
    assert (seen.ra, seen.dec, seen.pointing_arcsec) == (10, 20, 2)
    assert seen.mjd == pytest.approx(55000.25, abs=1e-6)
    assert exposure.resolving_power == pytest.approx(power, rel=0.01)
    assert np.flatnonzero(np.isnan(exposure.flux)).tolist() == [files.BAD_PIXEL]
    stored = to_stored(exposure)
    assert stored.measured.rv_kms == pytest.approx(-120, abs=8)  # air for vacuum would add 83
    assert stored.flux.nbytes <= 20_000


def test_lamosts_start_comes_from_its_list_of_minutes_if_need_be():
    content = files.lamost({"DATE-BEG": "", "LMJMLIST": f"{55000 * 1440 + 14 * 60}-79300000"})
    assert read_exposure(content).observation.mjd == pytest.approx(55000.25, abs=1e-6)


@pytest.mark.parametrize(
    ("write", "object_class"),
    [
        (partial(files.lamost, {"SUBCLASS": "DoubleStar"}), "star"),
        (partial(files.lamost, {"SUBCLASS": "DAZ"}), "white dwarf"),
        (partial(files.lamost, {"CLASS": "QSO"}), "quasar"),
        (partial(files.lamost, {"CLASS": "Unknown"}), None),
        (files.sdss_spec, "star"),
        (partial(files.sdss_spec, {"SUBCLASS": "CarbonWD"}), "white dwarf"),
        (partial(files.sdss_spec, {"CLASS": "GALAXY"}), "galaxy"),
        (partial(files.sdss_spspec, {"SPEC_CLN": 4}), "quasar"),
        (files.sdss_plate, None),
        (files.desi, "star"),
        (partial(files.desi, fibermap={"SV3_MWS_TARGET": [2]}), "white dwarf"),
        (partial(files.desi, fibermap={"DESI_TARGET": [4 + 2]}), "quasar"),
        (partial(files.desi, fibermap={"DESI_TARGET": [2**60]}), "galaxy"),
        (partial(files.desi, fibermap={"DESI_TARGET": [2**62]}), None),
    ],
)
def test_the_surveys_class_is_read(write, object_class):
    assert read_exposure(write()).observation.object_class == object_class


@pytest.mark.parametrize(
    "write",
    [
        partial(files.lamost, {"FIB_TYPE": "Sky"}),
        partial(files.lamost, {"FIBERTYP": "Dead"}, as_image=True),
        partial(files.sdss_spec, {"OBJTYPE": "SKY"}),
        partial(files.sdss_spec, {"ZWARNING": 128}),
        partial(files.sdss_spspec, {"OBJTYPE": "SKY"}),
        partial(files.sdss_plate, ["SKY", "dead"]),
    ],
)
def test_a_file_with_no_target_has_no_spectrum(write):
    with pytest.raises(UnusableSpectrumError, match="no spectrum: it has only sky"):
        read_exposure(write())


def test_a_member_is_the_row_of_its_fibre_across_pieces_and_past_sky_and_dead_fibres(monkeypatch):
    monkeypatch.setattr(fibres, "ROWS_AT_A_TIME", 2)
    plate = files.sdss_plate(["SKY", "QSO", "dead", "unplugged", "SPECTROPHOTO_STD"])
    # A positioner of restricted reach, status 8, is still on its target.
    fibermap = {"OBJTYPE": ["SKY", "TGT", "TGT", "", "TGT"], "COADD_FIBERSTATUS": [0, 0, 512, 0, 8]}
    coadd = files.desi(5, fibermap=fibermap)
    for content, hdu in (plate, 0), (coadd, "B_FLUX"):
        assert members_of(content) == [1, 4]
        last = read_exposure(content, 4)
        assert last.observation.dec == pytest.approx(20 + 40 / 3600)
        written = fits.getdata(io.BytesIO(content), hdu)
        np.testing.assert_allclose(last.flux[:900], written[4, :900], rtol=1e-6)


def test_desis_arms_are_joined_by_their_weights():
    with fits.open(io.BytesIO(files.desi())) as hdus:
        hdus["B_FLUX"].data[:], hdus["R_FLUX"].data[:] = 1, 2
        hdus["R_IVAR"].data[:] *= 3
        exposure = read_exposure(files.hdus_bytes(*hdus))
    vacuum = np.arange(3600, 9824.4, 0.8)
    np.testing.assert_allclose(exposure.wavelength_air, vac_to_air(vacuum * u.AA).value, atol=1e-3)
    np.testing.assert_allclose(np.interp([5700, 5780, 5900], vacuum, exposure.flux), [1, 1.75, 2])


def test_a_desi_file_without_its_red_arm_is_refused():
    with pytest.raises(UnusableSpectrumError, match="no extension R_WAVELENGTH"):
        read_exposure(files.desi(arms="B"))


def test_a_star_of_sdss_v_is_at_rest_and_has_a_spectrum_from_each_observatory():
    exposure = read_exposure(files.mwm_star())
    seen = exposure.observation
    assert seen.star == f"Gaia DR3 {2**62 + 1} = SDSS_ID 77"
    assert (seen.ra, seen.dec, seen.mjd, seen.barycentric) == (10, 20, 55000, False)
    assert np.flatnonzero(np.isnan(exposure.flux)).tolist() == [files.BAD_PIXEL]
    assert to_stored(exposure).measured.rv_kms == pytest.approx(0, abs=8)
    assert members_of(files.mwm_star(["APO", "LCO"])) == [0, 1]
    with pytest.raises(UnusableSpectrumError, match="no optical spectrum"):
        read_exposure(files.mwm_star(["APOGEE/APO"]))


AIR = 4000 + 0.01 * np.arange(500)


def s1d(product, instrument="ESPRESSO", mode="SINGLEHR", *, with_air=True):
    cards = {"HIERARCH ESO PRO CATG": product, "HIERARCH ESO INS MODE": mode}
    cards |= {"INSTRUME": instrument, "OBJECT": product, "HIERARCH ESO OBS TARG NAME": "HD 1"}
    columns = {"wavelength": AIR * 1.00028275, "flux": AIR, "quality": (AIR == 4000).astype("i4")}
    columns |= {"wavelength_air": AIR} if with_air else {}
    return files.hdus_bytes(files.primary(cards), files.table_hdu("", **columns))


@pytest.mark.parametrize(
    ("content", "power"),
    [
        (s1d("S1D_A"), 140_000),
        (s1d("S1D_SKYSUB_A", mode="MULTIMR", with_air=False), 70_000),
        (s1d("S1D_A", "HARPS", "HARPS"), 115_000),
    ],
    ids=["ESPRESSO", "four telescopes, in vacuum", "HARPS"],
)
def test_an_s1d_is_in_air_and_barycentric(content, power):
    exposure = read_exposure(content)
    np.testing.assert_allclose(exposure.wavelength_air, AIR, atol=1e-3)
    assert (exposure.observation.star, exposure.observation.barycentric) == ("HD 1", True)
    assert (exposure.resolving_power, np.isnan(exposure.flux).sum()) == (power, 1)


def test_the_second_fibre_of_an_s1d_is_no_spectrum():
    with pytest.raises(UnusableSpectrumError, match="second fibre"):
        read_exposure(s1d("S1D_B"))
