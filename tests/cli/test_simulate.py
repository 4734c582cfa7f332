import pandas as pd
import pytest
from typer.testing import CliRunner

from survey_scorer.cli import app
from survey_scorer.errors import UsageError


def simulate(folder, options):
    return CliRunner().invoke(app, ["simulate", str(folder), *options.split()])


def test_simulate_writes_what_it_was_asked_for_and_says_so(tmp_path):
    result = simulate(tmp_path, "--stars 3 --per-star 1 --signal 0 --planted-bin 2 --planted-bin 9")
    assert "3 simulated spectra of 3 stars" in result.output
    assert pd.read_csv(tmp_path / "labels.csv")["host_probability"].tolist() == [0.35] * 3
    assert set(pd.read_csv(tmp_path / "planted_lines.csv")["bin"]) == {2, 9}


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ("--signal 2", "signal"),
        ("--signal nan", "signal"),
        ("--stars 0", "stars"),
        ("--seed -1", "seed"),
        ("--planted-bin 25", "planted_bins"),
        ("--planted-bin 3 --label-by instrument", "instrument decides"),
    ],
)
def test_a_wrong_option_is_named_and_nothing_is_written(tmp_path, options, message):
    error = simulate(tmp_path, options).exception
    assert isinstance(error, UsageError)
    assert message in str(error)
    assert not any(tmp_path.iterdir())
