"""The two tutorials, followed from their first command to their last."""

import io
from pathlib import Path

import astropy.units as u
import numpy as np
import pandas as pd
import pytest
from astropy.io import fits
from astropy.table import Table
from specutils.utils.wcs_utils import air_to_vac

import survey_scorer
from tests import survey_files
from tests.manual import PLANETS, ROOT, Shown, follow, steps_in

HARPS = steps_in((ROOT / "docs/tutorial-harps.md").read_text())
SURVEY = steps_in((ROOT / "docs/tutorial-survey.md").read_text())


@pytest.fixture(autouse=True)
def empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("COLUMNS", "80")


def write_plate(path, fibres):
    """A plate of SDSS, whose stars are noisy copies of one real dwarf."""
    dwarf = survey_scorer.read_spectrum(ROOT / "examples/HD_186408.fits")
    vacuum = air_to_vac(dwarf.spectral_axis.to(u.AA)).value
    flux = np.interp(survey_files.VACUUM, vacuum, dwarf.flux.value, right=np.nan)
    with fits.open(io.BytesIO(survey_files.sdss_plate(["STAR"] * fibres))) as plate:
        plate[0].data[:] = flux * np.random.default_rng(0).normal(1, 0.02, plate[0].data.shape)
        plate.writeto(path)


def test_a_harps_archive_becomes_a_list_that_begins_with_an_unknown_host():
    follow(HARPS)
    targets = Table.read("targets.vot").to_pandas()
    truth = pd.read_csv("practice/labels.csv").groupby("star").first()
    assert len(targets) == 5
    assert truth.loc[targets["star"][0], "planet_msini_mjup"] == pytest.approx(5.7, abs=0.05)
    assert targets["star"][0] in Path("proposal.html").read_text()
    stars = survey_scorer.read_candidates("harps")
    assert stars["rank"].isna().sum() == 7
    assert truth.loc[stars["star"][3], "instrument"] == "FEROS"


def test_a_survey_gives_its_best_thousand_stars():
    Path("spectra").mkdir()
    write_plate("spectra/spPlate-1234-55000.fits", fibres=1100)
    Path("pscomppars.csv").write_text(PLANETS)
    follow(step for step in SURVEY if not isinstance(step, Shown))
    assert pd.read_csv("best.csv")["rank"].tolist() == list(range(1, 1001))


def test_the_survey_tutorial_shows_what_real_files_give(test_data):
    Path("spectra").symlink_to(test_data / "surveys/lamost_dr10")
    Path("pscomppars.csv").symlink_to(test_data / "catalogues/nasa_pscomppars_2026-04-22.csv")
    follow(SURVEY)
