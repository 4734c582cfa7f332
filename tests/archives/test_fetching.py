import threading
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer

import fsspec
import pytest

from survey_scorer.archives import files
from survey_scorer.archives.fetching import Fetcher, check_settled
from survey_scorer.archives.listing import list_sources, locate
from survey_scorer.errors import NotAvailableError
from survey_scorer.locations import write_file


@pytest.fixture(params=["", "memory://"], ids=["disk", "url"])
def source(request, tmp_path):
    source = f"{request.param}{tmp_path}/a [1]: é.fits"
    write_file(source, b"content")
    return source


@pytest.mark.parametrize(("limit", "content"), [(100, b"content"), (3, b"con")])
def test_a_file_is_read_up_to_the_limit(source, limit, content):
    assert Fetcher().fetch(locate(source), limit=limit) == content


def test_a_file_that_has_grown_since_the_listing_is_deferred(source):
    file = locate(source)
    write_file(source, b"content and more")
    with pytest.raises(NotAvailableError, match="still being copied"):
        Fetcher().fetch(file, limit=100)


def test_a_file_that_has_vanished_is_deferred_and_one_that_was_never_there_fails(source):
    file = locate(source)
    fs, path = fsspec.url_to_fs(source)
    fs.rm_file(path)
    with pytest.raises(NotAvailableError, match="vanished"):
        Fetcher().fetch(file, limit=100)
    with pytest.raises(FileNotFoundError, match="no such file"):
        Fetcher().fetch(locate(source), limit=100)


def test_a_fresh_file_is_watched_before_it_is_blamed(tmp_path, monkeypatch):
    path = tmp_path / "a.fits"
    path.write_bytes(b"half")
    copier = threading.Timer(0.1, path.write_bytes, [b"half and half"])
    file = locate(str(path))
    copier.start()
    with pytest.raises(NotAvailableError, match="still being copied"):
        check_settled(file)
    copier.join()
    monkeypatch.setattr(files, "SETTLE_SECONDS", 0.1)
    check_settled(locate(str(path)))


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
            assert Fetcher().fetch(file, limit=100) == b"\xffcontent"
        finally:
            server.shutdown()
