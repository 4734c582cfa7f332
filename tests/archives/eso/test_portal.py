import pickle
import socket
import time
from datetime import UTC, datetime, timedelta
from email.utils import format_datetime
from itertools import pairwise
from unittest.mock import Mock, call

import fsspec
import numpy as np
import pytest

from survey_scorer.archives.eso import connection, portal
from survey_scorer.archives.eso.access import Access
from survey_scorer.errors import (
    ArchiveStoppedError,
    FetchError,
    NotAvailableError,
    UnusableSpectrumError,
    UsageError,
)
from survey_scorer.spectra.reading import read_exposure
from tests.archives.eso.stand_in import TOKEN, Reply, StandIn, dp_id
from tests.files import table_bytes

SPECTRUM = table_bytes({"WAVE": np.linspace(4000, 6800, 5000), "FLUX": np.ones(5000, "f4")})
NO_SPECTRUM = table_bytes({"TIME": np.arange(9.0)})
UNRELEASED = "2999-01-01T00:00:00.000Z"
FAULTS = {
    "dropped": Reply(0),
    "429": Reply(429),
    "500": Reply(500),
    "503": Reply(503, headers={"Retry-After": "soon"}),
    "absurd date": Reply(503, headers={"Retry-After": "Mon, 01 Jan 99999 00:00:00 GMT"}),
    "page": Reply(body=b"<html>Please log in</html>"),
    "empty": Reply(),
    "cut": Reply(body=SPECTRUM, cut=20_000),
    "cut by a proxy": Reply(body=SPECTRUM[: 2880 * 5]),
    "cut in a header": Reply(body=SPECTRUM[:3000]),
    "cut without a length": Reply(body=SPECTRUM, cut=20_000, has_length=False),
    "cut between HDUs": Reply(body=SPECTRUM, cut=2880, has_length=False),
}


def new_portal(keep=None):
    return portal.Portal(Access.from_environment(), keep)


def checked(content):
    """A parser that gives back the bytes of a spectrum, so that a test can compare them."""
    read_exposure(content)
    return content


def fetch(number=1, through=None, limit=10**6, parse=checked):
    return (through or new_portal()).read(dp_id(number), parse, limit=limit)


def test_a_public_file_takes_one_anonymous_request(eso, tmp_path, monkeypatch):
    (tmp_path / "netrc").write_text("default login me password mine\n")
    monkeypatch.setenv("NETRC", str(tmp_path / "netrc"))
    eso.add(1, SPECTRUM)
    assert fetch() == SPECTRUM
    assert [(r.path, r.authorization) for r in eso.requests] == [(f"/file/{dp_id(1)}", None)]


@pytest.mark.parametrize("fault", FAULTS.values(), ids=FAULTS)
def test_a_fault_is_retried_and_fails_if_it_lasts(eso, fault):
    eso.add(1, SPECTRUM)
    eso.faults["file"] = [fault] * (2 * connection.TRIES - 1)
    with pytest.raises(FetchError):
        fetch()
    assert fetch() == SPECTRUM


def test_a_real_product_is_taken_whole_and_never_in_part(eso, test_data):
    content = min((test_data / "spectra/feros_adp").iterdir()).read_bytes()
    eso.add(1, content)
    cuts = (2880, 2880 * 10, 2880 * 500, len(content) - 2880)
    eso.faults["file"] = [Reply(body=content[:cut]) for cut in cuts]
    assert fetch(limit=10**7) == content


def test_a_server_that_stalls_is_given_up(eso, monkeypatch):
    monkeypatch.setattr(connection, "READ_SECONDS", 0.3)
    eso.add(1, SPECTRUM)
    eso.faults["file"] = [Reply(404, delay=3)]
    assert fetch() == SPECTRUM


