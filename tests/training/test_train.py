import json
import os
import signal
import subprocess
import sys
import time

import numpy as np
import pandas as pd
import pytest

from survey_scorer.errors import SurveyScorerError, UsageError
from survey_scorer.labels.splits import make_splits
from survey_scorer.model.bundle import load_bundle
from survey_scorer.results.published import read_scores
from survey_scorer.runs.pipeline import run
from survey_scorer.simulation import Population, simulate
from survey_scorer.training.comparisons import instrument_control
from survey_scorer.training.train import train
from tests.clusters import Cluster

RECIPE = """
[preprocessing]
grid = { start = 5400, step = 0.03, pixels = 4000 }
bins = 2
[voter]
learning_rate = 0.01
[autoencoder]
epochs = 2
[pretrained_voter]
epochs = 2
"""


@pytest.fixture(scope="module")
def sim(tmp_path_factory):
    folder = tmp_path_factory.mktemp("sim")
    simulate(folder, Population(stars=40, per_star=1, unlabelled=10, host_fraction=0.5))
    (folder / "recipe.toml").write_text(RECIPE)
    return folder


@pytest.fixture(scope="module")
def training(sim, client):
    def training(out, labels=sim / "labels.csv", **options):
        shared = {"recipe": sim / "recipe.toml", "store": sim / "store", "client": client}
        return train(labels, out, **shared | options)

    return training


@pytest.fixture(scope="module")
def trained(sim, training):
    return training(sim / "model")


def test_a_bundle_whose_voters_may_abstain_gives_each_spectrum_an_error(sim, training, client):
    (sim / "abstain.toml").write_text("abstain = true\ncontrols = false\n" + RECIPE)
    training(sim / "abstaining", recipe=sim / "abstain.toml")
    run(sim / "spectra", sim / "abstained", model=sim / "abstaining", client=client)
    assert (read_scores(sim / "abstained")["feh_error"] > 0).all()


def test_a_run_gives_the_test_stars_the_scores_that_were_reported(sim, trained, client, tmp_path):
    assessment = trained.assessment
    sources = assessment.rows["source"][assessment.splits.test].tolist()
    run(sources, tmp_path, model=sim / "model", client=client)
    scores = read_scores(tmp_path).set_index("source").loc[sources]
    np.testing.assert_allclose(scores["score"], assessment.score[assessment.splits.test], atol=1e-3)
    assert scores["feh"].notna().all()


def test_the_bundle_says_what_it_was_trained_on_and_how_it_did(sim, trained):
    manifest, assessment = load_bundle(sim / "model").manifest, trained.assessment
    assert (manifest.trained_on, manifest.has_skill) == ("simulated", True)
    trained_on = assessment.rows["star"][~assessment.splits.test]
    assert {star.name for star in manifest.training_stars} == set(trained_on)
    metrics = json.loads((sim / "model/metrics.json").read_text())
    assert metrics["split"] == "star"
    assert metrics["test"]["roc_auc"] > 0.7
    assert {"svm", "random_forest", "feh", "name_lookup"} <= metrics["test"]["controls"].keys()
    assert [int(p.stem) for p in sorted((sim / "model/voters").iterdir())] == list(manifest.voters)
    assert not (sim / "model.training").exists()


def test_a_list_like_the_papers_gets_new_labels_and_the_starter_as_its_control(
    sim, training, client, tmp_path
):
    """The list has no [Fe/H], and calls one host a non-host. The voters learn nothing."""
    truth = pd.read_csv(sim / "labels.csv")
    hosts = truth[truth["host"] == 1]
    listed = truth[["path", "star", "host"]].copy()
    listed.loc[hosts.index[0], "host"] = 0
    listed.to_csv(sim / "bare.csv", index=False)
    planets = pd.DataFrame({"pl_name": hosts["star"] + " b", "hostname": hosts["star"]})
    planets.assign(pl_bmassj=2, pl_bmassjlim=0).to_csv(tmp_path / "planets.csv", index=False)
    (tmp_path / "idle.toml").write_text(
        "controls = false\n" + RECIPE.replace("0.01", "1e-9") + "[meta]\nlearning_rate = 1e-30"
    )
    options = {"recipe": tmp_path / "idle.toml", "planets": tmp_path / "planets.csv"}
    trained = training(tmp_path / "model", sim / "bare.csv", **options)
    record = run(sim / truth["path"][0], tmp_path / "out", model=tmp_path / "model", client=client)

    rows, manifest = trained.assessment.rows, trained.bundle.manifest
    assert rows["host"].tolist() == truth["host"].astype(bool).tolist()
    assert np.corrcoef(rows["feh"], truth["feh"])[0, 1] > 0.9
    assert manifest.parameters == ("feh",)
    assert manifest.shortfall.feh_roc_auc > 0.9 > manifest.shortfall.roc_auc
    card = (tmp_path / "model/README.md").read_text()
    for phrase in (
        "measurably worse than",
        "For 40 spectra that is the starter model's estimate",
        "Now hosts of a giant",
    ):
        assert phrase in card
    assert any("measurably worse than [Fe/H] alone" in caveat for caveat in record.caveats)


