"""Large files on a disk, which are read in parts, and the threads that read them."""

import io
import os
import threading
from types import SimpleNamespace

import numpy as np
import pytest

from survey_scorer.archives import disk
from survey_scorer.archives.deadlines import returns_within
from survey_scorer.archives.fetching import Fetcher
from survey_scorer.archives.listing import locate
from survey_scorer.errors import FetchError, NotAvailableError, UnusableSpectrumError
from survey_scorer.spectra.content import MAX_BYTES, Ranges
from survey_scorer.spectra.reading import read_exposure
from tests.files import settle, table_bytes

WAVE = 4000 + 0.01 * np.arange(200_000)
FLUX = np.random.default_rng(0).normal(100, 1, WAVE.size)


@pytest.fixture
def path(tmp_path):
    (tmp_path / "a.fits").write_bytes(table_bytes({"WAVE": WAVE, "SKY": FLUX / 2, "FLUX": FLUX}))
    return tmp_path / "a.fits"


def opened(path):
    return Fetcher().read(locate(str(path)), lambda content: content, limit=MAX_BYTES)


def test_a_column_that_is_not_needed_is_not_read(path):
    content, sizes = opened(path), []

    def fetch(start, end):
        sizes.append(end - start)
        return content[start:end]

    assert isinstance(content, Ranges)
    np.testing.assert_array_equal(read_exposure(Ranges(len(content), fetch)).flux, FLUX)
    assert sum(sizes) < 0.7 * len(content)


@pytest.mark.parametrize(
    "change", [lambda path: os.truncate(path, 9000), lambda path: os.utime(path, (1, 1))]
)
def test_a_file_that_is_cut_or_changed_while_it_is_read_is_deferred(path, change):
    content = opened(path)
    change(path)
    with pytest.raises(NotAvailableError, match="still being copied"):
        read_exposure(content)


def test_a_file_is_closed_once_it_has_been_read_or_refused(path, monkeypatch):
    streams = []

    class Watched(io.FileIO):
        def __init__(self, name):
            super().__init__(name)
            streams.append(self)

    monkeypatch.setattr(disk, "io", SimpleNamespace(FileIO=Watched))
    Fetcher().read(locate(str(path)), read_exposure, limit=MAX_BYTES)
    os.truncate(path, 3_000_000)
    with pytest.raises(UnusableSpectrumError, match="cut short") as kept:
        Fetcher().read(locate(str(settle(path))), read_exposure, limit=MAX_BYTES)
    assert [stream.closed for stream in streams] == [True, True]
    del kept  # only now, since its traceback is what could have kept the file open


def test_a_folder_is_named_as_one(tmp_path):
    with pytest.raises(FetchError, match="a folder"):
        opened(tmp_path)


def test_a_thread_is_used_again_unless_it_hangs():
    threads, released = [], threading.Event()

    def note():
        threads.append(threading.current_thread())

    assert returns_within(30, note)
    assert returns_within(30, note)
    assert not returns_within(0.01, released.wait)
    assert returns_within(30, note)
    released.set()
    assert threads[0] is threads[1] is not threads[2]
