import datetime

import pytest
from astropy.table import Table

from survey_scorer.errors import UsageError
from survey_scorer.targets.exports import export_table
from survey_scorer.targets.selection import select_candidates
from tests.targets.surveys import hosts_in, publish, spectrum

OWN_TABLE = """Name;V mag;Gaia;Score;Type
hd000001;6,5;4472832130942575872;1;G2V
HD-4;9,25;4472832130942575873;2;K0V
HD 99;3,0;1;3;A0V
"""


@pytest.fixture(scope="module")
def out(tmp_path_factory):
    folder = tmp_path_factory.mktemp("selection")
    spectra = [
        spectrum("HD 1", 0.9, ra=200.0, dec=50.0, teff=6100.0),
        spectrum("HD 4", 0.8, ra=180.0, dec=-30.0, teff=5500.0, snr=300.0),
        spectrum("HD 5", 0.7, ra=0.0, dec=-5.0, added=datetime.date(2026, 6, 1)),
        *(spectrum("HD 6", 0.6, rv_kms=rv, instrument="FEROS") for rv in (5.0, 14.0)),
        spectrum("HD 7", 0.95, quality_flags=["out_of_domain"]),
    ]
    return publish(folder / "out", spectra, hosts_in(folder))


def numbers_of(stars):
    return [int(name.split()[1]) for name in stars["star"]]


@pytest.mark.parametrize(
    ("options", "expected"),
    [
        ({}, [1, 4, 5, 6]),
        ({"unranked": True}, [1, 4, 5, 6, 7]),
        ({"min_score": 0.75}, [1, 4]),
        ({"min_score": 1, "top": 3}, []),
        ({"min_dec": -10, "max_dec": 0}, [5]),
        ({"min_snr": 200}, [4]),
        ({"new_since": "2026-06-01"}, [5]),
        ({"not_known_host": True, "top": 2}, [4, 5]),
        ({"min_p_giant": 0.75}, [1, 4]),
        ({"site": "paranal", "first_night": "2027-03-20", "last_night": "2027-03-25"}, [4]),
        ({"where": ["Teff<6000"]}, [4]),
        ({"where": ["teff != 5500"]}, [1]),
        ({"where": ["teff = null", "n_nights <= 1"]}, [5]),
        ({"where": ["known_giant == Yes"]}, [1]),
        ({"where": ["quality_flags != variable_velocity"]}, [1, 4, 5]),
        ({"where": ["instruments = feros"]}, [6]),
        ({"where": ["star = 'hd0005'"]}, [5]),
        ({"where": ["host_name = hd1"]}, [1]),
        ({"where": ["last_observed < 2001-01-01"]}, []),
        ({"where": ["dec > \N{MINUS SIGN}6"]}, [1, 5]),
    ],
)
def test_each_filter_keeps_the_stars_that_it_should(out, options, expected):
    assert numbers_of(select_candidates(out, **options)) == expected


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"where": ["tef < 6000"]}, "did you mean `teff`"),
        ({"where": ["teff"]}, "not one condition"),
        ({"where": ["5000 < teff < 6000"]}, "not one condition"),
        ({"where": ["n_nights = 1 and teff = 5"]}, "not one condition"),
        ({"where": ["teff < warm"]}, "holds values such as 6100"),
        ({"where": ["teff < nan"]}, "write `null`"),
        ({"where": ["added > 1/6/2026"]}, "such as 2026-01-01"),
        ({"where": ["quality_flags != binary"]}, "the flags are"),
        ({"where": ["star < M"]}, "use = or !="),
        ({"min_score": 30}, "min_score"),
        ({"new_since": "20260601"}, "new_since: write the date as YYYY-MM-DD"),
        ({"min_dec": 10, "max_dec": -10}, "--min-dec is above"),
        ({"site": "paranal"}, "give --site, --from and --to"),
        ({"max_airmass": 1.5}, "needs a site"),
        ({"keep_undecided": True}, "goes with --not-known-host"),
        ({"max_searched": 50}, "max_searched"),
        ({"where": ["nights_observable > 3"]}, "there is no column"),
        ({"where": ["known_host = perhaps"]}, "holds values such as True"),
        ({"tpo": 3}, "tpo: unknown key"),
    ],
)
def test_a_wrong_filter_is_explained(out, options, message):
    with pytest.raises(UsageError, match=message):
        select_candidates(out, **options)


def test_leaving_out_hosts_needs_a_table_of_planets(tmp_path):
    with pytest.raises(UsageError, match="--planets"):
        select_candidates(publish(tmp_path / "out", [spectrum()]), not_known_host=True)


def join(out, tmp_path, text, **options):
    (tmp_path / "own.csv").write_text(text)
    return select_candidates(out, join=tmp_path / "own.csv", **options)