def test_pauses_double(eso, monkeypatch):
    monkeypatch.setattr(connection, "FIRST_PAUSE_SECONDS", 0.03)
    eso.add(1, SPECTRUM)
    eso.faults["file"] = [Reply(503)] * 4
    fetch()
    pauses = [later.time - earlier.time for earlier, later in pairwise(eso.downloads)]
    assert (np.array(pauses) >= 0.03 * np.array([1, 2, 4, 8])).all()


@pytest.mark.parametrize("as_date", [False, True])
def test_retry_after_is_honoured(eso, as_date):
    start = time.monotonic()
    date = format_datetime(datetime.now(UTC) + timedelta(seconds=2), usegmt=True)
    eso.add(1, SPECTRUM)
    eso.faults["file"] = [Reply(429, headers={"Retry-After": date if as_date else "1"})]
    assert fetch() == SPECTRUM
    assert eso.downloads[1].time - start >= 1


def test_retry_after_on_the_last_try_delays_the_next_file(eso):
    eso.add(1, SPECTRUM), eso.add(2, SPECTRUM)
    eso.faults["file"] = [Reply(503)] * 4 + [Reply(503, headers={"Retry-After": "1"})]
    assert [error.cause for error in failures([1, 2])] == ["HTTP 503"]
    assert eso.downloads[5].time - eso.downloads[4].time >= 1


def test_a_request_to_stay_away_for_long_stops_the_downloads(eso):
    eso.always["file"] = Reply(503, headers={"Retry-After": "7200"})
    worker = new_portal()
    for number in range(3):
        with pytest.raises(ArchiveStoppedError, match="stay away for at least 7,"):
            fetch(number, worker)
    assert len(eso.requests) == 1


def failures(numbers):
    worker, errors = new_portal(), []
    for number in numbers:
        try:
            fetch(number, worker)
        except FetchError as error:
            errors.append(error)
    return errors


def reason():
    """The cause and the detail with which the first product fails."""
    [error] = failures([1])
    return error.cause, error.detail


def test_a_portal_that_is_down_is_soon_left_alone(eso):
    eso.always = dict.fromkeys(("file", "sync"), Reply(503))
    errors = failures(range(1000))
    assert [error.cause for error in errors] == ["HTTP 503"] * 11 + ["downloads stopped"] * 989
    assert "keeps failing (HTTP 503" in errors[-1].detail
    assert len(eso.downloads) == 3 * 5 + 9


def test_a_portal_that_fails_slowly_is_left_alone_sooner(eso, monkeypatch):
    monkeypatch.setattr(portal, "LONGEST_WAIT_SECONDS", 0.1)
    eso.add(0)
    eso.always["file"] = Reply(503, delay=0.03)
    assert [type(error) for error in failures(range(3))] == [ArchiveStoppedError] * 3


def test_scattered_failures_do_not_stop_the_downloads(eso):
    for number in range(30):
        eso.add(number, SPECTRUM if number % 2 else b"<html/>")
    assert [error.cause for error in failures(range(30))] == ["not the file"] * 15


def test_a_refused_connection_is_named(eso, monkeypatch):
    eso.add(1)
    with socket.socket() as deaf:
        deaf.bind(("127.0.0.1", 0))
        monkeypatch.setenv("ESO_FILE_URL", f"http://127.0.0.1:{deaf.getsockname()[1]}/file")
        assert reason() == ("no connection", "to 127.0.0.1")


def test_a_withdrawn_product_is_rejected(eso):
    with pytest.raises(UnusableSpectrumError, match="withdrawn"):
        fetch()
    assert len(eso.downloads) == 1


@pytest.mark.parametrize("fault", [Reply(403), Reply(500), FAULTS["page"]])
def test_an_unlisted_product_with_another_answer_is_deferred(eso, fault):
    eso.always["file"] = fault
    with pytest.raises(NotAvailableError, match="not listed at ESO"):
        fetch()


def test_many_unlisted_products_cost_one_try_each_and_stop_nothing(eso):
    eso.always["file"] = Reply(500)
    worker = new_portal()
    for number in range(20):
        with pytest.raises(NotAvailableError):
            fetch(number, worker)
    assert len(eso.downloads) == 3 * 5 + 17


