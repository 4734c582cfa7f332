from pathlib import Path

import pandas as pd
import pytest
from typer.testing import CliRunner

from survey_scorer.cli import app
from survey_scorer.errors import UsageError
from survey_scorer.results.published import read_scores
from survey_scorer.spectra.grid import Grid
from survey_scorer.spectra.preprocessing import Preprocessing
from survey_scorer.targets.explanation import explain_star
from tests.bundles import write_depth_bundle

EXAMPLES = Path(__file__).parents[2] / "examples"
NAME = "../$x^{$ <b>"


def explain(*arguments):
    result = CliRunner().invoke(app, ["explain", *map(str, arguments)])
    if result.exception:
        raise result.exception
    return result.output


@pytest.fixture
def out(nightly, archive, tmp_path):
    """A run of one oddly named star, by a model that sees the Na D lines."""
    around_sodium = Preprocessing(grid=Grid(start=5860, step=0.03, pixels=3000), bins=3)
    write_depth_bundle(tmp_path / "model", preprocessing=around_sodium)
    pd.DataFrame({"path": ["0.fits"], "star": [NAME]}).to_csv(archive / "list.csv", index=False)
    nightly(archive / "list.csv", model=tmp_path / "model")
    return tmp_path / "out"


def test_the_strongest_lines_are_named_and_drawn_inside_the_runs_folder(out):
    rows = explain(out, NAME, "--top", "2").splitlines()[-5:]
    assert {row.split("Na D ")[1].strip() for row in rows[:2]} == {"5889.95", "5895.92"}
    assert (out / "explain/x_b.png").read_bytes().startswith(b"\x89PNG")


def test_a_users_lines_label_the_figure_as_text(out, tmp_path):
    (tmp_path / "lines.csv").write_text("species,wave\n<script>,5891.583\n")
    options = "--lines", tmp_path / "lines.csv", "--medium", "vacuum", "--out", tmp_path / "a.svg"
    assert "<script> 5889.95" in explain(out, NAME, *options)
    drawing = (tmp_path / "a.svg").read_text()
    assert "&lt;script&gt; 5889.95" in drawing
    assert "<script" not in drawing


def test_the_votes_explained_are_those_that_the_run_published(out):
    assert explain_star(out, NAME).votes == pytest.approx(read_scores(out)["votes"][0], abs=1e-6)


def test_the_starters_effects_part_a_star_from_a_twin_in_the_other_half(nightly, tmp_path):
    nightly(EXAMPLES, model=None)
    rich, poor = (explain_star(tmp_path / "out", star) for star in ("HD 75732", "HD 10700"))
    assert rich.windows["effect"].sum() > 0.2
    assert poor.windows["effect"].sum() < -0.2
    assert "twin" in rich.against
    assert (rich.features["line"].head(12) != "").sum() >= 9
    printed = explain(tmp_path / "out", "hd75732", "--continuum")
    assert "dex of [Fe/H]" in printed
    assert "against the continuum" in printed
    assert "no usable velocities" in printed


def test_a_wrong_suffix_is_refused_before_any_work(tmp_path):
    with pytest.raises(UsageError, match=r"end it in \.png"):
        explain(tmp_path, "HD 1", "--out", "why.doc")
