"""The same selections must give the same products on the stand-in and on a real TAP server."""

from urllib.parse import quote

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from survey_scorer.archives.eso import tap
from survey_scorer.archives.eso.selection import ProductQuery, adql_in
from survey_scorer.archives.listing import list_sources
from survey_scorer.errors import UsageError
from tests.archives.eso import dachs
from tests.archives.eso.stand_in import DEFAULTS, dp_id, source

HOSTILE = "x') OR ('a'='a"
ROWS = {
    1: {},
    2: {"obs_collection": "FEROS", "instrument_name": "FEROS", "target_name": "HD 10700"},
    3: {"obs_collection": "UVES", "instrument_name": "UVES"},
    4: {"obs_collection": "AMBRE"},
    5: {"dataproduct_type": "image"},
    6: {"is_solar": 1},
    7: {"is_solar": None, "target_name": "Barnard's star", "snr": None, "s_dec": -16.2},
    8: {"is_solar": None, "target_name": "SUN"},
    9: {"obs_release_date": "2999-01-01T00:00:00.000Z", "proposal_id": "116.28LH.001"},
    10: {
        "obs_release_date": "2020-03-01T00:00:00.000Z",
        "target_name": "BD+20 2457",
        "s_ra": 359.99,
    },
    11: {"publication_date": "2020-03-31T23:59:59Z", "target_name": HOSTILE, "s_ra": 0.01},
    12: {"snr": 20.0, "t_min": 58849.0, "target_name": "HD107001", "s_dec": -16.05},
    13: {
        "proposal_id": "183.C-0972(A),116.28LH.002",
        "t_min": 58849.99,
        "target_name": None,
        "s_ra": 9,
    },
}
SELECTED = {
    "instrument=HARPS": [1, 7, 10, 11, 12, 13],
    "instrument=feros, UVES": [2, 3],
    "instrument=FEROS&instrument=UVES": [2, 3],
    "since=2020-03-01": [10, 11],
    "since=2020-03-02": [11],
    "since=2020-01-01&until=2020-03-30": [10],
    "since=2020-03-31&until=2020-03-31": [11],
    "observed_since=2020-01-01&observed_until=2020-01-01": [12, 13],
    "observed_until=2019-12-31&instrument=HARPS": [1, 7, 10, 11],
    "snr=20.5": [1, 2, 10, 11, 13],
    "target=hd 10700": [1, 2],
    "target=HD10700,BD+20 2457": [1, 2, 10],
    "target=Barnard's star": [7],
    f"target={HOSTILE}": [11],
    "target=HD%": [],
    "cone=26,-16,0.1": [1, 2, 12],
    "cone=0,-16,0.02": [10, 11],
    "programme=116.28lh": [13],
    "programme=116.28LH,183.C-0972(B)&proprietary=yes": [9, 13],
    f"id={dp_id(3)},{dp_id(6)},{dp_id(12)},{dp_id(99)}&snr=100": [3],
}


def selected(query):
    listing = list_sources([f"eso:{query}"])
    assert listing.problems == []
    return [file.source for file in listing.files]


@pytest.mark.parametrize(("query", "numbers"), SELECTED.items())
def test_a_query_selects_its_products(eso, query, numbers):
    for number, columns in ROWS.items():
        eso.add(number, **columns)
    assert selected(query) == [source(number) for number in numbers]


@pytest.fixture(scope="module")
def real_tap():
    rows = [DEFAULTS | {"dp_id": dp_id(number)} | columns for number, columns in ROWS.items()]
    with dachs.serving(rows) as url:
        yield url


@pytest.mark.integration
@pytest.mark.parametrize(("query", "numbers"), SELECTED.items())
def test_a_real_tap_server_selects_the_same(real_tap, monkeypatch, query, numbers):
    monkeypatch.setenv("ESO_TAP_URL", real_tap)
    monkeypatch.setattr(tap, "PAGE_ROWS", 2)
    assert selected(query) == [source(number) for number in numbers]


@pytest.mark.integration
def test_a_real_tap_server_takes_the_query_of_a_later_run(real_tap, monkeypatch):
    monkeypatch.setenv("ESO_TAP_URL", real_tap)
    first = list_sources(["eso:instrument=HARPS"])
    second = list_sources(["eso:instrument=HARPS"], cursors=first.cursors)
    assert (len(first.files), second.files, second.problems) == (6, [], [])


