import os
from pathlib import Path

import pytest
from astropy.utils import data, iers
from hypothesis import settings

data.conf.allow_internet = False
iers.conf.auto_download = False
os.environ["AWS_EC2_METADATA_DISABLED"] = "true"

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
    from distributed import Client, LocalCluster

    with (
        LocalCluster(
            n_workers=2, threads_per_worker=1, host="127.0.0.1", dashboard_address=None
        ) as cluster,
        Client(cluster, set_as_default=False) as client,
    ):
        yield client


@pytest.fixture(scope="session")
def depth_model(tmp_path_factory):
    """The folder of a bundle on the paper's grid that needs no training."""
    from tests.bundles import write_depth_bundle

    folder = tmp_path_factory.mktemp("depth")
    write_depth_bundle(folder)
    return folder
