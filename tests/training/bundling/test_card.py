import json

import numpy as np
from matplotlib.image import imread
from scipy.special import expit

from survey_scorer.evaluation.assessment import assess
from survey_scorer.labels.splits import make_splits
from survey_scorer.model.manifest import Manifest
from survey_scorer.spectra.preprocessing import Preprocessing
from survey_scorer.training.bundling.card import write_card
from survey_scorer.training.bundling.card_figures import BinRecord
from tests.samples import labelled_rows


def test_the_card_shows_its_pictures_and_says_what_the_model_is_not(tmp_path):
    rows = labelled_rows(signal=0)
    assessment = assess(
        rows, make_splits(rows), rows["probability"], controls={"svm": expit(rows["feh"])}
    )
    assessment.metrics["extra"] = {"count": np.int64(3), "undefined": np.nan}
    manifest = Manifest(
        name="a<script>", meaning="A test.", trained_on="simulated", has_skill=False,
        preprocessing=Preprocessing(), voters=(0,),
    )  # fmt: skip
    history = {"loss": [0.7, 0.6], "val_loss": [0.7, 0.8], "autoencoder_loss": [0.1]}
    bins = [BinRecord(0, False, history, 0.5, 0.5, 0.2), BinRecord(1, False, {}, 0.5, 0.4, None)]
    write_card(tmp_path, manifest, assessment, bins, notes=["Dropped [a](b)"])

    card = (tmp_path / "README.md").read_text(encoding="utf-8")
    for text in ("no skill", "simulated", "no giant planet *detected*", "SVM stack", r"\<script\>"):
        assert text in card
    assert "[a](b)" not in card
    for name in ("scores", "bins", "training", "autoencoders"):
        assert f"(card/{name}.png)" in card
        assert imread(tmp_path / "card" / f"{name}.png").std() > 0.05
    metrics = json.loads((tmp_path / "metrics.json").read_text())
    assert (metrics["split"], metrics["extra"]) == ("star", {"count": 3, "undefined": None})
    assert f"{metrics['test']['roc_auc']:.3f}" in card
    assert "- *SVM stack* is the same ensemble" in card
    assert "Random-forest" not in card