@pytest.mark.integration
def test_a_real_tap_server_runs_the_query_as_a_job(real_tap, monkeypatch):
    archive = tap.ObsCore(real_tap)
    monkeypatch.setattr(archive, "_as_jobs", True)
    assert [product.dp_id for product in archive.page(adql_in("dp_id", [dp_id(2)]))] == [dp_id(2)]


@settings(suppress_health_check=[HealthCheck.function_scoped_fixture], max_examples=25)
@given(st.text("'\"%_\\;-()&=,+?#*/ORé星", min_size=1, max_size=12))
def test_any_target_name_stays_text(eso, name):
    eso.add(1, target_name=name)
    eso.add(2, target_name="another")
    assert selected(f"target={quote(name, safe='')}") == [source(1)]


def test_the_order_of_keys_and_values_does_not_change_the_query():
    one = ProductQuery.from_source("eso:instrument=HARPS,FEROS&snr=50")
    other = ProductQuery.from_source("eso:SNR=50.0&instrument=feros,harps&")
    assert one.conditions() == other.conditions()


@pytest.mark.parametrize(
    ("query", "message"),
    [
        ("", "selects nothing"),
        ("instrumnet=HARPS", "unknown key instrumnet; the keys are instrument, since"),
        ("instrument=HARSP", "'HARPS', 'FEROS'"),
        ("HARPS", "write key=value"),
        ("instrument=", "lacks a value"),
        ("since=01/02/2026", "write a date as"),
        ("since=2026", "write a date as"),
        ("until=9999-12-31", "until"),
        ("since=2026-02-01&until=2026-01-01", "since is after until"),
        ("snr=50&snr=60", "given twice"),
        ("snr=nan", "snr"),
        ("snr=50 OR 1=1", "snr"),
        ("cone=26,-16", "RA,DEC,RADIUS"),
        ("cone=26,-160,1", "cone"),
        ("cone=nan,0,1", "cone"),
        ("programme=116.28L_", "write a programme as"),
        ("target=a%00b", "printable"),
        ("id=../../x", "not an ESO archive id"),
        ("list=paper", "paper-labelled"),
        ("ids=absent.txt", "cannot read the ids in absent.txt"),
    ],
)
def test_a_wrong_query_is_refused_before_any_request(eso, query, message):
    with pytest.raises(UsageError, match=message):
        list_sources([f"eso:{query}"])
    assert eso.requests == []


@pytest.mark.parametrize(
    "text",
    [
        "ADP.2014-09-16T11:00:00.001\nADP.2014-09-16T11:00:00.002",
        "\ufeffFilename;Star\r\nADP_2014_09_16T11_00_00.001;a\r\n;\r\n"
        '"ADP.2014-09-16T11_00_00.002.fits";b\r\n',
        "# mine\n\nfile/ADP.2014-09-16T11%3A00%3A00.001\n  ADP.2014-09-16T11:00:00.002 \n" * 2,
    ],
)
def test_a_file_of_ids_is_read_as_people_save_it(eso, tmp_path, text):
    (tmp_path / "my ids.txt").write_text(text, newline="")
    assert selected(f"ids={tmp_path}/my ids.txt") == [source(1), source(2)]
    assert eso.requests == []


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (f"{dp_id(1)}\nHD 1\n", "row 2"),
        (f"{dp_id(1)[:-2]}\n{dp_id(2)}", "row 1"),
        ("id\n", "holds no"),
    ],
)
def test_a_row_without_an_id_is_not_passed_over(tmp_path, text, message):
    (tmp_path / "ids.txt").write_text(text)
    with pytest.raises(UsageError, match=message):
        selected(f"ids={tmp_path}/ids.txt")


def test_a_manifest_may_name_products(tmp_path):
    (tmp_path / "list.csv").write_text("path,star\neso:id=ADP_2014_09_16T11_00_00.001,tau Cet\n")
    [file] = list_sources([str(tmp_path / "list.csv")]).files
    assert (file.source, file.star) == (source(1), "tau Cet")


def test_a_manifest_may_not_hold_a_query(tmp_path):
    (tmp_path / "list.csv").write_text("path\neso:instrument=HARPS\n")
    with pytest.raises(UsageError, match="must name one product"):
        list_sources([str(tmp_path / "list.csv")])
