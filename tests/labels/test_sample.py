import numpy as np
import pandas as pd
import pytest

from survey_scorer.labels.reading import read_labels, read_spectrum_list
from survey_scorer.labels.sample import make_sample
from survey_scorer.stars.names import star_keys
from tests.labels.label_tables import PAPER, save


def sample_of(folder, *rows, **inputs):
    """Rows of (star, host, ra), for the files 0.fits, 1.fits and so on."""
    lines = [f"{n}.fits,{star},{host}" for n, (star, host, _) in enumerate(rows)]
    labels = read_spectrum_list(save(folder, "\n".join(["path,star,host", *lines])))
    return make_sample(labels, pd.DataFrame({"ra": [r[2] for r in rows], "dec": -20, **inputs}))


def test_aliases_merge_by_position_and_a_star_with_both_labels_is_reported(tmp_path):
    sample = sample_of(
        tmp_path, ("tauCeti", "N", 26.017), ("HD10700", "N", 26.018), ("HR506", "N", 25.622),
        ("HD10647", "Y", 25.621), ("HD 5", "", 100), ("HD 6", "Y", 200),
    )  # fmt: skip
    assert sample.rows["star"].to_dict() == {0: "HD 10700", 1: "HD 10700", 5: "HD 6"}
    assert sample.dropped["reason"].tolist() == [
        *["labelled both host and non-host: HD 10647 = HR 506"] * 2,
        "no label",
    ]
    assert sample.summary()[0] == "3 spectra of 2 stars, 1 of them a host."
    assert sample.remarks()[1:3] == [
        "Dropped 2 spectra: labelled both host and non-host (HD 10647 = HR 506).",
        "Dropped 1 spectrum: no label.",
    ]
    first, second = sample.training_stars(np.ones(3, bool))
    assert (star_keys(first.name), second.ra) == (("HD 10700", "tau Cet"), pytest.approx(200))


def test_a_header_adds_an_alias_but_does_not_overrule_the_table(tmp_path):
    rows = [(name, "N", None) for name in ("tau Cet", "HD 10700", "HD 1", "Mine 1", "Mine 2")]
    sample = sample_of(tmp_path, *rows, star=["HD10700", None, "HD10700", "HD 9", "HD 9"])
    assert sample.rows["group"].tolist() == [0, 0, 1, 2, 3]
    assert "Stars with no position: 4." in sample.summary()[-1]


def test_unreadable_files_and_copies_are_dropped_with_their_reasons(tmp_path):
    sample = sample_of(
        tmp_path, ("HD 1", "", 1), ("HD 1", "Y", 1), ("HD 2", "N", 2), ("HD 3", "N", 3),
        ("HD 4", "N", 4), ("", "N", None), ("", "N", None),
        flux_digest=["a", "a", "b", "b", None, "c", "c"],
        status=["ready"] * 4 + ["rejected"] + ["ready"] * 2,
        reason=[None] * 4 + ["empty: the file has no content"] + [None] * 2,
    )  # fmt: skip
    assert sample.rows.index.tolist() == [1, 5]
    assert sample.dropped["reason"].str.split().str[:3].str.join(" ").tolist() == [
        "a copy of", "one spectrum is", "one spectrum is", "empty: the file", "a copy of",
    ]  # fmt: skip


def test_labelled_stars_are_taken_out_of_the_unlabelled_set(tmp_path):
    labels = read_labels(save(tmp_path, PAPER))
    headers = pd.DataFrame({"ra": [56, 289, 289], "dec": -24, "flux_digest": ["a", "b", "c"]})
    unlabelled = pd.DataFrame(
        [
            ("/x/ADP.2014-09-17T11_21_36.277.fits", "Other 1", None, "d"),  # the same product
            ("/x/1.fits", "Other 1", None, "e"),  # and so this star
            ("/x/2.fits", "hd 179949", None, "f"),
            ("/x/3.fits", "HIP 94645", 289.002, "g"),
            ("/x/4.fits", None, None, "b"),
            ("/x/5.fits", None, None, "h"),  # named only in the table below
            ("/x/6.fits", "HD 7", 120, "i"),
        ],
        columns=["source", "star", "ra", "flux_digest"],
    ).assign(dec=-24)
    listed = unlabelled[["source"]].assign(star=[None] * 5 + ["HD 23456", None])
    assert make_sample(labels, headers).unrelated(listed, unlabelled).tolist() == [False] * 6 + [
        True
    ]


def test_the_papers_lists_are_read_as_they_are_and_their_overlap_is_found(test_data):
    sample = make_sample(read_labels(test_data / "paper/Labelled_Dataset.csv"))
    assert sample.summary()[0] == "5,417 spectra of 434 stars, 81 of them hosts."
    unlabelled = read_spectrum_list(test_data / "paper/Unlabelled_Dataset.csv")
    assert (len(unlabelled), (~sample.unrelated(unlabelled, unlabelled)).sum()) == (25_174, 1417)


def test_files_with_bare_headers_are_grouped_by_the_designation_in_their_names(tmp_path):
    text = "path,host\nHD10700_1.fits,N\nhd010700_2.FITS.gz,N\nnight_3.fits,N\n"
    sample = make_sample(read_spectrum_list(save(tmp_path, text)))
    assert sample.rows["star"].fillna("").tolist() == ["HD 10700", "HD 10700", ""]
    unlabelled = pd.DataFrame({"source": ["/u/HD10700_3.fits", "/u/HD1.fits"]})
    assert sample.unrelated(unlabelled, unlabelled).tolist() == [False, True]
