import hashlib
import json
import shutil

import numpy as np
import pytest

from survey_scorer.errors import UsageError
from survey_scorer.model.bundle import load_bundle, seal_bundle
from survey_scorer.model.manifest import Logistic, OccurrenceLaw, PlattScaling
from tests.bundles import write_depth_bundle


def test_the_id_follows_weights_and_manifest_but_not_the_folder(tmp_path, depth_model):
    shutil.copytree(depth_model, tmp_path / "copy")
    original = load_bundle(depth_model).model_id
    assert load_bundle(tmp_path / "copy").model_id == original
    assert write_depth_bundle(tmp_path / "weights", gain=3).model_id != original
    assert write_depth_bundle(tmp_path / "scale", score=PlattScaling(slope=2)).model_id != original


def edit_manifest(**changes):
    def edit(folder):
        path = folder / "manifest.json"
        path.write_text(json.dumps(json.loads(path.read_text()) | changes))

    return edit


@pytest.mark.parametrize(
    ("damage", "message"),
    [
        (lambda folder: (folder / "ensemble.onnx").write_bytes(b"x"), "does not match its hash"),
        (lambda folder: (folder / "ensemble.onnx").unlink(), "is not a bundle"),
        (lambda folder: (folder / "manifest.json").write_text("{"), "is not a manifest"),
        (edit_manifest(format_version=3), "later survey-scorer"),
        (edit_manifest(files={"../secret": "0"}), "files"),
        (edit_manifest(name="../up"), "name"),
        (edit_manifest(voters=[25]), "bins from 0 to 24"),
    ],
)
def test_a_damaged_bundle_is_refused(tmp_path, depth_model, damage, message):
    damage(shutil.copytree(depth_model, tmp_path / "bundle"))
    with pytest.raises(UsageError, match=message):
        load_bundle(tmp_path / "bundle")


def test_occurrence_follows_fischer_and_valenti_and_is_flat_above_half_a_dex():
    occurrence = OccurrenceLaw(feh_error=0.1)([-0.5, 0, 0.5, 0.9])
    assert occurrence == pytest.approx([0.003, 0.03, 0.3, 0.3])


def test_a_logistic_law_has_the_odds_that_it_states_and_is_flat_above_half_a_dex():
    law = OccurrenceLaw(feh_error=0.1, logistic=Logistic(intercept=-1, slope=4))
    share = law([-0.5, 0.25, 0.5, 0.9])
    assert np.log(share / (1 - share)) == pytest.approx([-3, 0, 1, 1])


def test_a_manifest_of_version_1_keeps_its_law_its_limits_and_its_id(tmp_path, depth_model):
    folder = shutil.copytree(depth_model, tmp_path / "bundle")
    values = json.loads((folder / "manifest.json").read_text())
    del values["flag_limits"], values["preprocessing"]["bridge"]
    del values["preprocessing"]["min_coverage"]
    values |= {"format_version": 1, "parameters": ["feh"]}
    values["score"] = {"kind": "occurrence", "feh_error": 0.1}
    (folder / "manifest.json").write_text(json.dumps(values))
    bundle = load_bundle(folder)
    manifest, limits = bundle.manifest, bundle.manifest.flag_limits
    assert manifest.score([0.0]) == pytest.approx([0.03])
    assert (manifest.preprocessing.bridge, manifest.preprocessing.min_coverage) == (0, 0.8)
    assert (limits.snr, limits.coverage, limits.line_width, limits.noise) == (20, 0.99, 1.35, None)
    digest = hashlib.sha256(json.dumps(values, sort_keys=True).encode()).hexdigest()
    assert bundle.model_id.endswith(digest[:12])


def test_calibration_scales_the_odds():
    assert PlattScaling(slope=2)([0.5, 0.75]) == pytest.approx([0.5, 0.9])


def test_a_model_without_a_claim_to_real_stars_says_so(tmp_path):
    assert write_depth_bundle(tmp_path / "a", trained_on="real").manifest.caveats == []
    caveats = write_depth_bundle(tmp_path, trained_on="simulated", has_skill=False).manifest.caveats
    assert "simulated" in caveats[0]
    assert "no skill" in caveats[1]


def test_the_starter_keeps_its_id_when_it_is_sealed_again(tmp_path):
    starter = load_bundle()
    for name, content in starter.files.items():
        (tmp_path / name).write_bytes(content)
    assert seal_bundle(tmp_path, starter.manifest).model_id == starter.model_id
