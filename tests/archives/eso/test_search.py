from datetime import UTC, datetime

import pytest

from survey_scorer.archives.eso import connection, search, tap
from survey_scorer.archives.listing import list_sources
from survey_scorer.errors import UsageError
from tests.archives.eso.stand_in import TOKEN, Reply, dp_id, source, status, votable

HARPS = "eso:instrument=HARPS"


@pytest.fixture
def list_on(monkeypatch):
    """Lists HARPS on a day of 2026, from the cursors of the listing before."""
    cursors = {}

    def list_on(month, day, query=HARPS):
        monkeypatch.setattr(search, "_now", lambda: datetime(2026, month, day, 3, tzinfo=UTC))
        listing = list_sources([query], cursors=cursors)
        cursors.update(listing.cursors)
        return [file.source for file in listing.files]

    return list_on


def test_a_product_is_found_from_the_later_of_its_two_dates(eso, list_on):
    eso.add(1)
    eso.add(2, obs_release_date="2026-03-10T12:00:00.123Z")
    eso.add(3, publication_date="2026-03-10T12:00:00Z")
    eso.add(4, publication_date="2026-03-10T12:00:00Z", obs_release_date="2026-03-25T00:00:00.000Z")
    assert list_on(3, 1) == [source(1)]
    assert list_on(3, 10) == []
    assert list_on(3, 20) == [source(2), source(3)]
    assert list_on(3, 28) == [source(4)]


def test_a_row_that_appears_days_after_its_date_is_found(eso, list_on):
    assert list_on(3, 10) == []
    eso.add(1, publication_date="2026-03-05T12:00:00Z")
    assert list_on(3, 11) == [source(1)]


def test_a_row_that_is_dated_far_back_is_found_in_the_next_month(eso, list_on):
    assert list_on(3, 30) == []
    eso.add(1)
    assert list_on(3, 31) == []
    assert list_on(4, 1) == [source(1)]


def test_a_changed_query_starts_from_the_beginning(eso, list_on):
    eso.add(1, snr=30)
    assert list_on(3, 1, f"{HARPS}&snr=50") == []
    assert list_on(3, 2, f"{HARPS}&snr=20") == [source(1)]
    assert list_on(3, 3, "eso:snr=20.0&instrument=harps") == []


def test_a_day_on_which_eso_is_down_loses_nothing(eso, list_on):
    eso.add(1, publication_date="2026-03-02T12:00:00Z")
    list_on(3, 1)
    eso.always["tap_obs"] = Reply(503)
    assert list_on(3, 20) == []
    eso.always.clear()
    assert list_on(3, 21) == [source(1)]


def test_more_than_20000_products_of_one_date_are_all_listed(eso):
    for number in range(20_001):
        eso.add(number)
    assert [file.source for file in list_sources([HARPS]).files] == [*map(source, range(20_001))]


@pytest.mark.parametrize("marked", [True, False])
def test_a_lower_limit_on_rows_loses_none_even_if_it_is_silent(eso, marked):
    eso.row_limit, eso.marks_overflow = 3, marked
    for number in range(7):
        eso.add(number)
    assert [file.source for file in list_sources([HARPS]).files] == [*map(source, range(7))]


def test_a_listing_that_breaks_off_gives_its_first_pages_and_no_cursor(eso):
    eso.row_limit = 1
    eso.add(1), eso.add(2)
    eso.faults["sync"] = [None, *[Reply(503)] * connection.TRIES]
    listing = list_sources([HARPS])
    assert ([file.source for file in listing.files], listing.cursors) == ([source(1)], {})
    assert listing.outage
    assert "HTTP 503" in listing.problems[0]


def test_a_query_service_that_asks_for_a_long_pause_is_left_alone(eso):
    eso.always["sync"] = Reply(503, headers={"Retry-After": "7200"})
    assert "failed (the server asks us" in list_sources([HARPS]).problems[0]
    assert len(eso.requests) == 1


def test_a_server_that_repeats_a_page_does_not_hold_the_run_for_ever(eso):
    eso.add(1)
    list_sources([HARPS])
    eso.always["sync"] = eso.answer(eso.requests[0])
    assert "came twice" in list_sources([HARPS]).problems[0]


@pytest.mark.parametrize(
    "fault",
    [
        Reply(0),
        Reply(429),
        Reply(500, b"<html>Oops</html>"),
        Reply(body=b"<html><body>Maintenance</body></html>"),
        Reply(body=b""),
        Reply(body=votable(status("OK") + "<TABLE>"), cut=150),
        Reply(body=votable(status("OK") + "<TABLE>"), cut=150, has_length=False),
    ],
)
def test_a_query_is_repeated_after_a_fault(eso, fault):
    eso.add(1)
    eso.faults["sync"] = [fault, fault]
    listing = list_sources([HARPS])
    assert ([file.source for file in listing.files], listing.problems) == ([source(1)], [])
    assert eso.jobs == {}


