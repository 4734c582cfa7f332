import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
from astropy.io import fits
from astropy.table import Table
from typer.testing import CliRunner

from survey_scorer.cli import app
from survey_scorer.labels.labelling import make_labels
from survey_scorer.labels.reading import read_labels, read_spectrum_list
from survey_scorer.results.published import read_scores
from survey_scorer.runs import pipeline
from survey_scorer.runs.forgetting import forget
from survey_scorer.simulation import Star, observe, write_fits
from tests.files import settle

PLANETS = """pl_name,hostname,hd_name,pl_bmassj,pl_bmassjlim,ra,dec
iot Hor b,iot Hor,,2.3,0,10,-30
HD 2 b,HD 2,,8.6,1,20,-30
GJ 86 b,GJ 86,HD 13445,4.4,0,30,-30
HD 4 b,HD 4,,0.1,0,40,-30
16 Cyg B b,16 Cyg B,,1.8,0,50,-30
"""


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("labelling")
    (folder / "planets.csv").write_text(PLANETS)
    (folder / "spectra").mkdir()
    stars = [("HD17051", 10, snr) for snr in (60, 240, 30, 120, 90)]
    stars += [("HD2", 20, 100), ("=1+1", 60, 100), ("HD186408", 50.005, 100), ("Vesta", 70, 100)]
    for number, (name, ra, snr) in enumerate(stars):
        path = folder / f"spectra/{number}.fits"
        write_fits(observe(Star(name=name, ra=ra, dec=-30), snr=snr, seed=number), path, "s1d")
        settle(path)
    (folder / "spectra/empty.fits").touch()
    settle(folder / "spectra/empty.fits")
    return folder


def labels_command(folder, out, *options):
    arguments = [folder / "spectra", "--planets", folder / "planets.csv", "--out", out, *options]
    return CliRunner().invoke(app, ["labels", *map(str, arguments)])


def test_the_command_labels_the_best_spectra_and_lists_what_it_dropped(folder):
    result = labels_command(folder, folder / "made/labels.csv")
    assert "5 spectra of 3 stars, 1 of them a host." in result.output
    labels = read_labels(folder / "made/labels.csv")
    assert labels["source"].tolist() == [str(folder / f"spectra/{n}.fits") for n in (1, 3, 4, 5, 6)]
    assert labels["host"].tolist() == [True, True, True, False, False]
    assert labels["star"].iloc[-1] == "'=1+1"
    dropped = pd.read_csv(folder / "made/labels.dropped.csv")
    assert dropped["reason"].tolist() == [
        *["in its star's lower half by S/N"] * 2,
        "doubtful match: HD 186408 and 16 Cyg B",
        "sunlight",
        "empty: the file has no content",
    ]


def test_the_command_does_not_replace_a_table_unasked(folder):
    result = labels_command(folder, folder / "planets.csv")
    assert "--overwrite" in str(result.exception)
    assert (folder / "planets.csv").read_text() == PLANETS


def test_a_runs_folder_gives_the_labels_of_its_spectra(folder, depth_model, client):
    pipeline.run(folder / "spectra", folder / "run", model=depth_model, client=client)
    options = {"planets": folder / "planets.csv", "most_per_star": 2, "giant_mass": (3, 13)}
    from_run, from_files = (make_labels(folder / n, **options).sample for n in ("run", "spectra"))
    assert from_run.rows["source"].tolist() == from_files.rows["source"].tolist()
    assert from_run.rows["host"].tolist() == [False] * 4
    assert "beyond its star's best 2" in from_run.dropped["reason"].tolist()


def test_a_runs_folder_gives_its_feh_and_the_spectra_that_its_model_refused(tmp_path, client):
    (tmp_path / "planets.csv").write_text(PLANETS)
    for number, (power, teff) in enumerate([(1e5, 5700), (1e5, 3500), (300, 5700), (1e5, 5700)]):
        star = Star(name=f"HD {number + 11}", ra=100 + number, teff=teff)
        exposure = observe(star, seed=number)
        write_fits(exposure, tmp_path / f"{number}.fits", "phase3")
        fits.setval(tmp_path / f"{number}.fits", "SPEC_RES", value=power)
    record = pipeline.run(tmp_path / "*.fits", tmp_path / "run", client=client)
    scores = read_scores(tmp_path / "run")
    assert scores["status"].tolist() == ["scored", "scored", "rejected", "scored"]
    assert scores["quality_flags"][[0, 1]].map(len).astype(bool).tolist() == [False, True]
    forget(tmp_path / "run", ["HD 14"])

    made = make_labels(tmp_path / "run", tmp_path / "planets.csv")
    assert f"`feh` is the estimate of {record.model_id}" in made.summary()[-1]
    assert made.sample.dropped["reason"].str.startswith("forgotten").tolist() == [True]
    made.write(tmp_path / "labels.csv")
    written = read_spectrum_list(tmp_path / "labels.csv")
    assert written["star"].tolist() == ["HD 11", "HD 12", "HD 13"]
    np.testing.assert_allclose(written["feh"], [scores["feh"][0], np.nan, np.nan], rtol=1e-6)
    assert written["feh_from"].dropna().tolist() == [record.model_id]


