import socket
import ssl
import subprocess
from pathlib import Path

import pytest

from survey_scorer.results.published import read_scores
from tests.clusters import Cluster, command

IMPATIENT = {"DASK_DISTRIBUTED__COMM__TIMEOUTS__CONNECT": "3s"}


@pytest.fixture(scope="module")
def identity(certify):
    return certify()


@pytest.fixture(scope="module")
def cluster(identity, tmp_path_factory):
    with Cluster(tmp_path_factory.mktemp("cluster"), env=identity, protocol="tls") as cluster:
        cluster.add_worker()
        yield cluster


@pytest.fixture
def run(cluster, archive, depth_model, tmp_path):
    def run(env, address=cluster.address):
        options = "--out", tmp_path / "out", "--model", depth_model, "--scheduler", address
        return command("run", archive, *options, env=env)

    return run


def certificate(identity):
    return Path(identity["DASK_CONFIG"], "certificate.pem")


def test_the_key_is_private_and_never_overwritten(identity, root):
    key = Path(identity["DASK_CONFIG"], "key.pem")
    content = key.read_bytes()
    assert subprocess.call([root / "deploy/certificates.sh", key.parent]) == 1
    assert key.read_bytes() == content
    assert key.stat().st_mode & 0o077 == 0


def test_a_client_with_the_certificate_gets_its_spectra_scored(run, identity, tmp_path):
    status, output = run(identity)
    assert status == 0, output
    assert list(read_scores(tmp_path / "out")["status"]) == ["scored"] * 4


def test_a_client_without_a_certificate_is_told_how_to_get_one(run):
    status, output = run({})
    assert status == 2
    assert "needs a certificate" in output
    assert "DASK_CONFIG" in output


def test_the_scheduler_hangs_up_on_a_connection_without_a_certificate(cluster, identity):
    def greeting(context):
        context.check_hostname = False
        address = "127.0.0.1", int(cluster.address.rpartition(":")[2])
        with context.wrap_socket(socket.create_connection(address, timeout=60)) as connection:
            try:
                return connection.recv(1)
            except (ssl.SSLError, ConnectionResetError):
                return b""

    context = ssl.create_default_context(cafile=certificate(identity))
    assert not greeting(context)
    context.load_cert_chain(certificate(identity), certificate(identity).with_name("key.pem"))
    assert greeting(context)


@pytest.mark.integration
@pytest.mark.parametrize("protocol", ["tls", "tcp"])
def test_a_client_with_another_certificate_or_no_tls_is_refused(
    protocol, run, cluster, identity, certify, tmp_path
):
    trusting = {"DASK_DISTRIBUTED__COMM__TLS__CA_FILE": str(certificate(identity))}
    env = certify() | trusting if protocol == "tls" else {}
    status, output = run(env | IMPATIENT, cluster.address.replace("tls", protocol))
    assert status == 1
    assert "its certificate" in output
    assert not (tmp_path / "out/scores.parquet").exists()
