import re
import shutil
import tomllib
from pathlib import Path

import pytest

from survey_scorer.runs.pipeline import run
from survey_scorer.runs.settings import RunSettings
from tests.files import write_star

PIPELINES = Path(__file__).parents[2] / "pipelines"


@pytest.mark.parametrize("config", sorted(PIPELINES.glob("*.toml")), ids=lambda path: path.stem)
def test_a_configuration_loads_and_each_suggestion_changes_a_setting(config, tmp_path):
    text = config.read_text()
    suggested = re.findall(r"^# (\w+) = ", text, re.MULTILINE)
    (tmp_path / config.name).write_text(re.sub(r"^# (?=\w+ = )", "", text, flags=re.MULTILINE))
    plain, uncommented = RunSettings.load(config), RunSettings.load(tmp_path / config.name)
    assert plain.model_fields_set == set(tomllib.loads(text))
    changed = {key for key in suggested if getattr(uncommented, key) != getattr(plain, key)}
    assert changed == set(suggested)
    assert f"--config pipelines/{config.name}" in text


def test_the_night_after_a_backfill_reads_only_what_is_new(archive, depth_model, client, tmp_path):
    pipelines = shutil.copytree(PIPELINES, tmp_path / "pipelines")
    spectra = shutil.copytree(archive, tmp_path / "examples")
    backfill = run(config=pipelines / "backfill.toml", model=depth_model, client=client)
    write_star(spectra / "new.fits", 4)
    night = run(config=pipelines / "nightly-folder.toml", model=depth_model, client=client)
    assert (backfill.read, night.read, night.counts) == (4, 1, {"scored": 5})
    assert (tmp_path / "results/survey/candidates.parquet").exists()
