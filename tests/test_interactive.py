import os
import shutil
from pathlib import Path
from unittest.mock import Mock

import astropy.units as u
import numpy as np
import pandas as pd
import pytest
from specutils import Spectrum
from specutils.utils.wcs_utils import air_to_vac

import survey_scorer
from survey_scorer.errors import UsageError
from survey_scorer.model import recent
from tests.bundles import write_depth_bundle
from tests.files import write_star
from tests.outputs import by_file


@pytest.fixture
def spectrum(archive):
    return survey_scorer.read_spectrum(archive / "2.fits")


def test_a_spectrum_in_memory_gets_the_score_of_a_run(spectrum, nightly, depth_model, tmp_path):
    nightly()
    (row,) = survey_scorer.score(spectrum, model=depth_model).itertuples()
    expected = by_file(tmp_path / "out").loc["2.fits"]
    assert (row.star, row.rv_kms) == tuple(expected[["star", "rv_kms"]])
    assert row.score == pytest.approx(expected["score"], abs=1e-6)


@pytest.mark.parametrize("function", ["score", "preprocess"])
@pytest.mark.parametrize("kind", [str, Path])
def test_a_path_in_place_of_a_spectrum_is_a_usage_error(function, kind):
    with pytest.raises(UsageError, match=f"`{function}` takes a Spectrum"):
        getattr(survey_scorer, function)(kind("star.fits"))


def test_each_row_belongs_to_its_spectrum_among_rejected_ones_and_across_batches(
    spectrum, archive, depth_model
):
    other = survey_scorer.read_spectrum(archive / "1.fits")
    empty = Spectrum(spectral_axis=spectrum.spectral_axis, flux=0 * spectrum.flux)
    spectra = [spectrum, empty, other, spectrum[:50_000]]
    alone = pd.concat([survey_scorer.score(each, model=depth_model) for each in spectra])
    together = survey_scorer.score(iter(9 * spectra), model=depth_model)
    assert list(together["status"]) == 9 * ["scored", "rejected", "scored", "rejected"]
    assert list(together["cause"].dropna()) == 9 * ["no signal", "too little coverage"]
    np.testing.assert_allclose(together["score"], 9 * list(alone["score"]), atol=1e-6)
    assert survey_scorer.score([], model=depth_model).empty


def test_a_model_is_loaded_once_and_again_when_it_changes(spectrum, tmp_path, monkeypatch):
    loads = Mock(wraps=recent.load_bundle)
    monkeypatch.setattr(recent, "load_bundle", loads)
    folder = tmp_path / "model"
    first = write_depth_bundle(folder, gain=11.0)
    before = [survey_scorer.score(spectrum, model=folder) for _ in range(2)]
    assert loads.call_count == 1
    assert recent.recent_scorer(folder, "cpu") is recent.recent_scorer(first, "cpu")

    times = {path: path.stat().st_mtime_ns for path in folder.iterdir()}
    second = write_depth_bundle(folder, gain=12.0)
    for path, time in times.items():
        os.utime(path, ns=(time, time))
    after = survey_scorer.score(spectrum, model=folder)
    assert after["model_id"][0] == second.model_id != first.model_id
    assert after["score"][0] < before[0]["score"][0]
    pd.testing.assert_frame_equal(survey_scorer.score(spectrum, model=first), before[1])

    (folder / "ensemble.onnx").write_bytes(b"cut short")
    with pytest.raises(UsageError, match="does not match its hash"):
        survey_scorer.score(spectrum, model=folder)
    shutil.rmtree(folder)
    with pytest.raises(UsageError, match="is not a bundle"):
        survey_scorer.score(spectrum, model=folder)


def test_a_loaded_starter_scores_as_the_default_does(spectrum):
    loaded = survey_scorer.score(spectrum, model=survey_scorer.load_bundle())
    pd.testing.assert_frame_equal(loaded, survey_scorer.score(spectrum))


def test_a_models_caveats_are_logged_once_in_a_loop(spectrum, tmp_path, monkeypatch):
    monkeypatch.setattr(recent, "logger", Mock())
    bundle = write_depth_bundle(tmp_path, trained_on="simulated")
    for _ in range(2):
        survey_scorer.score(spectrum, model=bundle)
    recent.logger.warning.assert_called_once_with(bundle.manifest.caveats[0])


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


@pytest.mark.parametrize(
    ("stated", "meant"), [(np.nan, None), (-1, None), (np.array(9e4), 9e4), (9e4 * u.one, 9e4)]
)
def test_a_resolving_power_is_a_number_or_else_unknown(spectrum, stated, meant):
    def scored(power):
        spectrum.meta["resolving_power"] = power
        return survey_scorer.score(spectrum)

    pd.testing.assert_frame_equal(scored(stated), scored(meant))


def test_changing_a_result_does_not_change_the_model_that_stays_loaded(spectrum):
    survey_scorer.score(spectrum).attrs["caveats"].append("My own note.")
    assert "My own note." not in survey_scorer.score(spectrum).attrs["caveats"]
