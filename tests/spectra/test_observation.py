import pytest
from astropy.io import fits

from survey_scorer.spectra.header import Header
from survey_scorer.spectra.observation import read_observation


def observed(cards):
    header = fits.Header()
    header.update(cards)
    return read_observation(Header(header.tostring().encode()))


@pytest.mark.parametrize(
    ("value", "comment", "degrees"),
    [
        (12.5, "Right ascension in hours", 187.5),
        (12.5, "RA (hr)", 187.5),
        (12.5, "[deg] right ascension, not hours", 12.5),
        (12.5, "00:50:00.0 RA (J2000) pointing", 12.5),
        (12.5, "[hh.hhh]", 187.5),
        (12.5, "in hours (187.5 deg)", 187.5),
        (123000.0, "hhmmss.s", 187.5),
        (187.5, "hours", 187.5),
    ],
)
def test_a_comment_says_whether_right_ascension_is_in_hours(value, comment, degrees):
    assert observed({"RA": (value, comment), "DEC": 1.0}).ra == degrees


@pytest.mark.parametrize(
    "cards", [{"EQUINOX": 1950.0}, {"EQUINOX": "B1950"}, {"EPOCH": 1950}, {"RADESYS": "FK4"}]
)
def test_a_position_of_1950_is_brought_to_j2000(cards):
    """3C 273, as catalogues give it for the two equinoxes."""
    seen = observed({"RA": "12:26:33.246", "DEC": "+02:19:43.29"} | cards)
    assert (seen.ra, seen.dec) == pytest.approx((187.277915, 2.052388), abs=1 / 3600)


def test_a_position_of_the_date_is_precessed_by_46_and_20_arcsec_a_year():
    seen = observed({"RA": 0.5, "DEC": 0.0, "EQUINOX": 2020.0})
    assert (3600 * (0.5 - seen.ra) / 20, -3600 * seen.dec / 20) == pytest.approx(
        (46.1, 20), abs=0.1
    )


@pytest.mark.parametrize(
    "cards",
    [
        {"EQUINOX": 2000.0, "EPOCH": 1991.25},
        {"EPOCH": 2015.5},
        {"EPOCH": (2019.7, "epoch of observation")},
        {"EPOCH": 2019.7, "RA": (10.0, "J2000")},
        {"EQUINOX": 0},
        {"EQUINOX": "."},
    ],
)
def test_a_position_of_j2000_stays_as_it_is(cards):
    seen = observed({"RA": 10.0, "DEC": 20.0} | cards)
    assert (seen.ra, seen.dec) == (10, 20)


@pytest.mark.parametrize(
    "cards",
    [
        {"MJD-BEG": 50000.25},
        {"JD": 2450000.75, "DATE-OBS": "1995-10-10"},
        {"MJD": 50000, "HJD": 2450000.75},
        {"MJD-OBS": 50000, "DATE-OBS": "1995-10-10T06:00:00"},
        {"UT-DATE": "1995-10-10", "UT-TIME": "6:00:00"},
        {"DATE-OBS": "1995-10-10", "UT": 6.0},
        {"DATE-BEG": "1995-10-10T06:00:00"},
        {"DATE-OBS": "10/10/95", "UTSTART": "06:00:00"},
        {"DATE_OBS": "1995/10/10", "TIME-OBS": "06:00:00.0"},
    ],
)
def test_every_usual_date_card_gives_the_same_time(cards):
    assert observed(cards).mjd == pytest.approx(50000.25, abs=1e-6)


def test_a_day_alone_is_a_date_and_the_day_of_writing_is_not():
    assert observed({"DATE-OBS": "1995-10-10"}).mjd == 50000
    assert observed({"DATE": "1995-10-10T06:00:00"}).mjd is None
    assert observed({"DATE-OBS": "24/09/03"}).mjd is None


@pytest.mark.parametrize("unset", [0.0, "N/A"])
def test_a_position_that_is_unset_gives_way_to_the_next_pair_of_cards(unset):
    seen = observed({"RA": unset, "DEC": unset, "OBJCTRA": "12 30 00", "OBJCTDEC": "-30 30 00"})
    assert (seen.ra, seen.dec) == pytest.approx((187.5, -30.5))


@pytest.mark.parametrize(
    ("cards", "star"),
    [
        ({"OBJECT": "RED_SCIENCE_REDU"}, None),
        ({"OBJECT": "SCI_SLIT_MERGE1D_VIS", "HIERARCH ESO OBS TARG NAME": "HD 1"}, "HD 1"),
        ({"OBJECT": "FINAL", "HIERARCH ESO PRO CATG": "FINAL", "TARGNAME": "HD 1"}, "HD 1"),
        ({"OBJECT": "field 9466", "OBJ_NAME": "HD 1", "INSTRUME": "HERMES-2dF"}, "HD 1"),
        ({"OBJECT": "HD 1", "OBJ_NAME": "target1"}, "HD 1"),
        ({"OBJECT": "unknown", "TARGNAME": "HD 1"}, "HD 1"),
        ({"OBJECT": "REDUCED_FLUX_SCI_LSS"}, None),
        ({"OBJECT": "SCI_TAU_CETI"}, "SCI_TAU_CETI"),
        ({"OBJECT": "SCI_HD10700"}, "SCI_HD10700"),
        ({"OBJECT": "Barnard's star"}, "Barnard's star"),
    ],
)
def test_a_product_or_a_field_is_not_taken_for_the_star(cards, star):
    assert observed(cards).star == star


@pytest.mark.parametrize(
    ("cards", "barycentric"),
    [({}, True), ({"SPECSYS": "SOURCE"}, False), ({"DOPCOR01": "17.1 all"}, False)],
)
def test_a_spectrum_that_was_shifted_to_rest_is_not_barycentric(cards, barycentric):
    assert observed({"INSTRUME": "HARPS"} | cards).barycentric is barycentric
