import numpy as np
import pandas as pd
import pytest

from survey_scorer.errors import UsageError
from survey_scorer.labels.reading import read_labels
from tests.labels.label_tables import PAPER, save


def test_paths_are_relative_to_the_table_and_parameters_are_optional(tmp_path):
    text = "Path;Host;[Fe/H];Teff\nsub/a.fits;yes;0,25;5700\ns3://b/c.fits;;;\n/d.fits;0;-0,1;\n"
    labels = read_labels(save(tmp_path, text))
    assert labels["source"].tolist() == [str(tmp_path / "sub/a.fits"), "s3://b/c.fits", "/d.fits"]
    assert labels["host"].tolist() == [True, pd.NA, False]
    np.testing.assert_array_equal(labels[["feh", "teff", "logg"]].iloc[0], [0.25, 5700, np.nan])


def test_an_archive_id_is_a_file_in_either_spelling_or_else_the_archives(tmp_path):
    files = [
        tmp_path / "a/ADP.2014-09-17T11:21:36.277.fits",
        tmp_path / "ADP.2014-10-02T10_00_41.887.fits.gz",
    ]
    for file in files:
        file.parent.mkdir(exist_ok=True)
        file.touch()
    labels = read_labels(save(tmp_path, PAPER), tmp_path)
    assert labels["source"].tolist() == [*map(str, files), "eso:id=ADP.2016-09-22T12:25:20.615"]
    assert labels["instrument"].tolist() == ["HARPS", "HARPS", "FEROS"]
    with pytest.raises(UsageError, match="cannot list the spectra in"):
        read_labels(tmp_path / "labels.csv", tmp_path / "absent")


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("path,host\na,Y\nb,\n", "one class only: all its labelled spectra are of hosts"),
        ("path,label\na,Y\n", "needs a column `host`"),
        ("path,host\n", "lists no spectra"),
        ("path,host\na,Y\nb,0.5\n", "row 3: `host` is '0.5'"),
    ],
)
def test_a_table_that_nothing_can_be_learnt_from_is_refused(tmp_path, text, message):
    with pytest.raises(UsageError, match=message):
        read_labels(save(tmp_path, text))