def test_a_table_joins_by_name_and_replaces_none_of_our_columns(out, tmp_path):
    stars = join(out, tmp_path, OWN_TABLE)
    assert stars["v_mag"].fillna(0).tolist() == [6.5, 9.25, 0, 0]
    assert stars["score"].tolist() == pytest.approx([0.9, 0.8, 0.7, 0.6])
    assert stars["joined_score"][:2].tolist() == [1, 2]


@pytest.mark.parametrize("condition", ["V mag > 7", "gaia = 4472832130942575873", "type = k0v"])
def test_joined_columns_can_be_tested(out, tmp_path, condition):
    assert numbers_of(join(out, tmp_path, OWN_TABLE, where=[condition])) == [4]


def test_a_table_joins_by_position(out, tmp_path):
    stars = join(
        out, tmp_path, "RAJ2000,DEJ2000,vmag\n12:00:00.3,-30:00:02,8.1\n", where=["vmag>0"]
    )
    assert numbers_of(stars) == [4]


def test_a_star_with_two_different_rows_is_marked(out, tmp_path):
    stars = join(out, tmp_path, "star,vmag\nHD 1,6\nHD1,7\nHD 4,8\nhd4,8\n")
    assert stars["doubtful_join"][:2].tolist() == [True, False]


def test_another_runs_candidates_can_be_joined_and_exported(out, tmp_path):
    stars = select_candidates(out, join=out / "candidates.parquet")
    assert stars["joined_rank"].tolist() == [1, 2, 3, 4]
    for suffix in ("parquet", "csv", "ecsv", "fits", "vot"):
        export_table(stars, tmp_path / f"both.{suffix}")
        assert Table.read(tmp_path / f"both.{suffix}")["joined_rank"].tolist() == [1, 2, 3, 4]


def test_a_table_with_no_rows_matches_nothing(out, tmp_path):
    assert join(out, tmp_path, "star,vmag\n")["vmag"].isna().all()


def test_a_cell_that_is_no_number_names_its_star(out, tmp_path):
    with pytest.raises(UsageError, match=r"HD 4.*faint"):
        join(out, tmp_path, "star,vmag\nHD 1,6\nHD 4,faint\n", where=["vmag < 9"])


def test_a_table_with_no_names_or_positions_is_refused(out, tmp_path):
    with pytest.raises(UsageError, match="needs a column `star`"):
        join(out, tmp_path, "vmag,bmag\n6,7\n")


def test_an_empty_catalogue_passes_through_every_step(tmp_path):
    out = publish(tmp_path / "out", [spectrum(status="rejected", score=None)])
    night = {"site": "paranal", "first_night": "2027-03-20", "last_night": "2027-03-20"}
    where = ["star = x", "names = x", "in_training = no", "n_nights < 3", "v_mag < 3"]
    options = {"not_known_host": True, "new_since": "2020-01-01", "where": where}
    assert join(out, tmp_path, OWN_TABLE, **night, **options).empty


@pytest.mark.parametrize(
    "text",
    ["star vmag\nHD1 6\nHD4 9\n", "# star,vmag\nHD1,6\nHD4,9\n", "a,b\nName,vmag\nHD1,6\nHD4,9\n"],
)
def test_the_header_of_a_joined_table_is_found_like_any_other(out, tmp_path, text):
    assert join(out, tmp_path, text)["vmag"][:2].tolist() == [6, 9]


@pytest.mark.parametrize("cells", [("True", "False"), ("Y", "n"), ("1", "0"), ("yes", "FALSE")])
@pytest.mark.parametrize("condition", ["seen = no", "seen != true", "seen = 0"])
def test_a_joined_truth_value_meets_a_condition_in_any_spelling(out, tmp_path, cells, condition):
    text = "star,seen\nHD 1,{}\nHD 4,{}\n".format(*cells)
    assert numbers_of(join(out, tmp_path, text, where=[condition])) == [4]


def test_joined_dates_can_be_compared_unless_they_are_ambiguous(out, tmp_path):
    text, where = "star,seen\nHD 1,2026-01-15T03:00\nHD 4,2026-02-01\n", ["seen > 2026-01-15"]
    assert numbers_of(join(out, tmp_path, text, where=where)) == [4]
    with pytest.raises(UsageError, match=r"HD 5.*YYYY-MM-DD"):
        join(out, tmp_path, f"{text}HD 5,01/02/2026\n", where=where)


def test_a_host_also_goes_by_its_name_in_the_table_of_planets_if_the_match_is_sure(tmp_path):
    spectra = [spectrum("HIP 8", ra=200.0, dec=50.0), spectrum("HIP 9", ra=210.0, dec=50.012)]
    out = publish(tmp_path / "out", spectra, hosts_in(tmp_path))
    stars = join(out, tmp_path, "star,vmag\nHD 1,6\nHD 2,7\n")
    assert stars["host_name"].tolist() == ["HD 1", "HD 2"]
    assert stars["vmag"].fillna(0).tolist() == [6, 0]
    assert numbers_of(select_candidates(out, where=["star = hd1"])) == [8]
