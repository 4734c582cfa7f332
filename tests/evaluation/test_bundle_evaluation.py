import json
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest

from survey_scorer.errors import UsageError
from survey_scorer.evaluation.bundle_evaluation import evaluate, evaluate_scores
from survey_scorer.labels.reading import read_labels
from survey_scorer.model.bundle import Bundle
from survey_scorer.model.manifest import Manifest, OccurrenceLaw, TrainingStar
from tests.bundles import write_depth_bundle
from tests.files import write_star


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    """Nine stars of rising [Fe/H], whose richest three are hosts, and one file that is missing."""
    folder = tmp_path_factory.mktemp("evaluate")
    rows = [(write_star(folder / f"{n}.fits", n).name, n >= 6, n / 10 - 0.4) for n in range(9)]
    table = pd.DataFrame([*rows, ("absent.fits", True, 0)], columns=["path", "host", "feh"])
    table.to_csv(folder / "labels.csv", index=False)
    return folder


def evaluated(folder, client, *, options=None, **manifest):
    write_depth_bundle(folder / "model", **manifest)
    arguments = folder / "model", folder / "labels.csv"
    return evaluate(*arguments, work=folder / "work", client=client, **options or {})


def test_a_model_of_line_depth_finds_metal_rich_hosts_and_its_opposite_does_not(folder, client):
    result = evaluated(folder, client)
    test = result.metrics["test"]
    assert (test["n_stars"], test["roc_auc"]) == (9, 1)
    assert test["controls"]["feh"]["auc_difference"] == 0
    assert result.sample.dropped["source"].tolist() == [str(folder / "absent.fits")]
    assert evaluated(folder, client, gain=-10).metrics["test"]["roc_auc"] == 0


def test_training_stars_are_left_out_under_any_name_and_counted(folder, client):
    dec = evaluated(folder, client).sample.rows["dec"][8]
    trained = (TrainingStar(name="GJ 1 = hd001000"), TrainingStar(name="HIP 5", ra=9.003, dec=dec))
    result = evaluated(folder, client, training_stars=trained, threshold=0.5)
    assert result.sample.rows.index.tolist() == list(range(1, 8))
    assert "Left out 2 stars that the model was trained on." in result.summary()
    assert "no position for 1 of its training stars" in "".join(result.summary())
    kept = evaluated(folder, client, training_stars=trained, options={"keep_training_stars": True})
    assert kept.metrics["test"]["n_stars"] == 9
    assert "22% of the test spectra are of stars that the model was" in "".join(kept.summary())


def test_a_table_of_training_stars_alone_is_refused(folder, client):
    trained = [TrainingStar(name=f"HD {1000 + n}") for n in range(9)]
    with pytest.raises(UsageError, match="Dropped 9 spectra: its star was trained on"):
        evaluated(folder, client, training_stars=trained)


def test_a_model_of_metallicity_is_tested_on_it_too_and_has_no_threshold(folder):
    law, labels = OccurrenceLaw(feh_error=0.1), read_labels(folder / "labels.csv")[:9]
    manifest = Manifest(
        name="law", meaning="", trained_on="real", preprocessing="default", voters=(0,),
        parameters=("teff", "feh"), score=law,
    )  # fmt: skip
    feh = labels["feh"] + [0.04, 0.05, 0.06] * 3
    scores = pd.DataFrame({"score": law(feh), "feh": feh, "teff": 5700, "quality_flags": [[]] * 9})
    result = evaluate_scores(Bundle("law", manifest, {}), labels, scores)
    expected = {"median": 0.05, "scatter": 0.014826, "n_stars": 9}
    assert result.metrics["parameters"] == {"feh": pytest.approx(expected, abs=1e-6)}
    assert "accuracy" not in result.metrics["test"]
    assert "[Fe/H] minus the table's, over 9 stars: median +0.05 dex" in result.summary()[-1]
    copied = evaluate_scores(Bundle("law", manifest, {}), labels.assign(feh_from="law"), scores)
    assert copied.metrics["parameters"] == {}
    assert "a model's estimate" in copied.summary()[-1]


def test_spectra_that_take_no_rank_are_left_out_and_counted(folder):
    """Three non-hosts are flagged and score low, which would hide that the rest are reversed."""
    labels = read_labels(folder / "labels.csv")[:9]
    manifest = Manifest(
        name="any", meaning="", trained_on="real", preprocessing="default", voters=(0,)
    )
    flags = [["out_of_domain"]] * 3 + [[]] * 6
    scores = pd.DataFrame({"score": np.repeat([0.1, 0.9, 0.5], 3), "quality_flags": flags})
    result = evaluate_scores(Bundle("any", manifest, {}), labels, scores)
    assert (result.metrics["test"]["n_stars"], result.metrics["test"]["roc_auc"]) == (6, 0)
    assert [line for line in result.summary() if "flagged" in line] == [
        "Dropped 3 spectra: flagged (out_of_domain).",
        "Left out 3 stars (0 hosts) with only flagged spectra, which take no rank in a run.",
    ]


def test_the_command_needs_no_training_extra(folder, depth_model):
    program = (
        "import sys; sys.modules.update(dict.fromkeys(['tensorflow', 'keras', 'sklearn', 'onnx']));"
        "from survey_scorer.cli import main; main()"
    )
    options = ["--labels", folder / "labels.csv", "--out", folder / "found.json", "--workers", "1"]
    command = [sys.executable, "-c", program, "evaluate", depth_model, *options]
    result = subprocess.run(command, capture_output=True, text=True, check=False)
    assert "Left out 0 stars that the model was trained on." in result.stdout, result.stderr
    assert json.loads((folder / "found.json").read_text())["test"]["roc_auc"] == 1