def test_a_wrong_address_rejects_nothing(eso, monkeypatch):
    eso.add(1, SPECTRUM)
    monkeypatch.setenv("ESO_FILE_URL", f"{eso.url}/wrong")
    assert reason() == ("HTTP 404", f"from {eso.url}/wrong")
    monkeypatch.setenv("ESO_TAP_URL", f"{eso.url}/wrong")
    assert reason() == ("HTTP 404", f"from {eso.url}/wrong")


def test_a_403_is_a_failure_only_for_a_public_file(eso):
    eso.add(1), eso.add(2, obs_release_date=UNRELEASED)
    eso.always["file"] = Reply(403)
    assert reason() == ("HTTP 403", f"from {eso.url}/file")
    with pytest.raises(NotAvailableError, match="proprietary"):
        fetch(2)


def test_a_download_and_a_kept_file_are_each_parsed_once(eso, tmp_path):
    eso.add(1, SPECTRUM)
    for _ in range(2):
        parse = Mock(wraps=read_exposure)
        assert len(fetch(1, new_portal(str(tmp_path)), parse=parse).flux) == 5000
        parse.assert_called_once_with(SPECTRUM)
    assert len(eso.downloads) == 1


def test_each_body_that_arrives_is_parsed_once(eso):
    eso.add(1, SPECTRUM)
    page, part = FAULTS["page"], FAULTS["cut by a proxy"]
    eso.faults["file"] = [page, Reply(503), part]
    parse = Mock(wraps=checked)
    assert fetch(parse=parse) == SPECTRUM
    assert parse.call_args_list == [call(page.body), call(part.body), call(SPECTRUM)]


def test_a_whole_file_that_is_no_spectrum_is_rejected_at_once_and_kept(eso, tmp_path):
    eso.add(1, NO_SPECTRUM)
    parse = Mock(wraps=checked)
    with pytest.raises(UnusableSpectrumError, match="no spectrum"):
        fetch(1, new_portal(str(tmp_path)), parse=parse)
    assert (len(eso.requests), parse.call_count) == (1, 1)
    assert (tmp_path / f"{dp_id(1)}.fits").read_bytes() == NO_SPECTRUM


def test_a_file_that_is_rejected_for_its_size_is_not_asked_for_again(eso):
    eso.add(1, SPECTRUM)
    parse = Mock(side_effect=UnusableSpectrumError("too large", "over the limit"))
    with pytest.raises(UnusableSpectrumError, match="too large"):
        fetch(limit=10_000, parse=parse)
    assert len(eso.requests) == 1


def test_explaining_a_failure_takes_one_query_and_no_job(eso):
    eso.always = {"file": Reply(404), "sync": Reply(504)}
    assert reason()[0] == "HTTP 404"
    assert (len(eso.queries), eso.jobs) == (1, {})


def test_a_loop_of_redirects_is_given_up(eso):
    eso.add(1)
    eso.always["file"] = Reply(302, headers={"Location": f"/file/{dp_id(1)}"})
    assert reason()[0] == "bad reply"
    assert len(eso.downloads) == connection.TRIES * (1 + connection.REDIRECTS)


def test_no_more_than_the_limit_is_taken_or_kept(eso, tmp_path):
    eso.add(1, SPECTRUM * 20)
    assert fetch(1, new_portal(str(tmp_path / "kept")), limit=100_000, parse=len) == 100_000
    assert not (tmp_path / "kept").exists()


def test_a_proprietary_file_is_deferred_without_a_token_and_comes_with_one(eso, monkeypatch):
    eso.add(1, SPECTRUM, obs_release_date=UNRELEASED)
    with pytest.raises(NotAvailableError, match="proprietary"):
        fetch()
    assert len(eso.requests) == 1
    monkeypatch.setenv("ESO_TOKEN", f"Bearer {TOKEN}\n")
    assert fetch() == SPECTRUM


