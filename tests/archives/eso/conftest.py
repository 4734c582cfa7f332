import pytest

from survey_scorer.archives.eso import connection
from tests.archives.eso.stand_in import StandIn


@pytest.fixture(autouse=True)
def eso(monkeypatch, tmp_path):
    """Every address points at the stand-in, in every test of this folder."""
    with StandIn() as stand_in:
        for variable, url in stand_in.environment.items():
            monkeypatch.setenv(variable, url)
        monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
        monkeypatch.setenv("no_proxy", "*")
        monkeypatch.delenv("ESO_TOKEN", raising=False)
        monkeypatch.setattr(connection, "FIRST_PAUSE_SECONDS", 0.001)
        yield stand_in


@pytest.fixture(scope="session")
def hasty_client(client):
    """The shared cluster, with its pauses shortened too."""
    client.run(exec, f"import {connection.__name__} as c; c.FIRST_PAUSE_SECONDS = 0.001", {})
    return client
