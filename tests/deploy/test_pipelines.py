import shutil
from pathlib import Path

import pytest

from survey_scorer.runs.pipeline import run
from survey_scorer.runs.settings import RunSettings
from tests.files import write_star

PIPELINES = Path(__file__).parents[2] / "pipelines"


@pytest.mark.parametrize("config", sorted(PIPELINES.glob("*.toml")), ids=lambda path: path.stem)
def test_a_configuration_loads_also_with_its_suggestions_uncommented(config, tmp_path):
    lines = config.read_text().splitlines()
    keys = tuple(f"# {key} = " for key in RunSettings.model_fields)
    suggested = [line.removeprefix("# ") if line.startswith(keys) else line for line in lines]
    (tmp_path / config.name).write_text("\n".join(suggested))
    assert RunSettings.load(config).sources
    assert RunSettings.load(tmp_path / config.name).sources


def test_the_night_after_a_backfill_reads_only_what_is_new(archive, depth_model, client, tmp_path):
    pipelines = shutil.copytree(PIPELINES, tmp_path / "pipelines")
    spectra = shutil.copytree(archive, tmp_path / "examples")
    backfill = run(config=pipelines / "backfill.toml", model=depth_model, client=client)
    write_star(spectra / "new.fits", 4)
    night = run(config=pipelines / "nightly-folder.toml", model=depth_model, client=client)
    assert (backfill.read, night.read, night.counts) == (4, 1, {"scored": 5})
    assert (tmp_path / "results/survey/candidates.parquet").exists()
