from typer.testing import CliRunner

from survey_scorer.cli import app
from tests.targets.lists import observers_list
from tests.targets.surveys import publish, spectrum


def test_the_report_goes_where_it_is_asked_to(tmp_path):
    out, page = publish(tmp_path / "out", [spectrum()]), tmp_path / "www/tonight.html"
    result = CliRunner().invoke(app, ["report", str(out), "--out", str(page), "--top", "0"])
    assert str(page) in result.output
    assert "The best stars" not in page.read_text(encoding="utf-8")
    assert not (out / "report.html").exists()


def test_the_report_takes_the_filters_of_candidates(tmp_path):
    out = observers_list(tmp_path / "out")
    CliRunner().invoke(
        app, ["report", str(out), "--not-known-host", "--max-vmag", "9", "--top", "1"]
    )
    page = (out / "report.html").read_text(encoding="utf-8")
    assert [f"HD {n}" in page for n in (1, 4, 5, 7)] == [False, True, False, False]
