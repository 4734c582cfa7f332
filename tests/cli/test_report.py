from typer.testing import CliRunner

from survey_scorer.cli import app
from tests.targets.surveys import publish, spectrum


def test_the_report_goes_where_it_is_asked_to(tmp_path):
    out, page = publish(tmp_path / "out", [spectrum()]), tmp_path / "www/tonight.html"
    result = CliRunner().invoke(app, ["report", str(out), "--out", str(page), "--top", "0"])
    assert str(page) in result.output
    assert "The best stars" not in page.read_text(encoding="utf-8")
    assert not (out / "report.html").exists()
