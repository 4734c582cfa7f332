"""The reference basic ensemble, with untrained weights: what speed is measured on."""

from pathlib import Path

import keras
import numpy as np

from survey_scorer.model.bundle import Bundle, seal_bundle
from survey_scorer.model.manifest import Manifest
from survey_scorer.spectra.preprocessing import Preprocessing
from survey_scorer.training.designs import BasicVoter, MetaLearner
from survey_scorer.training.ensemble import Ensemble
from survey_scorer.training.export import export_ensemble
from survey_scorer.training.networks import basic_voter, meta_learner
from survey_scorer.training.targets import Targets

REFERENCE_VOTER = BasicVoter(
    compact=False, filters_1=16, filters_2=32, dense_layers=2, dense_units=64, dropout=0.1
)


def write_reference_bundle(folder: Path, *, seed: int = 0) -> tuple[Bundle, keras.Model]:
    """Give the bundle, and the same ensemble as a Keras model from flux to its outputs."""
    keras.utils.set_random_seed(seed)
    preprocessing = Preprocessing()
    bins = tuple(range(preprocessing.bins))
    ensemble = Ensemble(
        preprocessing,
        Targets(),
        {index: basic_voter(REFERENCE_VOTER, preprocessing.bin_pixels, 1) for index in bins},
        meta_learner(MetaLearner(dense_layers=2), len(bins), 1),
    )
    flux = np.random.default_rng(seed).uniform(0.2, 1.1, (64, preprocessing.grid.pixels))
    export_ensemble(ensemble, folder, flux.astype(np.float32))
    manifest = Manifest(
        name="reference",
        meaning="The reference basic ensemble, for measuring speed.",
        trained_on="nothing",
        preprocessing=preprocessing,
        voters=bins,
    )
    return seal_bundle(folder, manifest), ensemble.as_keras()
