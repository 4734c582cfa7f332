import numpy as np
import pandas as pd
import pytest

from survey_scorer.stars.grouping import group_stars


def spectra(*rows):
    """Rows of (name, arcsec north of a fixed point), then optionally year and instrument."""
    full = [(*row, *(2010, "HARPS")[len(row) - 2 :]) for row in rows]
    star, north, year, instrument = zip(*full, strict=True)
    dec = -30 + np.array(north, dtype=float) / 3600
    mjd = 51544.5 + 365.25 * (np.array(year, dtype=float) - 2000)
    return pd.DataFrame(
        {"star": star, "ra": 50.0, "dec": dec, "mjd": mjd, "instrument": instrument}
    )


def grouped(*rows):
    return group_stars(spectra(*rows)).index.tolist()


def test_spellings_and_aliases_are_one_star_under_its_best_name():
    stars = group_stars(spectra(("tauCeti", 0), ("HD-10700", 9), ("hd010700", None), (None, 4)))
    (star,) = stars.table.itertuples()
    assert (star.star, star.names, star.n_spectra) == ("HD 10700", ["HD 10700", "tau Cet"], 4)
    assert not star.doubtful


def test_a_decorated_name_links_its_parts_without_positions():
    frame = pd.DataFrame({"star": ["HD18884", "alpha Ceti", "HD18884_alphaCet_std_rv", "HD 1"]})
    assert group_stars(frame).index.tolist() == [0, 0, 0, 1]


def test_a_system_name_does_not_link_its_two_stars():
    assert grouped(("HD186408_16Cyg", None), ("HD186427_16Cyg", None)) == [0, 1]


@pytest.mark.parametrize("name", ["GJ 9", None])
def test_feros_may_point_85_arcsec_off_and_harps_may_not(name):
    assert grouped(("HD 1", 0), (name, 85, 2010, "FEROS")) == [0, 0]
    assert grouped(("HD 1", 0), (name, 85, 2010, "HARPS")) == [0, 1]


def test_alpha_centauri_stays_two_stars_even_where_pointings_cross():
    rows = [("HD128620", 0), ("HD128621", 6), ("alphaCenB", 1), ("alf Cen A", 5)]
    assert grouped(*rows) == [0, 1, 1, 0]


def test_a_companion_is_not_given_to_a_neighbour_with_no_letter():
    assert grouped(("HD 50281", 0), ("GJ 250 B", 20)) == [0, 1]


def test_an_alias_that_fits_both_stars_of_a_binary_takes_the_nearer_and_is_doubted():
    stars = group_stars(spectra(("HD 1", 0), ("HD 2", 20), ("HIP 5", 18)))
    assert stars.index.tolist() == [0, 1, 1]
    assert stars.table["doubtful"][1]


def test_a_nameless_spectrum_between_two_stars_joins_neither():
    stars = group_stars(spectra(("HD 1", 0), ("HD 2", 20), (None, 11), (None, 1)))
    assert stars.index.tolist() == [0, 1, 2, 0]
    assert stars.table["doubtful"].tolist() == [False, False, True]


@pytest.mark.parametrize(
    "names", [("Gl699", "Gl699"), ("Gl699", "Barnard"), ("Gl699", None), (None, None)]
)
@pytest.mark.parametrize("step", [1, 4, 20])
def test_barnards_star_is_one_star_over_20_years(names, step):
    rows = [(names[year > 10], 10.3 * year, 2004 + year) for year in range(0, 21, step)]
    two_lone_names = step == 20 and names[1] == "Barnard"
    assert len(set(grouped(*rows))) == (2 if two_lone_names else 1)


def test_a_star_seen_to_stand_still_does_not_take_a_later_neighbour():
    rows = [("HD 1", 0, 2004), ("HD 1", 2, 2014), (None, 90, 2024)]
    assert grouped(*rows) == [0, 0, 1]


@pytest.mark.parametrize("year", [1858.9, 1e30, np.inf, np.nan])
def test_an_impossible_date_excuses_no_distance(year):
    assert grouped(("HD 1", 0, 2010), (None, 200, year), (None, 3, year)) == [0, 1, 0]


def test_a_row_of_close_stars_is_not_chained():
    assert grouped(*[(f"HD {n + 1}", 10 * n) for n in range(20)]) == list(range(20))
    nameless = spectra(*[(None, 25 * n) for n in range(40)])
    extent = nameless.groupby(group_stars(nameless).index)["dec"].agg(np.ptp) * 3600
    assert extent.max() < 63


def test_one_name_in_two_places_is_doubted_and_placed_with_the_majority():
    table = group_stars(spectra(("HD 1", 0), ("HD 1", 9000), ("HD 1", 0))).table
    assert table["doubtful"].tolist() == [True]
    assert table["dec"][0] == pytest.approx(-30)


def test_positions_wrap_at_zero_hours_and_at_the_pole():
    frame = pd.DataFrame({"ra": [359.999, 0.001, 10, 190], "dec": [5, 5, -89.999, -89.999]})
    assert group_stars(frame).index.tolist() == [0, 0, 1, 1]


def test_stars_without_a_catalogue_name_are_called_as_written_or_by_position():
    frame = pd.DataFrame(
        {
            "star": ["=1+1", "<script>", None, None, None],
            "ra": [np.nan, np.nan, 26.01701, 0, 0],
            "dec": [np.nan, np.nan, -15.93748, 0, 0],
        }
    )
    displayed = group_stars(frame).table["star"].tolist()
    assert displayed == ["=1+1", "<script>", "J014404.0-155614", pd.NA, pd.NA]


def test_no_spectra_give_no_stars():
    assert group_stars(spectra(("HD 1", 0)).iloc[:0]).table.empty


def test_the_order_of_the_rows_does_not_change_the_stars():
    rng = np.random.default_rng(0)
    names = rng.choice(np.array(["HD 1", "HD 2", "HIP 3", "GJ 4", None, None]), 60)
    frame = spectra(*zip(names, rng.uniform(0, 300, 60), rng.uniform(2004, 2024, 60), strict=True))
    order = rng.permutation(60)
    shuffled = group_stars(frame.iloc[order]).index
    assert (pd.factorize(group_stars(frame).index[order])[0] == shuffled).all()


def test_the_real_headers_give_the_stars_that_they_are_of(test_data):
    files = pd.read_csv(test_data / "spectra" / "MANIFEST.csv").dropna(subset="OBJECT")
    files = files[files["star"] != "Sun"]
    frame = files[["OBJECT", "instrument"]].rename(columns={"OBJECT": "star"})
    frame[["ra", "dec"]] = files[["RA", "DEC"]].apply(pd.to_numeric, errors="coerce")
    assert (group_stars(frame).index == pd.factorize(files["star"])[0]).all()


@pytest.mark.parametrize("ids", [("4000000000000000129", "4000000000000000130"), ("7", "1207")])
def test_two_bare_numbers_are_two_stars(ids):
    assert grouped((ids[0], 0), (ids[1], 20), (f"0{ids[1]}", 22)) == [0, 1, 1]
