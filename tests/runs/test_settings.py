from pathlib import Path

import pytest

from survey_scorer.errors import UsageError
from survey_scorer.runs.settings import RunSettings


def test_paths_are_relative_to_the_file_and_options_overrule_it(tmp_path):
    text = 'sources = ["données", "s3://b/p", "eso:instrument=HARPS"]\r\nout = "o"\r\nworkers = 3'
    (tmp_path / "run.toml").write_text(text, encoding="utf-8-sig")
    settings = RunSettings.load(tmp_path / "run.toml", scheduler="tcp://127.0.0.1:1", out=None)
    assert settings.sources == (str(tmp_path / "données"), "s3://b/p", "eso:instrument=HARPS")
    assert (settings.out, settings.workers) == (str(tmp_path / "o"), None)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ('sources = "a"\nout = "o"\nworker = 2', "worker: unknown key"),
        ('sources = "a"', "name one with --out"),
        ('sources = "a"\nout = "o"\nworkers = 0', "workers: .*greater than 0"),
        ('sources = "a"\nout = "o"\nworkers = 2\nscheduler = "s"', "not both"),
        ('sources = "a"\nout = ""', "out: it is empty"),
        ('sources = [" "]\nout = "o"', "sources.0: it is empty"),
        ("sources = a", "not valid"),
    ],
)
def test_a_mistake_is_named(tmp_path, text, message):
    (tmp_path / "run.toml").write_text(text)
    with pytest.raises(UsageError, match=rf"run\.toml.*{message}"):
        RunSettings.load(tmp_path / "run.toml")


def test_starter_and_none_are_words_unless_they_are_given_as_paths(tmp_path):
    (tmp_path / "run.toml").write_text(
        'sources = "a"\nout = "o"\nmodel = "starter"\nplanets = "none"'
    )
    settings = RunSettings.load(tmp_path / "run.toml")
    assert (settings.model, settings.planets) == ("starter", ("none",))
    assert RunSettings.load(tmp_path / "run.toml", model=Path("starter")).model == "./starter"


def test_a_second_table_that_was_taken_for_a_source_is_refused():
    with pytest.raises(UsageError, match="put --velocities before each table"):
        RunSettings.load(None, sources=["spectra", "HD2.rdb"], out="o", velocities=["HD1.rdb"])