def test_an_expired_token_does_not_block_public_files(eso, monkeypatch):
    eso.add(1, SPECTRUM), eso.add(2, SPECTRUM, obs_release_date=UNRELEASED)
    monkeypatch.setenv("ESO_TOKEN", "stale")
    assert fetch(1) == SPECTRUM
    with pytest.raises(NotAvailableError, match="has expired"):
        fetch(2)


def test_the_token_is_not_in_what_the_workers_are_sent(monkeypatch):
    monkeypatch.setenv("ESO_TOKEN", TOKEN)
    assert TOKEN.encode() not in pickle.dumps(Access.from_environment())


def test_a_workers_token_goes_only_to_the_server_of_its_own_environment(eso, monkeypatch):
    eso.add(1, SPECTRUM)
    from_client = Access.from_environment()
    with StandIn() as other:
        monkeypatch.setenv("ESO_FILE_URL", other.environment["ESO_FILE_URL"])
        monkeypatch.setenv("ESO_TOKEN", TOKEN)
        assert fetch(1, portal.Portal(from_client)) == SPECTRUM
    assert ([request.authorization for request in eso.requests], other.requests) == ([None], [])


def test_a_workers_malformed_token_is_not_shown(eso, monkeypatch):
    eso.add(1, SPECTRUM)
    monkeypatch.setenv("ESO_TOKEN", "secret\nsecret")
    with pytest.raises(UsageError, match="ESO_TOKEN") as error:
        fetch()
    assert "secret" not in str(error.value)


def test_a_redirect_is_followed_and_takes_the_token_only_to_the_same_server(eso, monkeypatch):
    monkeypatch.setenv("ESO_TOKEN", TOKEN)
    with StandIn() as other:
        other.add(3, SPECTRUM)
        eso.always[dp_id(1)] = Reply(302, headers={"Location": f"/file/{dp_id(2)}"})
        eso.always[dp_id(2)] = Reply(302, headers={"Location": f"{other.url}/file/{dp_id(3)}"})
        assert fetch() == SPECTRUM
    assert [request.authorization for request in eso.requests] == [f"Bearer {TOKEN}"] * 2
    assert [request.authorization for request in other.requests] == [None]


@pytest.mark.parametrize("fault", [Reply(0), Reply(500, TOKEN.encode())])
def test_a_secret_in_a_redirect_or_a_reply_is_not_in_the_reason_or_the_log(eso, caplog, fault):
    caplog.set_level("INFO")
    eso.add(1)
    eso.always = {"file": Reply(302, headers={"Location": f"/gate?key={TOKEN}"}), "gate": fault}
    assert TOKEN not in str(reason()) + caplog.text


@pytest.mark.parametrize("on_disk", [True, False])
def test_a_kept_file_has_the_archives_name_and_is_not_fetched_again(eso, tmp_path, on_disk):
    keep = f"{tmp_path}/kept" if on_disk else f"memory://{tmp_path.name}/kept"
    fs, folder = fsspec.url_to_fs(keep)
    eso.add(1, SPECTRUM)
    assert fetch(1, new_portal(keep)) == fetch(1, new_portal(keep)) == SPECTRUM
    assert fs.find(folder.rpartition("/")[0]) == [f"{folder}/{dp_id(1)}.fits"]
    assert len(eso.downloads) == 1

    fs.pipe_file(f"{folder}/{dp_id(1)}.fits", SPECTRUM[:9000])
    assert fetch(1, new_portal(keep)) == fs.cat_file(f"{folder}/{dp_id(1)}.fits") == SPECTRUM


def test_downloads_stop_if_they_cannot_be_kept(eso, tmp_path):
    (tmp_path / "file").touch()
    eso.add(1, SPECTRUM)
    with pytest.raises(ArchiveStoppedError, match="cannot keep files in"):
        fetch(1, new_portal(f"{tmp_path}/file/kept"))
