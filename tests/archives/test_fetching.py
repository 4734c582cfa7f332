import os
import pickle
import threading
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer

import fsspec
import pytest

from survey_scorer.archives import folders
from survey_scorer.archives.fetching import MOST_TIMEOUTS_IN_A_ROW, Fetcher
from survey_scorer.archives.listing import list_sources, locate
from survey_scorer.archives.probes import probe_content
from survey_scorer.errors import FetchError, NotAvailableError, UnusableSpectrumError
from survey_scorer.locations import write_file
from survey_scorer.spectra.content import Ranges


def fetch(file, limit=100):
    return Fetcher().read(file, lambda content: content[:], limit=limit)


def refuse(content):
    raise UnusableSpectrumError("cut short", "it ends early")


@pytest.fixture(params=["", "memory://"], ids=["disk", "url"])
def source(request, tmp_path):
    source = f"{request.param}{tmp_path}/a [1]: é.fits"
    write_file(source, b"content")
    return source


@pytest.mark.parametrize(("limit", "kind"), [(100, bytes), (3, Ranges)])
def test_a_file_over_the_limit_is_fetched_in_ranges(source, limit, kind):
    content = Fetcher().read(locate(source), lambda content: content, limit=limit)
    assert (type(content), content[2:5], content[:]) == (kind, b"nte", b"content")


def test_a_file_that_has_grown_since_the_listing_is_deferred(source):
    file = locate(source)
    write_file(source, b"content and more")
    with pytest.raises(NotAvailableError, match="still being copied"):
        fetch(file, limit=100)


def test_a_file_that_has_vanished_is_deferred_and_one_that_was_never_there_fails(source):
    file = locate(source)
    fs, path = fsspec.url_to_fs(source)
    fs.rm_file(path)
    with pytest.raises(NotAvailableError, match="vanished"):
        fetch(file, limit=100)
    with pytest.raises(FetchError, match="no such file"):
        fetch(locate(source), limit=100)


def test_a_new_file_is_rejected_only_once_it_has_stopped_growing(tmp_path, monkeypatch):
    path = tmp_path / "a.fits"
    path.write_bytes(b"half")
    copier = threading.Timer(0.1, path.write_bytes, [b"half and half"])
    file = locate(str(path))
    copier.start()
    with pytest.raises(NotAvailableError, match="still being copied"):
        Fetcher().read(file, refuse, limit=100)
    copier.join()
    monkeypatch.setattr(folders, "STABLE_SECONDS", 0.1)
    with pytest.raises(UnusableSpectrumError):
        Fetcher().read(locate(str(path)), refuse, limit=100)


@pytest.mark.parametrize("size", [0, 7, 9000, 100_001])
def test_a_probe_of_a_file_equals_that_of_its_content(source, size):
    content = bytes(number % 251 for number in range(size))
    write_file(source, content)
    assert (
        Fetcher().probe(locate(source)) == probe_content(content) != probe_content(b"x" + content)
    )


def test_a_pipe_fails_at_once(tmp_path):
    os.mkfifo(tmp_path / "a.fits")
    with pytest.raises(FetchError, match="a pipe"):
        fetch(locate(str(tmp_path / "a.fits")))


def test_a_server_whose_reads_keep_hanging_is_given_up_and_others_are_not(tmp_path):
    released, tries = threading.Event(), []

    def hang(content):
        tries.append(content)
        released.wait()

    fetcher = Fetcher(timeout=0.2)
    for source in f"memory://server{tmp_path}/a", f"{tmp_path}/b":
        write_file(source, b"content")
    for _ in range(MOST_TIMEOUTS_IN_A_ROW + 5):
        with pytest.raises(FetchError, match="timed out"):
            fetcher.read(locate(f"{tmp_path}/b"), hang, limit=9)
    released.set()
    assert 0 < len(tries) <= MOST_TIMEOUTS_IN_A_ROW
    with pytest.raises(FetchError, match="not tried"):
        fetcher.read(locate(f"{tmp_path}/b"), len, limit=9)
    assert fetcher.read(locate(f"memory://server{tmp_path}/a"), len, limit=9) == 7
    assert fetcher.in_time(locate("eso:id=ADP.2014-09-17T11:21:36.277"), lambda: "tried") == "tried"


def test_what_is_sent_to_workers_holds_no_token(monkeypatch):
    monkeypatch.setenv("ESO_TOKEN", "a.secret.token")
    assert b"secret" not in pickle.dumps(Fetcher())


@pytest.mark.parametrize("path", ["data/", "data/*.fits", "data/a.fits", "list.csv"])
def test_a_web_servers_files_are_listed_and_read(tmp_path, path):
    pytest.importorskip("aiohttp")
    write_file(f"{tmp_path}/data/a.fits", b"\xffcontent")
    write_file(f"{tmp_path}/list.csv", b"path\ndata/a.fits\n")
    handler = partial(SimpleHTTPRequestHandler, directory=tmp_path)
    with ThreadingHTTPServer(("127.0.0.1", 0), handler) as server:
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        url = f"http://127.0.0.1:{server.server_port}"
        try:
            [file] = list_sources([f"{url}/{path}"]).files
            assert file == locate(f"{url}/data/a.fits")
            assert fetch(file, limit=100) == b"\xffcontent"
        finally:
            server.shutdown()
