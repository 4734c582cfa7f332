import json
import shutil

import pytest

from survey_scorer.errors import UsageError
from survey_scorer.model.bundle import load_bundle
from survey_scorer.model.manifest import Calibration, OccurrenceLaw
from tests.bundles import write_depth_bundle


def test_the_id_follows_weights_and_manifest_but_not_the_folder(tmp_path, depth_model):
    shutil.copytree(depth_model, tmp_path / "copy")
    original = load_bundle(depth_model).model_id
    assert load_bundle(tmp_path / "copy").model_id == original
    assert write_depth_bundle(tmp_path / "weights", gain=3).model_id != original
    assert write_depth_bundle(tmp_path / "scale", score=Calibration(slope=2)).model_id != original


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
        (edit_manifest(format_version=2), "later survey-scorer"),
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


def test_calibration_scales_the_odds():
    assert Calibration(slope=2)([0.5, 0.75]) == pytest.approx([0.5, 0.9])


def test_a_model_without_a_claim_to_real_stars_says_so(tmp_path):
    assert write_depth_bundle(tmp_path / "a", trained_on="real").manifest.caveats == []
    caveats = write_depth_bundle(tmp_path, trained_on="simulated", has_skill=False).manifest.caveats
    assert "simulated" in caveats[0]
    assert "no skill" in caveats[1]
