import re

import pandas as pd
import pytest
from typer.testing import CliRunner

from survey_scorer.cli import app
from survey_scorer.cli.console import output
from survey_scorer.errors import UsageError
from tests.targets.lists import amend, observers_list
from tests.targets.surveys import AWKWARD_NAMES, hosts_in, publish, spectrum


def candidates(folder, options=""):
    result = CliRunner().invoke(app, ["candidates", str(folder), *options.split()])
    if result.exception:
        raise result.exception
    return result.output


@pytest.fixture
def out(tmp_path):
    spectra = [spectrum(f"HD {n}", 1 - n / 50, ra=9.0 * n, dec=-20.0) for n in range(1, 41)]
    return publish(tmp_path / "out", spectra, hosts_in(tmp_path))


def test_the_first_stars_are_printed_and_all_are_exported(out, tmp_path):
    printed = candidates(out, f"--out {tmp_path}/all.csv")
    assert "HD 30 " in printed
    assert "HD 31 " not in printed
    assert "40 of 40 stars selected (the first 30 shown)" in printed
    assert "untrained" in printed
    assert len(pd.read_csv(tmp_path / "all.csv")) == 40


def test_an_observer_gets_the_best_visible_stars_with_no_known_planet(out, tmp_path):
    (tmp_path / "own.csv").write_text("star,vmag\n" + "".join(f"HD{n},{n}\n" for n in range(9)))
    printed = candidates(
        out,
        f"--not-known-host --site -29.26,-70.73 --from 2027-11-01 --to 2027-11-10 --top 2 "
        f"--join {tmp_path}/own.csv --where vmag>4 --min-dec -30 --max-dec 0 --min-snr 50 "
        f"--min-score 0.5 --new-since 2026-01-01 --max-airmass 1.5 --min-hours 2 "
        f"--columns rank,star,Vmag,nights_observable --out {tmp_path}/best.csv",
    )
    assert "known_host = false leaves" in printed
    rows = pd.read_csv(tmp_path / "best.csv").to_numpy().tolist()
    assert rows == [[5, "HD 5", 5, 10], [6, "HD 6", 6, 10]]


def test_names_are_printed_whole_and_as_text(tmp_path):
    names = [*AWKWARD_NAMES, "clear\x1b[2Jall"]
    printed = candidates(publish(tmp_path / "out", [spectrum(name) for name in names]))
    assert all(name in printed for name in AWKWARD_NAMES)
    assert "\x1b" not in printed


def test_a_folder_that_is_no_runs_output_is_explained(tmp_path):
    with pytest.raises(UsageError, match="finished run"):
        candidates(tmp_path)


@pytest.mark.parametrize("width", [80, 100])
def test_the_list_fits_the_terminal_and_says_what_is_known(tmp_path, monkeypatch, width):
    monkeypatch.setattr(output, "_width", width)
    out = observers_list(tmp_path / "out")
    amend(out, quality_flags=[["spectra_disagree", "doubtful_identity", "mostly_flagged"]] * 7)
    printed = candidates(out)
    table = printed[printed.index("rank  star") : printed.index("* has a known giant")]
    assert max(map(len, table.splitlines())) <= width
    assert re.search(r"1  HD 1 +51 Peg +0.900  0.800-0.950 +0.80 .*b, ?c \*\n", table)
    assert table.count("doubtful_identity") == 7
    assert "Expected new giants: 1.5." in printed


def test_the_stars_that_could_not_be_decided_are_counted_aloud(tmp_path):
    out = observers_list(tmp_path / "out")
    left_out, kept = (candidates(out, f"--not-known-host {o}") for o in ("", "--keep-undecided"))
    assert "Could not decide for 1 star" in left_out
    assert ("HD 6" in left_out, "HD 6" in kept) == (False, True)
