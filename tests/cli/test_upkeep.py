"""`status`, `diff` and `forget`, as a shell sees them."""

import re

from typer.testing import CliRunner

from survey_scorer.cli import app
from survey_scorer.results.lock import locked
from survey_scorer.results.output import Output
from survey_scorer.results.remembered import Remembered
from tests.files import settle, write_star
from tests.kills import survives


def printed(*arguments):
    result = CliRunner().invoke(app, [*map(str, arguments)], catch_exceptions=False)
    assert result.exit_code == 0
    return " ".join(result.stdout.split())


def test_status_shows_the_runs_what_is_waiting_the_model_and_the_sizes(
    nightly, archive, out, tmp_path
):
    nightly()
    (archive / "0.fits").write_bytes(b"")
    settle(archive / "0.fits")
    (tmp_path / "list.csv").write_text("path\narchive/0.fits\narchive/late\x1b.fits\n")
    record = nightly(tmp_path / "list.csv")
    survives(nightly, writes=1)
    with locked(Output(out)):  # as if a run were going on
        text = printed("status", out)
    assert f"Model {record.model_id}" in text
    assert re.search(
        r"Files 5, with 4 spectra scored Store 4 spectra in 4 arrays, 8\d\d\.\d kB", text
    )
    assert re.search(
        r"4 0 4 done .* 1 file is now damaged or unreadable\..* still going, or it was killed", text
    )
    waiting, left = text.partition("tries these again")[2].split("These stay as they are")
    assert f"1 failed unreadable {archive}/late .fits" in waiting
    assert f"1 scored file damaged {archive}/0.fits (empty:" in left


def test_status_keeps_counting_the_scores_of_the_model_before(nightly, out):
    earlier = nightly().model_id
    assert "earlier model" not in printed("status", out)
    (out / "remembered.json").write_text(Remembered(model="starter").model_dump_json())
    text = printed("status", out)
    assert "Files 4, with 4 spectra scored" in text
    assert f"The catalogues hold 4 scores from an earlier model, {earlier}." in text
    assert "not scored yet" not in text


def test_diff_and_forget_name_their_stars(nightly, archive, out):
    nightly()
    assert "every star counts as new" in printed("diff", out)
    assert "Forgot 1 spectrum" in printed("forget", out, "HD 1003")
    assert re.search(r"HD 1003 gone 1 0\.\d+ forgotten 1 gone\.$", printed("diff", out))
    assert "The catalogue has 4 stars" in printed("forget", out, "HD 1003", "--undo")
    for number in range(4, 7):
        write_star(archive / f"{number}.fits", number)
    nightly()
    assert re.search(r"HD 1006 new 1 [\d.]+ 3 new\. The best 1 ", printed("diff", out, "--top", 1))
