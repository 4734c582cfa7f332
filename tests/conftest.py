import os
from pathlib import Path

import pytest
from astropy.utils import data, iers
from hypothesis import settings

data.conf.allow_internet = False
iers.conf.auto_download = False
os.environ["AWS_EC2_METADATA_DISABLED"] = "true"
# Refused before any socket opens, unless a test names its stand-in.
os.environ.update(dict.fromkeys(("ESO_TAP_URL", "ESO_FILE_URL", "PAPER_LISTS_URL"), "offline"))
os.environ.pop("ESO_TOKEN", None)

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=50, database=None)
settings.load_profile("seeded")


@pytest.fixture(scope="session")
def test_data():
    """The folder of other people's files: real spectra, catalogues and the paper's lists."""
    folder = os.environ.get("SURVEY_SCORER_TEST_DATA")
    if not folder:
        pytest.skip("SURVEY_SCORER_TEST_DATA is not set")
    return Path(folder).resolve()


@pytest.fixture(scope="session")
def client():
    """One small cluster on loopback, shared by the tests."""
    from survey_scorer.runs.cluster import connect

    with connect(workers=2) as client:
        yield client


@pytest.fixture
def client_here():
    """A worker in this process, so that a test can patch what it calls."""
    from distributed import Client

    with Client(
        n_workers=1,
        threads_per_worker=1,
        processes=False,
        protocol="tcp://",
        host="127.0.0.1",
        dashboard_address="127.0.0.1:0",
        set_as_default=False,
    ) as client:
        yield client


@pytest.fixture
def out(tmp_path):
    """Where `nightly` writes."""
    return tmp_path / "out"


@pytest.fixture(scope="session")
def depth_model(tmp_path_factory):
    """The folder of a bundle on the paper's grid that needs no training."""
    from tests.bundles import write_depth_bundle

    folder = tmp_path_factory.mktemp("depth")
    write_depth_bundle(folder)
    return folder


@pytest.fixture
def archive(tmp_path):
    """A folder of four simulated HARPS spectra, 0.fits to 3.fits, of four stars."""
    from tests.files import write_star

    for number in range(4):
        write_star(tmp_path / f"archive/{number}.fits", number)
    return tmp_path / "archive"


@pytest.fixture
def nightly(archive, tmp_path, depth_model, client):
    """Runs `archive` into `tmp_path / "out"` on the shared cluster, unless told otherwise."""
    from survey_scorer.runs.pipeline import run

    def nightly(sources=archive, out=tmp_path / "out", **options):
        return run(sources, out, **{"model": depth_model, "client": client} | options)

    return nightly
