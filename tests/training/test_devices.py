"""No GPU is needed: a stand-in answers for TensorFlow."""

import logging

import numpy as np
import pytest
import tensorflow as tf
from distributed import Client, LocalCluster, get_worker

from survey_scorer.errors import SurveyScorerError
from survey_scorer.runs.cluster import GPU
from survey_scorer.training import devices
from survey_scorer.training.checkpoints import Fitted
from survey_scorer.training.devices import Devices, claim_gpus_for_workers, import_on_workers
from survey_scorer.training.tasks import BinTasks


@pytest.fixture(scope="module")
def mixed():
    """Two workers in this process, of which the second has the resource of a GPU."""
    with LocalCluster(
        processes=False, host="127.0.0.1", protocol="tcp://", dashboard_address=None,
        n_workers=1, threads_per_worker=1, scheduler_kwargs={"dashboard_address": "127.0.0.1:0"},
    ) as cluster, Client(cluster, set_as_default=False) as client:  # fmt: skip
        spec = cluster.new_spec
        cluster.worker_spec["gpu"] = spec | {"options": spec["options"] | {"resources": {GPU: 1}}}
        cluster.scale(2)
        client.wait_for_workers(2)
        yield client


@pytest.fixture
def logged(caplog, monkeypatch):
    monkeypatch.setattr(logging.getLogger("survey_scorer"), "propagate", True)
    caplog.set_level("INFO", "survey_scorer")
    return caplog


@pytest.mark.parametrize(
    ("seen", "used", "said"),
    [
        (["A100"], {"gpu"}, "sees A100 on 2 workers. Training on 1 worker with a GPU"),
        ([], {"gpu", 0}, "sees no GPU on 2 workers. Training on every worker"),
    ],
)
def test_networks_go_to_a_gpu_worker_only_if_tensorflow_sees_its_gpu(
    mixed, tmp_path, monkeypatch, logged, seen, used, said
):
    def where():
        return Fitted({"worker": get_worker().name}, [], {}, np.empty(0))

    monkeypatch.setattr(devices, "tensorflow_gpus", lambda: seen)
    fitted = BinTasks(mixed, tmp_path).run("voters", "key", where, [()] * 12)
    assert {each.design["worker"] for each in fitted} == used
    Devices.of(mixed).announce()
    assert said in logged.text
    assert ("train-gpu" in logged.text) == (not seen)


def test_of_two_gpu_workers_the_one_that_sees_nothing_gets_nothing():
    found = Devices({"a": ["A100"], "b": [], "c": []}, marked=["a", "b"])
    assert (found.trainers, found.placement["workers"]) == (1, ["a"])


def test_a_gpu_that_only_the_driver_sees_gets_no_worker_and_a_warning(monkeypatch, logged):
    monkeypatch.setattr(devices, "count_gpus", lambda: 1)
    monkeypatch.setattr(tf.config, "list_physical_devices", lambda kind: [])
    assert claim_gpus_for_workers(warn=True) == 0
    assert "TensorFlow sees none" in logged.text


def test_the_client_leaves_the_gpus_to_the_workers(monkeypatch):
    visible = []
    monkeypatch.setattr(tf.config, "list_physical_devices", lambda kind: ["GPU:0", "GPU:1"])
    monkeypatch.setattr(tf.config.experimental, "get_device_details", lambda gpu: {})
    monkeypatch.setattr(tf.config, "set_visible_devices", lambda *given: visible.append(given))
    assert claim_gpus_for_workers(warn=True) == 2
    assert visible == [([], "GPU")]


def test_a_worker_without_the_extra_is_told_what_it_needs(mixed):
    with pytest.raises(SurveyScorerError, match="with the extra `train`"):
        import_on_workers(mixed, "survey_scorer.absent")