@pytest.mark.parametrize("name", ["old.csv.gz", "old.fits", "old.parquet"])
def test_a_table_in_any_format_keeps_its_labels(folder, tmp_path, name):
    table = pd.DataFrame({"star": ["HD 2", "HD 9"], "host": ["Y", "N"], "feh": [0.25, -0.5]})
    table["path"] = [f"ADP_2014_09_17T11_21_36.27{n}" for n in range(2)]
    write = {".gz": table.to_csv, ".fits": Table.from_pandas(table).write}
    write.get((tmp_path / name).suffix, table.to_parquet)(tmp_path / name)
    rows = make_labels(tmp_path / name, folder / "planets.csv").sample.rows
    assert rows[["host", "feh"]].to_numpy().tolist() == [[True, 0.25], [False, -0.5]]


def test_given_labels_change_only_on_evidence(folder, tmp_path):
    given = {"GJ86": "N", "HD13445": "N", "HD 4": "Y", "HD 2": "Y", "HD 17051": "Y", "HD 9": "N"}
    lines = [f"ADP_2014_09_17T11_21_36.27{n},{s},{given[s]}" for n, s in enumerate(given)]
    (tmp_path / "old.csv").write_text("\n".join(["Filename,Target,Jupiter Host", *lines]))
    made = make_labels(tmp_path / "old.csv", folder / "planets.csv")
    assert made.changed.to_numpy().tolist() == [["HD 13445", True], ["HD 4", False]]
    assert made.sample.rows["host"].tolist() == [True, True, False, True, True, False]
    made.write(tmp_path / "new.csv")
    again = read_labels(tmp_path / "new.csv").iloc[0]
    assert (again.source, again.star) == ("eso:id=ADP.2014-09-17T11:21:36.270", "HD 13445 = GJ 86")


def test_the_2026_table_changes_the_papers_labels(test_data):
    planets = test_data / "catalogues/nasa_pscomppars_2026-04-22.csv"
    made = make_labels(test_data / "paper/Labelled_Dataset.csv", planets)
    changed = made.changed.set_index("star")["host"]
    assert changed[["HD 100508", "HD 11505", "HD 140901", "HD 74698", "HD 80883"]].all()
    assert not {"HD 10180", "HD 40307", "HD 160691", "HD 17051"} & set(changed.index)
    assert len(made.sample.rows) == 5417


def test_importing_make_labels_leaves_the_users_keras_backend_alone(monkeypatch):
    monkeypatch.setenv("KERAS_BACKEND", "jax")
    script = "from survey_scorer import evaluate, make_labels\n"
    script += "import os; print(os.environ['KERAS_BACKEND'])"
    assert subprocess.check_output([sys.executable, "-c", script], text=True) == "jax\n"


def test_what_the_tables_leave_open_makes_no_non_host_and_a_second_table_can_decide_it(tmp_path):
    (tmp_path / "nasa.csv").write_text(
        "pl_name,hostname,pl_bmassj,pl_bmassjlim,pl_bmassprov,pl_radj,pl_controv_flag,ra,dec\n"
        "HD 1 b,HD 1,0.15,0,M-R relationship,0.7,0,10,-30\n"
        "HD 2 b,HD 2,2,0,Msini,,1,20,-30\n"
        "HD 3 b,HD 3,2,0,Msini,,1,30,-30\n"
        "HD 4 b,HD 4,2,0,Msini,,0,40,-30\n"
    )
    (tmp_path / "eu.csv").write_text("name,star_name,mass\nHD 1 b,HD 1,0.6\n")
    given = ["HD 1,,10", "HD 2,,20", "HD 3,Y,30", "HD 4628,N,40", "HD 5,,50"]
    lines = [f"ADP_2014_09_17T11_21_36.27{n},{row},-30" for n, row in enumerate(given)]
    (tmp_path / "old.csv").write_text("\n".join(["path,star,host,ra,dec", *lines]))
    made = make_labels(tmp_path / "old.csv", tmp_path / "nasa.csv").sample
    assert made.rows[["star", "host"]].to_numpy().tolist() == [["HD 3", True], ["HD 5", False]]
    assert made.dropped["reason"].tolist() == [
        "a planet that may be a giant has no measured mass: HD 1",
        "its giant planet is disputed: HD 2",
        "the name of one star and the position of another: HD 4628",
    ]
    tables = ["--planets", tmp_path / "nasa.csv", "--planets", tmp_path / "eu.csv"]
    arguments = ["labels", tmp_path / "old.csv", *tables, "--out", tmp_path / "new.csv"]
    CliRunner().invoke(app, list(map(str, arguments)))
    assert read_labels(tmp_path / "new.csv")["host"].tolist() == [True, True, False]
