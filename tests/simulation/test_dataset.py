import numpy as np
import pandas as pd
import pytest
from astropy.io import fits

from survey_scorer.errors import SurveyScorerError, UsageError
from survey_scorer.simulation import Population, Star, observe, simulate, write_fits
from survey_scorer.spectra.reading import read_exposure


@pytest.mark.parametrize(
    ("instrument", "layout"), [("HARPS", "s1d"), ("HARPS", "phase3"), ("FEROS", "phase3")]
)
def test_a_written_file_is_valid_fits_and_reads_back(tmp_path, instrument, layout):
    exposure = observe(Star(instrument=instrument, ra=10.0))
    write_fits(exposure, tmp_path / "a.fits", layout)
    with fits.open(tmp_path / "a.fits") as file:
        file.verify("exception")
        assert file[0].header["SIMULATD"] is True
    read = read_exposure(tmp_path / "a.fits")
    np.testing.assert_allclose(read.wavelength_air, exposure.wavelength_air, rtol=0, atol=1e-6)
    np.testing.assert_array_equal(read.flux, exposure.flux)
    assert vars(read.observation) == pytest.approx(vars(exposure.observation))
    assert read.resolving_power == exposure.resolving_power


def test_the_table_has_the_columns_of_a_real_feros_file(tmp_path, test_data):
    write_fits(observe(Star(instrument="FEROS")), tmp_path / "a.fits")
    real = fits.getheader(test_data / "spectra/feros_adp/ADP.2016-09-20T08:08:13.172.fits", 1)
    ours = fits.getheader(tmp_path / "a.fits", 1)
    for key in ("EXTNAME", "NAXIS2", *real["TTYPE*"], *real["TUNIT*"], *real["TUCD*"]):
        assert ours[key] == real[key]
    assert ours["NELEM"] == pytest.approx(real["NELEM"], abs=100)


def test_the_table_lists_every_labelled_file_and_no_other_star(tmp_path):
    simulate(tmp_path, Population(stars=2, per_star=2, unlabelled=1, planted_bins=(3,)))
    labels = pd.read_csv(tmp_path / "labels.csv")
    assert {tmp_path / path for path in labels["path"]} == set(tmp_path.glob("spectra/*"))
    assert [fits.getval(tmp_path / path, "OBJECT") for path in labels["path"]] == [*labels["star"]]
    assert labels["star"].value_counts().tolist() == [2, 2]
    (other,) = tmp_path.glob("unlabelled/*")
    assert fits.getval(other, "OBJECT") not in set(labels["star"])
    assert set(pd.read_csv(tmp_path / "planted_lines.csv")["bin"]) == {3}


def test_one_seed_gives_the_same_bytes(tmp_path):
    def contents(name, seed):
        simulate(tmp_path / name, Population(stars=1, per_star=2, seed=seed))
        return [path.read_bytes() for path in sorted((tmp_path / name).rglob("*.*"))]

    first = contents("a", 4)
    assert first == contents("b", 4)
    assert len({*first, *contents("c", 5)}) == 6


def test_an_existing_label_table_is_never_overwritten(tmp_path):
    (tmp_path / "labels.csv").write_text("mine")
    with pytest.raises(UsageError, match="exists already"):
        simulate(tmp_path, Population(stars=1))
    assert (tmp_path / "labels.csv").read_text() == "mine"


def test_a_survey_too_large_for_the_disk_is_refused_at_once(tmp_path):
    with pytest.raises(UsageError, match="no room"):
        simulate(tmp_path, Population(stars=1_000_000, per_star=10_000))


def test_a_folder_that_cannot_be_made_is_a_clear_error(tmp_path):
    (tmp_path / "file").touch()
    with pytest.raises(SurveyScorerError, match="cannot write"):
        simulate(tmp_path / "file", Population(stars=1))
