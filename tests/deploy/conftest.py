import subprocess
from pathlib import Path

import pytest


@pytest.fixture(scope="session")
def root():
    return Path(__file__).parents[2]


@pytest.fixture(scope="session")
def certify(root, tmp_path_factory):
    """Makes a new certificate, and returns the environment in which Dask uses it."""

    def certify():
        folder = tmp_path_factory.mktemp("tls") / "a user's folder"
        subprocess.run([root / "deploy/certificates.sh", folder], check=True)
        return {"DASK_CONFIG": str(folder)}

    return certify
