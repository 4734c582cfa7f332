"""Which of an archive's products take the place of others."""

from dataclasses import replace

import pytest

from survey_scorer.results.replacements import apply_replacements
from survey_scorer.results.rows import SpectrumRow
from survey_scorer.spectra.exposure import Observation
from tests.ledgers import file_row, writing


def superseded(out, instrument, middles, *, prefix="eso:id=", ras=None, **last_file):
    """Compare products of one exposure, numbered from 0. Gives each one's `superseded_by`."""
    headers = [
        Observation(mjd=58000.0, instrument=instrument, ra=ra, dec=-60.0)
        for ra in ras or len(middles) * [None]
    ]
    files = [file_row(f"{prefix}{n}", content=str(n)) for n in range(len(middles))]
    files[-1] = replace(files[-1], **last_file)
    spectra = [
        SpectrumRow(str(n), 0, headers[n], array_name="a", array_row=n, middle_angstrom=middle)
        for n, middle in enumerate(middles)
    ]
    with writing(out) as ledger:
        ledger.add("files", files)
        ledger.add("spectra", spectra)
        ledger.commit()
        apply_replacements(ledger, None)
        return ledger.column("SELECT superseded_by FROM files ORDER BY source")


def test_each_arm_gives_way_only_to_its_own_later_reduction(out):
    found = superseded(out, "UVES", [3920, 5780, 3925, 5790])
    assert found == ["eso:id=2", "eso:id=3", None, None]


def test_each_fibre_gives_way_only_to_its_own_later_reduction(out):
    arcsec = 2 / 3600  # of right ascension, at this declination
    ras = [360 - arcsec, 11 * arcsec, arcsec, 30 * arcsec]
    assert superseded(out, "UVES", 4 * [5780], ras=ras) == ["eso:id=2", None, None, None]


def test_with_one_star_in_an_exposure_a_corrected_position_makes_no_other(out):
    assert superseded(out, "HARPS", 2 * [5350], ras=[10, 10.1]) == ["eso:id=1", None]


def test_the_latest_reduction_that_is_not_forgotten_counts(out):
    assert superseded(out, "UVES", 4 * [5780], forgotten=[0]) == 2 * ["eso:id=2"] + 2 * [None]


@pytest.mark.parametrize(("instrument", "later"), [("HARPS", "eso:id=1"), ("UVES", None)])
def test_an_unknown_range_gives_way_only_where_there_is_one_arm(out, instrument, later):
    assert superseded(out, instrument, [None, 5350]) == [later, None]


@pytest.mark.parametrize("prefix", ["/data/", "eso/", "s3://bucket/"])
def test_files_from_elsewhere_supersede_nothing(out, prefix):
    assert superseded(out, "HARPS", [5350, 5350], prefix=prefix) == [None, None]