def test_metallicity_is_not_learnt_from_the_few_stars_that_the_starter_knows(
    sim, training, tmp_path, monkeypatch
):
    def of_a_few(rows, *_):
        return pd.Series(np.linspace(-0.2, 0.2, 10), rows.index[:10]).reindex(rows.index)

    def fit_stack(matrix, rows, splits, recipe, **_):
        assert (rows["feh"].count(), recipe.targets) == (10, ("teff", "logg"))
        raise SurveyScorerError("no need to train")

    monkeypatch.setattr("survey_scorer.training.gathering.starter_feh", of_a_few)
    monkeypatch.setattr(sys.modules[train.__module__], "fit_stack", fit_stack)
    pd.read_csv(sim / "labels.csv")[["path", "star", "host"]].to_csv(sim / "few.csv", index=False)
    with pytest.raises(SurveyScorerError, match="no need to train"):
        training(tmp_path / "model", sim / "few.csv")


def test_pretraining_leaves_out_the_labelled_stars(sim, training, tmp_path):
    paths = [*sim.glob("unlabelled/*"), *sorted(sim.glob("spectra/*"))[:3]]
    pd.DataFrame({"path": paths}).to_csv(tmp_path / "others.csv", index=False)
    training(tmp_path / "model", ensemble="pretrained", unlabelled=tmp_path / "others.csv")
    card = (tmp_path / "model/README.md").read_text()
    assert "Pretraining on 10 spectra of 10 other stars; 3 spectra of labelled stars" in card
    assert (tmp_path / "model/card/autoencoders.png").exists()


def test_labelled_spectra_alone_cannot_be_pretrained_on(sim, training, tmp_path):
    with pytest.raises(UsageError, match="0 other stars"):
        training(tmp_path / "model", ensemble="pretrained", unlabelled=sim / "spectra")


def test_a_missing_file_stops_the_training(sim, training, tmp_path):
    labels = pd.read_csv(sim / "labels.csv")
    labels.loc[0, "path"] = "lost.fits"
    labels.to_csv(sim / "lost.csv", index=False)
    with pytest.raises(SurveyScorerError, match=r"1 of the labelled spectra.*lost\.fits"):
        training(tmp_path / "model", sim / "lost.csv")
    assert not (tmp_path / "model").exists()


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"labels": None}, "give --labels"),
        ({"ensemble": "pretrained"}, "needs --unlabelled"),
        ({"unlabelled": "others"}, "only --ensemble pretrained"),
        ({"split": "random"}, "split"),
        ({"seed": -1}, "--seed"),
        ({"repeats": -1}, "--repeats"),
        ({"workers": 1, "scheduler": "tcp://127.0.0.1:1"}, "not both"),
    ],
)
def test_wrong_arguments_are_refused_before_any_work(training, tmp_path, options, message):
    with pytest.raises(UsageError, match=message):
        training(tmp_path / "model", **options)
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize(("hosts", "message"), [(0, "one class only"), (3, "too few stars")])
def test_too_few_hosts_are_refused_before_a_file_is_read(training, tmp_path, hosts, message):
    rows = [(f"{n}.fits", f"HD {n + 1}", int(n < hosts)) for n in range(30)]
    pd.DataFrame(rows, columns=["path", "star", "host"]).to_csv(tmp_path / "t.csv", index=False)
    with pytest.raises(UsageError, match=message):
        training(tmp_path / "model", tmp_path / "t.csv")


@pytest.mark.parametrize("folder", ["model", "model.training"])
def test_a_folder_with_a_users_files_is_left_alone(training, tmp_path, folder):
    (tmp_path / folder).mkdir()
    (tmp_path / folder / "notes.txt").write_text("mine")
    with pytest.raises(UsageError, match=folder):
        training(tmp_path / "model")
    assert (tmp_path / folder / "notes.txt").read_text() == "mine"


def test_a_control_shows_labels_that_follow_the_instrument():
    host = np.arange(40) < 15
    rows = pd.DataFrame({"group": range(40), "host": host})
    rows["instrument"] = np.where(host, "FEROS", "HARPS")
    score = instrument_control(rows, make_splits(rows))["instrument_alone"]
    assert score[host].min() > 0.9 > 0.1 > score[~host].max()


@pytest.mark.integration
def test_repeats_cross_validate_over_every_star(training, tmp_path):
    measured = training(tmp_path / "model", repeats=1).assessment.metrics["cross_validation"]
    assert (measured["n_stars"], measured["folds"]) == (40, 5)
    assert measured["roc_auc"] > 0.7


@pytest.mark.integration
def test_a_cluster_of_ones_own_trains_the_same_model(sim, trained, training, tmp_path):
    with Cluster(tmp_path / "cluster") as cluster:
        cluster.add_worker()
        training(tmp_path / "model", client=None, scheduler=cluster.address)
    assert (tmp_path / "model/metrics.json").read_text() == (sim / "model/metrics.json").read_text()


@pytest.mark.integration
def test_the_command_resumes_after_a_kill_and_ends_with_the_same_scores(sim, trained, tmp_path):
    command = [
        *(sys.executable, "-m", "survey_scorer", "train", "--labels", sim / "labels.csv"),
        *("--recipe", sim / "recipe.toml", "--out", tmp_path / "model", "--workers", "1"),
    ]
    with subprocess.Popen(command, start_new_session=True) as process:
        while process.poll() is None and not list(tmp_path.glob("*/voters-*/??.npz")):
            time.sleep(0.02)
        os.killpg(process.pid, signal.SIGKILL)
    assert not (tmp_path / "model").exists()
    resumed = subprocess.run(command, capture_output=True, text=True, check=True)
    assert "TensorFlow sees no GPU on 1 worker" in resumed.stderr
    assert resumed.stderr.count("This training will take another") == 1
    assert "of 2 voters are trained already" in resumed.stderr
    assert "Trained on simulated spectra" in resumed.stdout
    assert (tmp_path / "model/metrics.json").read_text() == (sim / "model/metrics.json").read_text()