@pytest.mark.parametrize("has_length", [True, False])
def test_a_table_that_is_cut_is_not_taken_for_a_short_one(eso, has_length):
    eso.add(1)
    list_sources([HARPS])
    body = eso.answer(eso.requests[0]).body
    eso.faults["sync"] = [Reply(body=body, cut=body.index(b"<TR>"), has_length=has_length)]
    assert len(list_sources([HARPS]).files) == 1


@pytest.mark.parametrize(
    "fault",
    [
        Reply(504),
        Reply(400, votable(status("ERROR", "Time out"))),
        Reply(body=votable(status("OK") + "<TABLE/>" + status("ERROR", "Time out"))),
        Reply(delay=6),
    ],
)
def test_a_query_that_runs_out_of_time_becomes_a_job(eso, monkeypatch, fault):
    monkeypatch.setattr(connection, "READ_SECONDS", 3.0)
    eso.add(1)
    eso.always["sync"] = fault
    assert [file.source for file in list_sources([HARPS]).files] == [source(1)]
    states = {(job["EXECUTIONDURATION"], job["PHASE"]) for job in eso.jobs.values()}
    assert states == {("3600", "DELETED")}


def test_many_ids_with_a_filter_are_asked_for_in_parts(eso, monkeypatch):
    monkeypatch.setattr(search, "IDS_PER_QUERY", 2)
    for number in range(6):
        eso.add(number, snr=10 if number == 2 else 100)
    listing = list_sources([f"eso:snr=50&id={','.join(map(dp_id, range(5)))}"])
    assert [file.source for file in listing.files] == [*map(source, (0, 1, 3, 4))]
    assert max(query.count("ADP") for query in eso.queries) == 3  # two, and the page's start


def test_a_query_carries_no_token(eso, monkeypatch):
    monkeypatch.setenv("ESO_TOKEN", TOKEN)
    list_sources([HARPS])
    assert {request.authorization for request in eso.requests} == {None}


@pytest.mark.parametrize(
    ("variable", "value"),
    [("ESO_TOKEN", "secret\nHost: x"), ("ESO_TAP_URL", "secret"), ("ESO_FILE_URL", "{}?secret")],
)
def test_a_wrong_variable_is_named_and_not_shown(eso, monkeypatch, variable, value):
    monkeypatch.setenv(variable, value.format(eso.url))
    with pytest.raises(UsageError, match=variable) as error:
        list_sources([HARPS])
    assert "secret" not in str(error.value)


@pytest.fixture
def recorded(test_data, eso):
    def recorded(name):
        content = (test_data / "eso/responses" / name).read_bytes()
        return content.replace(b"https://archive.eso.org", eso.url.encode())

    return recorded


def test_a_recorded_table_is_read(eso, recorded):
    table = recorded("tap_sync_obscore.xml").replace(b'name="obs_id"', b'name="dp_id"')
    table = table.replace(b'name="instrument_name"', b'name="obs_release_date"')
    eso.always["sync"] = Reply(body=table)
    page = tap.ObsCore(eso.environment["ESO_TAP_URL"]).page("1 = 1")
    assert [product[:2] for product in page] == [("962640", "28Tau")] * 3 + [
        ("962645", "28Tau")
    ] * 2


def test_recorded_errors_reach_the_user(eso, recorded):
    eso.always["sync"] = Reply(400, recorded("tap_sync_error_400.xml").replace(b"\n", b"\r\n"))
    eso.always["job2"] = Reply(body=recorded("tap_async_job_error.xml"))
    [problem] = list_sources([HARPS]).problems
    assert 'Encountered "SELEC"' in problem
    assert 'Unknown column "nosuchcolumn"' in problem


def test_a_recorded_job_leads_to_its_result(eso, recorded):
    eso.add(1)
    url = eso.environment["ESO_TAP_URL"]
    page = tap.ObsCore(url).page("1 = 1")
    eso.always["result"] = eso.answer(eso.requests[0])
    eso.always["sync"] = Reply(504)
    eso.always["job4"] = Reply(body=recorded("tap_async_job_completed.xml"))
    assert tap.ObsCore(url).page("1 = 1") == page
    assert any("1af8314d" in request.path for request in eso.requests)
