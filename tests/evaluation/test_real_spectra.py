"""The figures of docs/training.md on real spectra."""

import pandas as pd
import pytest
from sklearn.metrics import roc_auc_score

import survey_scorer


def test_flagged_stars_would_flatter_the_starter(test_data, tmp_path, client):
    planets = test_data / "catalogues/nasa_pscomppars_2026-04-22.csv"
    labelling = survey_scorer.make_labels(test_data / "spectra", planets, client=client)
    labelling.write(tmp_path / "labels.csv")
    starter = survey_scorer.load_bundle()
    result = survey_scorer.evaluate(starter, tmp_path / "labels.csv", client=client)
    metrics, dropped = result.metrics, result.sample.dropped
    assert (metrics["test"]["n_stars"], metrics["test"]["n_hosts"]) == (7, 5)
    assert (metrics["unranked_stars"], metrics["unranked_hosts"]) == (5, 0)
    assert metrics["test"]["roc_auc"] == pytest.approx(0.1)

    flagged = dropped[dropped["reason"].str.startswith("flagged")]
    assert {"GJ 581", "GJ 674", "EX Lup", "GQ Lup"} <= set(flagged["star"])
    rows = pd.concat([result.sample.rows, flagged])
    flattered = roc_auc_score(rows["host"].astype(bool), result.scores["score"][rows.index])
    assert flattered == pytest.approx(0.74, abs=0.005)
