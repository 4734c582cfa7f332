"""The manifests against their schemas, and their commands as plain processes on loopback."""

import contextlib
import os
import subprocess
import sys
from pathlib import Path

import psutil
import pytest
import yaml

from survey_scorer.results.published import read_scores
from tests.clusters import command, free_port, kill_group, wait_until
from tests.results.test_s3 import s3  # noqa: F401

pytestmark = pytest.mark.integration

KUBERNETES = "1.34"
#: `make integration` unpacks dask-kubernetes here.
OPERATOR = Path(sys.prefix, "operator/dask_kubernetes/operator")
#: Stands in for a pod's address on the network, as opposed to 127.0.0.1.
POD = "127.0.0.2"


@pytest.fixture(scope="module")
def manifests(root):
    files = (root / "deploy/kubernetes").iterdir()
    return {file.stem: yaml.safe_load(file.read_text()) for file in files}


@pytest.fixture(scope="module")
def pods(manifests):
    return {
        "scheduler": manifests["cluster"]["spec"]["scheduler"]["spec"],
        "cpu": manifests["cluster"]["spec"]["worker"]["spec"],
        "gpu": manifests["gpu-workers"]["spec"]["worker"]["spec"],
        "run": manifests["nightly"]["spec"]["jobTemplate"]["spec"]["template"]["spec"],
    }


@pytest.mark.parametrize("name", ["cluster", "gpu-workers"])
def test_the_operators_schema_accepts_a_resource(name, manifests):
    import jsonschema

    definitions = OPERATOR / "deployment/helm/dask-kubernetes-operator/crds"
    kind = manifests[name]["kind"].lower()
    (version,) = yaml.safe_load((definitions / f"{kind}.yaml").read_text())["spec"]["versions"]
    jsonschema.Draft4Validator(version["schema"]["openAPIV3Schema"]).validate(manifests[name])


def test_kubernetes_knows_every_field(manifests, pods):
    from kubernetes_validate import validate

    specs = [("Pod", pod) for pod in pods.values()]
    specs.append(("Service", manifests["cluster"]["spec"]["scheduler"]["service"]))
    resources = [{"apiVersion": "v1", "kind": kind, "spec": spec} for kind, spec in specs]
    for resource in [manifests["nightly"], *resources]:
        assert validate(resource, KUBERNETES, strict=True) == KUBERNETES


def test_the_pods_commands_score_a_bucket_and_open_only_tls_ports(
    pods, s3, root, certify, archive, depth_model, tmp_path  # noqa: F811
):  # fmt: skip
    s3.mkdir("example-spectra")
    s3.mkdir("example-results")
    s3.put(str(archive), "example-spectra/harps", recursive=True)
    identity, port, log = certify(), str(free_port()), tmp_path / "log"
    env = (
        os.environ | identity | {"DASK_SCHEDULER_ADDRESS": f"tcp://{POD}:{port}"}
    )  # the operator's

    def words(name):
        (container,) = pods[name]["containers"]
        text = "\n".join(container["command"] + container["args"])
        for there, here in {
            "8786": port,
            "survey-scorer-scheduler": POD,
            "$(DASK_WORKER_NAME)": name,
            "/etc/survey-scorer/nightly.toml": str(root / "pipelines/nightly-bucket.toml"),
        }.items():
            text = text.replace(there, here)
        return text.splitlines()

    with contextlib.ExitStack() as stack, log.open("w") as output:
        processes = []
        for name in ("scheduler", "cpu", "gpu"):
            process = subprocess.Popen(
                [sys.executable, "-m", *words(name), "--host", POD],
                env=env, cwd=tmp_path, stderr=output, start_new_session=True,
            )  # fmt: skip
            stack.callback(kill_group, process)
            processes.append(psutil.Process(process.pid))
        wait_until(lambda: log.read_text().count("Registered to:") == 2, 90)
        status, printed = command(*words("run")[1:], "--model", depth_model, env=identity)
        processes += [child for process in processes for child in process.children()]
        listening = {
            c.laddr for p in processes for c in p.net_connections() if c.status == "LISTEN"
        }
    assert status == 0, printed
    assert list(read_scores("s3://example-results/survey")["status"]) == ["scored"] * 4
    exposed = [f"tls://{host}:{port}" for host, port in listening if host != "127.0.0.1"]
    assert len(exposed) == 5  # the scheduler, two nannies and two workers
    assert all(address in log.read_text() for address in exposed)
