import shutil

import astropy.units as u
import numpy as np
import pytest
from specutils import Spectrum
from specutils.utils.wcs_utils import air_to_vac

import survey_scorer
from survey_scorer.errors import UsageError
from tests.files import write_star
from tests.outputs import by_file


@pytest.fixture
def spectrum(archive):
    return survey_scorer.read_spectrum(archive / "2.fits")


def test_a_spectrum_in_memory_gets_the_score_of_a_run(spectrum, nightly, depth_model, tmp_path):
    nightly()
    (row,) = survey_scorer.score(spectrum, model=depth_model).itertuples()
    expected = by_file(tmp_path / "out").loc["2.fits"]
    assert (row.star, row.score, row.rv_kms) == tuple(expected[["star", "score", "rv_kms"]])


def test_units_and_medium_make_no_difference(spectrum, depth_model):
    air = u.Quantity(spectrum.spectral_axis)
    vacuum, meta = air_to_vac(air, method="Morton2000"), spectrum.meta
    others = [
        Spectrum(spectral_axis=air.to(u.nm), flux=spectrum.flux * u.Jy, meta=meta),
        Spectrum(spectral_axis=vacuum, flux=spectrum.flux, meta=meta | {"medium": "vacuum"}),
        Spectrum(spectral_axis=vacuum.to(u.GHz, u.spectral()), flux=spectrum.flux, meta=meta),
    ]
    scores = survey_scorer.score([spectrum, *others], model=depth_model)
    assert np.ptp(scores["score"]) < 1e-4
    assert np.ptp(scores["rv_kms"]) < 0.01


def test_masked_pixels_are_gaps(spectrum, depth_model):
    spectrum.mask = spectrum.spectral_axis < 5000 * u.AA
    (row,) = survey_scorer.score(spectrum, model=depth_model).itertuples()
    assert (row.status, row.reason.partition(":")[0]) == ("rejected", "too little coverage")


def test_preprocess_gives_a_normalised_spectrum_on_the_papers_grid(spectrum):
    prepared = survey_scorer.preprocess(spectrum)
    assert prepared.flux.shape == (104_350,)
    assert prepared.flux.value.mean() == pytest.approx(1, abs=0.01)
    assert prepared.meta["rv_kms"] == pytest.approx(0, abs=0.5)


def test_a_stars_stored_spectra_load_without_their_files_and_score_as_they_did(
    nightly, archive, out, depth_model
):
    shutil.copy(archive / "1.fits", archive / "copy.fits")
    write_star(archive / "earlier.fits", 0, name="hd1001", ra=2.0)
    nightly()
    shutil.rmtree(archive)
    spectra = survey_scorer.load_spectra(out, "HD-1001")
    assert [spectrum.meta["mjd"] for spectrum in spectra] == [58000, 58001]
    again = survey_scorer.score(spectra, model=depth_model)
    assert list(again["score"]) == pytest.approx([s.meta["score"] for s in spectra], abs=1e-4)
    assert spectra[0].mask[spectra[0].spectral_axis.value.searchsorted(5320)]  # the HARPS gap
    with pytest.raises(UsageError, match="did you mean"):
        survey_scorer.load_spectra(out, "HD 101")
