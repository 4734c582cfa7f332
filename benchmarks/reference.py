"""The full-size ensembles, with untrained weights, on which speed is measured."""

from pathlib import Path
from typing import Literal

import keras
import numpy as np

from survey_scorer.model.bundle import Bundle, seal_bundle
from survey_scorer.model.manifest import Manifest
from survey_scorer.training.bundling.export import export_ensemble
from survey_scorer.training.designs import Autoencoder, BasicVoter, MetaLearner, PretrainedVoter
from survey_scorer.training.networks.architectures import Blueprint, with_averaging
from survey_scorer.training.networks.ensemble import Ensemble
from survey_scorer.training.networks.objective import Objective
from survey_scorer.training.recipe import Recipe

Reference = Literal["basic", "pretrained", "default"]

_PAPER = Recipe(voter_pixel_angstrom=0, targets=(), meta=MetaLearner(dense_layers=2))
RECIPES: dict[Reference, Recipe] = {
    "basic": _PAPER.model_copy(
        update={
            "voter": BasicVoter(
                compact=False, filters_1=16, filters_2=32, dense_layers=2, dense_units=64
            )
        }
    ),
    "pretrained": _PAPER.model_copy(
        update={
            "ensemble": "pretrained",
            "autoencoder": Autoencoder(filters=16),
            "pretrained_voter": PretrainedVoter(filters_1=128, filters_2=256),
        }
    ),
    "default": Recipe(),
}


def untrained_ensemble(recipe: Recipe, *, seed: int = 0) -> Ensemble:
    """Build every voter of a recipe and their meta-learner, with random weights."""
    keras.utils.set_random_seed(seed)
    rng = np.random.default_rng(seed)
    preprocessing, count = recipe.preprocessing, len(recipe.targets)
    objective = Objective(True, recipe.targets, (0.0,) * count, (1.0,) * count)

    def build(blueprint: Blueprint) -> keras.Model:
        network = blueprint.build()
        # A graph optimiser would drop sums with 0 and products with 1, as it cannot once trained.
        network.set_weights([w + rng.uniform(-0.01, 0.01, w.shape) for w in network.get_weights()])
        return network

    voter = Blueprint(recipe.voter_design, recipe.voter_pixels, objective, recipe.autoencoder)
    voters = {
        index: with_averaging(build(voter), preprocessing.bin_pixels, recipe.averaging)
        for index in range(preprocessing.bins)
    }
    meta = build(Blueprint(recipe.meta, len(voters) * objective.outputs, objective))
    return Ensemble(preprocessing, objective, voters, meta)


def write_reference_bundle(
    folder: Path, *, design: Reference = "basic", seed: int = 0
) -> tuple[Bundle, keras.Model]:
    """Write a bundle. Give it, and the same ensemble as a Keras model from flux to its outputs."""
    ensemble = untrained_ensemble(RECIPES[design], seed=seed)
    flux = np.random.default_rng(seed).uniform(0.2, 1.1, (64, ensemble.preprocessing.grid.pixels))
    export_ensemble(ensemble, folder, flux.astype(np.float32))
    manifest = Manifest(
        name=f"reference-{design}",
        meaning=f"The {design} ensemble at full size, for measuring speed.",
        trained_on="nothing",
        preprocessing=ensemble.preprocessing,
        voters=tuple(ensemble.voters),
        parameters=ensemble.objective.parameters,
    )
    return seal_bundle(folder, manifest), ensemble.as_keras()
